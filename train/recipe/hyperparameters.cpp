#include "train/recipe/hyperparameters.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <regex>

#include "data/read/text_lines.h"
#include "engine/spelling.h"
#include "graph/custom_loss.h"
#include "graph/shipped.h"

namespace yoke {
namespace {

using H = Hyperparameters;

/// Longer text is cut short in messages.
constexpr size_t longest_quoted_key = 80;

// Each row is: name, member, highest value, help, range for --evolve, and what `auto` stands for.

std::vector<HyperparameterRow> optimizer_hyperparameters() {
  using Range = EvolutionRange;
  return {
      {"lr0", &H::lr0, 100, "The learning rate at the end of the warm-up", Range{1e-5, 0.1}, 0.01},
      {"lrf", &H::lrf, 100, "The learning rate at the end of the run, as a fraction of lr0", Range{0.01, 1}},
      {"momentum", &H::momentum, 1, "SGD's Nesterov momentum, or Adam's first beta", Range{0.6, 0.98, 0.3},
       0.937},
      {"weight_decay", &H::weight_decay, 1, "Weight decay, which leaves out biases and batch-norm gains",
       Range{0, 0.001}},
      {"warmup_epochs", &H::warmup_epochs, 10000, "How many epochs the warm-up lasts", Range{0, 5}},
      {"warmup_momentum", &H::warmup_momentum, 1, "The momentum at the start of the warm-up", Range{0, 0.95}},
      {"warmup_bias_lr", &H::warmup_bias_lr, 100, "The biases' learning rate at the start of the warm-up",
       Range{0, 0.2}, 0.1},
  };
}

std::vector<HyperparameterRow> augmentation_hyperparameters() {
  using Range = EvolutionRange;
  return {
      {"mosaic", &H::mosaic, 1, "The probability that a sample is a mosaic of several images", Range{0, 1}},
      {"mixup", &H::mixup, 1, "The probability that a sample is blended with another", Range{0, 1}},
      {"scale", &H::scale, 1,
       "The largest random zoom either way, as a fraction of the size. Or the smallest and largest zoom, "
       "such as `[0.5, 2]`",
       Range{0, 0.9}},
      {"translate", &H::translate, 1, "The largest random shift either way, as a fraction of the size",
       Range{0, 0.9}},
      {"degrees", &H::degrees, 360, "The largest random rotation either way, in degrees", Range{0, 45}},
      {"shear", &H::shear, 89, "The largest random shear either way, in degrees", Range{0, 10}},
      {"perspective", &H::perspective, 0.01, "The strength of the random change of perspective"},
      {"hsv_h", &H::hsv_h, 1, "The largest relative change of hue", Range{0, 0.1}},
      {"hsv_s", &H::hsv_s, 1, "The largest relative change of saturation", Range{0, 0.9}},
      {"hsv_v", &H::hsv_v, 1, "The largest relative change of brightness", Range{0, 0.9}},
      {"fliplr", &H::fliplr, 1, "The probability of flipping a sample from left to right"},
      {"flipud", &H::flipud, 1, "The probability of flipping a sample upside down", Range{0, 1}},
      {"copy_paste", &H::copy_paste, 1,
       "The fraction of the objects that are pasted again. It needs labels that are polygons", Range{0, 1}},
      {.name = "copy_paste_mode",
       .member = &H::copy_paste_mode,
       .highest = 2,
       .help = "Where `copy_paste` takes objects from: a mosaic's own, mirrored; any sample's own, mirrored; "
               "or another sample's",
       // In the order of CopyPasteMode.
       .choices = {"mosaic", "flip", "mixup"}},
      {"paste_in", &H::paste_in, 1,
       "The probability of pasting objects from other images into gaps. It needs labels that are polygons",
       Range{0, 1}},
      {"cutmix", &H::cutmix, 1,
       "The probability that an area without objects is replaced by that of another sample"},
      {"bgr", &H::bgr, 1, "The probability that a sample's red and blue are swapped"},
  };
}

HyperparameterRow row_of_head_key(const HeadHyperparameter& key) {
  HyperparameterRow row{.name = key.name,
                        .member = nullptr,
                        .highest = key.highest,
                        .help = key.help,
                        .choices = key.choices,
                        .alias = key.alias};
  if (key.evolution) row.evolution = EvolutionRange{key.evolution->lowest, key.evolution->highest};
  return row;
}

/// The position of the value's word among `choices`, in any case.
size_t read_choice(const YamlFile& file, const YAML::Node& value, const std::string& name,
                   const std::vector<std::string_view>& choices) {
  const std::string text = file.text(value, name).substr(0, longest_quoted_key);
  const auto found = std::ranges::find(choices, lower_case(text), lower_case);
  require(found != choices.end(), "{}: {} must be one of {}, not {:?}", file.where(value), name,
          fmt::join(choices, ", "), text);
  return found - choices.begin();
}

std::optional<Optimizer> read_optimizer(const YamlFile& file, const YAML::Node& value) {
  std::vector<std::string_view> choices(optimizer_names.begin(), optimizer_names.end());
  choices.emplace_back("auto");
  const size_t choice = read_choice(file, value, "optimizer", choices);
  return choice < optimizer_names.size() ? std::optional(static_cast<Optimizer>(choice)) : std::nullopt;
}

/// A pair may be a YAML list, or text such as "[0.5, 2]" or Python's "(0.5, 2)". Nothing for any other value.
std::optional<std::pair<double, double>> read_zoom_range(const YamlFile& file, const YAML::Node& value) {
  constexpr double largest_zoom = 100;
  static const std::regex form(R"([\[(]\s*([^\s,]+)\s*,\s*([^\s,]+)\s*[\])])");
  std::vector<YAML::Node> ends;
  if (value.IsSequence()) {
    for (const YAML::Node& end : value) ends.push_back(end);
  } else if (std::smatch match; value.IsScalar() && value.Scalar().size() <= longest_quoted_key &&
                                std::regex_match(value.Scalar(), match, form)) {
    ends = {YAML::Node(match.str(1)), YAML::Node(match.str(2))};
  } else {
    return std::nullopt;
  }
  require(ends.size() == 2, "{}: scale must be one number, or the smallest and largest zoom",
          file.where(value));
  const double smallest = file.number(ends[0], "the smallest zoom of scale", 0, largest_zoom);
  return std::pair(smallest,
                   file.number(ends[1], "the largest zoom of scale", std::max(smallest, 0.01), largest_zoom));
}

}  // namespace

std::vector<HyperparameterRow> hyperparameter_rows(const Head& head) {
  std::vector<HyperparameterRow> rows = optimizer_hyperparameters();
  for (const HeadHyperparameter& key : head.hyperparameters()) rows.push_back(row_of_head_key(key));
  for (HyperparameterRow& row : augmentation_hyperparameters()) rows.push_back(std::move(row));
  const std::vector<std::string_view> unused = head.unused_keys();
  std::erase_if(rows, [&](const HyperparameterRow& row) { return std::ranges::count(unused, row.name) > 0; });
  // The numbers come first, and then the words.
  std::ranges::stable_partition(rows, [](const HyperparameterRow& row) { return row.choices.empty(); });
  return rows;
}

std::vector<std::string> all_hyperparameter_names() {
  std::set<std::string> names;
  for (const Head* head : registered_heads()) {
    for (const HyperparameterRow& row : hyperparameter_rows(*head)) names.insert({row.name, row.alias});
  }
  for (const std::string& name : added_hyperparameter_names()) names.insert(name);
  names.erase("");
  return {names.begin(), names.end()};
}

Hyperparameters::Hyperparameters(const Dialect& dialect, const Head& model_head)
    : head(model_head.default_settings()), rows_(hyperparameter_rows(model_head)) {
  // The file's loss keys are for the family's own head, which reads its defaults there itself.
  const YamlFile file(shipped_file(dialect.default_hyperparameters));
  for (const std::string_view name : model_head.unused_keys()) {
    const std::string key(name);
    unused_[key] = file.has(key) ? file.at(key).Scalar() : "0";
  }
  for (const auto& entry : file.root()) {
    const std::string& name = entry.first.Scalar();
    const auto row = std::ranges::find(rows_, name, &HyperparameterRow::name);
    const bool is_common_key = row != rows_.end() && row->member != nullptr;
    if (is_common_key || name == "optimizer") read_key(file, entry.first, entry.second);
  }
}

Hyperparameters::Hyperparameters(const ModelFile& file) : Hyperparameters(*file.dialect, *file.head) {
  if (!file.hyperparameters.empty()) read({file.source.name, file.hyperparameters});
}

void Hyperparameters::read(const NamedText& source) {
  const YamlFile file(source);
  for (const auto& entry : file.root()) read_key(file, entry.first, entry.second);
}

void Hyperparameters::set(const std::string& name, const std::string& text) {
  read_key(YamlFile({"the settings", "{}"}), YAML::Node(name), YAML::Node(text));
}

void Hyperparameters::read_key(const YamlFile& file, const YAML::Node& name_node, const YAML::Node& value) {
  const std::string& name = name_node.Scalar();
  // Upstream's files have this key, and upstream does not use it either.
  if (name == "iou_t") return;
  if (name == "optimizer") {
    optimizer = read_optimizer(file, value);
    return;
  }
  if (const auto unused = unused_.find(name); unused != unused_.end()) {
    const std::optional<double> number = parse_number(value.Scalar());
    const bool is_default =
        number ? number == parse_number(unused->second) : value.Scalar() == unused->second;
    require(is_default || number == 0, "{}: {} does not apply to a model of this task; leave it out",
            file.where(name_node), name);
    return;
  }
  const auto row = std::ranges::find_if(rows_, [&](const HyperparameterRow& one) {
    return one.name == name || (!one.alias.empty() && one.alias == name);
  });
  if (row == rows_.end()) {
    const std::string shown = name.substr(0, longest_quoted_key);
    const auto distance = [&](const HyperparameterRow& known) { return edit_distance(shown, known.name); };
    refuse("{}: unknown hyperparameter {:?}; the nearest is '{}'", file.where(name_node), shown,
           std::ranges::min_element(rows_, {}, distance)->name);
  }
  double& number = row->member != nullptr ? this->*row->member : head[row->name];
  automatic.erase(name);
  if (row->member == &H::scale) zoom_range = read_zoom_range(file, value);
  if (row->member == &H::scale && zoom_range) {
    number = 0;
  } else if (!row->choices.empty()) {
    number = static_cast<double>(read_choice(file, value, name, row->choices));
  } else if (row->auto_value && value.IsScalar() && value.Scalar() == "auto") {
    number = *row->auto_value;
    automatic.insert(name);
  } else {
    number = file.number(value, name, 0, row->highest);
  }
}

std::string Hyperparameters::text_of(const HyperparameterRow& row) const {
  if (row.member == &H::scale && zoom_range)
    return fmt::format("[{}, {}]", zoom_range->first, zoom_range->second);
  const double number = row.member != nullptr ? this->*row.member : head.at(row.name);
  return row.choices.empty() ? fmt::format("{}", number)
                             : std::string(row.choices.at(static_cast<size_t>(number)));
}

std::string Hyperparameters::to_yaml() const {
  std::string text = fmt::format("optimizer: {}\n", optimizer ? name_of(*optimizer) : "auto");
  for (const HyperparameterRow& row : rows_) text += fmt::format("{}: {}\n", row.name, text_of(row));
  return text;
}

Augmentation Hyperparameters::augmentation(const Recipe& recipe) const {
  // Only the heads that train on random crops declare these keys.
  const auto of_head = [&](const char* key) { return head.contains(key) ? head.at(key) : 0; };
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
          .cutmix = cutmix,
          .bgr = bgr,
          .copy_paste_mode = static_cast<CopyPasteMode>(static_cast<int>(copy_paste_mode)),
          .zoom_range = zoom_range,
          .auto_augment = static_cast<AutoAugment>(static_cast<int>(of_head("auto_augment"))),
          .erasing = of_head("erasing"),
          .extra_zoom = recipe.extra_zoom,
          .max_box_aspect = recipe.max_box_aspect,
          .mixup_shape = recipe.mixup_shape,
          .mosaic_of_9 = recipe.mosaic_of_9};
}

}  // namespace yoke
