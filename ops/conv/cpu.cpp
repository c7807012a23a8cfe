// Convolution on the CPU. This file chooses a method for each pass, and the headers hold the methods:
//
//     pass              3x3, enough channels and pixels    any other
//     forward           cpu_winograd.h                     cpu_implicit_gemm.h
//     input gradient    cpu_winograd.h                     cpu_implicit_gemm.h
//     filter gradient   cpu_winograd_sums.h                cpu_direct_sums.h
//
// All of them are matrix products (GEMMs) on the register block in cpu_micro_kernel.h, so read that first,
// and then cpu_implicit_gemm.h. tests/ops/conv_test.cpp compares every method with plain loops.
#include <optional>
#include <variant>
#include <vector>

#include "engine/kernel.h"
#include "ops/conv/cpu_direct_sums.h"
#include "ops/conv/cpu_implicit_gemm.h"
#include "ops/conv/cpu_winograd.h"
#include "ops/conv/cpu_winograd_sums.h"
#include "ops/rows.h"

namespace yoke {
namespace {

/// Winograd rounds equal patches of the input differently, which changes who wins a tie in a later max pool.
/// Float64 is the reference for checks, so it does without Winograd.
template <class T>
constexpr bool has_winograd = std::is_same_v<T, float>;

/// Holds the method that was chosen for a pass. All methods have the same two member functions.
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
using ConvMethod = std::conditional_t<
    has_winograd<T>, OneOf<ImplicitGemm<T>, WinogradConv<T, winograd::Dense>, WinogradConv<T, StridedScheme>>,
    OneOf<ImplicitGemm<T>>>;

/// Empty where Winograd would not be quicker. `StridedScheme` is the scheme to use at stride 2.
template <class T, class StridedScheme>
std::optional<ConvMethod<T, StridedScheme>> by_winograd(const ConvShape& s, const FilterLayout& filter,
                                                        int threads) {
  if constexpr (has_winograd<T>) {
    if (!winograd::Tiles::are_worthwhile(s)) return {};
    WinogradSide from{input_grid(s), s.in_channels};
    WinogradSide to{output_grid(s), s.out_channels};
    if (std::is_same_v<StridedScheme, winograd::StridedInputGrad>) std::swap(from, to);
    if (s.stride == 1)
      return {{WinogradConv<T, winograd::Dense>(winograd::Tiles(s), from, to, filter, threads)}};
    return {{WinogradConv<T, StridedScheme>(winograd::Tiles(s), from, to, filter, threads)}};
  }
  return {};
}

template <class T>
ConvMethod<T, winograd::Strided> plan_forward(const ConvShape& s, bool is_packed, int threads) {
  const FilterLayout filter = FilterLayout::of(s.filter(), is_packed);
  if (const auto winograd_method = by_winograd<T, winograd::Strided>(s, filter, threads))
    return *winograd_method;
  const Sweep sweep = Sweep::of(s);
  return {ImplicitGemm<T>(sweep, s.in_channels, s.out_channels, filter,
                          {.height = sweep.out_height, .width = sweep.out_width}, threads)};
}

template <class T>
struct ConvKernel {
  Conv op;
  static constexpr KernelTraits traits{.packed_operand = 1, .workspace_is_slabs = true};
  bool accepts_slices = true;
  ConvMethod<T, winograd::Strided> method;

  ConvKernel(const Node& node, const Context& context)
      : op(node.op.as<Conv>()),
        method(plan_forward<T>(op.shape(node.input_types), false, context.threads.size())) {}

  size_t workspace_bytes(const Node& /*node*/) const { return method.workspace_bytes(); }
  void run(const Launch& launch) const {
    method.run(launch, launch.in<T>(0), launch.in<T>(1).data, Epilogue<T>{.output = launch.out<T>()});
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
  using In = FusedConv::In;
  FusedConv op;
  static constexpr KernelTraits traits{.packed_operand = 1, .workspace_is_slabs = true};
  bool accepts_slices = true;
  ConvMethod<T, winograd::Strided> method;
  ActivatePixels<T> activate;

  FusedConvKernel(const Node& node, const Context& context)
      : op(node.op.as<FusedConv>()),
        method(plan_forward<T>(op.shape(node.input_types), true, context.threads.size())),
        activate(pixel_activation<T>(op.activation)) {}

  size_t workspace_bytes(const Node& /*node*/) const { return method.workspace_bytes(); }
  void run(const Launch& launch) const {
    const auto addend = launch.in<T>(In::addend);
    if (addend.data != nullptr) copy_rows(launch, launch.output().type, addend, launch.out<T>());
    method.run(launch, launch.in<T>(In::x), launch.in<T>(In::filter).data,
               Epilogue<T>{.output = launch.out<T>(),
                           .add = addend.data != nullptr,
                           .activate = &activate,
                           .bias = launch.in<T>(In::bias).data});
  }
};

/// Along one axis, the input positions `phase`, `phase + stride`, ... are all reached by the same taps
/// of the filter. With stride 2, a 3-tap filter and padding 1, even positions get tap 1, and odd ones 2 and
/// 0.
struct StridePhase {
  int64_t phase, positions, taps, last_tap, padding;

  StridePhase(int64_t first, int64_t size, int64_t kernel, int64_t stride, int64_t margin) : phase(first) {
    const int64_t first_tap = (phase + margin) % stride;
    positions = ceil_div(size - phase, stride);
    taps = ceil_div(kernel - first_tap, stride);
    last_tap = first_tap + (taps - 1) * stride;
    padding = (last_tap - phase - margin) / stride;
  }
};

/// The input gradient is a convolution of dy with the flipped filter, with input and output channels swapped.
/// At a stride above 1, each phase is a dense convolution of its own, so no zeros are multiplied.
template <class T>
struct ConvInputGradKernel {
  ConvInputGrad op;
  static constexpr KernelTraits traits{.packed_operand = 1, .workspace_is_slabs = true};
  bool accepts_slices = true;
  std::vector<ConvMethod<T, winograd::StridedInputGrad>> phases;
  /// A kernel smaller than the stride skips some of the input.
  bool leaves_gaps = false;

  ConvInputGradKernel(const Node& node, const Context& context) : op(node.op.as<ConvInputGrad>()) {
    const ConvShape& s = op.shape;
    const int64_t in = s.in_channels;
    // A 3x3 OHWI filter, read backwards from its last tap, and with the two kinds of channel swapped.
    const FilterLayout flipped{
        .first = 8 * in, .row_step = -3 * in, .column_step = -in, .in_step = 9 * in, .out_step = 1};
    if (const auto winograd_method =
            by_winograd<T, winograd::StridedInputGrad>(s, flipped, context.threads.size())) {
      phases.push_back(*winograd_method);
      return;
    }
    const Sweep forward = Sweep::of(s);
    for (int64_t top = 0; top < std::min(s.stride, forward.height); ++top) {
      for (int64_t left = 0; left < std::min(s.stride, forward.width); ++left) {
        const StridePhase down(top, forward.height, s.kernel_height, s.stride, s.padding);
        const StridePhase across(left, forward.width, s.kernel_width, s.stride, s.side_padding);
        if (down.taps > 0 && across.taps > 0) {
          phases.push_back(plan(s, down, across, context.threads.size()));
        } else {
          leaves_gaps = true;
        }
      }
    }
  }

  static ConvMethod<T, winograd::StridedInputGrad> plan(const ConvShape& s, const StridePhase& down,
                                                        const StridePhase& across, int threads) {
    const int64_t row = s.kernel_width * s.in_channels;
    const FilterLayout filter{.first = down.last_tap * row + across.last_tap * s.in_channels,
                              .row_step = -s.stride * row,
                              .column_step = -s.stride * s.in_channels,
                              .in_step = s.kernel_height * row,
                              .out_step = 1};
    const Sweep forward = Sweep::of(s);
    const Sweep sweep{.images = forward.images,
                      .height = forward.out_height,
                      .width = forward.out_width,
                      .out_height = down.positions,
                      .out_width = across.positions,
                      .kernel_height = down.taps,
                      .kernel_width = across.taps,
                      .stride = 1,
                      .pad_top = down.padding,
                      .pad_left = across.padding};
    const OutputLayout output{.height = forward.height,
                              .width = forward.width,
                              .top = down.phase,
                              .left = across.phase,
                              .step = s.stride};
    return {ImplicitGemm<T>(sweep, s.out_channels, s.in_channels, filter, output, threads)};
  }

  size_t workspace_bytes(const Node& /*node*/) const {
    size_t bytes = 0;
    for (const auto& phase : phases) bytes = std::max(bytes, phase.workspace_bytes());
    return bytes;
  }

  void run(const Launch& launch) const {
    const TensorType& type = launch.output().type;
    const auto addend = launch.in<T>(2);
    const auto dy = launch.in<T>(0);
    const T* filter = launch.in<T>(1).data;
    const auto dx = launch.out<T>();
    if (addend.data != nullptr) {
      copy_rows(launch, type, addend, dx);
    } else if (leaves_gaps) {
      fill_rows<T>(launch, type, dx, 0);
    }
    for (const auto& phase : phases) {
      phase.run(launch, dy, filter, Epilogue<T>{.output = dx, .add = addend.data != nullptr});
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
  Method method;

  ConvFilterGradKernel(const Node& node, const Context& context)
      : op(node.op.as<ConvFilterGrad>()), method(plan(op.shape, context.threads.size())) {}

  static Method plan(const ConvShape& s, int threads) {
    if constexpr (has_winograd<T>) {
      if (winograd::Tiles::are_worthwhile(s))
        return s.stride == 1 ? Method{Dense(s, threads)} : Method{Strided(s, threads)};
    }
    return {Direct(s, threads)};
  }

  size_t workspace_bytes(const Node& /*node*/) const { return method.workspace_bytes(); }
  void run(const Launch& launch) const {
    const auto dy = launch.in<T>(0);
    const auto x = launch.in<T>(1);
    method.run(launch, x, dy, launch.out<T>().data);
  }
};

const RegisterKernels<ConvKernel, PackFilterKernel, FusedConvKernel, ConvInputGradKernel,
                      ConvFilterGradKernel>
    conv_cpu_kernels;

}  // namespace
}  // namespace yoke
