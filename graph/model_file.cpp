#include "graph/model_file.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "graph/added_modules.h"
#include "graph/custom_loss.h"
#include "graph/darknet_file.h"
#include "graph/defined_blocks.h"
#include "graph/modules.h"
#include "graph/shipped.h"
#include "ops/activation/op.h"

namespace yoke {
namespace {

constexpr size_t max_layers = 2000;
constexpr size_t max_list_length = 64;
constexpr size_t max_argument_length = 16;
constexpr size_t max_word_length = 200;
constexpr int max_repeats = 200;

/// Aliases can repeat a long text thousands of times.
std::string short_text(const YamlFile& file, const YAML::Node& node, const char* what) {
  if (node.IsScalar() && node.Scalar().size() > max_word_length)
    refuse("{}: {} is too long", file.where(node), what);
  return file.text(node, what);
}

Argument read_argument(const YamlFile& file, const YAML::Node& node, int classes) {
  if (node.IsNull()) return {};
  if (node.IsScalar())
    return {node.Scalar() == "nc" ? std::to_string(classes) : short_text(file, node, "an argument")};
  std::vector<Argument> items;
  for (const YAML::Node& item : checked_list(file, node, "an argument", 0, max_argument_length)) {
    items.push_back({short_text(file, item, "an item of an argument")});
  }
  return {Arguments(items).str(), items};
}

std::vector<int> read_from(const YamlFile& file, const YAML::Node& node, int index) {
  std::vector<int> sources;
  const auto add = [&](const YAML::Node& item) {
    const int from = file.integer(item, "'from'", -1000000, 1000000);
    const int source = from < 0 ? index + from : from;
    require(source < index && (source >= 0 || (index == 0 && from == -1)),
            "{}: layer {} cannot read from {}: 'from' must name an earlier layer", file.where(item), index,
            from);
    sources.push_back(source);
  };
  if (node.IsSequence()) {
    for (const YAML::Node& item : checked_list(file, node, "'from'", 1, max_list_length)) add(item);
  } else {
    add(node);
  }
  return sources;
}

LayerSpec read_layer(const YamlFile& file, const YAML::Node& node, int index, double depth_multiple,
                     const ModelFile& model) {
  require(node.IsSequence() && node.size() == 4, "{}: a layer must be [from, number, module, args]",
          file.where(node));
  LayerSpec layer{file.where(node),
                  read_from(file, node[0], index),
                  file.integer(node[1], "'number'", 1, max_repeats),
                  short_text(file, node[2], "the module"),
                  {}};
  // nearbyint rounds halves to even, as Python does.
  if (layer.repeats > 1) {
    layer.repeats = std::max(1, static_cast<int>(std::nearbyint(layer.repeats * depth_multiple)));
  }
  // The published yolov9e.pt has its first layer under this older name.
  if (layer.module == "Silence" && !model.own_modules.contains(layer.module)) layer.module = "nn.Identity";
  model.module(layer.module, layer.where);
  std::vector<Argument> arguments;
  for (const YAML::Node& item : checked_list(file, node[3], "'args'", 0, max_argument_length)) {
    arguments.push_back(read_argument(file, item, model.classes));
  }
  layer.arguments = Arguments(std::move(arguments));
  return layer;
}

/// Scaled-YOLOv4 comes first, since it shares some of YOLOv7's modules.
const Dialect* tell_dialect(const ModelFile& model) {
  for (const Dialect* dialect : {&scaled_yolov4_dialect, &yolov7_dialect}) {
    const auto gives_away = [&](const LayerSpec& layer) {
      return model.module(layer.module).only_in == dialect;
    };
    if (std::ranges::any_of(model.layers, gives_away)) return dialect;
  }
  return &yolov5_dialect;
}

/// The heads of YOLOv5 and YOLOv7 for other tasks have anchors, and share their names with Ultralytics' own.
void refuse_other_heads(const YamlFile& file, const ModelFile& model) {
  static const std::map<std::string_view, std::string_view> tasks{{"Segment", "a segmentation"},
                                                                  {"Pose", "a pose"},
                                                                  {"IKeypoint", "a pose"},
                                                                  {"OBB", "an oriented-box"},
                                                                  {"Classify", "a classification"}};
  const YAML::Node head = checked_list(file, file.at("head"), "head", 1, max_layers);
  const YAML::Node last = head[head.size() - 1];
  const std::string module = last.IsSequence() && last.size() > 2 ? last[2].Scalar() : "";
  const bool is_known =
      model.own_modules.contains(module) || (find_module(module) != nullptr && !file.has("anchors"));
  for (const auto& [name, task] : tasks) {
    require(is_known || !module.starts_with(name),
            "{}: {} makes this {} model, and yoke has such models only for Ultralytics' families",
            file.where(last), name, task);
  }
}

/// Only anchor-free heads read these keys, and any other would be built as if they were absent.
void refuse_unread_head_keys(const YamlFile& file, const ModelFile& model) {
  const LayerSpec& head = model.layers.back();
  require(model.has_one_to_one || !file.has("end2end") ||
              !parse_flag(file.at("end2end").Scalar()).value_or(false),
          "{}: this {} has no one-to-one branch, so leave out 'end2end'", head.where, head.module);
  require(!file.has("reg_max") ||
              file.integer(file.at("reg_max"), "'reg_max'", 1, max_layer_width) == model.reg_max,
          "{}: this {} has no 'reg_max', so leave that out", head.where, head.module);
}

/// Such a key is an unfinished edit, and its default would build a model of another size.
void refuse_empty_sizes(const YamlFile& file) {
  for (const auto& entry : file.root()) {
    const std::string& key = entry.first.Scalar();
    const bool is_size =
        key == "width_multiple" || key == "depth_multiple" || key == "ch" || key == "channels";
    require(!is_size || !entry.second.IsNull(), "{}: {} has no value", file.where(entry.first), key);
  }
}

/// The size letter that the file or its name gives, if either does.
std::string stated_scale(const YamlFile& file, const std::string& name) {
  std::string scale;
  if (file.has("scale") && file.at("scale").Scalar() != "None")
    scale = short_text(file, file.at("scale"), "'scale'");
  if (const auto at = find_scale_letter(name); at && scale.empty()) scale = name[*at];
  return scale;
}

/// Returns the depth multiple.
double read_scale(const YamlFile& file, ModelFile& model) {
  const auto multiple = [&](const YAML::Node& node, const std::string& what) {
    return file.number(node, what, 0.001, 16);
  };
  if (!file.has("scales")) {
    if (file.has("width_multiple"))
      model.width_multiple = multiple(file.at("width_multiple"), "width_multiple");
    return file.has("depth_multiple") ? multiple(file.at("depth_multiple"), "depth_multiple") : 1;
  }
  const YAML::Node scales = file.at("scales");
  require(scales.IsMap() && scales.size() > 0, "{}: 'scales' must map letters to [depth, width, channels]",
          file.where(scales));
  model.scale = stated_scale(file, model.source.name);
  if (model.scale.empty()) model.scale = short_text(file, scales.begin()->first, "a scale");
  require(scales[model.scale].IsDefined(), "{}: 'scales' has no '{}'", file.where(scales), model.scale);
  const YAML::Node chosen = checked_list(file, scales[model.scale], "a scale", 3, 3);
  model.width_multiple = multiple(chosen[1], "the width");
  model.widest = file.integer(chosen[2], "the most channels", 1, model.widest);
  return multiple(chosen[0], "the depth");
}

Activation read_activation(const YamlFile& file, const YAML::Node& node) {
  const std::string constructor = short_text(file, node, "an activation");
  try {
    return parse_activation(constructor);
  } catch (const InputError& error) {
    refuse("{}: {}", file.where(node), error.what());
  }
}

}  // namespace

YAML::Node checked_list(const YamlFile& file, const YAML::Node& node, const std::string& what, size_t fewest,
                        size_t most) {
  require(node.IsSequence() && node.size() >= fewest && node.size() <= most,
          "{}: {} must be a list of {} to {} items", file.where(node), what, fewest, most);
  return node;
}

ModelFile::ModelFile(NamedText text, std::optional<int> class_count, const Dialect* chosen)
    : source(std::move(text)), dialect(chosen), classes(class_count.value_or(0)) {
  if (is_darknet_file(source.text)) {
    read_darknet_file(*this);
    head = &family_head(*dialect);
    return;
  }
  const YamlFile file(source);
  if (!class_count) classes = file.integer(file.at("nc"), "'nc'", 1, max_classes);
  own_modules = added_modules();
  require_added_modules(file, *this);
  read_defined_blocks(file, *this);
  refuse_other_heads(file, *this);
  refuse_empty_sizes(file);
  const double depth_multiple = read_scale(file, *this);
  for (const auto& [key, value] : {std::pair{"channel_multiple", &channel_multiple},
                                   {"unscaled_width", &unscaled_width},
                                   {"csp_kernel", &csp_kernel}}) {
    if (file.has(key)) *value = file.integer(file.at(key), key, 1, max_layer_width);
  }
  for (const char* section : {"backbone", "head"}) {
    for (const YAML::Node& node : checked_list(file, file.at(section), section, 1, max_layers)) {
      layers.push_back(read_layer(file, node, static_cast<int>(layers.size()), depth_multiple, *this));
    }
  }
  // The letter chooses the inner blocks of these modules, even in a file that has no table of sizes.
  const auto reads_scale = [](const LayerSpec& layer) {
    return layer.module == "C3k2" || layer.module == "A2C2f";
  };
  if (scale.empty() && std::ranges::any_of(layers, reads_scale)) scale = stated_scale(file, source.name);
  if (dialect == nullptr && file.has("dialect")) {
    dialect = &find_dialect(file.text(file.at("dialect"), "'dialect'"), file.where(file.at("dialect")));
  }
  if (dialect == nullptr) {
    const bool has_anchors = file.has("anchors") || layers.back().arguments.word(1, "") == "anchors";
    dialect = has_anchors ? tell_dialect(*this) : &ultralytics_dialect;
  }
  head = &head_of(module(layers.back().module), *dialect);
  read_custom_loss(file, *this);
  norm_epsilon = dialect->norm_epsilon;
  head->read_model_keys(file, *this);
  refuse_unread_head_keys(file, *this);
  require(!dialect->is_cfg, "{}: the dialect {} is for .cfg files", source.name, dialect->name);
  for (const char* key : {"ch", "channels"}) {
    if (file.has(key)) input_channels = file.integer(file.at(key), key, 1, max_input_channels);
  }
  activation = file.has("activation") ? read_activation(file, file.at("activation")) : dialect->activation;
  if (!file.has("activations")) return;
  require(file.at("activations").IsMap(),
          "{}: 'activations' must map modules, such as model.9.cv1, to activations",
          file.where(file.at("activations")));
  for (const auto& entry : file.at("activations")) {
    activations[short_text(file, entry.first, "a module")] = read_activation(file, entry.second);
  }
}

int ModelFile::all_classes() const {
  int count = classes;
  for (const SideBranch& branch : side_branches) count = std::max(count, std::ranges::max(branch.ids) + 1);
  return count;
}

void ModelFile::predict_without_nms() {
  require(has_one_to_one,
          "--nms-free: {} has no one-to-one head, as YOLO26 and YOLOv10 do; leave the flag out", source.name);
  std::set<int> added;
  for (const SideBranch& branch : side_branches) {
    for (size_t i = 0; i < branch.ids.size(); ++i) {
      const int id = branch.ids[i];
      require(
          id < 0 || (id >= classes && added.insert(id).second),
          "--nms-free: a side branch of {} also predicts the older class {}, so only NMS finds each object "
          "once. Leave the flag out, or add only new classes, by naming them with --classes",
          source.name, branch.names[i]);
    }
  }
  is_nms_free = true;
}

int64_t ModelFile::scaled_width(int channels) const {
  if (channels == unscaled_width) return channels;
  const double multiples = std::ceil(std::min(channels, widest) * width_multiple / channel_multiple);
  return static_cast<int64_t>(multiples) * channel_multiple;
}

bool ModelFile::has_layer_of_width(int channels) const {
  return std::any_of(layers.begin(), layers.end() - 1, [&](const LayerSpec& layer) {
    return std::strtod(layer.arguments.word(0, "").c_str(), nullptr) == channels;
  });
}

std::string ModelFile::head_prefix() const {
  return fmt::format("{}.{}.", dialect->root, layers.size() - 1);
}

NamedText ModelFile::portable_source() const {
  if (is_darknet_file(source.text)) return {source.name, portable_darknet_text(*this)};
  YAML::Node root = YamlFile(source).root();
  root["dialect"] = std::string(dialect->name);
  if (!scale.empty()) root["scale"] = scale;
  if (input_channels != 3 || root["ch"] || root["channels"])
    root[root["channels"] ? "channels" : "ch"] = input_channels;
  if (unscaled_width > 0) root["unscaled_width"] = unscaled_width;
  if (csp_kernel > 0) root["csp_kernel"] = csp_kernel;
  if (class_branch_width > 0) root["class_branch_width"] = class_branch_width;
  root.remove("overlap_mask");
  if (!stacks_masks) root["overlap_mask"] = false;
  if (!keypoint_sigmas.empty()) {
    root["kpt_shape"] = keypoint_shape;
    root["kpt_oks_sigmas"] = keypoint_sigmas;
  }
  for (const auto& [path, exception] : activations) root["activations"][path] = constructor_of(exception);
  if (has_placeholder_anchors) {
    root.remove("anchors");
    root["anchors"] = anchors_per_level();
  }
  note_added_modules(*this, root);
  return {source.name, YAML::Dump(root)};
}

}  // namespace yoke
