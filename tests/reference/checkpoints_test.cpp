#include <bit>

#include "engine/io/safetensors.h"
#include "graph/shipped.h"
#include "graph/weights/checkpoint.h"
#include "graph/weights/import.h"
#include "tests/reference/fixtures.h"
#include "tests/support/testing.h"

namespace yoke {
namespace {

/// The predictions for the fixtures' input, in upstream's layout.
Doubles predict(const Checkpoint& checkpoint, const Model& model) {
  const NamedTensors input =
      Safetensors::read(shared_folder() / "reference/checkpoints/input.safetensors").tensors;
  const Batch batch = batch_of(input.at("images"), HostTensor({DType::f32, {0, target_columns}}));
  Graph graph;
  graph.output("eval", model.head().decode(model.build(graph, batch.shape, false)).rows);
  return upstream_predictions(run_model(std::move(graph), model, checkpoint.state, cpu(), batch).at("eval"),
                              model);
}

/// Over those of the sample's elements that `values` reaches.
double worst_error(const Doubles& values, const Doubles& sample, size_t step) {
  double worst = 0;
  for (size_t i = 0; i < sample.size() && i * step < values.size(); ++i) {
    worst = std::max(worst, std::abs(values[i * step] - sample[i]) / (1 + std::abs(sample[i])));
  }
  return worst;
}

void check_checkpoint(const fs::path& path, const Json& expected, const NamedTensors& outputs) {
  INFO(path.string());
  uint32_t checksum = 0;
  const StateDict stored = read_pytorch_weights(read_file(path, SIZE_MAX)).state;
  for (const auto& [name, tensor] : stored) {
    if (!is_floating(tensor.type().dtype)) continue;
    for (const double value : tensor.to_doubles())
      checksum += std::bit_cast<uint32_t>(static_cast<float>(value));
  }
  CHECK(checksum == expected["checksum"].get<uint32_t>());
  CHECK(stored.size() == expected["state_dict_entries"].get<size_t>());

  const Checkpoint checkpoint = Checkpoint::read(path);
  const Model model(checkpoint.model_file());
  CHECK(checkpoint.names.size() == expected["nc"].get<size_t>());
  CHECK(model.parameters() == expected["parameters"].get<int64_t>());
  const auto check_head = [&](const char* key, const Model& with_head) {
    const Doubles values = predict(checkpoint, with_head);
    CHECK(worst_error(values, outputs.at(expected[key]["tensor"]).to_doubles(), expected[key]["step"]) <
          3e-4);
    CHECK(digest_error(key, values, expected[key]["digest"]) < 3e-4);
  };
  check_head("eval", model);
  if (expected.contains("eval_one2one"))
    check_head("eval_one2one", Model(checkpoint.model_file({.nms_free = true})));
}

void check_checkpoints(const fs::path& folder, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    const Json fixture = read_json(folder / (name + ".json"));
    const NamedTensors outputs = Safetensors::read(folder / (name + ".safetensors")).tensors;
    for (const auto& file : fixture["files"].items()) {
      check_checkpoint(
          fixture.contains("location") ? shared_folder() / fixture["location"] : folder / file.key(),
          file.value()[file.value().contains("ema") ? "ema" : "model"], outputs);
    }
  }
}

TEST_CASE("upstream's checkpoints give upstream's predictions") {
  check_checkpoints(shared_folder() / "reference/checkpoints",
                    {"yolov4-p5-narrow", "yolov5n", "yolov7-narrow", "yolov7-w6-narrow", "yolov8-narrow"});
}

TEST_CASE("checkpoints with two heads give upstream's predictions") {
  check_checkpoints(shared_folder() / "reference/ultralytics-8.4.190/checkpoints",
                    {"yolo26-narrow", "yolov10-narrow"});
}

TEST_CASE("checkpoints of the other tasks give upstream's predictions") {
  check_checkpoints(shared_folder() / "reference/ultralytics-8.4.190/checkpoints",
                    {"yolo11-obb-narrow", "yolo11-pose-narrow", "yolo11n-pose", "yolo26-obb-narrow",
                     "yolo26-pose-narrow", "yolo26-seg-narrow", "yolov8-seg-narrow"});
}

}  // namespace
}  // namespace yoke
