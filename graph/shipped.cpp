#include "graph/shipped.h"

#include <algorithm>

namespace yoke {
namespace {

void replace_layers(const YamlFile& variant, const YAML::Node& rows, YAML::Node model) {
  require(rows.IsMap(), "{}: 'layers' must map the numbers of layers to their new rows", variant.where(rows));
  const auto backbone = static_cast<int>(model["backbone"].size());
  const int last = backbone + static_cast<int>(model["head"].size()) - 1;
  for (const auto& row : rows) {
    const int index = variant.integer(row.first, "a layer's number", 0, last);
    (index < backbone ? model["backbone"][index] : model["head"][index - backbone]) = row.second;
  }
}

/// A variant, such as yolo11-seg, names the built-in model that it is `based_on`. Its keys replace that
/// model's, its `last_layer` replaces that layer, its `layers` replace others by their numbers, and `without`
/// drops a module from the backbone.
NamedText expand_variant(NamedText text) {
  if (!text.text.starts_with("based_on:") && text.text.find("\nbased_on:") == std::string::npos) return text;
  const YamlFile variant(text);
  const std::string base = variant.text(variant.at("based_on"), "'based_on'");
  const auto is_base = [&](const ShippedFile& file) {
    return file.name == base && file.extension == ".yaml" && !file.is_hyperparameters();
  };
  require(std::ranges::any_of(shipped_files(), is_base), "{}: 'based_on' must name a built-in model, not {}",
          variant.where(variant.at("based_on")), base);
  YAML::Node model = YamlFile(shipped_file(base)).root();
  for (const auto& entry : variant.root()) {
    const std::string& key = entry.first.Scalar();
    if (key == "last_layer") {
      model["head"][model["head"].size() - 1] = entry.second;
    } else if (key == "layers") {
      replace_layers(variant, entry.second, model);
    } else if (key == "without") {
      YAML::Node kept;
      for (const auto& layer : model["backbone"]) {
        if (layer[2].Scalar() != entry.second.Scalar()) kept.push_back(layer);
      }
      model["backbone"] = kept;
    } else if (key != "based_on") {
      model[key] = entry.second;
    }
  }
  return {std::move(text.name), YAML::Dump(model) + "\n"};
}

NamedText find_file(const std::string& path, bool hyperparameters) {
  std::error_code unreadable;
  if (fs::is_regular_file(path, unreadable)) return expand_variant(NamedText::read(path));
  std::string names;
  for (const ShippedFile& file : shipped_files()) {
    if (file.is_hyperparameters() != hyperparameters) continue;
    if (path == file.name || path == fmt::format("{}{}", file.name, file.extension))
      return shipped_file(file.name);
    names += fmt::format("{}{}", names.empty() ? "" : ", ", file.name);
  }
  refuse("there is no file {}; give a path, or one of the built-in {}", path, names);
}

}  // namespace

NamedText shipped_file(std::string_view name) {
  const auto files = shipped_files();
  const auto found = std::ranges::find(files, name, &ShippedFile::name);
  ensure(found != files.end(), "{} is not built in", name);
  return expand_variant({fmt::format("{}{}", name, found->extension), std::string(found->text)});
}

NamedText find_model_file(const std::string& path) {
  try {
    return find_file(path, false);
  } catch (const InputError&) {
    const std::optional<size_t> letter = find_scale_letter(path);
    if (!letter) throw;
    const std::string unscaled = std::string(path).erase(*letter, 1);
    std::error_code unreadable;
    const auto is_named = [&](const ShippedFile& file) {
      return unscaled == file.name || unscaled == fmt::format("{}.yaml", file.name);
    };
    if (!fs::is_regular_file(unscaled, unreadable) && std::ranges::none_of(shipped_files(), is_named)) throw;
    const std::string text = find_file(unscaled, false).text;
    if (text.find("scales:") == std::string::npos) throw;
    return {path, text};
  }
}

std::optional<size_t> find_scale_letter(const std::string& path) {
  size_t at = path.find("yolo", path.rfind('/') + 1);
  if (at == std::string::npos) return std::nullopt;
  at += path[at + 4] == 'v' ? 5 : 4;
  const size_t letter = path.find_first_not_of("0123456789", at);
  if (letter == at || letter == std::string::npos ||
      std::string_view("nsmlx").find(path[letter]) == std::string_view::npos)
    return std::nullopt;
  return letter;
}

NamedText find_hyperparameter_file(const std::string& path) {
  return find_file(path, true);
}

}  // namespace yoke
