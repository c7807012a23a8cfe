#include "api/keywords/settings_file.h"

#include <algorithm>

#include "api/keywords/known_keys.h"
#include "engine/io/log.h"
#include "graph/darknet_file.h"
#include "graph/shipped.h"
#include "train/config/settings.h"
#include "train/config/upstream_paths.h"
#include "train/recipe/hyperparameters.h"

namespace yoke {
namespace {

KeywordValue value_of_node(const YAML::Node& node) {
  const auto text_of = [](const YAML::Node& item) {
    return item.IsScalar() ? item.Scalar() : item.IsNull() ? "" : "{...}";
  };
  // Some releases stored a list as the text that was typed.
  if (!node.IsSequence()) return KeywordValue::parse(text_of(node));
  std::vector<std::string> items;
  for (const YAML::Node& item : node) items.push_back(text_of(item));
  return KeywordValue::of_list(std::move(items));
}

void add_mapping(const YamlFile& file, const YAML::Node& mapping, Keywords& keywords) {
  for (const auto& entry : mapping) {
    keywords.add({file.text(entry.first, "a key"), value_of_node(entry.second), file.where(entry.first)});
  }
}

/// Turns the scripts' `cfg` and `weights` into `model` and `pretrained`.
void rename_model_keys(Keywords& keywords, bool is_cfg_a_model) {
  const auto rename = [&](const char* from, const char* to) {
    const Keyword* found = keywords.find(from);
    if (found == nullptr) return;
    Keyword keyword = *found;
    keywords.remove(from);
    keyword.name = to;
    if (!keyword.value.is_none()) keywords.add(std::move(keyword));
  };
  if (is_cfg_a_model) {
    // Darknet's weights need a model file beside them.
    if (!keywords.text("cfg").empty() && !names_model_file(keywords.text("model")))
      rename("model", "weights");
    rename("cfg", "model");
  }
  rename("weights", keywords.text("model").empty() ? "model" : "pretrained");
}

/// For opt.yaml, which has the flags of YOLOv5's or YOLOv7's train.py.
void adapt_script_options(const YamlFile& file, Keywords& keywords) {
  rename_model_keys(keywords, true);
  if (file.root()["hyp"] && file.root()["hyp"].IsMap()) {
    keywords.remove("hyp");
    add_mapping(file, file.root()["hyp"], keywords);
  }
  // To the scripts, [10] means the first ten layers.
  if (const Keyword* frozen = keywords.find("freeze"); frozen != nullptr && frozen->value.items().size() == 1)
    keywords.add({"freeze", {frozen->value.items()[0]}, frozen->place});
  if (const Keyword* total = keywords.find("total_batch_size"))
    keywords.add({"batch_size", total->value, total->place});
  for (const char* name : {"total_batch_size", "world_size", "global_rank", "local_rank", "entity", "bucket",
                           "upload_dataset", "bbox_interval", "artifact_alias", "evolve_population",
                           "resume_evolve", "ndjson_console", "ndjson_file", "v5_metric"})
    keywords.remove(name);
}

/// A run on Windows stored its relative paths with backslashes.
void use_forward_slashes(Keywords& keywords) {
  for (Keyword& keyword : keywords.all) {
    if (keyword.name == "model" || keyword.name == "data" || keyword.name == "pretrained" ||
        keyword.name == "source")
      std::ranges::replace(keyword.value.text, '\\', '/');
  }
}

bool names_a_model(const std::string& path) {
  std::error_code absent;
  if (fs::is_regular_file(path, absent)) {
    const NamedText source = NamedText::read(path);
    return is_darknet_file(source.text) || YamlFile(source).has("backbone");
  }
  try {
    find_model_file(path);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

bool is_settings_file(const NamedText& source) {
  const YamlFile file(source);
  const std::vector<std::string> hyperparameters = all_hyperparameter_names();
  return std::any_of(file.root().begin(), file.root().end(), [&](const auto& entry) {
    const std::string& name = entry.first.Scalar();
    const KnownKey* key = find_known_key(name);
    if (key != nullptr && !key->is_for_task("detect")) return true;
    if (name == "optimizer" || name == "iou_t" || std::ranges::count(hyperparameters, name) > 0) return false;
    return key != nullptr || find_setting(name) != nullptr;
  });
}

void require_no_settings_file(const std::string& model) {
  std::error_code absent;
  if (!model.ends_with(".yaml") || !fs::is_regular_file(model, absent) || names_a_model(model)) return;
  require(!is_settings_file(NamedText::read(model)),
          "--cfg: {} holds settings and not a model; give it to --hyp", model);
}

Keywords read_settings_file(const NamedText& source) {
  const YamlFile file(source);
  Keywords keywords;
  add_mapping(file, file.root(), keywords);
  if (keywords.find("weights") != nullptr) adapt_script_options(file, keywords);
  // In a record, this names a file whose settings the record already holds.
  keywords.remove("cfg");
  // The releases that had `keras` loaded a .pt model's weights whatever this key said, and the first of them
  // wrote `pretrained: false` for every run.
  if (const Keyword* pretrained = keywords.find("pretrained");
      pretrained != nullptr && pretrained->value.truth() && keywords.find("keras") != nullptr)
    keywords.remove("pretrained");
  use_forward_slashes(keywords);
  // Only a run writes `save_dir` among all the other keys.
  if (!keywords.text("save_dir").empty() && keywords.find("exist_ok") != nullptr &&
      keywords.find("rect") != nullptr) {
    say("{} is the record of a run. Its settings are used, but not its device or its folder of results.",
        source.name);
    for (const char* name : {"save_dir", "project", "name", "exist_ok", "resume", "device"})
      keywords.remove(name);
  }
  return keywords;
}

Keywords with_settings_file(Keywords typed) {
  const std::string cfg = typed.text("cfg");
  rename_model_keys(typed, !cfg.empty() && names_a_model(cfg));
  Keywords merged;
  for (const std::string name : {"cfg", "hyp"}) {
    const std::string path = typed.text(name);
    if (path.empty()) continue;
    const NamedText source = name == "cfg" ? NamedText::read(path) : find_hyperparameter_file(path);
    if (name == "hyp" && !is_settings_file(source)) continue;
    typed.remove(name);
    for (Keyword& keyword : read_settings_file(source).all) merged.add(std::move(keyword));
  }
  typed.remove("cfg");
  // The file's weights go with the file's model.
  if (typed.find("model") != nullptr && !merged.text("model").empty()) merged.remove("pretrained");
  for (Keyword& keyword : typed.all) merged.add(std::move(keyword));
  return merged;
}

}  // namespace yoke
