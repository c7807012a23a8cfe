#include <bit>

#include "engine/io/safetensors.h"
#include "graph/loss.h"
#include "graph/weights/import.h"
#include "tests/reference/fixtures.h"
#include "tests/support/testing.h"
#include "train/weights/checkpoint.h"

namespace yoke {
namespace {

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
  const NamedTensors input =
      Safetensors::read(shared_folder() / "reference/checkpoints/input.safetensors").tensors;
  const Batch batch = batch_of(input.at("images"), HostTensor({DType::f32, {0, target_columns}}));
  Graph graph;
  graph.output("eval", decode_predictions(model.build(graph, batch.shape, false)));
  const Doubles values = upstream_predictions(
      run_model(std::move(graph), model, checkpoint.state, cpu(), batch).at("eval"), model);
  const Doubles sample = outputs.at(expected["eval"]["tensor"]).to_doubles();
  double worst = 0;
  for (size_t i = 0; i < sample.size(); ++i) {
    worst = std::max(worst, std::abs(values.at(i * expected["eval"]["step"].get<size_t>()) - sample[i]) /
                                (1 + std::abs(sample[i])));
  }
  CHECK(worst < 3e-4);
  CHECK(digest_error("eval", values, expected["eval"]["digest"]) < 3e-4);
}

TEST_CASE("upstream's checkpoints give upstream's predictions") {
  for (const char* name :
       {"yolov4-p5-narrow", "yolov5n", "yolov7-narrow", "yolov7-w6-narrow", "yolov8-narrow"}) {
    const fs::path folder = shared_folder() / "reference/checkpoints";
    const Json fixture = read_json(folder / fmt::format("{}.json", name));
    const NamedTensors outputs = Safetensors::read(folder / fmt::format("{}.safetensors", name)).tensors;
    for (const auto& file : fixture["files"].items()) {
      check_checkpoint(
          fixture.contains("location") ? shared_folder() / fixture["location"] : folder / file.key(),
          file.value()[file.value().contains("ema") ? "ema" : "model"], outputs);
    }
  }
}

}  // namespace
}  // namespace yoke
