#include "train/training_folder.h"

#include <nlohmann/json.hpp>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <regex>
#include <sstream>

#include "engine/io/console.h"
#include "report/reporter.h"
#include "train/distributed/job_key.h"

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

/// Of a file that --save-period keeps.
std::optional<int> epoch_of(const fs::path& name) {
  static const std::regex form(R"(weights/epoch(\d{1,9})\.safetensors)");
  std::cmatch parts;
  return std::regex_match(name.c_str(), parts, form) ? std::optional(std::stoi(parts[1])) : std::nullopt;
}

/// What the folder has under the names that a run or a search writes, with the last checkpoint first.
std::vector<fs::path> files_named_as_a_runs(const fs::path& folder) {
  std::vector<std::string> known = Reporter::file_names(true, true);
  known.insert(known.end(), {last_weights, best_weights, "opt.yaml", "hyp.yaml", "results.csv", "search.txt",
                             "evolve.csv", "evolve.png", "hyp_evolve.yaml"});
  std::vector<fs::path> found;
  std::error_code absent;
  for (const fs::path part : {"weights", ""}) {
    for (const fs::path& file : fs::directory_iterator(folder / part, absent)) {
      const fs::path name = part / file.filename();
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

/// No other trainer writes these lines.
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
  std::set<fs::path> parts{""};
  for (const fs::path& name : files) parts.insert(name.parent_path());
  for (const fs::path& part : parts) fs::create_directories(aside / part);
  if (with_record) write_file(aside / file_name, read_file(path() / file_name, SIZE_MAX));
  for (const fs::path& name : files) fs::rename(path() / name, aside / name);
  for (const fs::path& part : parts) {
    sync_to_disk(aside / part);
    sync_to_disk(path() / part);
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

std::optional<EarlierBest> EarlierBest::find(const StoppedRun& run, uint64_t validation) {
  const OutputRecord record(run.folder());
  const fs::path path = record.path() / best_weights;
  if (!is_saved_in(run, record) || !fs::is_regular_file(path)) return std::nullopt;
  const std::optional<std::string> note = holds_older_run(record) ? "" : record.note_of(best_weights);
  if (!note) return std::nullopt;
  std::istringstream fields(*note);
  uint64_t scored_on = 0;
  Score score;
  char slash = 0;
  fields >> scored_on >> slash >> score.precision >> slash >> score.recall >> slash >> score.ap50 >> slash >>
      score.ap >> slash >> score.boxes;
  return EarlierBest{path, LazySafetensors::open(path),
                     fields && scored_on == validation ? std::optional(score) : std::nullopt};
}

std::string score_note(const Score& score, uint64_t validation) {
  return fmt::format("{}/{}/{}/{}/{}/{}", validation, score.precision, score.recall, score.ap50, score.ap,
                     score.boxes);
}

}  // namespace yoke
