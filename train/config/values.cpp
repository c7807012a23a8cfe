#include "train/config/values.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cmath>
#include <regex>

#include "data/read/text_lines.h"
#include "graph/model_file.h"
#include "graph/shipped.h"

namespace yoke::setting_values {
namespace {

/// In the order of ImageCaching.
constexpr std::array cache_place_names{"auto", "ram", "disk", "none"};
constexpr int default_generations = 300;
constexpr int highest_layer_number = 100000;

/// The value of an enum whose names are listed in its own order. Case does not matter.
template <class Enum>
std::optional<Enum> enum_named(const std::string& word, const auto& names) {
  const auto found = std::ranges::find(names, lower_case(word), lower_case);
  return found == names.end() ? std::nullopt : std::optional(static_cast<Enum>(found - names.begin()));
}

template <class T>
T known_or_refused(const std::optional<T>& value, const nlohmann::json& stored) {
  require(value.has_value(), "the run has a setting that this yoke does not know, {}", stored.dump());
  return *value;
}

std::optional<size_t> parse_byte_count(const std::string& word) {
  static const std::regex form(R"((\d{1,15}(?:\.\d+)?) ?(?:([KMGT])(iB|B)?|B)?)", std::regex::icase);
  std::smatch match;
  if (word.size() >= 40 || !std::regex_match(word, match, form)) return std::nullopt;
  const size_t power = match[2].matched ? std::string_view("kmgt").find(lower_case(match.str(2))) + 1 : 0;
  // 1GB is 1000^3 bytes, while 1GiB and 1G are 1024^3.
  const double unit = std::pow(match.length(3) == 1 ? 1000 : 1024, power);
  return static_cast<size_t>(std::min(std::stod(match[1]) * unit, 0x1p62));
}

/// Lets the flag stand alone, which then means `word`.
SettingValue or_alone_meaning(SettingValue value, const std::string& word) {
  value.min_words = 0;
  value.read = [read = value.read, word](const Words& words, TrainConfig& config) {
    return read(words.empty() ? Words{word} : words, config);
  };
  return value;
}

}  // namespace

nlohmann::json encode(Optimizer optimizer) {
  return name_of(optimizer);
}
void decode(const nlohmann::json& stored, Optimizer& optimizer) {
  optimizer = known_or_refused(enum_named<Optimizer>(stored.get<std::string>(), optimizer_names), stored);
}

nlohmann::json encode(DType dtype) {
  return name_of(dtype);
}
void decode(const nlohmann::json& stored, DType& dtype) {
  std::optional<DType> named;
  for (const DType one : {DType::f64, DType::f32, DType::f16, DType::bf16}) {
    if (stored == encode(one)) named = one;
  }
  dtype = known_or_refused(named, stored);
}

nlohmann::json encode(ImageCaching caching) {
  return cache_place_names.at(static_cast<size_t>(caching));
}
void decode(const nlohmann::json& stored, ImageCaching& caching) {
  caching = known_or_refused(enum_named<ImageCaching>(stored.get<std::string>(), cache_place_names), stored);
}

std::optional<bool> parse_switch(const std::string& word) {
  if (lower_case(word) == "true" || word == "1") return true;
  if (lower_case(word) == "false" || word == "0") return false;
  return std::nullopt;
}

std::optional<std::pair<int, int>> parse_width_and_height(const std::string& word) {
  const size_t cross = word.find_first_of("xX");
  const auto width = number_between(word.substr(0, cross), 1, max_image_size);
  const auto height =
      cross == std::string::npos ? width : number_between(word.substr(cross + 1), 1, max_image_size);
  return width && height ? std::optional(std::pair(*width, *height)) : std::nullopt;
}

SettingValue adam_switch() {
  const auto read = [](const Words& words, TrainConfig& config) {
    const std::optional<bool> is_on = parse_switch(words.at(0));
    if (is_on == true) config.optimizer = Optimizer::adam;
    if (is_on == false && config.optimizer == Optimizer::adam) config.optimizer.reset();
    return is_on.has_value();
  };
  return {"true or false", "", read, stored_field(&TrainConfig::optimizer)};
}

SettingValue batch_size() {
  const auto read = [](const Words& words, TrainConfig& config) {
    const std::optional<int> size = number_between(words.at(0), -1, max_batch_size);
    const double share = size ? 1 : number_between(words.at(0), 0.0, 1.0).value_or(0);
    if (size == 0 || (!size && (share == 0 || share == 1))) return false;
    config.batch_size = size.value_or(-1);
    config.batch_memory_share = share;
    return true;
  };
  return {fmt::format("1 to {}, or -1, or a share of the memory such as 0.7", max_batch_size), "INT", read,
          stored_field(&TrainConfig::batch_size)};
}

SettingValue byte_count() {
  return one_word(&TrainConfig::memory_limit, "a size such as 10.76GiB or 800MB", "SIZE", parse_byte_count);
}

SettingValue cache_place() {
  const auto parse = [](const std::string& word) {
    return enum_named<ImageCaching>(word, cache_place_names);
  };
  return or_alone_meaning(
      one_word(&TrainConfig::image_caching, "nothing, ram, disk, none or auto", "[ram|disk|none]", parse),
      "ram");
}

SettingValue checkpoint_to_resume() {
  SettingValue value = or_alone_meaning(text(&TrainConfig::resume, "[FILE]"), "");
  value.expected = "nothing, or a path";
  return value;
}

SettingValue class_list() {
  const auto read = [](const Words& words, TrainConfig& config) {
    config.classes = words;
    return true;
  };
  return {.expected = "class numbers or names",
          .placeholder = "CLASS",
          .read = read,
          .field = stored_field(&TrainConfig::classes),
          .max_words = max_classes};
}

SettingValue family_name() {
  const auto read = [](const Words& words, TrainConfig& config) {
    config.dialect = &find_dialect(words.at(0), "--dialect");
    return true;
  };
  const auto save = [](const TrainConfig& config) {
    return config.dialect != nullptr ? nlohmann::json(config.dialect->name) : nlohmann::json();
  };
  return {"a family's name", "NAME", read, {{}, save, {}}};
}

SettingValue generation_count() {
  const auto parse = [](const std::string& word) { return number_between(word, 1, INT_MAX); };
  return or_alone_meaning(
      one_word(&TrainConfig::generations, "nothing or a number of generations", "[N]", parse),
      std::to_string(default_generations));
}

SettingValue hyperparameter_file() {
  const auto read = [](const Words& words, TrainConfig& config) {
    config.hyperparameter_file = find_hyperparameter_file(words.at(0));
    return true;
  };
  const auto save = [](const TrainConfig& config) {
    return nlohmann::json(config.hyperparameter_file ? config.hyperparameter_file->name : "");
  };
  return {"a path or a built-in name", "FILE", read, {{}, save, {}}};
}

SettingValue image_sizes() {
  const auto read = [](const Words& words, TrainConfig& config) {
    const auto training = parse_width_and_height(words.front());
    const auto validation = parse_width_and_height(words.back());
    if (!training || !validation) return false;
    const auto [width, height] = *training;
    config.image_size = std::max(width, height);
    config.image_shape = width == height ? std::pair(0, 0) : *training;
    config.validation_size = std::max(validation->first, validation->second);
    return true;
  };
  return {.expected = fmt::format("sides from 1 to {}, as in 640 or 1280x736", max_image_size),
          .placeholder = "SIZE [SIZE]",
          .read = read,
          .field = stored_field(&TrainConfig::image_size),
          .max_words = 2};
}

SettingValue layer_numbers() {
  const auto read = [](const Words& words, TrainConfig& config) {
    std::vector<int> layers;
    std::vector<std::string> modules;
    for (const std::string& word : words) {
      const size_t dot = word.find('.');
      const std::optional<int> layer = number_between(word.substr(0, dot), 0, highest_layer_number);
      if (!layer) return false;
      if (dot == std::string::npos) {
        layers.push_back(*layer);
      } else {
        modules.push_back(word);
      }
    }
    // In a list, a number is never a count of layers.
    if (layers.size() == 1 && !modules.empty()) layers.push_back(layers[0]);
    config.frozen = layers;
    config.frozen_modules = modules;
    return true;
  };
  return {
      .expected = fmt::format("whole numbers from 0 to {}, or modules such as 23.cv2", highest_layer_number),
      .placeholder = "LAYER",
      .read = read,
      .field = stored_field(&TrainConfig::frozen),
      .max_words = highest_layer_number,
      .repeats_lone_item = true};
}

SettingValue optimizer_name() {
  const auto read = [](const Words& words, TrainConfig& config) {
    config.optimizer = enum_named<Optimizer>(words.at(0), optimizer_names);
    return config.optimizer || lower_case(words.at(0)) == "auto";
  };
  return {fmt::format("one of {}, auto", fmt::join(optimizer_names, ", ")),
          fmt::format("{{{},auto}}", fmt::join(optimizer_names, ",")), read,
          stored_field(&TrainConfig::optimizer)};
}

SettingValue precision_name() {
  const auto parse = [](const std::string& word) {
    const std::map<std::string, DType> known{
        {"fp32", DType::f32}, {"bf16", DType::bf16}, {"fp16", DType::f16}, {"fp64", DType::f64}};
    return known.contains(word) ? std::optional(known.at(word)) : std::nullopt;
  };
  return one_word(&TrainConfig::precision, "one of fp32, bf16, fp16, fp64", "{fp32,bf16,fp16,fp64}", parse);
}

SettingValue random_seed() {
  const auto parse = [](const std::string& word) -> std::optional<uint64_t> {
    // A negative seed wraps around, and is as good as any other.
    if (word.starts_with('-')) return number_between<int64_t>(word, INT64_MIN, 0);
    return number_between<uint64_t>(word, 0, UINT64_MAX);
  };
  return one_word(&TrainConfig::seed, "a whole number", "INT", parse);
}

SettingValue scoring_family_name() {
  const auto read = [](const Words& words, TrainConfig& config) {
    config.scoring_family = &find_dialect(words.at(0), "--score-as");
    return true;
  };
  const auto save = [](const TrainConfig& config) {
    return config.scoring_family != nullptr ? nlohmann::json(config.scoring_family->name) : nlohmann::json();
  };
  const auto load = [](const nlohmann::json& stored, TrainConfig& config) {
    config.scoring_family = &find_dialect(stored.get<std::string>(), "the run's --score-as");
  };
  return {"a family's name", "NAME", read, {{}, save, load}};
}

SettingValue size_range() {
  const auto read = [](const Words& given, TrainConfig& config) {
    if (given.size() == 1) {
      const std::optional<double> variation = number_between(given[0], 0.0, 1.0);
      config.size_variation = variation.value_or(0);
      config.multi_scale.reset();
      return variation.has_value();
    }
    const Words words = given.empty() ? Words{"0.5", "1.5"} : given;
    const auto smallest = number_between<double>(words.front(), 0, max_image_size);
    const auto largest = number_between<double>(words.back(), 0, max_image_size);
    const bool is_range = words.size() == 2 && smallest && largest && *smallest > 0 && *smallest <= *largest;
    if (is_range) config.multi_scale = {*smallest, *largest};
    return is_range;
  };
  return {
      .expected =
          "nothing, a fraction from 0 to 1, or the smallest and largest size, such as 480 800 or 0.75 1.25",
      .placeholder = "[FRACTION|MIN MAX]",
      .read = read,
      .field = stored_field(&TrainConfig::multi_scale, {}, "the sizes of --multi-scale"),
      .min_words = 0,
      .max_words = 2};
}

SettingValue split_fractions() {
  const auto read = [](const Words& words, TrainConfig& config) {
    config.fraction = {1, 1, 1};
    for (size_t split = 0; split < words.size(); ++split) {
      const std::optional<double> amount = number_between<double>(words[split], 0, INT_MAX);
      const bool is_test = split + 1 == config.fraction.size();
      if (!amount || (*amount == 0 && !is_test) || (*amount > 1 && *amount != std::floor(*amount)))
        return false;
      config.fraction.at(split) = *amount;
    }
    return true;
  };
  return {.expected = "shares above 0 and up to 1, or counts of images",
          .placeholder = "TRAIN [VAL [TEST]]",
          .read = read,
          .field = stored_field(&TrainConfig::fraction),
          .max_words = 3};
}

SettingValue split_name() {
  const auto parse = [](const std::string& word) {
    return word == "train" || word == "val" || word == "test" ? std::optional(word) : std::nullopt;
  };
  return one_word(&TrainConfig::validation_split, "one of val, test, train", "{val,test,train}", parse);
}

}  // namespace yoke::setting_values
