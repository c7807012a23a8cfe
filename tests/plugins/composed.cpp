// A module that uses every op for composing losses and decoders, for the test of their ONNX forms.
#include "graph/modules.h"
#include "ops/elementwise/op.h"
#include "ops/indexing/op.h"
#include "ops/reduce/op.h"

namespace yoke {
namespace {

/// Each term is continuous in x, so two runtimes that round differently still agree.
Value composed(const Layer& layer) {
  const Value x = layer.x();
  Graph& graph = *x.graph;
  const Value smooth = exp(-abs(x)) + log(square(x) + 1) - log1p(sqrt(softplus(x))) + atan(x) * sign(x) +
                       pow(sigmoid(x), 1.5) + 1 / pow(2, detach(x));
  const Value piecewise =
      minimum(x, 0.1) + maximum(x, mean(x, {3})) + clamp(x, -0.2, 0.3) + where(x >= 0, x, x / 3);

  const Value rows = arange_like(x, 1);
  const Value columns = arange_like(x, 2);
  const Value stripes = equal(floor(columns / 2) * 2, columns) - not_equal(rows, 1) * (rows <= columns);
  // The first row's index is out of range.
  const Value row_above = gather(x, 1, rows - 1);
  const Value extremes = gather(x, 3, argmax(x, 3)) + gather(x, 2, argmin(x, 2)) + min(x, {1});

  const Value picks = constant(graph, {x.type().dtype, {1, 1, 1}}, {2});
  const Value fixed = one_hot(picks, x.channels()) + full(graph, {x.type().dtype, {1}}, 0.25) +
                      sum(constant(graph, {x.type().dtype, {1, 1, 2, 3}}, {1, 2, 3, 4, 5, 6}) *
                          constant(graph, {x.type().dtype, {3}}, {0.1, 0, -0.1}));
  return x + 0.2 * (smooth + piecewise + stripes + row_above + extremes + fixed + log_softmax(x, 3));
}

const RegisterModules composed_modules{{"Composed", composed, 0}};

}  // namespace
}  // namespace yoke
