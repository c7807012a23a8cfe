#include "tests/reference/fixtures.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "data/geometry/mask_drawing.h"
#include "engine/io/yaml_file.h"
#include "graph/shipped.h"
#include "ops/detection/points.h"
#include "tasks/detect/dfl_head.h"

namespace yoke {
namespace {

/// A weight is `centre + u * spread`; a head's bias has a centre for each logit.
struct Formula {
  double centre = 0, spread = 0.25;
  bool is_head_bias = false;
};

Formula formula_of(const StateEntry& entry, const StateDict& state) {
  const std::string& name = entry.name;
  if (name.ends_with("running_var")) return {2, 0.5};
  if (name.ends_with("implicit")) return {name.find(".im.") != std::string::npos ? 1.0 : 0.0, 0.125};
  if (entry.shape.size() >= 2) {
    return {0, std::sqrt(3.0 * static_cast<double>(entry.shape[0]) /
                         static_cast<double>(elements_of(entry.shape)))};
  }
  if (entry.role == Role::statistic) return {};
  const bool is_norm = state.contains(name.substr(0, name.rfind('.')) + ".running_var");
  return {is_norm ? 1.0 : 0.0, 0.25, entry.class_rows.groups > 0 && !name.ends_with(".linear.bias")};
}

}  // namespace

fs::path shared_folder() {
  const char* chosen = std::getenv("YOKE_SHARED");
  return chosen != nullptr ? chosen : YOKE_SHARED_FOLDER;
}

Json read_json(const fs::path& path) {
  return Json::parse(read_file(path, size_t{1} << 30));
}

double stream_value(uint64_t hash, uint64_t index) {
  uint64_t z = hash + (index + 1) * 0x9E3779B97F4A7C15;
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
  return static_cast<double>((z ^ (z >> 31)) >> 40) / 8388608 - 1;
}

uint64_t hash_name(std::string_view name) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char letter : name) hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
  return hash;
}

StateDict formula_weights(const Model& model, int seed) {
  StateDict state = initial_state(model.layout().entries(), 0);
  for (const StateEntry& entry : model.layout().entries()) {
    if (entry.role >= Role::constant) continue;
    const Formula formula = formula_of(entry, state);
    const uint64_t hash = hash_name(fmt::format("{}/{}", seed, entry.name));
    uint64_t index = 0;
    for (float& value : state[entry.name].as<float>()) {
      const uint64_t logit = formula.is_head_bias ? index % (5 + model.file().classes) : 0;
      double centre = logit < 4 ? formula.centre : logit == 4 ? -4 : -1;
      if (model.file().anchors.empty() && entry.role == Role::bias && entry.name.ends_with(".2.bias")) {
        const int reg_max = model.file().reg_max;
        const auto is_in = [&](const std::string& branch) {
          return entry.name.starts_with(model.file().head_prefix() + branch);
        };
        if (formula.is_head_bias) centre = is_in("proto.") ? 0 : -4;
        if (is_in("cv2.") || is_in("one2one_cv2."))
          centre = reg_max == 1 ? 2 : -0.5 * static_cast<double>(index % reg_max);
      }
      value = static_cast<float>(centre + stream_value(hash, index++) * formula.spread);
    }
  }
  return state;
}

uint32_t weights_checksum(const Model& model, const StateDict& state) {
  uint32_t sum = 0;
  for (const StateEntry& entry : model.layout().entries()) {
    if (entry.role >= Role::constant) continue;
    for (const float value : state.at(entry.name).as<float>()) sum += std::bit_cast<uint32_t>(value);
  }
  return sum;
}

double digest_error(const std::string& name, const Doubles& values, const Json& expected, double floor) {
  const uint64_t hash = hash_name("probe/" + name);
  double squares = 0;
  double projection = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    squares += values[i] * values[i];
    projection += values[i] * stream_value(hash, i);
  }
  if (!std::isfinite(squares)) return INFINITY;
  const double norm = expected[0];
  return std::max(std::abs(std::sqrt(squares) - norm), std::abs(projection - expected[1].get<double>())) /
         std::max({norm, floor, 1e-300});
}

double median(Doubles values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

std::vector<Instances> labels_of(const HostTensor& targets, int images) {
  std::vector<Instances> labels(images);
  const int64_t columns = targets.type().channels();
  for (auto row = targets.as<float>(); !row.empty(); row = row.subspan(columns)) {
    Instances& own = labels.at(static_cast<size_t>(row[0]));
    own.add(static_cast<int>(row[1]), BoundingBox::around(row[2], row[3], row[4], row[5]));
    if (columns == target_columns) continue;
    own.angles.resize(own.size());
    own.angles.back() = row[target_columns];
  }
  return labels;
}

Batch batch_of(const HostTensor& images, const HostTensor& targets) {
  HostTensor nhwc = images.permuted({0, 2, 3, 1});
  if (nhwc.type().channels() == 1) {
    Doubles rgb;
    for (const double grey : nhwc.to_doubles()) rgb.insert(rgb.end(), 3, grey);
    nhwc = HostTensor(nhwc.type().with_channels(3), rgb);
  }
  const auto side = [&](int axis) { return static_cast<int>(nhwc.shape()[axis]); };
  return {{side(0), side(1), side(2)},
          {nhwc.as<uint8_t>().begin(), nhwc.as<uint8_t>().end()},
          labels_of(targets, side(0))};
}

/// `maps` has a picture for each object, or else one for each image, in which k + 1 marks its k-th object.
static void add_masks(const HostTensor& maps, std::vector<Instances>& labels) {
  const Shape& shape = maps.shape();
  const MaskGrid grid = MaskGrid::over(static_cast<int>(shape[2]), static_cast<int>(shape[1]));
  const bool is_separate = shape[0] != std::ssize(labels);
  int64_t object = 0;
  for (int64_t image = 0; image < std::ssize(labels); ++image) {
    for (size_t k = 0; k < labels[image].size(); ++k, ++object) {
      Mask& mask = labels[image].masks.emplace_back(Mask{grid});
      for (int y = 0; y < grid.rows; ++y) {
        const uint8_t* row =
            &maps.as<uint8_t>()[((is_separate ? object : image) * grid.rows + y) * grid.columns];
        add_runs(mask, y, 0, grid.columns, [&](int x) { return row[x] == (is_separate ? 1 : k + 1); });
      }
    }
  }
}

Batch batch_of(const NamedTensors& input) {
  if (input.contains("classes")) {
    Batch batch = batch_of(input.at("images"), HostTensor({DType::f32, {0, target_columns}}));
    for (size_t i = 0; i < batch.labels.size(); ++i)
      batch.labels[i].add(input.at("classes").as<int>()[i], {0, 0, 1, 1});
    return batch;
  }
  Batch batch =
      batch_of(input.at("images"), input.at(input.contains("targets_coco") ? "targets_coco" : "targets"));
  if (input.contains("masks")) add_masks(input.at("masks"), batch.labels);
  if (!input.contains("keypoints")) return batch;
  const Shape& shape = input.at("keypoints").shape();
  std::span<const float> values = input.at("keypoints").as<float>();
  for (Instances& labels : batch.labels) {
    labels.keypoints.assign(labels.size(), std::vector<Keypoint>(shape[1]));
    for (std::vector<Keypoint>& points : labels.keypoints) {
      for (Keypoint& point : points) {
        point = {values[0], values[1], shape[2] == 3 ? values[2] : 1};
        values = values.subspan(shape[2]);
      }
    }
  }
  return batch;
}

LossSettings loss_settings_of(const Json& hyp, const std::string& kind, int levels, int classes) {
  if (!hyp.contains("obj")) {
    LossSettings settings;
    for (const auto& [name, value] : hyp.items()) {
      if (value.is_number()) settings.hyperparameters[name] = value;
      if (value.is_boolean()) settings.hyperparameters[name] = value ? 1 : 0;
    }
    return settings;
  }
  const double per_level = kind == "scaled_v4" || kind == "darknet" ? 1 : 3.0 / levels;
  return {{{"box", hyp[hyp.contains("giou") ? "giou" : "box"].get<double>() / per_level},
           {"obj", hyp["obj"].get<double>() / per_level},
           {"cls", hyp["cls"].get<double>() / per_level * 80 / classes},
           {"obj_pw", hyp["obj_pw"]},
           {"cls_pw", hyp["cls_pw"]},
           {"fl_gamma", hyp["fl_gamma"]},
           {"label_smoothing", hyp.value("label_smoothing", 0.0)},
           {"anchor_t", hyp["anchor_t"]},
           {"loss_ota", kind == "v7_ota" ? 1 : 0}}};
}

NamedTensors run_model(Graph graph, const Model& model, const StateDict& weights, Device& device,
                       const Batch& batch, const NamedTensors& inputs) {
  const DeviceTensor state(device, model.layout().state_type(model.dtype()));
  model.layout().load(weights, state);
  Bindings bindings;
  model.layout().bind(state, "", bindings);
  Executor executor(device);
  const Program& program = executor.add(make_plan(std::move(graph), device), bindings);
  executor.allocate();
  program.upload("images", std::as_bytes(std::span(batch.pixels)));
  for (const auto& [name, tensor] : inputs) program.upload(name, tensor.bytes());
  program.run();
  NamedTensors outputs;
  for (const auto& [name, id] : program.plan().graph.outputs()) outputs[name] = program.download(name);
  return outputs;
}

std::vector<PointHead> point_heads(const Forward& forward) {
  std::vector<PointHead> heads;
  const auto add_branch = [&](const HeadMaps& maps) {
    const PointExtras& extras = forward.extras;
    heads.push_back({maps.box_outputs, 4 * forward.reg_max});
    heads.push_back({maps.outputs, forward.grid.classes});
    if (!maps.extra_outputs.empty()) heads.push_back({maps.extra_outputs, extras.width});
    if (!maps.training_outputs.empty())
      heads.push_back({maps.training_outputs, extras.width / extras.values_per_keypoint * 2});
  };
  add_branch(forward);
  if (forward.one_to_one) add_branch(*forward.one_to_one);
  return heads;
}

Values all_heads(const Forward& forward) {
  if (forward.box_outputs.empty()) return joined({forward.outputs, forward.auxiliary_outputs});
  Values heads;
  for (const PointHead& head : point_heads(forward)) heads = joined({heads, head.levels});
  for (const Value& map : {forward.prototypes, forward.semantic_logits}) {
    if (map) heads.push_back(map);
  }
  return heads;
}

std::vector<Doubles> upstream_heads(const NamedTensors& outputs, const std::string& prefix,
                                    const Forward& forward) {
  std::vector<Doubles> heads;
  const AnchorGrid& grid = forward.grid;
  // A classifier has only its logits.
  if (!forward.anchors && forward.box_outputs.empty()) return {outputs.at(prefix + "0").to_doubles()};
  if (!forward.anchors) {
    // Boxes, classes and any extras, each [image, channel, point].
    const int64_t points = grid.cells() / grid.images;
    for (const PointHead& point_head : point_heads(forward)) {
      const int64_t channels = point_head.channels;
      const size_t first = heads.size() * grid.level_count;
      Doubles& head = heads.emplace_back(grid.cells() * channels);
      for (int level = 0; level < grid.level_count; ++level) {
        const HostTensor& map = outputs.at(prefix + std::to_string(first + level));
        const Doubles values = map.to_doubles();
        for (int pixel = 0; pixel < map.type().rows(); ++pixel) {
          const int64_t row = grid.prediction_row(grid.locate(grid.first_cell(level) + pixel));
          for (int64_t c = 0; c < channels; ++c)
            head[(row / points * channels + c) * points + row % points] =
                values[pixel * map.type().channels() + c];
        }
      }
    }
    for (size_t i = heads.size() * grid.level_count; i < all_heads(forward).size(); ++i)
      heads.push_back(outputs.at(prefix + std::to_string(i)).permuted({0, 3, 1, 2}).to_doubles());
    return heads;
  }
  for (size_t i = 0; i < all_heads(forward).size(); ++i)
    heads.push_back(upstream_head(outputs.at(prefix + std::to_string(i)), forward.grid));
  return heads;
}

Doubles upstream_predictions(const HostTensor& decoded, const Model& model) {
  if (!model.head().onnx_layout().is_ultralytics) return decoded.to_doubles();
  Doubles rows;
  int64_t column = 0;
  if (model.head().task() == "classify") {
    for (const double value : decoded.to_doubles()) {
      if (column++ % decoded.type().channels() >= PredictionLayout::first_class_column) rows.push_back(value);
    }
    return rows;
  }
  for (const double value : decoded.to_doubles()) {
    if (column++ % decoded.type().channels() != PredictionLayout::confidence_column) rows.push_back(value);
  }
  const PredictionLayout& layout = model.prediction_layout();
  // Upstream's one-to-one head gives the corners of upright boxes.
  if (layout.is_nms_free && model.head().task() != "obb") {
    for (size_t at = 0; at < rows.size(); at += layout.width() - 1) {
      for (const size_t axis : {at, at + 1}) {
        rows[axis] -= rows[axis + 2] / 2;
        rows[axis + 2] += rows[axis];
      }
    }
  }
  return HostTensor({DType::f64, decoded.type().with_channels(decoded.type().channels() - 1).shape}, rows)
      .permuted({0, 2, 1})
      .to_doubles();
}

Doubles upstream_head(const HostTensor& head, const AnchorGrid& grid) {
  const Shape& s = head.shape();
  const Doubles padded = head.to_doubles();
  Doubles values;
  for (auto pixel = padded.begin(); pixel != padded.end(); pixel += s[3]) {
    values.insert(values.end(), pixel, pixel + int64_t{grid.anchors} * grid.logits());
  }
  return HostTensor({DType::f64, {s[0], s[1], s[2], grid.anchors, grid.logits()}}, values)
      .permuted({0, 3, 1, 2, 4})
      .to_doubles();
}

std::vector<std::vector<int>> sorted_matches(const HostTensor& slots, const AnchorGrid& grid) {
  std::vector<std::vector<int>> rows;
  for (auto slot = slots.as<int>(); !slot.empty(); slot = slot.subspan(2)) {
    if (slot[0] < 0) continue;
    const AnchorGrid::Cell cell = grid.locate(slot[0]);
    rows.push_back({cell.level, cell.image, cell.anchor, cell.y, cell.x, slot[1]});
  }
  std::ranges::sort(rows);
  return rows;
}

std::vector<std::vector<int>> sorted_owners(const HostTensor& owners, const AnchorGrid& grid,
                                            Doubles& weights) {
  std::map<std::vector<int>, double> rows;
  for (int index = 0; index < grid.cells(); ++index) {
    const AnchorGrid::Cell cell = grid.locate(index);
    const auto point = static_cast<int>(grid.prediction_row(cell) % (grid.cells() / grid.images));
    if (weights[index] > 0) rows[{cell.image, point, owners.as<int>()[index]}] = weights[index];
  }
  std::vector<std::vector<int>> sorted;
  weights.clear();
  for (const auto& [row, weight] : rows) {
    sorted.push_back(row);
    weights.push_back(weight);
  }
  return sorted;
}

const Head& older_dfl_head() {
  static const DflHead older(0);
  return older;
}

ModelFile model_file_of(const Json& settings, const fs::path& path, bool tells_dialect) {
  NamedText text = find_model_file(path);
  if (settings.contains("scale") && settings["scale"].is_string())
    text.text += "\nscale: " + settings["scale"].get<std::string>();
  if (settings.contains("kpt_shape")) {
    YAML::Node yaml = YAML::Load(text.text);
    yaml["kpt_shape"] = YAML::Load(settings["kpt_shape"].dump());
    text.text = YAML::Dump(yaml);
  }
  const bool is_named = !tells_dialect && settings.contains("dialect");
  ModelFile file(text, settings["nc"].get<int>(),
                 is_named ? &find_dialect(settings["dialect"].get<std::string>(), path) : nullptr);
  if (file.dialect == &ultralytics_dialect && !settings.contains("version")) {
    file.head = &older_dfl_head();
    file.activations["model.9.cv1"] = activations::identity;
  }
  return file;
}

}  // namespace yoke
