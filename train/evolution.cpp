#include "train/evolution.h"

#include "data/dataset_file.h"
#include "engine/io/log.h"
#include "train/divergence_guard.h"
#include "train/population.h"
#include "train/run_start.h"
#include "train/score_text.h"
#include "train/settings_record.h"

namespace yoke {
namespace {

/// The subfolder that each generation trains in.
constexpr auto trial_name = "generation-in-progress";
constexpr size_t max_identity_bytes = 256 << 20;

struct Search {
  /// What each generation trains with, apart from its hyperparameters.
  TrainConfig config;
  Population population;
  std::string task;
  /// On rank 0.
  std::unique_ptr<TrainingFolder> folder = nullptr;

  fs::path trial_folder() const { return folder->path() / trial_name; }
};

constexpr auto yolov5_scoring_line = "--score-as: \"yolov5\"\n";

/// The text of a search.txt. Up to 0.2.0 that did not say how the search was scored, which was as in YOLOv5.
std::string read_identity(const fs::path& path) {
  const std::string text = read_file(path, max_identity_bytes);
  return text.find("--score-as: ") == std::string::npos ? text + yolov5_scoring_line : text;
}

/// Unless the user names a family, a search that was scored as in YOLOv5 goes on so.
TrainConfig with_earlier_scoring(TrainConfig config) {
  const fs::path path = config.project / config.name / "search.txt";
  if (config.exist_ok && config.scoring_family == nullptr && fs::is_regular_file(path) &&
      read_identity(path).find(yolov5_scoring_line) != std::string::npos)
    config.scoring_family = &yolov5_dialect;
  return config;
}

/// Goes on with the search that the folder holds, or else begins one there. Refuses a search whose
/// generations were scored on something else, since better scores replace its weights. Returns where the
/// folder's earlier run was moved to, if it had one.
std::optional<fs::path> claim_folder(Search& search, const std::map<std::string, std::string>& identity) {
  TrainingFolder& folder = *search.folder;
  const fs::path path = folder.path() / "search.txt";
  const bool holds_search = exists(path) && exists(folder.path() / "evolve.csv");
  const std::string earlier = holds_search ? read_identity(path) : "";
  std::string text;
  for (const auto& [name, value] : identity) {
    const std::string line = fmt::format("{}: {}\n", name, value);
    require(!holds_search || earlier.find(line) != std::string::npos,
            "{} holds another search, which differs in {}; give --name", folder.path().string(), name);
    text += line;
  }
  if (holds_search) {
    search.population.go_on_from(folder.path() / "evolve.csv");
    folder.adopt_older_run();
    folder.require_free(best_weights);
    return std::nullopt;
  }
  std::optional<fs::path> aside = folder.begin_run();
  folder.save_text("search.txt", text);
  return aside;
}

/// On rank 0. Returns where the starting weights are now if they moved with an earlier run, and else nothing.
std::string open_search_folder(Search& search, const std::map<std::string, std::string>& identity) {
  const TrainConfig& config = search.config;
  search.folder = std::make_unique<TrainingFolder>(config.location().create());
  search.folder->protect(config.weights);
  if (config.hyperparameter_file) search.folder->protect(config.hyperparameter_file->name);
  const fs::path weights = config.weights.empty() ? "" : fs::relative(config.weights, search.folder->path());
  const std::optional<fs::path> aside = claim_folder(search, identity);
  OutputFolder(search.trial_folder()).clear();
  return aside && !weights.empty() ? *aside / weights : "";
}

/// Settles the batch size and the optimiser once, so that only the genes differ between generations.
Search begin_search(const TrainConfig& config, Session& session, const Callbacks& callbacks) {
  ProcessGroup& group = session.group();
  const DatasetFile dataset(config.data, config.single_class);
  const auto [setup, weights] = load_setup(config, static_cast<int>(dataset.names().size()), session.device(),
                                           sharding_over(group), &dataset);
  group.require_same(comparable_settings(setup, weights.digest()));
  const RunData data = RunData::read(dataset, setup, weights, group);
  const Budget budget = shared_budget(setup, weights, session.device(), group);
  const Job job = resolve_on_all_ranks(setup, data, budget, session, callbacks);
  say("Using {}, in the first generation.", job.describe_optimizer());

  Search search{config, Population(job), std::string(job.model().head().task())};
  search.config.batch_size = job.config.batch_size;
  std::map<std::string, std::string> identity = data.identity();
  const auto settings = comparable_settings(job, weights.digest());
  for (const char* flag : {"--cfg", "--weights", "--epochs", "--img-size", "--optimizer", "--score-as"})
    identity[flag] = settings.at(flag);
  // Each generation reads the starting weights again, and they may have moved with the earlier run.
  const std::string moved_weights =
      group.broadcast(group.rank() == 0 ? open_search_folder(search, identity) : "");
  if (!moved_weights.empty() && !fs::exists(config.weights)) search.config.weights = moved_weights;
  return search;
}

PreparedRun trial_run(const Search& search, ProcessGroup& group) {
  PreparedRun trial{.config = search.config, .is_trial = true};
  TrainConfig& config = trial.config;
  config.project = group.broadcast(search.folder ? search.folder->path() : "");
  config.name = trial_name;
  config.exist_ok = config.validate_last_only = config.save_last_only = true;
  config.save_period = 0;
  // The first genome holds these values, and later ones must be free to change them.
  config.hyperparameter_overrides.clear();
  return trial;
}

/// evolve.csv is written last, so that it never lists a best generation whose weights were not kept.
void record_generation(const Search& search) {
  const Population& population = search.population;
  TrainingFolder& folder = *search.folder;
  const int best = population.ranking()[0];
  const fs::path newest_weights = search.trial_folder() / best_weights;
  if (best == population.size() - 1 && exists(newest_weights))
    folder.save(best_weights, [&](const fs::path& file) { fs::rename(newest_weights, file); });
  OutputFolder(search.trial_folder()).clear();
  folder.save_text("hyp_evolve.yaml",
                   fmt::format("# Generation {} of {}: {}\n{}", best + 1, population.size(),
                               describe_main_scores(population.scores(best), 4),
                               population.to_yaml(population.genome(best))));
  folder.save_text("evolve.csv", population.csv());
}

void announce_generation(const Search& search, const Callbacks& callbacks, bool is_last) {
  const Population& population = search.population;
  std::vector<MetricValues> scores(population.size());
  for (int generation = 0; generation < population.size(); ++generation)
    scores[generation] = population.scores(generation);
  const GenerationEvent event{*search.folder, scores, population.ranking()[0], is_last};
  for (const auto& callback : callbacks) callback->on_generation(event);
}

}  // namespace

TrainSummary evolve(const PreparedRun& run, Session& session, const Callbacks& callbacks) {
  const SessionScope scope(session.context());
  ProcessGroup& group = session.group();
  Search search = begin_search(with_earlier_scoring(run.config), session, callbacks);
  Population& population = search.population;
  PreparedRun trial = trial_run(search, group);
  for (int generation = 1; generation <= run.config.generations; ++generation) {
    // Only rank 0's population grows, so its genome is the one that counts.
    const Genome genome = population.breed(run.config.seed);
    trial.config.hyperparameter_file = NamedText{"--evolve", group.broadcast(population.to_yaml(genome))};
    MetricValues scores;
    try {
      scores = train(trial, session, callbacks).best;
    } catch (const Diverged&) {
      say("Warning: this generation diverged, and scores 0.");
    }
    if (group.rank() > 0) continue;
    population.add(genome, scores);
    record_generation(search);
    announce_generation(search, callbacks, generation == run.config.generations);
  }
  if (group.rank() > 0) return {};
  return {.folder = search.folder->path(),
          .best = population.scores(population.ranking()[0]),
          .generations = population.size(),
          .task = search.task};
}

}  // namespace yoke
