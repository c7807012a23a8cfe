#include "graph/modules.h"
#include "ops/arithmetic/op.h"
#include "ops/layout/op.h"
#include "tasks/detect/task.h"
#include "tests/reference/fixtures.h"
#include "tests/support/testing.h"
#include "train/step/runner.h"

namespace yoke {
namespace {

struct LossCase {
  std::string kind, name;
  const Json& settings;
  const NamedTensors& stored;

  /// Stands in for a model, with the stored heads as inputs.
  Forward forward(Graph& graph, DType dtype, NamedTensors& inputs) const {
    const auto feed = [&](const std::string& input, const HostTensor& tensor) {
      return graph.input(input, (inputs[input] = tensor.cast(dtype)).type());
    };
    Forward forward;
    const int levels = static_cast<int>(settings["strides"].size());
    Doubles anchors;
    for (int i = 0; i < std::ssize(settings["heads"]); ++i) {
      const HostTensor head = stored.at(settings["heads"][i]).permuted({0, 2, 3, 1, 4});
      const Shape& s = head.shape();
      (i < levels ? forward.outputs : forward.auxiliary_outputs)
          .push_back(feed(std::to_string(i), head.reshaped({s[0], s[1], s[2], s[3] * s[4]})));
      if (i >= levels) continue;
      forward.grid = {static_cast<int>(s[0]), static_cast<int>(s[3]), settings["nc"], levels,
                      forward.grid.levels};
      forward.grid.levels.at(i) = {static_cast<int>(s[1]), static_cast<int>(s[2]), settings["strides"][i]};
      for (const Json& anchor : settings["anchors"][i]) {
        for (const double side : anchor) anchors.push_back(side / forward.grid.levels.at(i).stride);
      }
    }
    forward.anchors = feed("anchors", HostTensor({DType::f64, {levels, forward.grid.anchors, 2}}, anchors));
    // Upstream's SimOTA scales both axes by the height. Only so do its values hold for a non-square input.
    forward.image_width = forward.image_height = settings["image_hw"][0];
    return forward;
  }

  void check_matches(const NamedTensors& outputs, const std::string& output, const AnchorGrid& grid) const {
    const Doubles flat = stored.at(name + "." + output).to_doubles();
    std::vector<std::vector<int>> expected;
    for (auto row = flat.begin(); row != flat.end(); row += 6) expected.emplace_back(row, row + 6);
    std::ranges::sort(expected);
    CHECK(sorted_matches(outputs.at(output), grid) == expected);
  }

  void check(Device& device, DType dtype) const {
    INFO(fmt::format("{} {} on {} in {}", kind, name, device.name(), name_of(dtype)));
    const HostTensor& targets = stored.at(name + ".targets");
    Graph graph;
    NamedTensors inputs;
    const Forward model = forward(graph, dtype, inputs);
    inputs.merge(DetectionTask().encode_targets(labels_of(targets, model.grid.images), {dtype}));
    const std::map<std::string, const Dialect*> families{
        {"v5", &yolov5_dialect}, {"scaled_v4", &scaled_yolov4_dialect}, {"darknet", &darknet_dialect}};
    const Head& head = family_head(families.contains(kind) ? *families.at(kind) : yolov7_dialect);
    const Loss loss =
        head.add_loss(model, {targets.shape()[0] + 2},
                      loss_settings_of(settings["hyp"], kind, model.grid.level_count, model.grid.classes));
    Values heads = model.outputs;
    heads.insert(heads.end(), model.auxiliary_outputs.begin(), model.auxiliary_outputs.end());
    const Values gradients = grad(loss.total, heads);
    for (size_t i = 0; i < heads.size(); ++i) graph.output(fmt::format("grad.{}", i), gradients[i]);
    graph.output("parts", loss.terms);
    graph.output("total", loss.total);
    for (const auto& [output, value] : loss.assignment) graph.output(output, value);
    const NamedTensors outputs = run_guarded(make_plan(std::move(graph), device), device, inputs);

    check_matches(outputs, "matches", model.grid);
    if (!model.auxiliary_outputs.empty()) check_matches(outputs, "aux_matches", model.grid);
    const bool is_double = dtype == DType::f64;
    const Json& expected = settings["loss"];
    CHECK(relative_error(outputs.at("parts").to_doubles(),
                         {expected["box"], expected["obj"], expected["cls"]}) < (is_double ? 1e-12 : 1e-5));
    CHECK(relative_error(outputs.at("total").to_doubles(), Doubles(1, expected["total"])) <
          (is_double ? 1e-12 : 1e-5));
    for (size_t i = 0; i < heads.size(); ++i) {
      check_gradient(i, upstream_head(outputs.at(fmt::format("grad.{}", i)), model.grid), dtype);
    }
  }

  void check_gradient(size_t head, const Doubles& actual, DType dtype) const {
    const std::string prefix = fmt::format("{}.grad.{}", name, head);
    Doubles dense(actual.size());
    const float* value = stored.at(prefix + ".value").as<float>().data();
    for (const int index : stored.at(prefix + ".index").as<int>()) dense[index] = *value++;
    // The stored gradients are rounded to float32.
    CHECK(relative_error(actual, dense) < (dtype == DType::f64 ? 1e-7 : 2e-5));
  }
};

void check_dfl_detection_loss(const LossCase& test, Device& device, DType dtype) {
  INFO(fmt::format("{} on {} in {}", test.name, device.name(), name_of(dtype)));
  const Json& settings = test.settings;
  const HostTensor& targets = test.stored.at(test.name + ".targets");
  Graph graph;
  Forward forward;
  AnchorGrid& grid = forward.grid = {static_cast<int>(test.stored.at(settings["heads"][0]).shape()[0]), 1,
                                     settings["nc"], 3};
  NamedTensors inputs = DetectionTask().encode_targets(labels_of(targets, grid.images), {dtype});
  for (Values* heads : {&forward.box_outputs, &forward.outputs}) {
    const std::string name = settings["heads"][heads == &forward.outputs ? 1 : 0];
    const Value all =
        graph.input(name, (inputs[name] = test.stored.at(name).permuted({0, 2, 1}).cast(dtype)).type());
    for (int level = 0; level < grid.level_count; ++level) {
      const int stride = settings["strides"][level];
      const auto& map = grid.levels.at(level) = {settings["image_hw"][0].get<int>() / stride,
                                                 settings["image_hw"][1].get<int>() / stride, stride};
      heads->push_back(
          reshape(slice(all, 1, grid.first_cell(level) / grid.images, grid.cells_per_image(level)),
                  {0, map.height, map.width, -1}));
    }
  }
  const Loss loss =
      older_dfl_head().add_loss(forward, {targets.shape()[0] + 2},
                                loss_settings_of(settings["hyp"], test.kind, grid.level_count, grid.classes));
  const Values gradients = grad(loss.total, all_heads(forward));
  for (size_t i = 0; i < gradients.size(); ++i) graph.output(fmt::format("grad.{}", i), gradients[i]);
  for (const auto& [name, value] : {std::pair{"parts", loss.terms},
                                    {"total", loss.total},
                                    {"owners", loss.assignment.at("matches")},
                                    {"weights", loss.assignment.at("weights")}}) {
    graph.output(name, value);
  }
  const NamedTensors outputs = run_guarded(make_plan(std::move(graph), device), device, inputs);

  const double bound = dtype == DType::f64 ? 1e-12 : 1e-5;
  Doubles weights = outputs.at("weights").to_doubles();
  Doubles matches;
  for (const auto& row : sorted_owners(outputs.at("owners"), grid, weights))
    matches.insert(matches.end(), row.begin(), row.end());
  CHECK(matches == test.stored.at(test.name + ".matches").to_doubles());
  CHECK(relative_error(weights, test.stored.at(test.name + ".weights").to_doubles()) < bound);
  const Json& expected = settings["loss"];
  CHECK(relative_error(outputs.at("parts").to_doubles(),
                       {expected["box"], expected["dfl"], expected["cls"]}) < bound);
  CHECK(relative_error(outputs.at("total").to_doubles(), Doubles(1, expected["total"])) < bound);
  const std::vector<Doubles> slopes = upstream_heads(outputs, "grad.", forward);
  for (size_t i = 0; i < slopes.size(); ++i) test.check_gradient(i, slopes[i], dtype);
}

TEST_CASE("the losses match upstream's") {
  for (const std::string kind : {"v5", "v7_plain", "v7_ota", "v7_aux", "scaled_v4", "darknet", "v8_tal"}) {
    const fs::path stem = shared_folder() / "reference/losses" / kind;
    const NamedTensors stored = Safetensors::read(stem.string() + ".safetensors").tensors;
    const Json cases = read_json(stem.string() + ".json");
    for (const auto& [name, settings] : cases.items()) {
      // Scaled-YOLOv4 fails on a centre at the border.
      if (settings.contains("upstream_error")) continue;
      for (Device* device : test_devices()) {
        for (const DType dtype : dtypes_of(*device)) {
          if (dtype != real_of(dtype)) continue;
          const LossCase test{kind, name, settings, stored};
          kind == "v8_tal" ? check_dfl_detection_loss(test, *device, dtype) : test.check(*device, dtype);
        }
      }
    }
  }
}

}  // namespace
}  // namespace yoke
