#include "engine/kernel.h"

#include <limits>
#include <numbers>

#include "ops/detection/points.h"
#include "ops/detection/views.h"
#include "ops/keypoint_errors/op.h"
#include "ops/teams.h"

namespace yoke {
namespace {

/// The error of one keypoint along one axis.
template <class T>
struct ScaledError {
  T sigma, unclamped;

  YOKE_HD ScaledError(T distance, T sigma_logit)
      : sigma(std::max(sigmoid(sigma_logit), std::numeric_limits<T>::min())),
        unclamped(distance / divisor()) {}

  YOKE_HD T divisor() const { return sigma + T(1e-9); }
  YOKE_HD bool is_clamped() const { return std::abs(unclamped) > T(KeypointErrors::most_error); }
  YOKE_HD T value() const {
    return is_clamped() ? std::copysign(T(KeypointErrors::most_error), unclamped) : unclamped;
  }
  YOKE_HD T laplace() const { return 2 * std::log(sigma) + T(std::numbers::ln2) + std::abs(value()); }
};

template <class S>
struct MatchedKeypoints {
  using T = Real<S>;
  using In = KeypointErrors::In;

  Heads<const S> heads, sigmas;
  Rows<const T> keypoints;
  const T* weights;
  const int* assigned_gt;
  int count, values_per_keypoint;

  MatchedKeypoints(const Launch& launch, const KeypointErrors& op)
      : heads(input_heads<S>(launch, op.grid, In::first_head)),
        sigmas(input_heads<S>(launch, op.grid, In::first_head + op.grid.level_count)),
        keypoints(launch.in<T>(In::keypoints)),
        weights(launch.in<T>(In::keypoint_weights).data),
        assigned_gt(launch.in<int>(In::assigned_gt).data),
        count(static_cast<int>(launch.input(In::keypoints).type.shape[1])),
        values_per_keypoint(op.values_per_keypoint) {}

  /// Calls `use(row, keypoint, axis, error)` for the visible keypoints of a cell, with rows that count from
  /// 0. Returns their number.
  template <class Use>
  YOKE_HD int for_each_error(int index, const Use& use) const {
    YOKE_COUNT_VISIT();
    if (assigned_gt[index] < 0) return 0;
    const AnchorGrid::Cell cell = heads.grid.locate(index);
    const AnchorGrid::Level& map = heads.grid.levels[cell.level];
    int row = 0;
    for (int k = 0; k < count; ++k) {
      const T* label = keypoints[int64_t{assigned_gt[index]} * count + k];
      if (label[2] <= 0) continue;
      for (int axis = 0; axis < 2; ++axis) {
        const auto value = static_cast<T>(heads[cell][k * values_per_keypoint + axis]);
        const T distance = decode_keypoint(value, axis == 0 ? cell.x : cell.y, true) -
                           label[axis] * static_cast<T>(axis == 0 ? map.width : map.height);
        use(row, k, axis, ScaledError<T>(distance, static_cast<T>(sigmas[cell][2 * k + axis])));
      }
      ++row;
    }
    return row;
  }
};

/// The rows are numbered by a prefix sum in two stages: over chunks of cells, and then within a chunk.
template <class S>
struct KeypointErrorsKernel {
  using T = Real<S>;
  using Out = KeypointErrors::Out;
  static constexpr int chunk_points = 256;
  enum Sum { laplace_sum, row_sum };
  KeypointErrors op;

  struct CountRows {
    MatchedKeypoints<S> matched;
    int* row_counts;

    YOKE_KERNEL void operator()(int cell, Totals<2>& sums) const {
      const int rows =
          matched.for_each_error(cell, [&](int /*row*/, int k, int /*axis*/, ScaledError<T> error) {
            sums[laplace_sum] += matched.weights[k] * error.laplace();
          });
      row_counts[cell] = rows;
      sums[row_sum] += rows;
    }
  };

  int chunks() const { return static_cast<int>(ceil_div(op.grid.cells(), chunk_points)); }
  size_t workspace_bytes(const Node& /*node*/) const {
    return chunks() * sizeof(Totals<2>) + op.grid.cells() * sizeof(int);
  }

  void run(const Launch& launch) const {
    const MatchedKeypoints<S> matched(launch, op);
    const int cells = op.grid.cells();
    const int chunk_count = chunks();
    auto* partials = launch.workspace<Totals<2>>();
    int* row_counts = launch.workspace<int>(chunk_count * sizeof(Totals<2>));
    launch.for_each_team(chunk_count,
                         SumChunk<2, CountRows>{cells, chunk_points, partials, {matched, row_counts}});

    const Rows<T> errors = launch.out<T>(Out::errors);
    T* weights = launch.out<T>(Out::weights).data;
    int* first_rows = launch.out<int>(Out::first_rows).data;
    launch.for_each_team(chunk_count, [=] YOKE_KERNEL(int64_t chunk, const Team& team) {
      if (partials[chunk][row_sum] == 0) return;
      const auto earlier_rows = static_cast<int>(sum_partials(team, partials, chunk)[row_sum]);
      const int first = static_cast<int>(chunk) * chunk_points;
      team.for_each(std::min(+chunk_points, cells - first), [&](int i) {
        if (row_counts[first + i] == 0) return;
        int first_row = earlier_rows;
        for (int before = 0; before < i; ++before) first_row += row_counts[first + before];
        first_rows[first + i] = first_row;
        matched.for_each_error(first + i, [&](int row, int k, int axis, ScaledError<T> error) {
          errors[first_row + row][axis] = error.value();
          weights[first_row + row] = matched.weights[k];
        });
      });
    });

    T* count = launch.out<T>(Out::count).data;
    T* laplace = launch.out<T>(Out::laplace).data;
    launch.for_each_team(1, [=] YOKE_KERNEL(int64_t /*index*/, const Team& team) {
      Totals<2> sums = sum_partials(team, partials, chunk_count);
      if (!team.is_leader()) return;
      *count = static_cast<T>(sums[row_sum]);
      *laplace = static_cast<T>(sums[laplace_sum]);
    });
  }
};

template <class S>
struct KeypointErrorsGradKernel {
  using T = Real<S>;
  KeypointErrorsGrad op;

  void run(const Launch& launch) const {
    const AnchorGrid& grid = op.errors.grid;
    const MatchedKeypoints<S> matched(launch, op.errors);
    const int* first_rows = launch.in<int>(launch.input_count() - 3).data;
    const Rows<const T> derrors = launch.in<T>(launch.input_count() - 2);
    const T* dlaplace = launch.in<T>(launch.input_count() - 1).data;
    const Heads<S> dheads = zeroed_output_heads<S>(launch, grid, 0);
    const Heads<S> dsigmas = zeroed_output_heads<S>(launch, grid, grid.level_count);
    launch.for_each(grid.cells(), [=] YOKE_KERNEL(int64_t index) {
      matched.for_each_error(static_cast<int>(index), [&](int row, int k, int axis, ScaledError<T> error) {
        const AnchorGrid::Cell cell = dheads.grid.locate(static_cast<int>(index));
        const T gain = *dlaplace * matched.weights[k];
        const T dabsolute = error.value() == 0 ? 0 : std::copysign(T(1), error.value()) * gain;
        const T ddistance =
            error.is_clamped() ? 0 : (derrors[first_rows[index] + row][axis] + dabsolute) / error.divisor();
        const T dlog_sigma = 2 * gain - ddistance * error.value() * error.sigma;
        dheads[cell][k * matched.values_per_keypoint + axis] = static_cast<S>(ddistance);
        dsigmas[cell][2 * k + axis] = static_cast<S>(dlog_sigma * (1 - error.sigma));
      });
    });
  }
};

const RegisterKernels<KeypointErrorsKernel, KeypointErrorsGradKernel> keypoint_errors_kernels;

}  // namespace
}  // namespace yoke
