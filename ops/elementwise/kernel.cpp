#include "engine/kernel.h"

#include <cmath>

#include "ops/elementwise/op.h"
#include "ops/rows.h"

namespace yoke {
namespace {

template <class T>
YOKE_HD T evaluate_function(Elementwise::Function function, T a, T b, T c) {
  using Function = Elementwise::Function;
  switch (function) {
    case Function::exp:
      return std::exp(a);
    case Function::log:
      return std::log(a);
    case Function::log1p:
      return std::log1p(a);
    case Function::sqrt:
      return std::sqrt(a);
    case Function::abs:
      return std::abs(a);
    case Function::atan:
      return std::atan(a);
    case Function::floor:
      return std::floor(a);
    case Function::sign:
      return static_cast<T>(static_cast<int>(a > 0) - static_cast<int>(a < 0));
    case Function::softplus:
      return (a > 0 ? a : 0) + std::log1p(std::exp(-std::abs(a)));
    case Function::divide:
      return a / b;
    case Function::pow:
      return std::pow(a, b);
    case Function::minimum:
      return a < b || std::isnan(a) ? a : b;
    case Function::maximum:
      return a > b || std::isnan(a) ? a : b;
    case Function::less:
      return static_cast<T>(a < b);
    case Function::less_equal:
      return static_cast<T>(a <= b);
    case Function::equal:
      return static_cast<T>(a == b);
    case Function::not_equal:
      return static_cast<T>(a != b);
    case Function::where:
      break;
  }
  return a != 0 ? b : c;
}

/// A packed tensor or, if `data` is null, a number.
template <class S>
struct ElementSource {
  const S* data;
  Real<S> number;

  YOKE_KERNEL Real<S> operator[](int64_t index) const {
    return data != nullptr ? static_cast<Real<S>>(data[index]) : number;
  }
};

template <class S>
struct ElementwiseKernel {
  Elementwise op;

  void run(const Launch& launch) const {
    std::array<ElementSource<S>, Elementwise::max_operands> operands{};
    size_t next_input = 0;
    for (size_t i = 0; i < op.numbers.size(); ++i) {
      if (op.numbers[i]) {
        operands[i].number = static_cast<Real<S>>(*op.numbers[i]);
      } else {
        operands[i].data = launch.in<S>(next_input++).data;
      }
    }
    const Elementwise::Function function = op.function;
    S* y = launch.out<S>().data;
    launch.for_each(launch.output().type.elements(), [=] YOKE_KERNEL(int64_t i) {
      y[i] = static_cast<S>(evaluate_function(function, operands[0][i], operands[1][i], operands[2][i]));
    });
  }
};

/// S is the narrower of the node's floating-point types, so the other type is f32, f64 or i32.
template <class S>
struct CastKernel {
  Cast op;

  template <class From, class To>
  static void convert(const Launch& launch) {
    const From* x = launch.in<From>(0).data;
    To* y = launch.out<To>().data;
    launch.for_each(launch.output().type.elements(),
                    [=] YOKE_KERNEL(int64_t i) { y[i] = static_cast<To>(static_cast<Real<S>>(x[i])); });
  }
  void run(const Launch& launch) const {
    const DType from = launch.input(0).type.dtype;
    if (from == DType::i32) return convert<int, S>(launch);
    if (from == DType::f64) return convert<double, S>(launch);
    if (op.dtype == DType::f64) return convert<S, double>(launch);
    if (from == DType::f32) return convert<float, S>(launch);
    convert<S, float>(launch);
  }
};

template <class S>
struct DetachKernel {
  Detach op;
  bool accepts_slices = true;

  void run(const Launch& launch) const {
    copy_rows(launch, launch.output().type, launch.in<S>(0), launch.out<S>());
  }
};

const RegisterKernels<ElementwiseKernel, CastKernel, DetachKernel> elementwise_kernels;

}  // namespace
}  // namespace yoke
