#include "train/training_folder.h"

#include <nlohmann/json.hpp>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <regex>
#include <sstream>

#include "engine/io/log.h"
#include "train/distributed/job_key.h"
#include "train/run_files.h"

namespace yoke {
namespace {

constexpr size_t max_text_bytes = 256 << 20;
constexpr size_t run_id_digits = 12;

std::string new_run_id() {
  return random_token().substr(0, run_id_digits);
}

bool is_event_file(const fs::path& name) {
  return name.string().starts_with("events.out.tfevents.") && name.extension() == ".yoke";
}

/// The epoch in the name of a file that --save-period keeps; nothing for any other name.
std::optional<int> epoch_of(const fs::path& name) {
  static const std::regex form(R"(weights/epoch(\d{1,9})\.safetensors)");
  std::cmatch match;
  return std::regex_match(name.c_str(), match, form) ? std::optional(std::stoi(match[1])) : std::nullopt;
}

/// The folder's files that have a name which a run or a search writes. The last checkpoint comes first.
std::vector<fs::path> files_named_as_a_runs(const fs::path& folder) {
  std::vector<std::string> known = training_files();
  known.insert(known.end(), {last_weights, best_weights});
  std::vector<fs::path> found;
  std::error_code absent;
  for (const fs::path subfolder : {"weights", ""}) {
    for (const fs::path& file : fs::directory_iterator(folder / subfolder, absent)) {
      const fs::path name = subfolder / file.filename();
      if (std::ranges::count(known, name.string()) > 0 || epoch_of(name) || is_event_file(name))
        found.insert(name == last_weights ? found.begin() : found.end(), name);
    }
  }
  return found;
}

std::string text_or_nothing(const fs::path& file) {
  std::error_code absent;
  return fs::is_regular_file(file, absent) && fs::file_size(file) <= max_text_bytes
             ? read_file(file, max_text_bytes)
             : "";
}

/// Whether the folder holds a run of yoke's from before folders had a record. No other trainer writes the
/// lines that this looks for.
bool holds_older_run(const OutputRecord& record) {
  return record.run_id().empty() &&
         (text_or_nothing(record.path() / "opt.yaml").find("\ntraining_sizes: [") != std::string::npos ||
          text_or_nothing(record.path() / "search.txt").starts_with("--cfg: contents with the digest"));
}

bool is_saved_in(const StoppedRun& run, const OutputRecord& record) {
  if (!holds_older_run(record)) {
    const std::string id = record.run_id();
    return !id.empty() && (run.progress.run_id == id ||
                           (run.path == record.path() / last_weights && record.note_of(last_weights) == id));
  }
  const std::string results = text_or_nothing(record.path() / "results.csv");
  return text_or_nothing(record.path() / "hyp.yaml") == run.settings->value("hyperparameters", "") &&
         (results.starts_with(run.progress.results) || run.progress.results.starts_with(results));
}

}  // namespace

std::unique_ptr<TrainingFolder> TrainingFolder::reopen(const StoppedRun& run) {
  const fs::path path = run.folder();
  if (run.path != path / last_weights || fs::is_symlink(run.path) || !is_saved_in(run, OutputRecord(path)))
    return nullptr;
  // Hosted notebooks mount an earlier session's results read-only.
  if (access(path.c_str(), W_OK) != 0) return nullptr;
  auto folder = std::make_unique<TrainingFolder>(path);
  // The run may have been going, and have ended while this process waited for its lock.
  require(LazySafetensors::open(run.path).metadata == run.file.metadata,
          "{} is in use by another yoke, which has just saved it again", run.path.string());
  folder->adopt_older_run();
  for (const fs::path& name : files_named_as_a_runs(path)) {
    const bool stays = is_event_file(name) || epoch_of(name).value_or(INT_MAX) <= run.progress.epochs_done;
    if (stays || name == last_weights || folder->is_free(name)) continue;
    say("{} is not as the run wrote it, so that folder is left alone.", (path / name).string());
    return nullptr;
  }
  if (!folder->is_free(last_weights)) folder->adopt(last_weights);
  return folder;
}

void TrainingFolder::adopt_older_run() {
  if (!holds_older_run(*this)) return;
  const std::string id = new_run_id();
  // The last checkpoint does not hold the id, so its note does.
  for (const fs::path& name : files_named_as_a_runs(path())) {
    if (!is_event_file(name) && fs::is_regular_file(path() / name))
      adopt(name, name == last_weights ? id : "");
  }
  set_run_id(id);
}

std::optional<fs::path> TrainingFolder::begin_run() {
  adopt_older_run();
  const std::vector<fs::path> files = files_named_as_a_runs(path());
  const std::vector<fs::path> listed = names();
  for (const fs::path& name : files) {
    if (!is_event_file(name) && std::ranges::find(listed, name) == listed.end()) require_free(name);
  }
  std::optional<fs::path> aside;
  if (!files.empty()) {
    // With the id in its name, a move that a kill cut short is completed by the next.
    const std::string id = run_id();
    const bool is_plain = id.size() == run_id_digits && id.find('/') == std::string::npos;
    aside = move_aside(files, is_plain ? "earlier-" + id : "earlier", true);
    say("The earlier run's files are now in {}.", aside->string());
  }
  set_run_id(new_run_id());
  return aside;
}

fs::path TrainingFolder::move_aside(const std::vector<fs::path>& files, const std::string& stem,
                                    bool with_record) {
  fs::path aside = path() / stem;
  const auto is_taken = [&](const fs::path& name) { return fs::exists(fs::symlink_status(aside / name)); };
  for (int number = 2; std::ranges::any_of(files, is_taken); ++number)
    aside = path() / fmt::format("{}-{}", stem, number);
  std::set<fs::path> subfolders{""};
  for (const fs::path& name : files) subfolders.insert(name.parent_path());
  for (const fs::path& subfolder : subfolders) fs::create_directories(aside / subfolder);
  if (with_record) write_file(aside / file_name, read_file(path() / file_name, SIZE_MAX));
  for (const fs::path& name : files) fs::rename(path() / name, aside / name);
  for (const fs::path& subfolder : subfolders) {
    sync_to_disk(aside / subfolder);
    sync_to_disk(path() / subfolder);
  }
  return aside;
}

template <class Action>
auto TrainingFolder::making_way_for(const fs::path& name, const Action& action) {
  try {
    return action();
  } catch (const InputError&) {
    const fs::path aside = move_aside({name}, "kept", false);
    say("The run writes a new {}. The one that was there is now in {}.", name.string(), aside.string());
    return action();
  }
}

void TrainingFolder::save(const fs::path& name, const std::function<void(const fs::path&)>& write,
                          const std::string& note) {
  Draft file = making_way_for(name, [&] { return draft(name); });
  write(file.path());
  file.commit(Survives::power_cut, note);
}

void TrainingFolder::save_text(const fs::path& name, const std::string& text, Survives survives) {
  making_way_for(name, [&] { write(name, text, survives); });
}

std::optional<EarlierBest> EarlierBest::find(const StoppedRun& run, uint64_t validation, MetricValues names) {
  const OutputRecord record(run.folder());
  const fs::path path = record.path() / best_weights;
  if (!is_saved_in(run, record) || !fs::is_regular_file(path)) return std::nullopt;
  const std::optional<std::string> note = holds_older_run(record) ? "" : record.note_of(best_weights);
  if (!note) return std::nullopt;
  std::istringstream fields(*note);
  uint64_t scored_on = 0;
  fields >> scored_on;
  char slash = 0;
  for (MetricValue& score : names) fields >> slash >> score.value;
  const bool is_current = fields && scored_on == validation;
  return EarlierBest{path, LazySafetensors::open(path), is_current ? std::optional(names) : std::nullopt};
}

std::string score_note(const MetricValues& scores, uint64_t validation) {
  std::string note = std::to_string(validation);
  for (const MetricValue& score : scores) note += fmt::format("/{}", score.value);
  return note;
}

}  // namespace yoke
