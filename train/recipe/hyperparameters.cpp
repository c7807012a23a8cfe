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
    Key{"box", &H::box, 1000},
    Key{"obj", &H::obj, 1000},
    Key{"cls", &H::cls, 1000},
    Key{"dfl", &H::dfl, 1000},
    Key{"obj_pw", &H::obj_pw, 1000},
    Key{"cls_pw", &H::cls_pw, 1000},
    Key{"fl_gamma", &H::fl_gamma, 100},
    Key{"anchor_t", &H::anchor_t, 1000},
    Key{"anchors", &H::anchors, 32},
    Key{"label_smoothing", &H::label_smoothing, 1},
    Key{"loss_ota", &H::loss_ota, 1},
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

}  // namespace

Hyperparameters::Hyperparameters(const Dialect& dialect) {
  read(shipped_file(dialect.default_hyperparameters));
}

void Hyperparameters::read(const NamedText& source) {
  const YamlFile file(source);
  for (const auto& entry : file.root()) {
    const std::string name = entry.first.Scalar();
    // Upstream does not use this either.
    if (name == "iou_t") continue;
    if (name == "optimizer") {
      optimizer = read_optimizer(file, entry.second);
      continue;
    }
    if (name == "iou_loss") {
      const std::string text = lower_case(file.text(entry.second, name).substr(0, 80));
      const std::vector<std::string_view> names = iou_names();
      iou_loss = std::ranges::find(names, text) - names.begin();
      require(iou_loss < names.size(), "{}: iou_loss must be one of {}, not {:?}", file.where(entry.first),
              fmt::join(names, ", "), text);
      continue;
    }
    // Scaled-YOLOv4 has its own name for the box gain.
    const auto* key = std::ranges::find(keys, name == "giou" ? "box" : name, &Key::name);
    if (key == keys.end()) {
      const auto distance = [&](const Key& known) { return edit_distance(name.substr(0, 80), known.name); };
      refuse("{}: unknown hyperparameter {:?}; the nearest is '{}'", file.where(entry.first),
             name.substr(0, 80), std::ranges::min(keys, {}, distance).name);
    }
    if (key->usual && entry.second.IsScalar() && entry.second.Scalar() == "auto") {
      this->*key->value = *key->usual;
      automatic.insert(name);
      continue;
    }
    this->*key->value = file.number(entry.second, name, 0, key->highest);
    automatic.erase(name);
  }
}

std::string Hyperparameters::to_yaml() const {
  std::string text = fmt::format("optimizer: {}\n", optimizer ? name_of(*optimizer) : "auto");
  for (const Key& key : keys) text += fmt::format("{}: {}\n", key.name, this->*key.value);
  return text + fmt::format("iou_loss: {}\n", iou_names().at(iou_loss));
}

LossSettings Hyperparameters::loss(const Model& model, int image_size) const {
  if (model.dialect().is_anchor_free)
    return {.weights = {.box = box, .classes = cls, .overlap = {iou_loss}}, .distribution = dfl};
  const bool is_scaled = !model.dialect().has_yolov4_gains;
  const double per_level = is_scaled ? 3.0 / static_cast<double>(model.strides().size()) : 1;
  const double area = is_scaled ? (image_size / 640.0) * (image_size / 640.0) : 1;
  return {{.box = box * per_level,
           .objectness = obj * area * per_level,
           .classes = cls * model.file().classes / 80 * per_level,
           .positive_objectness = obj_pw,
           .positive_class = cls_pw,
           .focal_gamma = fl_gamma,
           .label_smoothing = label_smoothing,
           .overlap = {iou_loss}},
          anchor_t,
          model.dialect().offers_sim_ota && loss_ota != 0};
}

Augmentation Hyperparameters::augmentation(const Dialect& dialect) const {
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
          .extra_zoom = dialect.extra_zoom,
          .max_box_aspect = dialect.max_box_aspect,
          .mixup_shape = dialect.mixup_shape,
          .mosaic_of_9 = dialect.mosaic_of_9};
}

}  // namespace yoke
