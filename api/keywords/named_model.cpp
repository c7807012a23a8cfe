#include "api/keywords/named_model.h"

#include "engine/io/log.h"
#include "engine/session_context.h"
#include "graph/shipped.h"
#include "train/config/upstream_paths.h"

namespace yoke {
namespace {

bool is_file_here(const fs::path& path) {
  std::error_code absent;
  return fs::is_regular_file(path, absent);
}

/// Earlier releases wrote a relative project beside runs/ and not within it, and scripts still look there.
std::string weights_in_runs(const std::string& path) {
  const auto is_there = [](fs::path file) {
    return is_file_here(file) || is_file_here(file.replace_extension(".safetensors"));
  };
  if (is_there(path) || !fs::path(path).has_parent_path()) return path;
  std::vector<fs::path> found;
  std::error_code absent;
  for (const fs::path& task : fs::directory_iterator("runs", absent)) {
    if (is_task_word(task.filename().string()) && is_there(task / path)) found.push_back(task / path);
  }
  if (found.size() != 1) return path;
  say("{} is taken to be {}.", path, found[0].string());
  return found[0];
}

/// Sorts `model=` into a model file or weights.
NamedModel sorted_by_kind(const std::string& model) {
  if (model.empty()) return {};
  if (!names_model_file(model)) return {"", weights_meant_by(weights_in_runs(model))};
  // Ultralytics takes a name without an extension for the published weights.
  if (!fs::path(model).has_extension() && is_file_here(model + ".pt")) return {"", model + ".pt"};
  return {model_file_meant_by(model), ""};
}

}  // namespace

NamedModel NamedModel::of(const Keywords& keywords, bool is_training) {
  NamedModel named = sorted_by_kind(keywords.text("model"));
  const Keyword* pretrained = keywords.find("pretrained");
  const bool names_weights = !keywords.text("pretrained").empty() && !pretrained->value.number();
  const bool starts_fresh = pretrained != nullptr && pretrained->value.number() == 0;
  const bool is_resumed = keywords.is_true("resume");
  if (is_training && !is_resumed && !named.weights.empty() && (names_weights || starts_fresh)) {
    // Only the architecture is wanted, and for published weights that is built in.
    const fs::path weights = std::exchange(named.weights, "");
    named.file = is_file_here(weights) ? weights : weights.stem();
  }
  if (names_weights && named.weights.empty()) named.weights = weights_meant_by(pretrained->value.text);
  if (is_training && !is_resumed && !starts_fresh && named.weights.empty() && !named.file.empty() &&
      !fs::path(named.file).has_extension())
    say("There is no {0}.pt here, so training starts from random weights.", named.file);

  // The command reads the files again, and then says what there is to say about them.
  SessionContext silence({});
  const SessionScope scope(&silence);
  const std::string family = keywords.text("dialect");
  const Dialect* dialect = family.empty() ? nullptr : &find_dialect(family, "dialect");
  if (!named.file.empty()) {
    named.model.emplace(model_definition(named.file), std::nullopt, dialect);
  } else if (!named.weights.empty()) {
    named.checkpoint = std::make_shared<Checkpoint>(Checkpoint::read(named.weights, {"", dialect}));
    const Checkpoint& checkpoint = *named.checkpoint;
    named.model = checkpoint.model_file();
    named.image_size = checkpoint.image_size;
    named.is_last_checkpoint = !checkpoint.run.empty() || fs::path(named.weights).stem() == "last";
  }
  return named;
}

}  // namespace yoke
