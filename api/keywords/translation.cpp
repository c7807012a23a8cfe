#include "api/keywords/translation.h"

#include <algorithm>

#include "api/keywords/named_model.h"
#include "api/keywords/settings_file.h"
#include "api/keywords/translator.h"
#include "data/read/text_lines.h"
#include "engine/io/log.h"
#include "train/config/settings.h"
#include "train/config/upstream_paths.h"
#include "train/recipe/hyperparameters.h"

namespace yoke {
namespace {

/// Where the keywords come from that the user did not give.
constexpr const char* default_place = "the default";

struct KeywordMode {
  std::string name, command;
  KeyModes bit;
};

KeywordMode mode_of(const Keywords& keywords) {
  std::string name = keywords.text("mode");
  const Keyword* source = keywords.find("source");
  const Keyword* mode = keywords.find("mode");
  // `yoke detect model=... source=...` names a command, and not only a task.
  if (source != nullptr && source->is_typed() && (mode == nullptr || !mode->is_typed())) name = "predict";
  if (name.empty() || name == "train") return {"train", "train", in_train};
  if (name == "val") return {name, name, in_val};
  if (name == "predict") return {name, "detect", in_predict};
  if (name == "track") return {name, name, in_predict};
  if (name == "export") return {name, name, in_export};
  return {name, "", {}};
}

/// The model decides, as in Ultralytics.
std::string task_of_keywords(const Keywords& keywords, const NamedModel& named) {
  const std::string asked = keywords.text("task");
  require(asked.empty() || is_task_word(asked), "{}: expected detect, segment, classify, pose or obb",
          asked.empty() ? "" : keywords.find("task")->describe());
  if (!named.model) return asked.empty() ? "detect" : asked;
  std::string own(named.model->head->task());
  if (!asked.empty() && asked != own && keywords.find("task")->is_typed())
    say("Warning: {} is a model for the task {}, so that is used instead of {}.", keywords.text("model"), own,
        asked);
  return own;
}

/// The defaults come first, since a flag keeps its last value and a keyword may reach it by an alias.
void add_default(Keywords& keywords, const std::string& name, const std::string& text) {
  if (!keywords.text(name).empty()) return;
  keywords.remove(name);
  keywords.all.insert(keywords.all.begin(), {name, {text}, default_place});
}

fs::path project_of(const Keywords& keywords, const std::string& task) {
  // An absolute project replaces what comes before it.
  const std::string project = keywords.text("project");
  return project.empty() ? fs::path("runs") / task : fs::path("runs") / task / project;
}

void add_result_folder(const Keywords& keywords, const std::string& task, const std::string& mode,
                       Translator& to) {
  fs::path project = project_of(keywords, task);
  std::string name = keywords.text("name");
  if (name == "model") name = fs::path(keywords.text("model")).stem();
  if (name.empty()) name = mode;
  bool is_reused = keywords.is_true("exist_ok");
  if (const fs::path folder = keywords.text("save_dir"); !folder.empty()) {
    const fs::path whole = folder.has_filename() ? folder : folder.parent_path();
    project = whole.has_parent_path() ? whole.parent_path() : ".";
    name = whole.filename();
    is_reused = true;
  }
  // If another command takes this name first, the folder still gets a number of its own when it is made.
  std::string free_name = name;
  std::error_code absent;
  for (int number = 2; !is_reused && fs::exists(project / free_name, absent); ++number)
    free_name = fmt::format("{}-{}", name, number);
  to.add("project", {project});
  to.add("name", {free_name});
  if (is_reused) to.add("exist_ok");
}

void add_model(const NamedModel& named, Translator& to) {
  if (!named.file.empty()) to.add("cfg", {named.file});
  if (!named.weights.empty()) to.add("weights", {named.weights});
}

/// The checkpoint to go on from; an empty path for the latest run's, and nothing for a new run.
std::optional<std::string> checkpoint_to_resume(const Keywords& keywords, const NamedModel& named) {
  if (!keywords.is_true("resume")) return std::nullopt;
  if (!named.model || named.is_last_checkpoint) return named.weights;
  say("Warning: {} is not the last checkpoint of a run, so a new run starts. To go on with one, give "
      "model=RUN/weights/last.safetensors.",
      keywords.text("model"));
  return std::nullopt;
}

/// `resume=FILE` is `resume=True model=FILE`.
void name_resumed_model(Keywords& keywords) {
  const Keyword* resume = keywords.find("resume");
  if (resume == nullptr || resume->value.is_none() || resume->value.number()) return;
  const Keyword path = *resume;
  keywords.add({"model", path.value, path.place});
  keywords.add({"resume", {"True"}, path.place});
}

/// Ultralytics' weights remember their dataset. yoke finds it in the settings of the run that they lie in.
void add_data_of_run(const fs::path& weights, Keywords& keywords) {
  const fs::path folder = fs::absolute(weights).parent_path();
  for (const char* name : {"opt.yaml", "args.yaml"}) {
    const fs::path path = folder.parent_path() / name;
    std::error_code absent;
    if (folder.filename() != "weights" || !fs::is_regular_file(path, absent)) continue;
    const YamlFile file(NamedText::read(path));
    for (const char* key : {"data", "single_cls"}) {
      if (file.has(key) && keywords.text(key).empty())
        keywords.add({key, {file.text(file.at(key), key)}, file.where(file.at(key))});
    }
    return say("Scoring on {}, which {} names.", keywords.text("data"), path.string());
  }
}

void require_keyword(const Keywords& keywords, const char* name, const char* example) {
  require(!keywords.text(name).empty(), "{0}= is required, such as {0}={1}; yoke downloads nothing", name,
          example);
}

/// Adds the defaults that differ from those of the flags, and refuses if an input is missing.
void complete_keywords(KeyModes mode, const NamedModel& named, Keywords& keywords) {
  require_keyword(keywords, "model", "yolo11n.pt");
  require(mode == in_train || !named.weights.empty(), "{} has no weights; give a .safetensors or .pt file",
          keywords.find("model")->describe());
  if (mode == in_val && keywords.text("data").empty()) add_data_of_run(named.weights, keywords);
  if (mode == in_train || mode == in_val) require_keyword(keywords, "data", "data.yaml");
  if (mode == in_predict) require_keyword(keywords, "source", "photos/");
  if (mode == in_train) {
    add_default(keywords, "epochs", "100");
    add_default(keywords, "patience", "100");
    // With flags, a run of under ten epochs keeps its mosaics. In Ultralytics it has none.
    if (named.model && named.model->dialect == &ultralytics_dialect)
      add_default(keywords, "close_mosaic", "10");
    if (named.image_size) add_default(keywords, "imgsz", std::to_string(*named.image_size));
  }
  // This fixes the shape of an ONNX file's input.
  const std::string format = lower_case(keywords.text("format"));
  const std::string output = keywords.text("output");
  const bool is_onnx = output.empty() ? format.empty() || format == "onnx" || format == "torchscript"
                                      : output.ends_with(".onnx");
  if (mode == in_export && is_onnx) add_default(keywords, "batch", "1");
}

/// The flags that decide how a settings file is read, as the keywords that would override the file's.
void add_given_flags(const TrainConfig& config, Keywords& keywords) {
  if (!config.model.empty() || !config.weights.empty()) {
    keywords.add({"model", {config.model.empty() ? config.weights : config.model}, default_place});
    // With that, nothing is said about the weights, which are the flags' own business.
    keywords.add({"pretrained", {config.model.empty() ? "True" : "False"}, default_place});
  }
  if (config.dialect != nullptr)
    keywords.add({"dialect", {std::string(config.dialect->name)}, default_place});
  if (config.optimizer) keywords.add({"optimizer", {std::string(name_of(*config.optimizer))}, default_place});
  if (given_as(config, "epochs") != nullptr)
    keywords.add({"epochs", {std::to_string(config.epochs)}, default_place});
  if (config.validate_last_only || config.generations > 0) keywords.remove("patience");
  if (config.generations > 0) keywords.remove("save_period");
  // A value that a flag overrides may be one that yoke would refuse.
  std::erase_if(keywords.all, [&](const Keyword& keyword) {
    const Setting* setting = find_setting(keyword.name);
    const bool is_given = setting != nullptr ? given_as(config, setting->name) != nullptr
                                             : config.hyperparameter_overrides.contains(keyword.name);
    return is_given && keyword.place != default_place;
  });
}

}  // namespace

FlagForms training_flags() {
  FlagForms forms;
  for (const std::string& name : all_hyperparameter_names()) forms[name] = {flag_of(name).substr(2)};
  for (const Setting& setting : settings_table()) {
    const SettingValue& value = setting.value;
    const FlagForm form{setting.flag().substr(2), value.is_switch() ? 0 : value.min_words,
                        value.is_switch() ? 0 : value.max_words};
    forms[setting.name] = form;
    for (const std::string& alias : setting.aliases) forms[alias] = form;
  }
  return forms;
}

KeywordCommand translate_keywords(const Keywords& typed,
                                  const std::function<FlagForms(const std::string& command)>& flags_of,
                                  const NamedModel* known) {
  Keywords keywords = with_settings_file(typed);
  const KeywordMode mode = mode_of(keywords);
  const FlagForms forms = mode.command.empty() ? FlagForms() : flags_of(mode.command);
  require(!forms.empty(), "yoke has no mode {:.80}; it has train, val, predict, track and export", mode.name);
  if (mode.bit == in_train) name_resumed_model(keywords);
  const NamedModel named = known != nullptr ? *known : NamedModel::of(keywords, mode.bit == in_train);
  const std::string task = task_of_keywords(keywords, named);

  Translator to(mode.bit, forms, keywords, named.model ? &*named.model : nullptr);
  const std::optional<std::string> resumed =
      mode.bit == in_train ? checkpoint_to_resume(keywords, named) : std::nullopt;
  if (resumed) {
    // Without a file, the project and the name say where to look. With one, the run stays in its folder.
    to.add("resume", resumed->empty() ? Words() : Words{*resumed});
    if (resumed->empty()) to.add("project", {project_of(keywords, task)});
    if (resumed->empty() && !keywords.text("name").empty()) to.add("name", {keywords.text("name")});
    // The run has its own settings, which a file most likely gave it.
    std::erase_if(keywords.all, [](const Keyword& keyword) { return !keyword.is_typed(); });
    return {mode.command, to.finish()};
  }
  if (mode.bit == in_train) keywords.remove("resume");
  add_model(named, to);
  if (mode.bit != in_export) add_result_folder(keywords, task, mode.name, to);
  // A misspelt key is the likeliest reason for a missing one, so it is reported first.
  try {
    complete_keywords(mode.bit, named, keywords);
  } catch (const InputError&) {
    to.finish();
    throw;
  }
  return {mode.command, to.finish()};
}

void set(TrainConfig& config, const GivenFlag& flag) {
  const Setting* setting = find_setting(flag.name);
  if (setting == nullptr) return set(config, flag.name, flag.words.at(0));
  set(config, *setting, setting->value.is_switch() ? Words{"true"} : flag.words);
}

void apply_settings_file(TrainConfig& config) {
  require_no_settings_file(config.model);
  const bool is_resumed = config.resume && config.generations == 0;
  if (!config.hyperparameter_file || is_resumed || !is_settings_file(*config.hyperparameter_file)) return;
  Keywords keywords = read_settings_file(*config.hyperparameter_file);
  // The name stays, for the run's record and for messages.
  config.hyperparameter_file->text = "{}";
  const bool names_model = !config.model.empty() || !config.weights.empty();
  add_given_flags(config, keywords);
  keywords.remove("resume");
  const NamedModel named = NamedModel::of(keywords, true);
  Translator to(in_train, training_flags(), keywords, named.model ? &*named.model : nullptr);
  if (!names_model) add_model(named, to);
  for (const char* name : {"project", "name", "exist_ok"}) {
    if (const Keyword* keyword = keywords.find(name)) to.pass(*keyword, name);
  }
  const TrainConfig given = config;
  for (const GivenFlag& flag : to.finish()) {
    const Setting* setting = find_setting(flag.name);
    const std::string& own =
        setting == nullptr || setting->shorthand_for.empty() ? flag.name : setting->shorthand_for;
    const Setting* owner = find_setting(own);
    // YOLOv7's opt.yaml names its file of hyperparameters, which is given here once more.
    if (owner == nullptr || owner->name == "hyp" || given_as(given, owner->name) == nullptr)
      set(config, flag);
  }
}

}  // namespace yoke
