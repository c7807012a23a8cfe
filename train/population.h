#pragma once

#include "engine/random.h"
#include "tasks/metric.h"
#include "train/history.h"
#include "train/job.h"

namespace yoke {

/// The value of every hyperparameter that is a number, in the order of hyp.yaml.
using Genome = std::vector<std::pair<std::string, double>>;

/// The generations of a search so far. It keeps them as the text of evolve.csv, so a search that goes on from
/// that file breeds exactly as one that never stopped.
class Population {
 public:
  /// The job's hyperparameters will be the first generation's.
  explicit Population(const Job& job);
  /// Takes over the generations of an evolve.csv. Refuses one with other columns, or with a damaged row.
  void go_on_from(const fs::path& path);

  int size() const { return static_cast<int>(table_.rows.size()); }
  const std::string& csv() const { return csv_; }
  MetricValues scores(int generation) const;
  Genome genome(int generation) const;
  /// The generations, fittest first.
  std::vector<int> ranking() const;
  /// A hyperparameter file.
  std::string to_yaml(const Genome& genome) const;

  /// The next generation: a mutation of one of the fittest. The first is the start itself, so that the best
  /// is never worse than that.
  Genome breed(uint64_t seed) const;
  /// Empty `scores` stand for zeros.
  void add(const Genome& genome, const MetricValues& scores);

 private:
  int choose_parent(Random& random) const;

  /// The hyperparameters that may mutate.
  std::map<std::string, EvolutionRange> ranges_;
  MetricValues score_names_;
  Genome start_;
  /// The hyperparameters that are not numbers, as YAML.
  std::string choices_;
  std::string csv_;
  History table_{""};
};

}  // namespace yoke
