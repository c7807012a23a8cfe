#include <set>

#include "engine/io/safetensors.h"
#include "graph/modules.h"
#include "graph/shipped.h"
#include "tests/reference/fixtures.h"
#include "tests/support/testing.h"
#include "train/recipe/hyperparameters.h"

namespace yoke {
namespace {

std::map<std::string, Shape> stored_shapes(const Model& model) {
  std::map<std::string, Shape> shapes;
  for (const StateEntry& entry : model.layout().entries()) {
    if (entry.is_stored) shapes[entry.name] = entry.shape;
  }
  return shapes;
}

std::string keys_hash(const Model& model) {
  std::string lines;
  for (const auto& [name, shape] : stored_shapes(model))
    lines += fmt::format("{}:{}\n", name, to_string(shape));
  return fmt::format("{:016x}", hash_name(lines));
}

void check_forward(const Model& model, const Json& digests) {
  const NamedTensors input =
      Safetensors::read(shared_folder() / "reference/inputs/rect_192x256.safetensors").tensors;
  const Batch batch = batch_of(input.at("images"), input.at("targets_coco"));
  Graph graph;
  const Forward forward = model.build(graph, batch.shape, true);
  const Values heads = all_heads(forward);
  for (size_t i = 0; i < heads.size(); ++i) graph.output(fmt::format("head.{}", i), heads[i]);
  const NamedTensors outputs = run_model(std::move(graph), model, formula_weights(model, 1), cpu(), batch);
  const std::vector<Doubles> values = upstream_heads(outputs, "head.", forward);
  REQUIRE(values.size() == digests.size());
  for (size_t i = 0; i < values.size(); ++i)
    CHECK(digest_error(fmt::format("head.{}", i), values[i], digests[i]) < 1e-4);
}

const fs::path newer_references = "reference/ultralytics-8.4.190";

Json upstream_models() {
  Json models = read_json(shared_folder() / "reference/models.json");
  for (const Json& newer : read_json(shared_folder() / newer_references / "models.json"))
    models.push_back(newer);
  return models;
}

/// Of the head's outputs for one image of 128x256, as upstream has them.
std::vector<Shape> output_shapes(const Model& model) {
  Graph graph;
  const Forward forward = model.build(graph, {1, 128, 256}, true);
  if (model.head().task() == "classify") return {{1, forward.outputs[0].channels()}};
  std::vector<Shape> shapes;
  if (forward.box_outputs.empty()) {
    for (const Value& head : all_heads(forward)) {
      const Shape& s = head.type().shape;
      shapes.push_back({s[0], forward.grid.anchors, s[1], s[2], s[3] / forward.grid.anchors});
    }
    return shapes;
  }
  for (const PointHead& head : point_heads(forward))
    shapes.push_back({1, head.levels[0].channels(), forward.grid.cells()});
  for (const Value& map : {forward.prototypes, forward.semantic_logits}) {
    if (map) shapes.push_back({1, map.channels(), map.type().shape[1], map.type().shape[2]});
  }
  return shapes;
}

TEST_CASE("every upstream model file is built as upstream builds it") {
  for (const Json& expected : upstream_models()) {
    const std::string path = expected["model"];
    INFO(path);
    // The yolov3 files mean the same in two families, but for one buffer.
    const Dialect& dialect = find_dialect(expected["dialect"].get<std::string>(), path);
    const bool is_ambiguous = path.find("baseline/yolov3") != std::string::npos;
    const Model model(model_file_of(expected, shared_folder() / path, !is_ambiguous));
    CHECK(model.dialect().name == dialect.name);
    CHECK(model.parameters() == expected["parameters"].get<int64_t>());
    if (!expected["strides"].is_null()) CHECK(model.strides() == expected["strides"].get<std::vector<int>>());
    CHECK(keys_hash(model) == expected["keys_hash"].get<std::string>());
    CHECK(keys_hash(Model(ModelFile(model.file().portable_source(), model.file().classes))) ==
          keys_hash(model));
    CHECK(output_shapes(model) == expected["outputs"].get<std::vector<Shape>>());
    if (expected.contains("forward")) check_forward(model, expected["forward"]["digests"]);
  }
}

TEST_CASE("the built-in models have the names and shapes of Ultralytics' state dicts") {
  int count = 0;
  for (const fs::path& path : fs::directory_iterator(shared_folder() / newer_references / "keys")) {
    INFO(path.stem().string());
    CHECK(stored_shapes(Model(ModelFile(find_model_file(path.stem())))) ==
          read_json(path).get<std::map<std::string, Shape>>());
    ++count;
  }
  CHECK(count >= 7);
}

/// The training form, where there are several.
fs::path upstream_file(const ShippedFile& file) {
  const std::string name =
      file.name == "hyp.scratch.scaled" ? "hyp.scratch.yaml" : fmt::format("{}{}", file.name, file.extension);
  for (const char* folder : {"scaled-yolov4", "scaled-yolov4/hyp", "darknet", "yolov5", "yolov5/hub",
                             "yolov5/hyp", "yolov7/training", "yolov7/hyp"}) {
    if (fs::path path = shared_folder() / "formats" / folder / name; exists(path)) return path;
  }
  return {};
}

TEST_CASE("the shipped files say what upstream's do") {
  for (const ShippedFile& file : shipped_files()) {
    if (file.name == "hyp.shapes" || file.name == "hyp.scratch.darknet" || file.name == "hyp.ultralytics")
      continue;
    // The next test has Ultralytics' models.
    if (!file.is_hyperparameters() && ModelFile(shipped_file(file.name)).dialect == &ultralytics_dialect)
      continue;
    INFO(file.name);
    const NamedText theirs = NamedText::read(upstream_file(file));
    if (file.is_hyperparameters()) {
      const auto values = [&](const NamedText& text) {
        const Dialect& dialect = file.name == "hyp.scratch.scaled" ? scaled_yolov4_dialect : yolov5_dialect;
        Hyperparameters hyperparameters(dialect, family_head(dialect));
        hyperparameters.read(text);
        return hyperparameters.to_yaml();
      };
      CHECK(values(shipped_file(file.name)) == values(theirs));
      continue;
    }
    const auto meaning = [&](const NamedText& text) {
      const ModelFile model(text, {}, file.extension == ".cfg" ? &native_darknet_dialect : nullptr);
      Json all{model.classes, model.width_multiple, model.anchors};
      for (const LayerSpec& layer : model.layers) {
        all.push_back({layer.from, layer.repeats, layer.module, layer.arguments.str()});
      }
      return all.dump();
    };
    CHECK(meaning(shipped_file(file.name)) == meaning(theirs));
  }
}

TEST_CASE("each of Ultralytics' model files is built in, and builds by its name at every scale") {
  const auto meaning = [](const NamedText& text) {
    const ModelFile model(text);
    Json all{model.classes, model.scale,          model.width_multiple, model.widest,
             model.reg_max, model.has_one_to_one, model.keypoint_shape};
    for (const LayerSpec& layer : model.layers)
      all.push_back({layer.from, layer.repeats, layer.module, layer.arguments.str()});
    return all.dump();
  };
  int count = 0;
  for (const fs::path& path : fs::recursive_directory_iterator(shared_folder() / "formats-8.4.190")) {
    const std::string stem = path.stem();
    if (!stem.starts_with("yolo")) continue;
    const std::string theirs = NamedText::read(path).text;
    std::vector<std::string> names{stem};
    if (YAML::Load(theirs)["scales"].size() > 1) {
      for (const char* letter : {"n", "s", "m", "l", "x"})
        names.push_back(std::string(stem).insert(std::min(stem.find('-'), stem.size()), letter));
    }
    for (const std::string& name : names) {
      INFO(name);
      const NamedText ours = find_model_file(name);
      CHECK(meaning(ours) == meaning({name, theirs}));
      CHECK(Model(ModelFile(ours)).parameters() > 1000000);
    }
    ++count;
  }
  CHECK(count >= 42);
}

TEST_CASE("every upstream hyperparameter file is read") {
  for (const fs::path& path : fs::recursive_directory_iterator(shared_folder() / "formats")) {
    if (!path.filename().string().starts_with("hyp.")) continue;
    Hyperparameters hyperparameters(yolov5_dialect, family_head(yolov5_dialect));
    hyperparameters.head.at("box") = 0;
    hyperparameters.read(NamedText::read(path));
    CHECK(hyperparameters.head.at("box") > 0);
  }
}

}  // namespace
}  // namespace yoke
