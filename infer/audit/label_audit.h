// Ranks the likely errors in a split's labels, from a model's predictions.
//
//   LabelAudit audit(task, examples, std::vector<bool>(classes, true), nms);
//   for (int example = 0; example < std::ssize(examples); ++example) audit.add(example,
//   predictions[example]); const std::vector<Suspect> suspects = audit.ranked();
//
// How much a disagreement means depends on the model and the class. So the audit also plants errors of each
// kind in its own copy of the labels, and fits a regression that tells their evidence from that of the real
// labels, most of which are right. The regression's odds say how much more typical a disagreement is of an
// error than of a right label. That ratio is comparable between kinds, classes and images.
#pragma once

#include "data/dataset.h"
#include "infer/audit/evidence.h"
#include "tasks/nms.h"

namespace yoke {

class LabelAudit {
 public:
  /// About the most that it holds for each label of the split.
  static constexpr size_t bytes_per_label = 2048;

  /// `is_known` says for each class whether the model predicts it. Labels of the others are never suspects.
  /// `nms` is what the predictions passed. `format` and `examples` must outlive the audit.
  LabelAudit(const ResultFormat& format, const Split& examples, std::vector<bool> is_known,
             const NmsSettings& nms);

  /// The predictions are in the image's pixels, and in order of falling score. The order of the images does
  /// not change the result.
  void add(int example, const Instances& predictions);
  /// The most likely first. Each label and each unlabelled object is there at most once.
  std::vector<Suspect> ranked() const;

 private:
  /// A way in which a real label, or the lack of one, may be an error.
  struct Doubt {
    LabelError kind;
    LogisticSample sample;
    /// Its place in `ImageRecord::predictions`, or -1.
    int prediction;
  };
  /// A label or an unlabelled prediction.
  struct Place {
    /// Its index among the image's labels, or -1.
    int label;
    float relative_size;
    bool is_repeat = false;
    std::vector<Doubt> doubts = {};
  };
  struct ImageRecord {
    std::vector<Place> places;
    /// Only those that a doubt names.
    std::vector<AuditedObject> predictions;
    std::array<std::vector<LogisticSample>, label_errors.size()> planted;
  };
  using Models = std::array<LogisticModel, label_errors.size()>;

  std::vector<AuditedObject> labels_in(const Example& example, const Instances& ground_truth) const;
  std::vector<ImageEvidence::Prediction> predictions_in(const Example& example, const Instances& ground_truth,
                                                        const Instances& predictions) const;
  /// Records the evidence that errors in this label would have.
  void plant_errors(const ImageEvidence& image, const ImageEvidence::Probe& real, int example);
  Models fit() const;
  /// Each with its odds in place of its score.
  std::vector<Suspect> suspects_in(int example, const Models& models) const;

  const ResultFormat& format_;
  const Split& examples_;
  std::vector<bool> is_known_;
  std::vector<int> known_classes_;
  NmsSettings nms_;
  std::vector<int64_t> label_counts_;
  double mean_log_size_ = 0;
  std::vector<ImageRecord> records_;
};

}  // namespace yoke
