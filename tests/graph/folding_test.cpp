#include "graph/folding.h"

#include "engine/backends.h"
#include "graph/fusing.h"
#include "graph/shipped.h"
#include "graph/weights/completion.h"
#include "tests/support/testing.h"

namespace yoke {
namespace {

constexpr const char* reparameterised_model = R"(
nc: 2
anchors: [[8, 8, 12, 12], [16, 16, 24, 24]]
backbone:
  - [-1, 1, Conv, [8, 3, 2]]
  - [-1, 1, RepConv, [8, 3, 1]]
  - [-1, 1, RepConv, [16, 3, 2]]
  - [1, 1, Conv, [8, 1, 1]]
  - [2, 1, Conv, [8, 1, 1]]
head:
  - [[1, 2, 3, 4], 1, IAuxDetect, [nc, anchors]]
)";

constexpr const char* grouped_model = R"(
nc: 2
anchors: [[8, 8, 12, 12]]
backbone:
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, DWConv, [16, 3, 2]]
  - [-1, 1, Conv, [64, 3, 1, None, 1, 2]]
  - [-1, 1, Conv, [16, 3, 1, None, 4]]
  - [-1, 1, C3TR, [16]]
  - [-1, 1, BottleneckCSP, [16]]
head:
  - [[-1], 1, Detect, [nc, anchors]]
)";

constexpr const char* branched_model = R"(
nc: 2
backbone:
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, RepNCSPELAN4, [16, 16, 16]]
  - [-1, 1, C2fCIB, [16, False, True]]
head:
  - [[-1], 1, Detect, [nc]]
)";

/// Unlike a new model's, its batch norms and implicit layers all do something.
StateDict lived_in_state(const Model& model) {
  StateDict state = initial_state(model.layout().entries(), 1);
  for (const StateEntry& entry : model.layout().entries()) {
    if (entry.role == Role::weight || entry.role >= Role::constant) continue;
    Random random(2, entry.name);
    for (float& value : state.at(entry.name).as<float>())
      value += static_cast<float>(random.uniform(-0.4, 0.4));
  }
  return state;
}

NamedTensors noise_images(const BatchShape& shape) {
  HostTensor images({DType::u8, {shape.images, shape.height, shape.width, 3}});
  Random random(3, "images");
  for (uint8_t& value : images.as<uint8_t>()) value = random.below(256);
  return {{"images", images}};
}

Doubles unfolded_predictions(const Model& model, const StateDict& state, const BatchShape& shape) {
  Graph graph;
  graph.output("predictions", model.head().decode(model.build(graph, shape, false)).rows);
  const DeviceTensor flat(cpu(), model.layout().state_type(DType::f32));
  model.layout().load(state, flat);
  Bindings bindings;
  model.layout().bind(flat, "", bindings);
  return evaluate(std::move(graph), cpu(), noise_images(shape), bindings).at("predictions").to_doubles();
}

Doubles folded_predictions(const FoldedGraph& folded, const BatchShape& shape, Device& device) {
  Bindings bindings;
  for (const auto& [name, tensor] : folded.state) {
    bindings.emplace(name, DeviceTensor(device, tensor.type)).first->second.upload(tensor.fetch());
  }
  return evaluate(folded.graph, device, noise_images(shape), bindings).at("predictions").to_doubles();
}

std::map<std::string_view, int> op_counts(const Graph& graph) {
  std::map<std::string_view, int> counts;
  for (const Node& node : graph.nodes()) ++counts[node.op.name()];
  return counts;
}

TEST_CASE("device: folding leaves one convolution for each RepConv and head, and the same predictions") {
  const ModelFile file({"reparameterised", reparameterised_model});
  const BatchShape shape{2, 12, 20};
  const Model plain(file);
  const StateDict state = lived_in_state(plain);
  const std::map<std::string_view, int> expected{
      {"bias_activate", 5}, {"conv", 5}, {"decode_anchors", 1}, {"scale_pixels", 1}};
  CHECK(op_counts(fold_model(plain, state, shape).graph) == expected);
  for (Device* device : test_devices()) {
    for (const DType dtype : dtypes_of(*device)) {
      if (dtype == DType::f64) continue;
      const Model model(file, dtype);
      CHECK(relative_error(folded_predictions(fold_model(model, state, shape), shape, *device),
                           unfolded_predictions(plain, state, shape)) < tolerance_of(dtype));
    }
  }
}

TEST_CASE("device: folding rearranges grouped, dilated and attention filters beforehand") {
  const ModelFile file({"grouped", grouped_model});
  const BatchShape shape{2, 12, 20};
  const Model plain(file);
  const StateDict state = lived_in_state(plain);
  auto counts = op_counts(fold_model(plain, state, shape).graph);
  CHECK(counts["embed"] + counts["crop"] == 0);
  // Those after the concatenations of the groups and of BottleneckCSP.
  CHECK(counts["batch_norm"] == 2);
  for (Device* device : test_devices()) {
    const Model model(file, device->fastest_dtype());
    CHECK(relative_error(folded_predictions(fold_model(model, state, shape), shape, *device),
                         unfolded_predictions(plain, state, shape)) < tolerance_of(model.dtype()));
  }
}

TEST_CASE("device: folding merges the parallel branches of YOLOv9 and YOLOv10") {
  const ModelFile file({"branches", branched_model});
  const BatchShape shape{2, 12, 20};
  const Model plain(file);
  const StateDict state = lived_in_state(plain);
  auto counts = op_counts(fold_model(plain, state, shape).graph);
  CHECK(counts["batch_norm"] + counts["activate"] == 0);
  // The shortcuts of the two bottlenecks.
  CHECK(counts["add"] == 2);
  // Three in the compact block, and two in the head.
  CHECK(counts["depthwise"] == 5);
  for (Device* device : test_devices()) {
    const Model model(file, device->fastest_dtype());
    CHECK(relative_error(folded_predictions(fold_model(model, state, shape), shape, *device),
                         unfolded_predictions(plain, state, shape)) < tolerance_of(model.dtype()));
  }
}

TEST_CASE("weights with merged branches, or with a bias before a batch norm, give the same predictions") {
  const Model model(ModelFile({"branches", branched_model}));
  const BatchShape shape{1, 12, 20};
  const StateDict state = lived_in_state(model);
  // Folding names each merged filter after the larger branch.
  const LazyTensors folded = fold_model(model, state, shape).state;
  StateDict saved = state;
  for (const auto& [module, branch] : {std::pair<std::string, std::string>{"model.1.cv2.0.m.0.cv1.", "conv1"},
                                       {"model.2.m.0.cv1.2.", "conv"}}) {
    std::erase_if(saved, [&prefix = module](const auto& entry) { return entry.first.starts_with(prefix); });
    const auto part = [&, start = module + branch](const char* ending) {
      return std::ranges::find_if(folded,
                                  [&](const auto& entry) {
                                    return entry.first.starts_with(start + ".") &&
                                           entry.first.ends_with(ending);
                                  })
          ->second.fetch();
    };
    const HostTensor filter = part(".folded");
    saved[module + "conv.weight"] = filter.shape().size() == 4
                                        ? filter.permuted({0, 3, 1, 2})
                                        : filter.permuted({2, 0, 1}).reshaped({16, 1, 7, 7});
    saved[module + "conv.bias"] = part(".bias");
  }
  saved["model.0.conv.bias"] = HostTensor({DType::f32, {16}}, Doubles(16, 0.5));
  for (float& mean : saved.at("model.0.bn.running_mean").as<float>()) mean += 0.5;
  complete_state(model, saved, false);
  CHECK(first_unused_weights(model, saved).empty());
  CHECK(relative_error(unfolded_predictions(model, saved, shape), unfolded_predictions(model, state, shape)) <
        tolerance_of(DType::f32));
}

TEST_CASE(
    "device: folding takes in RepVGG's branches, and the norms after transposed and non-square filters") {
  const ModelFile file({"library", R"(
nc: 2
anchors: [[8, 8, 12, 12]]
backbone:
  - [-1, 1, RepVGGBlock, [16, 3, 2]]
  - [-1, 1, RepVGGBlock, [16]]
  - [-1, 1, Conv, [16, [1, 3], 2]]
  - [-1, 1, ConvTranspose, [8]]
  - [-1, 1, DWConv, [8, [5, 1], 2]]
  - [-1, 1, DWConvTranspose2d, [8, 4, 2, 1]]
  - [-1, 1, nn.BatchNorm2d, []]
  - [-1, 1, nn.Conv2d, [8, [1, 3], 1, [0, 1]]]
  - [-1, 1, nn.BatchNorm2d, []]
head:
  - [[-1], 1, Detect, [nc, anchors]]
)"});
  const BatchShape shape{2, 16, 24};
  const Model plain(file);
  const StateDict state = lived_in_state(plain);
  auto counts = op_counts(fold_model(plain, state, shape).graph);
  CHECK(counts["batch_norm"] + counts["add"] == 0);
  CHECK(counts["conv"] == 5);
  for (Device* device : test_devices()) {
    const Model model(file, device->fastest_dtype());
    CHECK(relative_error(folded_predictions(fold_model(model, state, shape), shape, *device),
                         unfolded_predictions(plain, state, shape)) < tolerance_of(model.dtype()));
  }
}

TEST_CASE("folding keeps the predictions of whole models") {
  for (const char* name : {"yolov5n", "yolov7-tiny"}) {
    INFO(name);
    const Model model(ModelFile(shipped_file(name), 3));
    const BatchShape shape{1, 64, 96};
    const StateDict state = lived_in_state(model);
    const FoldedGraph folded = fold_model(model, state, shape);
    CHECK(!op_counts(folded.graph).contains("batch_norm"));
    CHECK(relative_error(folded_predictions(folded, shape, cpu()),
                         unfolded_predictions(model, state, shape)) < tolerance_of(DType::f32));
  }
}

TEST_CASE(
    "fusing keeps the predictions of whole models, on each CPU back end, with one state for all sizes") {
  for (const char* name : {"yolov5n", "yolov7-tiny", "yolo11n", "yolov10n", "yolov4-tiny"}) {
    const Model model(ModelFile(find_model_file(name), 3));
    const BatchShape shape{2, 64, 96};
    const StateDict state = lived_in_state(model);
    const Doubles expected = unfolded_predictions(model, state, shape);
    for (const std::string& target : cpu_targets()) {
      INFO(name, " on ", target);
      const auto device = open_cpu(0, target);
      const FoldedGraph folded = fold_model(model, state, shape);
      const FoldedGraph fused{fuse_for(*device, folded).graph,
                              fuse_for(*device, fold_model(model, state, {1, 32, 32})).state};
      CHECK(!op_counts(fused.graph).contains("conv"));
      // What is upsampled is convolved first.
      CHECK(fused.graph.flops() <= folded.graph.flops());
      CHECK(relative_error(folded_predictions(fused, shape, *device), expected) < tolerance_of(DType::f32));
    }
  }
}

}  // namespace
}  // namespace yoke
