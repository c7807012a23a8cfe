#include "infer/scoring_files.h"

#include <set>

#include "data/distinct_names.h"
#include "data/read/label_finder.h"
#include "infer/class_names.h"
#include "infer/label_files.h"

namespace yoke {
namespace {

/// Text labels there would replace the split's own, or be read in place of its XML.
void require_apart_from_labels(const fs::path& labels, const Split& examples) {
  std::error_code unreachable;
  const fs::path target = weakly_canonical(labels, unreachable);
  std::set<fs::path> folders;
  for (const Example& example : examples) {
    if (!folders.insert(example.image.parent_path()).second) continue;
    for (const fs::path& place : {fs::path(LabelFinder::usual_folder(example.image.native())),
                                  example.image.parent_path() / "labels"}) {
      require(weakly_canonical(place, unreachable) != target,
              "the results would replace the dataset's labels in {}; choose another folder", labels.string());
    }
  }
}

/// The labels with a score of 1, and then the predictions that overlap no label of their class.
Instances hybrid_labels(const Task& task, Instances labels, Instances predictions, float overlap) {
  predictions.keep([&](size_t predicted) {
    for (size_t labelled = 0; labelled < labels.size(); ++labelled) {
      const bool is_same_class = labels.classes[labelled] == predictions.classes[predicted];
      if (is_same_class && task.overlap(predictions, predicted, labels, labelled) > overlap) return false;
    }
    return true;
  });
  labels.scores.assign(labels.size(), 1);
  labels.append(predictions);
  return labels;
}

}  // namespace

ScoredPredictions::ScoredPredictions(const ScoringOptions& options, const NmsSettings& nms, const Task& task,
                                     const Split& examples, const DatasetFile& dataset)
    : options_(options), nms_(nms), task_(task), examples_(examples) {
  if (!options.saves_json && !options.coco_metrics) return;
  coco_.emplace(examples, dataset.scheme(), task.coco_shapes(examples));
  // A file of annotations is scored as it stands, with the objects of every class.
  if (options.subset.classes.empty() || examples.coco_files.empty() || !options.coco_metrics) return;
  require(
      !options.single_class,
      "--coco-metrics cannot merge only some of a COCO file's classes; leave out --classes or --single-cls");
  coco_->keep_classes(class_numbers(options.subset.classes, dataset.names()));
}

size_t ScoredPredictions::memory_needed() const {
  return coco_ ? examples_.size() * nms_.max_detections * coco_->detection_bytes() : 0;
}

void ScoredPredictions::save_into(OutputFolder& folder, std::vector<std::string> names) {
  folder_ = &folder;
  names_ = std::move(names);
  if (options_.saves_labels || options_.saves_hybrid) {
    require_apart_from_labels(folder.path() / "labels", examples_);
    for (const Example& example : examples_) stems_.push_back(example.image.stem());
    stems_ = made_distinct(std::move(stems_));
    for (const std::string& stem : stems_) folder.require_free(label_file_name(stem));
  }
  if (options_.saves_json) {
    for (const std::string& name : coco_->file_names(options_.predictor.weights[0].stem()))
      folder.require_free(name);
  }
}

void ScoredPredictions::add(int example, const Instances* predictions) {
  if (predictions == nullptr) {
    if (coco_) coco_->leave_out(example);
    return;
  }
  if (coco_) coco_->add(example, *predictions);
  if (stems_.empty()) return;
  const Example& image = examples_[example];
  const Instances saved = options_.saves_hybrid
                              ? hybrid_labels(task_, ground_truth_of(image), *predictions, nms_.iou)
                              : *predictions;
  save_labels(*folder_, stems_[example], task_, saved,
              {{image.width, image.height}, options_.saves_scores, names_});
}

std::vector<CocoScores> ScoredPredictions::finish(const ThreadPool& workers) {
  if (folder_ != nullptr && options_.saves_json) coco_->save(*folder_, options_.predictor.weights[0].stem());
  if (!options_.coco_metrics) return {};
  return coco_->score(workers);
}

}  // namespace yoke
