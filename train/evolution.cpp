#include "train/evolution.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/io/console.h"
#include "report/history.h"
#include "report/pictures.h"
#include "report/plot.h"
#include "train/run_start.h"
#include "train/settings.h"

namespace yoke {
namespace {

struct Gene {
  std::string name;
  double lowest, highest;
  /// Of its mutations.
  double reach = 1;
};

std::vector<Gene> genes_of(const Head& head) {
  std::vector<Gene> genes{{"lr0", 1e-5, 0.1},         {"lrf", 0.01, 1},        {"momentum", 0.6, 0.98, 0.3},
                          {"weight_decay", 0, 0.001}, {"warmup_epochs", 0, 5}, {"warmup_momentum", 0, 0.95},
                          {"warmup_bias_lr", 0, 0.2}, {"hsv_h", 0, 0.1},       {"hsv_s", 0, 0.9},
                          {"hsv_v", 0, 0.9},          {"degrees", 0, 45},      {"translate", 0, 0.9},
                          {"scale", 0, 0.9},          {"shear", 0, 10},        {"flipud", 0, 1},
                          {"mosaic", 0, 1},           {"mixup", 0, 1},         {"copy_paste", 0, 1},
                          {"paste_in", 0, 1}};
  for (const HeadHyperparameter& key : head.hyperparameters()) {
    if (key.evolution) genes.push_back({key.name, key.evolution->lowest, key.evolution->highest});
  }
  return genes;
}

constexpr size_t parents = 5;
constexpr auto trial_name = "generation-in-progress";
constexpr size_t max_table_bytes = 256 << 20;
constexpr const char* score_columns = "metrics/precision,metrics/recall,metrics/mAP_0.5,metrics/mAP_0.5:0.95";

/// Every hyperparameter, in the order of a file.
using Genome = std::vector<std::pair<std::string, double>>;

/// The generations so far, which is the text of evolve.csv.
class Population {
 public:
  explicit Population(const Job& job) : genes_(genes_of(job.model().head())), csv_(score_columns) {
    for (const auto& entry : YAML::Load(job.hyperparameters().to_yaml())) {
      if (double number = 0; !YAML::convert<double>::decode(entry.second, number)) {
        choices_ += fmt::format("{}: {}\n", entry.first.Scalar(), entry.second.Scalar());
        continue;
      }
      start_.emplace_back(entry.first.Scalar(), entry.second.as<double>());
      csv_ += "," + entry.first.Scalar();
    }
    csv_ += "\n";
    table_ = History(csv_);
  }

  std::string to_yaml(const Genome& genome) const {
    std::string text = choices_;
    for (const auto& [name, value] : genome) text += fmt::format("{}: {}\n", name, value);
    return text;
  }
  const std::string& csv() const { return csv_; }
  int size() const { return static_cast<int>(table_.rows.size()); }

  void go_on_from(const fs::path& path) {
    const std::string text = read_file(path, max_table_bytes);
    const History earlier(text);
    const auto is_whole = [](const auto& row) { return std::isfinite(std::reduce(row.begin(), row.end())); };
    require(earlier.columns == table_.columns && std::ranges::all_of(earlier.rows, is_whole) &&
                text.ends_with('\n'),
            "{} is not as yoke wrote it; use another --name", path.string());
    csv_ = text;
    table_ = earlier;
  }

  void add(const Genome& genome, const Score& score) {
    csv_ += fmt::format("{:.5g},{:.5g},{:.5g},{:.5g}", score.precision, score.recall, score.ap50, score.ap);
    for (const auto& gene : genome) csv_ += fmt::format(",{}", gene.second);
    csv_ += "\n";
    table_ = History(csv_);
  }

  Score score(int generation) const {
    const std::vector<double>& row = table_.rows.at(generation);
    return {row[0], row[1], row[2], row[3]};
  }

  Genome genome(int generation) const {
    Genome values = start_;
    for (auto& [name, value] : values) value = table_.at(generation, name);
    return values;
  }

  /// Fittest first.
  std::vector<int> ranking() const {
    std::vector<int> order(size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater<>(), [&](int one) { return score(one).fitness(); });
    return order;
  }

  /// The first is the start itself, so that the best is never worse than that.
  Genome breed(uint64_t seed) const {
    if (size() == 0) return start_;
    Random random(seed, "evolution", size());
    Genome child = genome(choose_parent(random));
    const double boldness = 0.2 * random.uniform(0.2, 1);
    for (auto& [name, value] : child) {
      const auto gene = std::ranges::find(genes_, name, &Gene::name);
      if (gene == genes_.end() || !random.chance(0.8)) continue;
      const double factor = std::clamp(1 + gene->reach * boldness * random.normal(), 0.3, 3.0);
      // A start beyond the usual range widens it.
      const double start = std::ranges::find(start_, name, &Genome::value_type::first)->second;
      value = std::clamp(std::stod(fmt::format("{:.4g}", value * factor)), std::min(gene->lowest, start),
                         std::max(gene->highest, start));
    }
    return child;
  }

  Figure chart() const {
    Plot::Series each{"each", {}, class_colour(0), 2.5, true};
    Plot::Series best{"best so far", {}, class_colour(1), 2};
    for (int generation = 0; generation < size(); ++generation) {
      const double fitness = score(generation).fitness();
      each.points.push_back({generation + 1.0, fitness});
      best.points.push_back(
          {generation + 1.0, std::max(fitness, generation == 0 ? 0 : best.points.back().y)});
    }
    return Plot{"0.1 × mAP50 + 0.9 × mAP50-95", "generation", {best, each}}.draw(640, 400);
  }

 private:
  int choose_parent(Random& random) const {
    std::vector<int> fittest = ranking();
    fittest.resize(std::min(fittest.size(), parents));
    const auto weight = [&](int one) {
      return score(one).fitness() - score(fittest.back()).fitness() + 1e-6;
    };
    double draw =
        random.uniform(0, std::transform_reduce(fittest.begin(), fittest.end(), 0.0, std::plus<>(), weight));
    for (const int one : fittest) {
      draw -= weight(one);
      if (draw < 0) return one;
    }
    return fittest[0];
  }

  std::vector<Gene> genes_;
  Genome start_;
  /// The hyperparameters that are not numbers, as YAML.
  std::string choices_;
  std::string csv_;
  History table_{""};
};

/// The table goes last, so that it never speaks of weights that were not kept.
void record(const Population& population, TrainingFolder& folder, const fs::path& trial, bool draws) {
  const int best = population.ranking()[0];
  const Score score = population.score(best);
  if (best == population.size() - 1 && exists(trial / best_weights))
    folder.save(best_weights, [&](const fs::path& file) { fs::rename(trial / best_weights, file); });
  OutputFolder(trial).clear();
  folder.save_text("hyp_evolve.yaml", fmt::format("# Generation {} of {}: mAP50 {:.4f}, mAP50-95 {:.4f}\n{}",
                                                  best + 1, population.size(), score.ap50, score.ap,
                                                  population.to_yaml(population.genome(best))));
  folder.save_text("evolve.csv", population.csv());
  if (draws) {
    folder.save("evolve.png",
                [&](const fs::path& file) { save_picture(file, rasterize(population.chart(), 1.5)); });
  }
  say("Generation {}: mAP50-95 {:.3f}. The best is generation {}, with {:.3f}.", population.size(),
      population.score(population.size() - 1).ap, best + 1, score.ap);
}

/// Goes on with the search that the folder holds, or else begins one there. Refuses a search whose
/// generations were scored on something else, since better scores replace its weights. Returns where the
/// folder's earlier run was moved to, if it had one.
std::optional<fs::path> claim_folder(TrainingFolder& folder,
                                     const std::map<std::string, std::string>& identity,
                                     Population& population) {
  const fs::path path = folder.path() / "search.txt";
  const bool holds_search = exists(path) && exists(folder.path() / "evolve.csv");
  const std::string earlier = holds_search ? read_file(path, max_table_bytes) : "";
  std::string text;
  for (const auto& [name, value] : identity) {
    const std::string line = fmt::format("{}: {}\n", name, value);
    require(!holds_search || earlier.find(line) != std::string::npos,
            "{} holds another search, which differs in {}; give --name", folder.path().string(), name);
    text += line;
  }
  if (holds_search) {
    population.go_on_from(folder.path() / "evolve.csv");
    folder.adopt_older_run();
    folder.require_free(best_weights);
    return std::nullopt;
  }
  std::optional<fs::path> aside = folder.begin_run();
  folder.save_text("search.txt", text);
  return aside;
}

/// Settles the batch size and the recipe once, so that only the genes differ between generations.
Population begin_search(TrainOptions& options, std::unique_ptr<TrainingFolder>& folder, Device& device,
                        ProcessGroup& group) {
  const DatasetFile dataset(options.data, options.job.single_class);
  Job job(options.job, static_cast<int>(dataset.names().size()), device);
  group.require_same(comparable_settings(options, job));
  const RunData data = RunData::read(dataset, job, group);
  settle_job(job, data, options.epochs, device, shared_budget(job, device, group));
  options.job.batch_size = job.options().batch_size;
  say("Using {}, in the first generation.", job.describe_optimizer());
  Population population(job);
  std::string moved_weights;
  if (group.rank() == 0) {
    folder = std::make_unique<TrainingFolder>(options.location.create());
    folder->protect(options.job.weights);
    if (options.job.hyperparameters) folder->protect(options.job.hyperparameters->name);
    std::map<std::string, std::string> identity = data.identity();
    const auto settings = comparable_settings(options, job);
    for (const char* flag : {"--cfg", "--weights", "--epochs", "--img-size", "--optimizer"})
      identity[flag] = settings.at(flag);
    const fs::path weights =
        options.job.weights.empty() ? "" : fs::relative(options.job.weights, folder->path());
    if (const auto aside = claim_folder(*folder, identity, population); aside && !weights.empty())
      moved_weights = *aside / weights;
    OutputFolder(folder->path() / trial_name).clear();
  }
  // Each generation reads the starting weights again, and they may have moved with the earlier run.
  moved_weights = group.broadcast(moved_weights);
  if (!moved_weights.empty() && !fs::exists(options.job.weights)) options.job.weights = moved_weights;
  return population;
}

}  // namespace

EvolutionSummary evolve(const TrainOptions& options, int generations, Session& session) {
  Device& device = session.device();
  ProcessGroup& group = session.group();
  const bool leads = group.rank() == 0;
  TrainOptions trial = options;
  std::unique_ptr<TrainingFolder> folder;
  Population population = begin_search(trial, folder, device, group);
  trial.location = {group.broadcast(leads ? folder->path() : ""), trial_name, true};
  trial.validate_last_only = trial.save_last_only = trial.is_trial = true;
  trial.save_period = 0;
  for (int generation = 0; generation < generations; ++generation) {
    const Genome genome = population.breed(options.job.seed);
    trial.job.hyperparameters = NamedText{"--evolve", group.broadcast(population.to_yaml(genome))};
    Score score;
    try {
      score = train(trial, session).best;
    } catch (const Diverged&) {
      say("Warning: this generation diverged, and scores 0.");
    }
    if (!leads) continue;
    population.add(genome, score);
    record(population, *folder, folder->path() / trial_name, !options.skips_plots);
  }
  if (!leads) return {};
  return {folder->path(), population.size(), population.score(population.ranking()[0])};
}

}  // namespace yoke
