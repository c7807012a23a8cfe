#include <optional>
#include <variant>
#include <vector>

#include "engine/kernel.h"
#include "ops/conv/cpu_correlation.h"
#include "ops/conv/cpu_direct_sums.h"
#include "ops/conv/cpu_winograd.h"
#include "ops/conv/cpu_winograd_sums.h"
#include "ops/rows.h"

namespace yoke {
namespace {

/// Winograd rounds equal patches differently, which breaks ties in pooling. Float64 is for checking, so it
/// keeps them.
template <class T>
constexpr bool has_winograd = std::is_same_v<T, float>;

/// One of the ways to run a pass, which all have the same members.
template <class... Methods>
struct OneOf {
  std::variant<Methods...> method;

  size_t workspace_bytes() const {
    return std::visit([](const auto& chosen) { return chosen.workspace_bytes(); }, method);
  }
  template <class... Arguments>
  void run(const Arguments&... arguments) const {
    std::visit([&](const auto& chosen) { chosen.run(arguments...); }, method);
  }
};

template <class T, class StridedScheme>
using AnyCorrelation = std::conditional_t<
    has_winograd<T>,
    OneOf<Correlation<T>, WinogradCorrelation<T, winograd::Dense>, WinogradCorrelation<T, StridedScheme>>,
    OneOf<Correlation<T>>>;

/// Empty where Winograd does not suit.
template <class T, class StridedScheme>
std::optional<AnyCorrelation<T, StridedScheme>> by_winograd(const ConvShape& s, const FilterLayout& filter,
                                                            int threads) {
  if constexpr (has_winograd<T>) {
    if (!winograd::Tiles::suit(s)) return {};
    WinogradSide from{input_grid(s), s.in_channels};
    WinogradSide to{output_grid(s), s.out_channels};
    if (std::is_same_v<StridedScheme, winograd::Spreading>) std::swap(from, to);
    if (s.stride == 1)
      return {{WinogradCorrelation<T, winograd::Dense>(winograd::Tiles(s), from, to, filter, threads)}};
    return {{WinogradCorrelation<T, StridedScheme>(winograd::Tiles(s), from, to, filter, threads)}};
  }
  return {};
}

template <class T>
AnyCorrelation<T, winograd::Strided> plan_forward(const ConvShape& s, bool is_packed, int threads) {
  const FilterLayout filter = FilterLayout::of(s.filter(), is_packed);
  if (const auto quick = by_winograd<T, winograd::Strided>(s, filter, threads)) return *quick;
  const Sweep sweep = Sweep::of(s);
  return {Correlation<T>(sweep, s.in_channels, s.out_channels, filter, {sweep.out_height, sweep.out_width},
                         threads)};
}

template <class T>
struct ConvKernel {
  Conv op;
  static constexpr KernelTraits traits{.packed_operand = 1, .workspace_is_slabs = true};
  bool accepts_slices = true;
  AnyCorrelation<T, winograd::Strided> correlation;

  ConvKernel(const Node& node, const Context& context)
      : op(node.op.as<Conv>()),
        correlation(plan_forward<T>(op.shape(node.input_types), false, context.threads.size())) {}

  size_t workspace_bytes(const Node& /*node*/) const { return correlation.workspace_bytes(); }
  void run(const Launch& launch) const {
    correlation.run(launch, launch.in<T>(0), launch.in<T>(1).data, Results<T>{launch.out<T>()});
  }
};

template <class T>
struct PackFilterKernel {
  PackFilter op;

  void run(const Launch& launch) const {
    const Shape& sides = launch.input(0).type.shape;
    const FilterLayout layout = FilterLayout::of(sides, false);
    fill_rows<T>(launch, launch.output().type, launch.out<T>(), 0);
    launch.threads().run(ceil_div(sides[0], panel_width<T>), [&](int64_t panel, int /*thread*/) {
      const int64_t column = panel * panel_width<T>;
      layout.pack(launch.in<T>(0).data, {sides[0], sides[1], sides[2], sides[3]}, column,
                  launch.out<T>().data + column * layout.out_step);
    });
  }
};

template <class T>
struct FusedConvKernel {
  FusedConv op;
  static constexpr KernelTraits traits{.packed_operand = 1, .workspace_is_slabs = true};
  bool accepts_slices = true;
  AnyCorrelation<T, winograd::Strided> correlation;
  ActivatePixels<T> activate;

  FusedConvKernel(const Node& node, const Context& context)
      : op(node.op.as<FusedConv>()),
        correlation(plan_forward<T>(op.shape(node.input_types), true, context.threads.size())),
        activate(pixel_activation<T>(op.activation)) {}

  size_t workspace_bytes(const Node& /*node*/) const { return correlation.workspace_bytes(); }
  void run(const Launch& launch) const {
    const auto addend = launch.in<T>(3);
    if (addend.data != nullptr) copy_rows(launch, launch.output().type, addend, launch.out<T>());
    correlation.run(launch, launch.in<T>(0), launch.in<T>(1).data,
                    Results<T>{launch.out<T>(), addend.data != nullptr, &activate, launch.in<T>(2).data});
  }
};

/// Along one axis, the input positions `phase`, `phase + stride`, ... are all reached by the same taps.
struct Phase {
  int64_t phase, positions, taps, last_tap, padding;

  Phase(int64_t first, int64_t size, int64_t kernel, const ConvShape& s) : phase(first) {
    const int64_t first_tap = (phase + s.padding) % s.stride;
    positions = ceil_div(size - phase, s.stride);
    taps = ceil_div(kernel - first_tap, s.stride);
    last_tap = first_tap + (taps - 1) * s.stride;
    padding = (last_tap - phase - s.padding) / s.stride;
  }
};

/// One dense correlation of dy with the flipped filter for each phase, so a stride wastes no arithmetic.
template <class T>
struct ConvInputGradKernel {
  ConvInputGrad op;
  static constexpr KernelTraits traits{.packed_operand = 1, .workspace_is_slabs = true};
  bool accepts_slices = true;
  std::vector<AnyCorrelation<T, winograd::Spreading>> phases;
  /// A kernel smaller than the stride skips some of the input.
  bool leaves_gaps = false;

  ConvInputGradKernel(const Node& node, const Context& context) : op(node.op.as<ConvInputGrad>()) {
    const ConvShape& s = op.shape;
    const int64_t in = s.in_channels;
    const FilterLayout flipped{8 * in, -3 * in, -in, 9 * in, 1};
    if (const auto quick = by_winograd<T, winograd::Spreading>(s, flipped, context.threads.size())) {
      phases.push_back(*quick);
      return;
    }
    const Sweep forward = Sweep::of(s);
    for (int64_t top = 0; top < std::min(s.stride, forward.height); ++top) {
      for (int64_t left = 0; left < std::min(s.stride, forward.width); ++left) {
        const Phase down(top, forward.height, s.kernel_height, s);
        const Phase across(left, forward.width, s.kernel_width, s);
        if (down.taps > 0 && across.taps > 0) {
          phases.push_back(plan(s, down, across, context.threads.size()));
        } else {
          leaves_gaps = true;
        }
      }
    }
  }

  static AnyCorrelation<T, winograd::Spreading> plan(const ConvShape& s, const Phase& down,
                                                     const Phase& across, int threads) {
    const int64_t row = s.kernel_width * s.in_channels;
    const FilterLayout filter{down.last_tap * row + across.last_tap * s.in_channels, -s.stride * row,
                              -s.stride * s.in_channels, s.kernel_height * row, 1};
    const Sweep forward = Sweep::of(s);
    const Sweep sweep{forward.images,   forward.out_height, forward.out_width, down.positions,
                      across.positions, down.taps,          across.taps,       1,
                      down.padding,     across.padding};
    const OutputLayout output{forward.height, forward.width, down.phase, across.phase, s.stride};
    return {Correlation<T>(sweep, s.out_channels, s.in_channels, filter, output, threads)};
  }

  size_t workspace_bytes(const Node& /*node*/) const {
    size_t bytes = 0;
    for (const auto& phase : phases) bytes = std::max(bytes, phase.workspace_bytes());
    return bytes;
  }

  void run(const Launch& launch) const {
    const TensorType& type = launch.output().type;
    const auto addend = launch.in<T>(2);
    const auto dx = launch.out<T>();
    if (addend.data != nullptr) {
      copy_rows(launch, type, addend, dx);
    } else if (leaves_gaps) {
      fill_rows<T>(launch, type, dx, 0);
    }
    for (const auto& phase : phases) {
      phase.run(launch, launch.in<T>(0), launch.in<T>(1).data, Results<T>{dx, addend.data != nullptr});
    }
  }
};

template <class T>
struct ConvFilterGradKernel {
  using Direct = FilterGradient<T, DirectSums<T>>;
  using Dense = FilterGradient<T, WinogradSums<T, winograd::Dense>>;
  using Strided = FilterGradient<T, WinogradSums<T, winograd::Strided>>;
  using Method = std::conditional_t<has_winograd<T>, OneOf<Direct, Dense, Strided>, OneOf<Direct>>;
  ConvFilterGrad op;
  static constexpr KernelTraits traits{.packed_operand = 2, .workspace_is_slabs = true};
  bool accepts_slices = true;
  Method gradient;

  ConvFilterGradKernel(const Node& node, const Context& context)
      : op(node.op.as<ConvFilterGrad>()), gradient(plan(op.shape, context.threads.size())) {}

  static Method plan(const ConvShape& s, int threads) {
    if constexpr (has_winograd<T>) {
      if (winograd::Tiles::suit(s))
        return s.stride == 1 ? Method{Dense(s, threads)} : Method{Strided(s, threads)};
    }
    return {Direct(s, threads)};
  }

  size_t workspace_bytes(const Node& /*node*/) const { return gradient.workspace_bytes(); }
  void run(const Launch& launch) const {
    gradient.run(launch, launch.in<T>(1), launch.in<T>(0), launch.out<T>().data);
  }
};

const RegisterKernels<ConvKernel, PackFilterKernel, FusedConvKernel, ConvInputGradKernel,
                      ConvFilterGradKernel>
    conv_cpu_kernels;

}  // namespace
}  // namespace yoke
