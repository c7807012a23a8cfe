#include "engine/kernel.h"

#include "ops/modulate/op.h"
#include "ops/teams.h"

namespace yoke {
namespace {

/// Finds the row of the scale that a row of the map is multiplied by.
struct ScaleRows {
  struct Place {
    int64_t map, scale;
  };
  /// The adjacent pixels that lie in one row of the scale, and the scale's width.
  int64_t pixels, width;

  ScaleRows(const Shape& map, const Shape& scale)
      : pixels(scale[1] == 1 ? map[1] * map[2] : map[2]), width(scale[2]) {}
  YOKE_HD Place operator()(int64_t row) const {
    return {row, width == 1 ? row / pixels : row / pixels * width + row % width};
  }
};

template <class S>
struct ModulateKernel {
  Modulate op;
  bool accepts_slices = true;

  template <class G>
  static void run_with(const Launch& launch) {
    const TensorType& type = launch.output().type;
    const bool is_shift_whole = launch.input_count() == 3 && launch.input(2).type == type;
    const auto x = launch.in<S>(0);
    const auto scale = launch.in<G>(1);
    const auto shift = is_shift_whole ? Rows<const G>{} : launch.in<G>(2);
    const auto addend = is_shift_whole ? launch.in<S>(2) : Rows<const S>{};
    const auto y = launch.out<S>();
    launch.map_rows<S>(type.rows(), type.channels(), ScaleRows(type.shape, launch.input(1).type.shape),
                       [=] YOKE_KERNEL(const ScaleRows::Place& row, auto lanes) {
                         auto value = lanes.load(x[row.map]) * lanes.load(scale[row.scale]);
                         if (shift.data != nullptr) value = value + lanes.load(shift[row.scale]);
                         if (addend.data != nullptr) value = value + lanes.load(addend[row.map]);
                         lanes.store(y[row.map], value);
                       });
  }
  void run(const Launch& launch) const {
    launch.input(1).type.dtype == element_dtype<S> ? run_with<S>(launch) : run_with<Real<S>>(launch);
  }
};

/// Sums rows that are seen as [outer, count, inner] over their middle axis.
template <class S, class Out>
void sum_pixel_lines(const Launch& launch, const std::array<int64_t, 3>& sides, Rows<const S> a,
                     Rows<const S> b, Rows<Out> sums) {
  const int64_t count = sides[1];
  const int64_t inner = sides[2];
  const auto sum_line = [=] YOKE_KERNEL(int64_t line, auto lanes, const Team& team) {
    const int64_t first = line / inner * count * inner + line % inner;
    typename decltype(lanes)::V total(0);
    team.for_each(count, [&](int64_t i) {
      const auto term = lanes.load(a[first + i * inner]);
      total = total + (b.data != nullptr ? term * lanes.load(b[first + i * inner]) : term);
    });
    total = team_sum(team, total);
    if (team.is_leader()) lanes.store(sums[line], total);
  };
  launch.map_lines<S>(sides[0] * inner, launch.output().type.channels(), count, sum_line);
}

template <class S>
struct SumPixelsKernel {
  using T = Real<S>;
  SumPixels op;
  bool accepts_slices = true;

  bool sums_images() const { return op.scale.shape[1] == 1 && op.scale.shape[2] == 1; }
  size_t workspace_bytes(const Node& node) const {
    return sums_images() ? op.scale.elements() * node.input_types[0].shape[1] * sizeof(T) : 0;
  }
  template <class G>
  void run_with(const Launch& launch) const {
    const Shape& map = launch.input(0).type.shape;
    const auto a = launch.in<S>(0);
    const auto b = launch.in<S>(1);
    const std::array<int64_t, 3> across{map[0] * map[1], map[2], 1};
    if (!sums_images()) {
      const std::array<int64_t, 3> down{map[0], map[1], map[2]};
      return sum_pixel_lines(launch, op.scale.shape[2] == 1 ? across : down, a, b, launch.out<G>());
    }
    // Each row of pixels is summed first, since a few images would not keep a device busy.
    T* partials = launch.workspace<T>();
    sum_pixel_lines(launch, across, a, b, Rows<T>{partials, map[3]});
    sum_pixel_lines(launch, {map[0], map[1], 1}, Rows<const T>{partials, map[3]}, Rows<const T>{},
                    launch.out<G>());
  }
  void run(const Launch& launch) const {
    op.scale.dtype == element_dtype<S> ? run_with<S>(launch) : run_with<T>(launch);
  }
};

const RegisterKernels<ModulateKernel, SumPixelsKernel> modulate_kernels;

}  // namespace
}  // namespace yoke
