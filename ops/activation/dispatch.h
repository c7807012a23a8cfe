// Chooses the code that a kernel runs for an activation.
//
// Where speed matters, a kernel's body is compiled once for each activation. The other cases, which are
// float64 on a CPU and unaligned channels on a GPU, have one body that switches at run time. That halves the
// number of bodies to compile.
#pragma once

#include "engine/kernel.h"
#include "ops/activation/functions.h"

namespace yoke {

/// Any one of `ActivationFunctions`, chosen at run time.
class AnyFunction {
 public:
  explicit AnyFunction(const Activation& activation) : argument_(activation.argument) {
    size_t position = 0;
    for_each_function([&](auto function) {
      if (activation.name == function.name) chosen_ = position;
      ++position;
    });
    require(chosen_ < count, "no activation is named {}", activation.name);
  }

  template <class V>
  YOKE_KERNEL V value(V x) const {
    return evaluate<false>(x);
  }
  template <class V>
  YOKE_KERNEL V slope(V x) const {
    return evaluate<true>(x);
  }

 private:
  static constexpr size_t count = std::tuple_size_v<ActivationFunctions>;

  template <bool Slope, size_t Position = 0, class V>
  YOKE_KERNEL V evaluate(V x) const {
    if constexpr (Position + 1 < count) {
      if (chosen_ != Position) return evaluate<Slope, Position + 1>(x);
    }
    using Function = std::tuple_element_t<Position, ActivationFunctions>;
    Function function;
    if constexpr (TakesArgument<Function>) function.argument = argument_;
    if constexpr (Slope) {
      return function.slope(x);
    } else {
      return function.value(x);
    }
  }

  size_t chosen_ = count;
  double argument_;
};

/// What a body that uses `Function` passes to `map_channels` or `sum_channels`.
template <class Function>
constexpr Access access_for = std::is_same_v<Function, AnyFunction> ? Access::narrow : Access::wide;

/// Calls `use` with the function for `activation`, in a launch over rows of `channels` elements of type S.
template <class S, class Use>
void dispatch_activation(const Launch& launch, int64_t channels, const Activation& activation,
                         const Use& use) {
  if constexpr (Launch::can_be_wide<S>) {
    if (launch.is_wide<S>(channels)) return with_function(activation, use);
  }
  if constexpr (Launch::can_be_narrow<S>) use(AnyFunction(activation));
}

}  // namespace yoke
