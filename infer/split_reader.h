// Reads a dataset's splits for a task, and keeps the part that --classes and --fraction choose.
//
//   SplitReader reader(task, dataset, {.classes = {"person"}}, threads, warnings);
//   const Split examples = reader.named("val");
#pragma once

#include <array>
#include <string>
#include <vector>

#include "data/dataset_file.h"
#include "data/held_out.h"

namespace yoke {

class Task;

struct Subset {
  /// Numbers or names. If there are any, the labels of all other classes are dropped.
  std::vector<std::string> classes = {};
  /// Of the training, validation and test images: a share if at most 1, and else a count.
  std::array<double, 3> fraction{1, 1, 1};
};

class SplitReader {
 public:
  /// What is skipped is named in `warnings`. All but `subset` must outlive the reader.
  SplitReader(const Task& task, const DatasetFile& dataset, const Subset& subset, const ThreadPool& threads,
              std::vector<std::string>& warnings);

  /// As `read_training_splits`, with `validation` as the split to score on.
  TrainingSplits for_training(const std::string& validation = "val", bool needs_scores = true) const;
  /// As `read_named_split`.
  Split named(const std::string& name) const;

 private:
  ReadSplit whole_splits() const;
  void choose(Split& examples, const std::string& name) const;

  const Task& task_;
  const DatasetFile& dataset_;
  /// With --single-cls, classes are chosen by the numbers that they have here, and are merged afterwards.
  std::optional<DatasetFile> unmerged_;
  std::vector<int> classes_;
  std::array<double, 3> fraction_;
  const ThreadPool& threads_;
  std::vector<std::string>& warnings_;
};

}  // namespace yoke
