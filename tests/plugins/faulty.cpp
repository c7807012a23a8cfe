// Ops with one mistake each, for the tests of what refuses or catches it.
#include "engine/autograd.h"
#include "engine/kernel.h"
#include "graph/modules.h"
#include "ops/arithmetic/op.h"
#include "ops/examples.h"
#include "ops/layout/op.h"
#include "ops/reduce/op.h"

namespace yoke {
namespace {

struct Unary {
  Types infer(const Types& inputs) const { return inputs; }
};

/// The slope of x * x is 2 * x.
struct WrongSquare : Unary {
  static constexpr auto name = "wrong_square";
  void gradient(Backward& b) const { b.add(0, b.output_grad() * b.input(0) * 2.001); }
};
struct NoGradient : Unary {
  static constexpr auto name = "no_gradient";
};
struct NoKernel : WrongSquare {
  static constexpr auto name = "no_kernel";
};
struct Namesake : WrongSquare {
  static constexpr auto name = "upsample";
};

template <class Operation>
struct Squaring {
  template <class S>
  struct Kernel {
    Operation op;

    void run(const Launch& launch) const {
      const auto x = launch.in<S>(0);
      const auto y = launch.out<S>();
      launch.map_channels<S>(
          launch.output().type.rows(), launch.output().type.channels(),
          [=](int64_t row, auto lanes) { lanes.store(y[row], lanes.load(x[row]) * lanes.load(x[row])); });
    }
  };
};

template <class Operation>
Value apply(const Layer& layer) {
  return emit(Operation{}, {layer.x()});
}

/// Mixes the pixels of each channel, in a shape that holds for one size of input only.
Value spelled_out(const Layer& layer) {
  const Shape s = layer.x().type().shape;
  return layer.x() + reshape(softmax(reshape(layer.x(), {s[0], s[1] * s[2], s[3]}), 1), s);
}

const RegisterKernels<Squaring<WrongSquare>::Kernel, Squaring<NoGradient>::Kernel> kernels;
const RegisterExamples examples{{WrongSquare::name, [](Value x) { return emit(WrongSquare{}, {x}); }}};
const RegisterModules modules{{"WrongSquare", apply<WrongSquare>, 0}, {"NoGradient", apply<NoGradient>, 0},
                              {"NoKernel", apply<NoKernel>, 0},       {"Namesake", apply<Namesake>, 0},
                              {"SpelledOut", spelled_out, 0},         {"SPP", apply<WrongSquare>, 0}};

}  // namespace
}  // namespace yoke
