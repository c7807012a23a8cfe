#include "infer/split_reader.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "data/joining.h"
#include "infer/class_names.h"
#include "tasks/task.h"

namespace yoke {
namespace {

void keep_marked(std::vector<Example>& list, const std::vector<bool>& is_kept) {
  std::vector<Example> kept;
  for (size_t i = 0; i < list.size(); ++i) {
    if (is_kept[i]) kept.push_back(std::move(list[i]));
  }
  list = std::move(kept);
}

/// Keeps the first images by their paths, as Ultralytics does. Those of a classifier are sorted by class, so
/// they `are_spread` evenly instead.
void keep_fraction(Split& examples, double amount, bool are_spread) {
  const size_t total = examples.size();
  const auto count = static_cast<size_t>(
      amount > 1 ? amount : std::max(1.0, std::rint(amount * static_cast<double>(total))));
  if (count >= total) return;
  std::vector<size_t> by_path(total);
  std::iota(by_path.begin(), by_path.end(), 0);
  std::ranges::stable_sort(by_path, {},
                           [&](size_t i) -> const std::string& { return examples[i].image.native(); });
  std::vector<bool> is_kept(total);
  for (size_t i = 0; i < count; ++i)
    is_kept[by_path[are_spread && i > 0 ? i * (total - 1) / (count - 1) : i]] = true;
  keep_marked(examples, is_kept);
  examples.is_share = true;
}

/// `classes` is sorted.
void keep_classes(Example& example, const std::vector<int>& classes) {
  std::vector<bool> is_kept;
  is_kept.reserve(example.labels.size());
  for (const Label& label : example.labels)
    is_kept.push_back(std::ranges::binary_search(classes, label.class_id));
  example.keep_labels(is_kept);
}

}  // namespace

SplitReader::SplitReader(const Task& task, const DatasetFile& dataset, const Subset& subset,
                         const ThreadPool& threads, std::vector<std::string>& warnings)
    : task_(task), dataset_(dataset), fraction_(subset.fraction), threads_(threads), warnings_(warnings) {
  if (subset.classes.empty()) return;
  if (dataset.scheme().is_merged) unmerged_.emplace(dataset.path());
  classes_ = class_numbers(subset.classes, (unmerged_ ? *unmerged_ : dataset).names());
}

ReadSplit SplitReader::whole_splits() const {
  return [this](const std::string& name) {
    return task_.read_split(unmerged_ ? *unmerged_ : dataset_, name, threads_, warnings_);
  };
}

void SplitReader::choose(Split& examples, const std::string& name) const {
  const bool has_one_label_each = task_.framing() == Framing::crop;
  const bool had_labels = count_boxes(examples) > 0;
  const double amount = fraction_.at(name == "train" ? 0 : name == "val" ? 1 : 2);
  require(amount > 0, "--fraction leaves no image in the {} split", name);
  keep_fraction(examples, amount, has_one_label_each);
  require(!had_labels || count_boxes(examples) > 0,
          "--fraction leaves no labelled image in the {} split; raise it", name);
  if (classes_.empty()) return;

  for (Example& example : examples) keep_classes(example, classes_);
  if (unmerged_) merge_classes(examples, classes_, *unmerged_);
  require(!had_labels || count_boxes(examples) > 0, "--classes: the {} split has no object of those classes",
          name);
  // An image without objects is background. But one without its class is nothing to a classifier.
  if (has_one_label_each)
    std::erase_if(examples, [](const Example& example) { return example.labels.empty(); });
}

TrainingSplits SplitReader::for_training(const std::string& validation, bool needs_scores) const {
  const ReadSplit read = whole_splits();
  TrainingSplits splits;
  if (validation == "val") {
    splits = read_training_splits(dataset_, read, needs_scores);
  } else {
    splits.training = read("train");
    splits.do_overlap = validation == "train";
    splits.validation = splits.do_overlap ? splits.training : read(validation);
    require(count_boxes(splits.validation) > 0, "--split: the {} split has no labels to score against",
            validation);
  }
  choose(splits.training, "train");
  choose(splits.validation, validation);
  return splits;
}

Split SplitReader::named(const std::string& name) const {
  Split examples = read_named_split(dataset_, name, whole_splits());
  choose(examples, name);
  return examples;
}

}  // namespace yoke
