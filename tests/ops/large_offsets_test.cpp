// Runs kernels with their rows so far apart that offsets pass 2^32 elements. Only those rows are touched.
#include <sys/mman.h>

#include "ops/activation/op.h"
#include "ops/arithmetic/op.h"
#include "ops/batch_norm/op.h"
#include "ops/concat/op.h"
#include "ops/max_pool/op.h"
#include "ops/pixels/op.h"
#include "ops/upsample/op.h"
#include "tests/support/check_op.h"

namespace yoke {
namespace {

constexpr int64_t rows = 32;
constexpr int64_t pitch = 140'000'000;
static_assert((rows - 1) * pitch > int64_t{1} << 32);

Graph layers(const NamedTensors& inputs) {
  Graph graph;
  const Value x = graph.input("x", inputs.at("x").type());
  const Value weight = graph.input("weight", inputs.at("weight").type());
  const Values moments = graph.add(BatchMoments{}, {x});
  const Value y = emit(BatchNorm{activations::silu}, {x, moments[0], moments[1], weight, weight});
  const Value joined =
      concat({emit(Upsample{2}, {max_pool(y, {2, 2, 0})}), activate(y * weight + x, activations::sigmoid)});
  const Value result = emit(SpaceToDepth{}, {emit(PadChannels{24}, {joined})});
  const Values gradients = grad(result, {x, weight});
  graph.output("dx", gradients[0]);
  graph.output("dweight", gradients[1]);
  graph.prune();
  return graph;
}

std::shared_ptr<std::byte> sparse_memory(Device& device, size_t bytes) {
  if (!device.is_host()) return device.allocate(bytes);
  void* memory =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  REQUIRE(memory != MAP_FAILED);
  return {static_cast<std::byte*>(memory), [bytes](std::byte* start) { munmap(start, bytes); }};
}

TEST_CASE("indexing is right past 2^32 elements") {
  Device& device = test_device();
  const DType dtype = device.fastest_dtype();
  const size_t bytes = rows * pitch * size_of(dtype);
  if (!device.is_host() && device.free_bytes() < bytes + (1 << 30)) return;
  const NamedTensors inputs{{"x", random_tensor({2, 4, 4, 8}, 0).cast(dtype)},
                            {"weight", random_tensor({8}, 1).cast(DType::f32)}};
  const Graph graph = layers(inputs);
  const NamedTensors expected = evaluate(graph, device, inputs);

  // Every value is a slice of one huge tensor, and the workspace is another.
  const std::shared_ptr<std::byte> memory = sparse_memory(device, bytes);
  const auto view = [&](ValueId id) {
    return TensorView{memory.get() + (id + int64_t{64}) * 1024, graph.values()[id].type, pitch};
  };
  const auto for_each_row = [&](ValueId id, auto all, const auto& copy) {
    const TensorType& type = graph.values()[id].type;
    const size_t width = all.size() / type.rows();
    for (int64_t row = 0; row < type.rows(); ++row) {
      copy(static_cast<std::byte*>(view(id).data) + row * pitch * size_of(type.dtype),
           all.subspan(row * width, width));
    }
  };
  for (const auto& [name, tensor] : inputs) {
    for_each_row(graph.sources().at(name), tensor.bytes(),
                 [&](void* to, auto from) { device.upload(to, from); });
  }
  for (const Node& node : graph.nodes()) {
    Operands operands{{}, {}, memory.get()};
    for (const ValueId id : node.inputs) operands.inputs.push_back(view(id));
    for (const ValueId id : node.outputs) operands.outputs.push_back(view(id));
    device.prepare(node, no_limit).run(operands);
  }
  for (const auto& [name, tensor] : expected) {
    HostTensor actual(tensor.type());
    for_each_row(graph.outputs().at(name), actual.bytes(),
                 [&](void* from, auto to) { device.download(to, from); });
    CHECK(relative_error(actual.to_doubles(), tensor.to_doubles()) == 0);
  }
}

}  // namespace
}  // namespace yoke
