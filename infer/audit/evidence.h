// What a model's predictions say about the labels of one image, as features for each kind of error.
//
// Every question can also be asked about a label that is not the real one, or without one of the real ones.
// That is how infer/audit/label_audit.h learns what errors look like.
//
//   const ImageEvidence image({width, height}, labels, predictions, scales);
//   const std::optional<Evidence> as_labelled = image.loose(image.probe(labels[0], 0));
//   const std::optional<Evidence> if_shifted = image.loose(image.probe(shifted(labels[0]), 0));
#pragma once

#include <vector>

#include "infer/audit/logistic.h"
#include "infer/audit/suspect.h"
#include "tasks/result_format.h"

namespace yoke {

/// The IoU. It is exact for rotated boxes too.
double overlap_of(const AuditedObject& a, const AuditedObject& b);

/// The weights of a kind's features that suit most models and datasets.
const Features& usual_weights(LabelError kind);

struct Evidence {
  Features features;
  /// The class whose record of such disagreements counts.
  int class_id;
  /// The prediction that disagrees, or -1.
  int prediction = -1;
};

/// The log of an object's side, as a share of its image's.
double log_size(double area, ImageSides image);

class ImageEvidence {
 public:
  /// Stands for the index of a label, where none is meant.
  static constexpr int no_label = -1;

  struct Scales {
    /// The mean `log_size` of the split's labels.
    double mean_log_size;
    /// Fainter predictions were dropped, so a label without any may still have one below this.
    double least_confidence;
  };

  struct Prediction : AuditedObject {
    /// Whether the image's labels are not meant to cover it.
    bool is_excused = false;
  };

  /// A label, with the predictions that touch it.
  struct Probe {
    struct Touch {
      int prediction;
      double overlap;
      /// False if another label, of the prediction's own class, fits the prediction far better.
      bool is_free;
    };

    AuditedObject label;
    /// The real label that it stands in for.
    int replaced;
    std::vector<Touch> touches = {};
  };

  /// The predictions are in order of falling confidence. Both lists must outlive this object.
  ImageEvidence(ImageSides image, const std::vector<AuditedObject>& labels,
                const std::vector<Prediction>& predictions, Scales scales);

  Probe probe(const AuditedObject& label, int replaced) const;
  /// Its `log_size`, relative to the split's mean.
  double relative_size(const AuditedObject& object) const;
  /// The most confident prediction that agrees with the label, or -1.
  int match(const Probe& probe) const;
  /// Whether an earlier label has the same class, and nearly the same box.
  bool is_repeat(int label) const;

  // Those that are optional are empty where the model does not disagree in that way at all.

  /// That the prediction has no label, if the label `removed` is left out.
  std::optional<Evidence> missing(int prediction, int removed) const;
  Evidence spurious(const Probe& probe) const;
  std::optional<Evidence> wrong_class(const Probe& probe) const;
  std::optional<Evidence> loose(const Probe& probe) const;

 private:
  /// The largest of one value for each label, from which any one label can be left out.
  class Largest {
   public:
    void add(double value, int label);
    double without(int label) const { return label == label_ ? second_ : first_; }

   private:
    double first_ = 0, second_ = 0;
    int label_ = no_label;
  };

  /// How the labels cover one prediction.
  struct Cover {
    /// The IoU with labels of its own class, and of other classes.
    Largest same_class, other_class;
    /// The share of it that lies in a label of its class.
    Largest inside;

    double any_without(int label) const {
      return std::max(same_class.without(label), other_class.without(label));
    }
  };

  enum class Among { own_class, own_class_free, all_free };

  /// The log of the most that a prediction supports the label: its confidence times its IoU to this power.
  double support(const Probe& probe, Among among, int power) const;
  bool touches_border(const AuditedObject& object) const;

  ImageSides image_;
  const std::vector<AuditedObject>& labels_;
  const std::vector<Prediction>& predictions_;
  Scales scales_;
  std::vector<Cover> covers_;
};

}  // namespace yoke
