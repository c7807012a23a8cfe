#include "train/recipe/hyperparameters.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "data/read/text_lines.h"
#include "engine/spelling.h"
#include "graph/shipped.h"

namespace yoke {
namespace {

using H = Hyperparameters;

struct Key {
  std::string_view name;
  double H::*value;
  double highest;
  /// What `auto` stands for, if the key takes that.
  std::optional<double> usual = {};
};

constexpr std::array keys{
    Key{"lr0", &H::lr0, 100, 0.01},
    Key{"lrf", &H::lrf, 100},
    Key{"momentum", &H::momentum, 1, 0.937},
    Key{"weight_decay", &H::weight_decay, 1},
    Key{"warmup_epochs", &H::warmup_epochs, 10000},
    Key{"warmup_momentum", &H::warmup_momentum, 1},
    Key{"warmup_bias_lr", &H::warmup_bias_lr, 100, 0.1},
    Key{"mosaic", &H::mosaic, 1},
    Key{"mixup", &H::mixup, 1},
    Key{"scale", &H::scale, 1},
    Key{"translate", &H::translate, 1},
    Key{"degrees", &H::degrees, 360},
    Key{"shear", &H::shear, 89},
    Key{"perspective", &H::perspective, 0.01},
    Key{"hsv_h", &H::hsv_h, 1},
    Key{"hsv_s", &H::hsv_s, 1},
    Key{"hsv_v", &H::hsv_v, 1},
    Key{"fliplr", &H::fliplr, 1},
    Key{"flipud", &H::flipud, 1},
    Key{"copy_paste", &H::copy_paste, 1},
    Key{"paste_in", &H::paste_in, 1},
};

std::optional<Optimizer> read_optimizer(const YamlFile& file, const YAML::Node& value) {
  const std::string text = file.text(value, "optimizer").substr(0, 80);
  if (lower_case(text) == "auto") return std::nullopt;
  const auto* found =
      std::ranges::find(optimizer_names, lower_case(text), [](const char* name) { return lower_case(name); });
  require(found != optimizer_names.end(), "{}: optimizer must be auto or one of {}, not {:?}",
          file.where(value), fmt::join(optimizer_names, ", "), text);
  return static_cast<Optimizer>(found - optimizer_names.begin());
}

double read_head_value(const YamlFile& file, const YAML::Node& value, const std::string& name,
                       const HeadHyperparameter& key) {
  if (key.choices.empty()) return file.number(value, name, 0, key.highest);
  const std::string text = lower_case(file.text(value, name).substr(0, 80));
  const auto found = std::ranges::find(key.choices, text);
  require(found != key.choices.end(), "{}: {} must be one of {}, not {:?}", file.where(value), name,
          fmt::join(key.choices, ", "), text);
  return static_cast<double>(found - key.choices.begin());
}

}  // namespace

Hyperparameters::Hyperparameters(const Dialect& dialect, const Head& model_head)
    : head(model_head.default_settings()), head_keys_(model_head.hyperparameters()) {
  // The file's loss keys are for the family's own head, which reads its defaults there itself.
  const YamlFile file(shipped_file(dialect.default_hyperparameters));
  for (const auto& entry : file.root()) {
    const std::string& name = entry.first.Scalar();
    if (name == "optimizer" || std::ranges::count(keys, name, &Key::name) > 0)
      read_key(file, entry.first, entry.second);
  }
}

Hyperparameters::Hyperparameters(const ModelFile& file) : Hyperparameters(*file.dialect, *file.head) {
  if (!file.hyperparameters.empty()) read({file.source.name, file.hyperparameters});
}

void Hyperparameters::read(const NamedText& source) {
  const YamlFile file(source);
  for (const auto& entry : file.root()) read_key(file, entry.first, entry.second);
}

void Hyperparameters::read_key(const YamlFile& file, const YAML::Node& name_node, const YAML::Node& value) {
  const std::string& name = name_node.Scalar();
  // Upstream does not use this either.
  if (name == "iou_t") return;
  if (name == "optimizer") {
    optimizer = read_optimizer(file, value);
    return;
  }
  std::vector<std::string_view> known;
  for (const HeadHyperparameter& key : head_keys_) {
    known.emplace_back(key.name);
    if (name != key.name && (name != key.alias || name.empty())) continue;
    head[key.name] = read_head_value(file, value, name, key);
    return;
  }
  const auto* key = std::ranges::find(keys, name, &Key::name);
  if (key == keys.end()) {
    for (const Key& other : keys) known.push_back(other.name);
    const auto distance = [&](std::string_view other) { return edit_distance(name.substr(0, 80), other); };
    refuse("{}: unknown hyperparameter {:?}; the nearest is '{}'", file.where(name_node), name.substr(0, 80),
           std::ranges::min(known, {}, distance));
  }
  if (key->usual && value.IsScalar() && value.Scalar() == "auto") {
    this->*key->value = *key->usual;
    automatic.insert(name);
    return;
  }
  this->*key->value = file.number(value, name, 0, key->highest);
  automatic.erase(name);
}

std::string Hyperparameters::to_yaml() const {
  std::string head_numbers;
  std::string head_choices;
  for (const HeadHyperparameter& key : head_keys_) {
    const double value = head.at(key.name);
    if (key.choices.empty()) {
      head_numbers += fmt::format("{}: {}\n", key.name, value);
    } else {
      head_choices += fmt::format("{}: {}\n", key.name, key.choices.at(static_cast<size_t>(value)));
    }
  }
  std::string text = fmt::format("optimizer: {}\n", optimizer ? name_of(*optimizer) : "auto");
  for (const Key& key : keys) {
    // The head's numbers stand between the optimiser's and the augmentation's.
    if (key.name == "mosaic") text += head_numbers;
    text += fmt::format("{}: {}\n", key.name, this->*key.value);
  }
  return text + head_choices;
}

Augmentation Hyperparameters::augmentation(const Recipe& recipe) const {
  return {.mosaic = mosaic,
          .mixup = mixup,
          .fliplr = fliplr,
          .flipud = flipud,
          .degrees = degrees,
          .translate = translate,
          .scale = scale,
          .shear = shear,
          .perspective = perspective,
          .hsv_h = hsv_h,
          .hsv_s = hsv_s,
          .hsv_v = hsv_v,
          .copy_paste = copy_paste,
          .paste_in = paste_in,
          .extra_zoom = recipe.extra_zoom,
          .max_box_aspect = recipe.max_box_aspect,
          .mixup_shape = recipe.mixup_shape,
          .mosaic_of_9 = recipe.mosaic_of_9};
}

}  // namespace yoke
