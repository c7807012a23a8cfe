#include "api/yolo/loaded_model.h"

#include <algorithm>

#include "api/precision.h"
#include "engine/host_memory.h"
#include "graph/head.h"

namespace yoke::api {
namespace {

void add_arguments(const Arguments& arguments, Keywords& keywords) {
  for (const auto& [name, text, list] : arguments) {
    const KeywordValue value = list ? KeywordValue::of_list(*list) : KeywordValue{text};
    // The system would take the text before it for the whole of a path.
    require(value.text.find('\0') == std::string::npos, "{}: the value has a null character", name);
    keywords.add({name, value});
  }
}

Keywords model_keywords(const Arguments& arguments) {
  Keywords keywords;
  add_arguments(arguments, keywords);
  for (const Keyword& keyword : keywords.all) {
    require(keyword.name == "model" || keyword.name == "pretrained" || keyword.name == "dialect",
            "{}: a model is loaded only from model, pretrained and dialect", keyword.describe());
  }
  require(!keywords.text("model").empty(),
          "name a file of weights, a model file or a built-in model such as yolo11n");
  return keywords;
}

/// It has no checkpoint if its weights were made for another model, and so can only start its training.
NamedModel read_named_model(const Keywords& keywords) {
  NamedModel named = NamedModel::of(keywords, !keywords.text("pretrained").empty());
  if (named.file.empty() || named.weights.empty()) return named;
  Checkpoint weights = Checkpoint::read(named.weights, {named.file, named.model->dialect});
  if (weights.holds_model) return named;
  named.model = weights.model_file();
  named.checkpoint = std::make_shared<Checkpoint>(std::move(weights));
  return named;
}

bool have_same_values(const Keywords& a, const Keywords& b) {
  return std::ranges::equal(a.all, b.all, [](const Keyword& one, const Keyword& other) {
    return one.name == other.name && one.value.text == other.value.text && one.value.list == other.value.list;
  });
}

bool name_same_folder(const Keywords& a, const Keywords& b) {
  return std::ranges::all_of(std::array{"mode", "project", "name", "save_dir", "exist_ok", "output", "cfg"},
                             [&](const char* key) { return a.text(key) == b.text(key); });
}

/// The flags that a device and a predictor are made from. NMS can be changed afterwards.
auto network_flags(const DetectFlags& flags) {
  const PredictorOptions& options = flags.options.predictor;
  return std::tie(flags.device.device, flags.device.threads, flags.device.asks_for_half, options.augment,
                  options.precision, options.memory_limit, options.model.dialect, options.model.nms_free,
                  options.tile);
}

}  // namespace

Logger logger_of(const Monitor& monitor) {
  Logger logger{.line = monitor.log};
  if (monitor.progress) {
    logger.progress = [show = monitor.progress](const ProgressUpdate& update) {
      show(fmt::format("{}  {}/{}  {}", update.title, update.done, update.total, update.status));
    };
  }
  return logger;
}

LoadedModel::LoadedModel(const Arguments& arguments)
    : keywords_(model_keywords(arguments)),
      named_(read_named_model(keywords_)),
      task_(named_.model->head->task()),
      layout_(*named_.model) {
  if (named_.checkpoint) names_ = named_.checkpoint->names;
  for (int id = static_cast<int>(names_.size()); id < named_.model->classes; ++id)
    names_.push_back(std::to_string(id));
}

std::string LoadedModel::lasting_path(const std::string& path) const {
  // A run records its paths as they were given, so they are changed only if they must be.
  std::error_code absent;
  if (path.empty() || fs::current_path(absent) == working_folder_) return path;
  return exists(working_folder_ / path, absent) ? (working_folder_ / path).string() : path;
}

NamedModel LoadedModel::named() const {
  NamedModel named = named_;
  named.file = lasting_path(named.file);
  named.weights = lasting_path(named.weights);
  return named;
}

Keywords LoadedModel::keywords_for(const std::string& mode, const Arguments& arguments) const {
  require(mode == "train" || named_.checkpoint || named_.weights.empty(),
          "{} is only where the training of {} starts; train the model, or load those weights by themselves",
          named_.weights, named_.file);
  Keywords keywords = keywords_;
  keywords.add({"model", {lasting_path(named_.file.empty() ? named_.weights : named_.file)}});
  if (!named_.file.empty() && !named_.weights.empty())
    keywords.add({"pretrained", {lasting_path(named_.weights)}});
  keywords.add({"mode", {mode}});
  for (const Argument& argument : arguments) {
    require(argument.name != "mode" || argument.text == mode, "mode={}: this is a call of {}", argument.text,
            mode);
    // The keywords take an empty list for None, but a program that has filtered a list means the opposite.
    require(argument.name != "classes" || !argument.list || !argument.list->empty(),
            "classes=[]: that keeps no class; to keep all, give None");
    // Programs often pass on a whole table of settings, and Ultralytics lets training take its model.
    require(mode == "train" || (argument.name != "model" && argument.name != "weights"),
            "{}: the model is already loaded; load another instead", argument.name);
  }
  add_arguments(arguments, keywords);
  return keywords;
}

std::unique_ptr<PredictionKit> LoadedModel::take_kit(const Keywords& keywords) {
  auto kit = std::make_unique<PredictionKit>();
  if (const std::lock_guard lock(mutex_); !idle_kits_.empty()) {
    kit = std::move(idle_kits_.back());
    idle_kits_.pop_back();
  }
  // A file of settings may have changed since the last call.
  std::error_code absent;
  const bool reads_file = keywords.find("cfg") != nullptr || fs::exists(keywords.text("tracker"), absent);
  if (!kit->keywords || !have_same_values(*kit->keywords, keywords) || reads_file) {
    DetectFlags flags = detect_flags_of(keywords, named());
    const RunLocation& last = kit->flags.files.location;
    if (kit->keywords && last.reuse && name_same_folder(*kit->keywords, keywords))
      flags.files.location = last;
    if (network_flags(flags) != network_flags(kit->flags)) {
      kit->predictor.reset();
      kit->device.reset();
    }
    kit->keywords = keywords;
    kit->flags = std::move(flags);
  }
  PredictorOptions options = kit->flags.options.predictor;
  options.checkpoint = named_.checkpoint;
  // A memory limit is divided anew for each call's images.
  if (options.memory_limit) kit->predictor.reset();
  if (!kit->device) kit->device = kit->flags.device.open();
  kit->device->make_current();
  if (!kit->predictor) {
    kit->flags.device.apply_half(*kit->device, options);
    kit->predictor = std::make_unique<Predictor>(with_checked_precision(options, *kit->device), *kit->device);
  }
  kit->predictor->set_nms(options.nms);
  return kit;
}

void LoadedModel::give_back(std::unique_ptr<PredictionKit> kit) {
  const std::lock_guard lock(mutex_);
  idle_kits_.push_back(std::move(kit));
}

std::shared_ptr<ByteTracker> LoadedModel::tracker_for(const TrackingOptions& options) {
  const std::lock_guard lock(mutex_);
  if (!options.persists || !last_tracker_) last_tracker_ = std::make_shared<ByteTracker>(options.settings);
  return last_tracker_;
}

void LoadedModel::drop_kits() {
  const std::lock_guard lock(mutex_);
  for (const auto& kit : idle_kits_) {
    if (kit->device) kit->device->make_current();
    kit->predictor.reset();
  }
  release_freed_memory();
}

}  // namespace yoke::api
