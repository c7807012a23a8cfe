#include "train/population.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tasks/task.h"

namespace yoke {
namespace {

/// A parent is one of so many fittest generations.
constexpr size_t candidate_parents = 5;
constexpr double mutation_chance = 0.8;
constexpr size_t max_population_bytes = 256 << 20;

}  // namespace

Population::Population(const Job& job) : score_names_(job.metric_names()) {
  for (const HyperparameterRow& row : hyperparameter_rows(job.model().head())) {
    if (row.evolution) ranges_.emplace(row.name, *row.evolution);
  }
  std::vector<std::string> columns;
  for (const MetricValue& score : score_names_) columns.push_back(score.column);
  for (const auto& entry : YAML::Load(job.hyperparameters.to_yaml())) {
    const std::string name = entry.first.Scalar();
    if (double number = 0; YAML::convert<double>::decode(entry.second, number)) {
      start_.emplace_back(name, number);
      columns.push_back(name);
    } else {
      choices_ += fmt::format("{}: {}\n", name, YAML::Dump(entry.second));
    }
  }
  csv_ = fmt::format("{}\n", fmt::join(columns, ","));
  table_ = History(csv_);
}

void Population::go_on_from(const fs::path& path) {
  const std::string text = read_file(path, max_population_bytes);
  const History earlier(text);
  // A search of an earlier yoke has no columns for newer keys. Those do not evolve, so they need none.
  std::erase_if(start_, [&](const auto& gene) {
    const auto& [name, value] = gene;
    if (ranges_.contains(name) || std::ranges::count(earlier.columns, name) > 0) return false;
    choices_ += fmt::format("{}: {}\n", name, value);
    std::erase(table_.columns, name);
    return true;
  });
  const auto is_whole = [](const auto& row) { return std::isfinite(std::reduce(row.begin(), row.end())); };
  require(earlier.columns == table_.columns && std::ranges::all_of(earlier.rows, is_whole) &&
              text.ends_with('\n'),
          "{} is not as yoke wrote it; use another --name", path.string());
  csv_ = text;
  table_ = earlier;
}

MetricValues Population::scores(int generation) const {
  MetricValues scores = score_names_;
  for (MetricValue& score : scores) score.value = table_.at(generation, score.column);
  return scores;
}

Genome Population::genome(int generation) const {
  Genome values = start_;
  for (auto& [name, value] : values) value = table_.at(generation, name);
  return values;
}

std::vector<int> Population::ranking() const {
  std::vector<double> fitness(size());
  for (int generation = 0; generation < size(); ++generation)
    fitness[generation] = scores(generation).fitness();
  std::vector<int> order(size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(), [&](int generation) { return fitness[generation]; });
  return order;
}

std::string Population::to_yaml(const Genome& genome) const {
  std::string text = choices_;
  for (const auto& [name, value] : genome) text += fmt::format("{}: {}\n", name, value);
  return text;
}

Genome Population::breed(uint64_t seed) const {
  if (size() == 0) return start_;
  Random random(seed, "evolution", size());
  Genome child = genome(choose_parent(random));
  const double deviation = 0.2 * random.uniform(0.2, 1);
  for (size_t gene = 0; gene < child.size(); ++gene) {
    auto& [name, value] = child[gene];
    if (!ranges_.contains(name) || !random.chance(mutation_chance)) continue;
    const EvolutionRange& range = ranges_.at(name);
    const double factor = std::clamp(1 + range.mutation_scale * deviation * random.normal(), 0.3, 3.0);
    const double rounded = std::stod(fmt::format("{:.4g}", value * factor));
    // A start beyond the usual range widens it.
    const double start = start_[gene].second;
    value = std::clamp(rounded, std::min(range.lowest, start), std::max(range.highest, start));
  }
  return child;
}

void Population::add(const Genome& genome, const MetricValues& scores) {
  std::vector<std::string> cells;
  for (const MetricValue& score : scores.empty() ? score_names_ : scores)
    cells.push_back(fmt::format("{:.5g}", score.value));
  for (const auto& [name, value] : genome) cells.push_back(fmt::format("{}", value));
  csv_ += fmt::format("{}\n", fmt::join(cells, ","));
  table_ = History(csv_);
}

// A candidate's chance is in proportion to its lead over the least fit candidate.
int Population::choose_parent(Random& random) const {
  std::vector<int> candidates = ranking();
  candidates.resize(std::min(candidates.size(), candidate_parents));
  const double least = scores(candidates.back()).fitness();
  const auto weight = [&](int generation) { return scores(generation).fitness() - least + 1e-6; };
  const double total =
      std::transform_reduce(candidates.begin(), candidates.end(), 0.0, std::plus<>(), weight);
  double draw = random.uniform(0, total);
  for (const int generation : candidates) {
    draw -= weight(generation);
    if (draw < 0) return generation;
  }
  return candidates[0];
}

}  // namespace yoke
