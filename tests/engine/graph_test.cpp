#include "engine/autograd.h"
#include "engine/backends.h"
#include "ops/activation/op.h"
#include "ops/arithmetic/op.h"
#include "ops/concat/op.h"
#include "tests/support/check_op.h"

namespace yoke {
namespace {

const TensorType row{DType::f64, {1, 4}};

struct Unfinished {
  static constexpr auto name = "unfinished";
  Types infer(const Types& inputs) const { return inputs; }
};

struct Forgetful {
  static constexpr auto name = "forgetful";
  Types infer(const Types& /*inputs*/) const { return {}; }
};

TEST_CASE("a value read several times gets the sum of its gradients") {
  const HostTensor x = random_tensor(row.shape, 0);
  Graph graph;
  const Value input = graph.input("x", row);
  const Value unused = graph.input("unused", row);
  const Values gradients = grad(input * input * input + input, {input, unused});
  CHECK_FALSE(gradients[1]);
  graph.output("dx", gradients[0]);
  Doubles expected = x.to_doubles();
  for (double& value : expected) value = 3 * value * value + 1;
  CHECK(evaluate(std::move(graph), cpu(), {{"x", x}, {"unused", x}}).at("dx").to_doubles() == expected);
}

TEST_CASE("nodes that nothing needs are dropped, and effects are kept") {
  Graph graph;
  const Value x = graph.input("x", row);
  activate(x, activations::silu);
  graph.add(Blend{}, {graph.state("total", row), x + x});
  graph.prune();
  REQUIRE(graph.nodes().size() == 2);
  CHECK(graph.nodes()[0].op.is<Add>());
}

TEST_CASE("a GPU that is only estimated reads channel slices in place, as the real one does") {
  Graph graph;
  const Value x = graph.input("x", row);
  graph.output("y", concat({x * 2, x * 3}));
  const Plan plan = make_plan(std::move(graph), *estimate_gpu(gpu_cards()[0]));
  CHECK(plan.storage.buffers.size() == 2);
}

TEST_CASE("mistakes in a graph are refused by name") {
  Graph graph;
  Graph other;
  const Value x = graph.input("x", row);
  check_refused([&] { x + other.input("y", row); }, {"add", "another graph"});
  check_refused([&] { graph.input("x", row); }, {"already", "x"});
  check_refused([&] { graph.add(Blend{}, {x, x}); }, {"blend", "only state"});
  check_refused([&] { graph.add(Forgetful{}, {graph.state("total", row)}); }, {"forgetful", "is_effect"});

  const Value y = emit(Unfinished{}, {x});
  check_refused([&] { grad(y, {x}); }, {"unfinished", "no gradient rule"});
  graph.output("y", y);
  check_refused([&] { make_plan(graph, cpu()); }, {"CPU", "no kernel for unfinished(f64[1x4])"});
}

TEST_CASE("state on another device, or of another type, is refused by name") {
  Graph graph;
  graph.output("y", activate(graph.state("w", row), activations::silu));
  const std::unique_ptr<Device> other = open_cpu(1);
  check_refused(
      [&] {
        evaluate(graph, cpu(), {}, {{"w", DeviceTensor(*other, row)}});
      },
      {"w is on CPU", "1 thread"});
  check_refused(
      [&] {
        evaluate(graph, cpu(), {}, {{"w", DeviceTensor(cpu(), {DType::f32, {4}})}});
      },
      {"w is f32[4]"});
  check_refused([&] { evaluate(graph, cpu(), {}); }, {"state w"});
}

}  // namespace
}  // namespace yoke
