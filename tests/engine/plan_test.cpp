// Property tests of the planner and its passes, over seeded random graphs and budgets.
#include <algorithm>

#include "engine/arena.h"
#include "engine/random.h"
#include "ops/activation/op.h"
#include "ops/arithmetic/op.h"
#include "ops/batch_norm/op.h"
#include "ops/concat/op.h"
#include "ops/conv/op.h"
#include "ops/max_pool/op.h"
#include "ops/upsample/op.h"
#include "tests/support/check_op.h"

namespace yoke {
namespace {

/// A training step of random layers that read any earlier value, so that values are shared, joined twice,
/// sliced and overwritten in every combination.
class RandomStep {
 public:
  RandomStep(int seed, DType dtype) : random_(seed, "graph"), dtype_(dtype) {
    maps_.push_back(parameter({2, 8, 6, 8}, dtype));
    for (int layers = 4 + random_.below(24); layers > 0; --layers) maps_.push_back(random_layer(pick()));
    const Value result = conv(concat({maps_.back(), pick()}), 1);
    graph.output("result", result);
    const Values gradients = grad(result, parameters_, input(result.type()));
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (gradients[i]) graph.output(fmt::format("gradient {}", i), gradients[i]);
    }
  }

  /// The outputs, and the running moments after one run from zero.
  NamedTensors run(Plan plan, Device& device) const {
    const Bindings state = zero_state(device);
    NamedTensors results = run_guarded(std::move(plan), device, inputs_, state);
    for (const auto& [name, tensor] : state) results[name] = tensor.download();
    return results;
  }

  /// The outputs of a replay, in which a GPU runs independent nodes side by side, and the shim reorders them.
  NamedTensors replay(Plan plan, Device& device) const {
    Executor executor(device);
    const Program& program = executor.add(std::move(plan), zero_state(device));
    executor.allocate(true);
    for (int run = 0; run < 2; ++run) {
      device.fill(executor.arena(), std::byte{0xFF}, executor.arena_bytes());
      for (const auto& [name, tensor] : inputs_) {
        if (program.plan().graph.sources().contains(name)) program.upload(name, tensor.bytes());
      }
      program.run();
    }
    NamedTensors results;
    for (const auto& [name, id] : graph.outputs()) results[name] = program.download(name);
    return results;
  }

  Graph graph;

 private:
  Bindings zero_state(Device& device) const {
    Bindings state;
    for (const ValueInfo& info : graph.values()) {
      if (info.source == ValueInfo::Source::state) state.emplace(info.name, DeviceTensor(device, info.type));
    }
    return state;
  }
  Value input(const TensorType& type) {
    const std::string name = fmt::format("input {}", inputs_.size());
    inputs_[name] = random_tensor(type.shape, random_.bits()).cast(type.dtype);
    return graph.input(name, type);
  }
  Value parameter(const Shape& shape, DType dtype) { return parameters_.emplace_back(input({dtype, shape})); }
  Value pick() {
    return maps_[maps_.size() - 1 - random_.below(std::min(static_cast<int>(maps_.size()), 5))];
  }

  Value normalized(Value x) {
    const TensorType channels = x.type().per_channel();
    const auto moment = [&] {
      return graph.state(fmt::format("moment {}", graph.values().size()), channels);
    };
    const BatchNormState state{parameter(channels.shape, channels.dtype),
                               parameter(channels.shape, channels.dtype), moment(), moment()};
    return batch_norm(x, state, {activations::silu}, 0.5);
  }

  Value conv(Value x, int kernel) {
    return emit(Conv{1, kernel / 2},
                {x, parameter({int64_t{8} * (1 + random_.below(3)), kernel, kernel, x.channels()}, dtype_)});
  }

  Value random_layer(Value x) {
    const Value other = pick();
    switch (x.channels() > 48 ? 0 : random_.below(10)) {
      case 0:
      case 1:
      case 2:
        return normalized(conv(x, 1 + 2 * random_.below(2)));
      case 3:
        return concat({x, other});
      case 4:
        return concat({other, x, pick()});
      case 5:
        return x.type() == other.type() ? x + other : x + x;
      case 6:
        return x * activate(x.type() == other.type() ? other : x, activations::sigmoid);
      case 7:
        return emit(Slice{x.channels() - 8, 8}, {x});
      case 8:
        return emit(Upsample{2}, {max_pool(x, {2, 2, 0})});
      default:
        return normalized(x);
    }
  }

  Random random_;
  DType dtype_;
  Values maps_, parameters_;
  NamedTensors inputs_;
};

/// Keeps its kernels when memory is short. cuDNN's engines with smaller workspaces may round differently.
struct SameKernels final : Backend {
  Device& device;

  explicit SameKernels(Device& wrapped) : device(wrapped) {}
  std::string name() const override { return device.name(); }
  bool is_host() const override { return device.is_host(); }
  DType fastest_dtype() const override { return device.fastest_dtype(); }
  Kernel prepare(const Node& node, size_t workspace_limit) override {
    return device.prepare(node, is_host() ? workspace_limit : no_limit);
  }
};

void check_no_overlap(const std::vector<Buffer>& buffers, size_t arena) {
  bool are_apart = true;
  for (const Buffer& a : buffers) {
    are_apart &= a.offset % memory_alignment == 0 && a.offset + a.bytes <= arena;
    for (const Buffer& b : buffers) {
      are_apart &= &a == &b || a.first > b.last || b.first > a.last || a.offset >= b.offset + b.bytes ||
                   b.offset >= a.offset + a.bytes;
    }
  }
  CHECK(are_apart);
  CHECK(arena >= std::ranges::max(live_bytes(buffers)));
}

TEST_CASE("buffers that are live together never overlap") {
  for (int seed = 0; seed < 200; ++seed) {
    Random random(seed, "buffers");
    std::vector<Buffer> buffers(1 + random.below(60));
    for (Buffer& buffer : buffers) {
      buffer = {size_t{1} + random.below(1 << random.below(20)), random.below(40) - 1};
      buffer.last = buffer.first + random.below(20);
    }
    const size_t arena = pack_buffers(buffers);
    check_no_overlap(buffers, arena);
  }
}

TEST_CASE("device: every budget gives the bits of the unoptimised graph, and moves running moments once") {
  Device& device = test_device();
  SameKernels backend(device);
  int recomputed = 0;
  const int graphs = device.is_host() ? 150 : 12;
  for (int seed = 0; seed < graphs; ++seed) {
    const RandomStep step(seed, seed % 2 == 0      ? DType::f32
                                : device.is_host() ? DType::f64
                                                   : device.fastest_dtype());
    const NamedTensors expected = step.run(make_plan(step.graph, device, {.optimize = false}), device);
    const size_t roomy = make_plan(step.graph, device).arena_bytes;
    const double free_flops = device.is_host() ? host_recompute_fraction * step.graph.flops() : 0;
    const size_t least = make_plan(step.graph, device, {.arena_limit = 0}).arena_bytes;
    for (const size_t limit :
         {no_limit, size_t{0},
          static_cast<size_t>(Random(seed, "limit").uniform(0.6, 1) * static_cast<double>(roomy))}) {
      INFO("seed ", seed, ", limit ", limit);
      Plan plan = make_plan(step.graph, backend, {.arena_limit = limit});
      check_no_overlap(plan.storage.buffers, plan.arena_bytes);
      if (limit >= least && device.is_host()) CHECK(plan.arena_bytes <= limit);
      if (limit == no_limit) CHECK(plan.recomputed_flops <= free_flops);
      recomputed += plan.recomputed_flops > free_flops ? 1 : 0;
      for (const auto& [name, tensor] : step.run(std::move(plan), device)) {
        CHECK(relative_error(tensor.to_doubles(), expected.at(name).to_doubles()) == 0);
      }
    }
  }
  CHECK(recomputed > graphs / 4);
}

TEST_CASE("device: a replay gives the bits of running the nodes in order") {
  Device& device = test_device();
  for (int seed = 0; seed < 12; ++seed) {
    INFO("seed ", seed);
    const RandomStep step(seed, device.fastest_dtype());
    const Plan plan = make_plan(step.graph, device, {.arena_limit = seed % 2 == 0 ? no_limit : 0});
    const NamedTensors expected = step.run(plan, device);
    for (const auto& [name, tensor] : step.replay(plan, device)) {
      CHECK(relative_error(tensor.to_doubles(), expected.at(name).to_doubles()) == 0);
    }
  }
}

TEST_CASE("a concat costs no copy, and a gradient adds in place") {
  Graph graph;
  const Value x = graph.input("x", {DType::f32, {1, 4, 4, 8}});
  const Value filter = graph.input("filter", {DType::f32, {8, 1, 1, 8}});
  const Value left = activate(x, activations::silu);
  const Value joined = concat({left, emit(Conv{}, {left, filter})});
  const Value result = activate(joined, activations::silu);
  graph.output("dx", grad(result, {x})[0]);
  const Plan plan = make_plan(std::move(graph), cpu());
  for (const Node& node : plan.graph.nodes()) {
    const auto shares_with = [&](size_t input) {
      return plan.storage.values[node.inputs[input]].buffer == plan.storage.values[node.outputs[0]].buffer;
    };
    if (node.op.is<Concat>()) CHECK((shares_with(0) && shares_with(1)));
    if (node.op.is<ConvInputGrad>()) CHECK(shares_with(2));
  }
}

}  // namespace
}  // namespace yoke
