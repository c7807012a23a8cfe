// Non-maximum suppression.
//
//   const Candidates candidates = find_candidates(rows, model.prediction_layout(), settings);
//   for (const Detection& kept : candidates.suppress(settings)) use(kept.box, candidates.extras(kept));
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "data/bounding_box.h"
#include "graph/predictions.h"

namespace yoke {

/// A box and one of its classes. `Task::postprocess` makes `Instances` of those that NMS keeps.
struct Detection {
  FloatBox box;
  float score;
  int class_id;
  /// The row of predictions that it comes from, among those that passed the threshold; see
  /// `Candidates::extras`.
  int row = 0;
};

/// One image's `Predictions::prototypes`.
struct Prototypes {
  /// [y, x, prototype]
  std::span<const float> values;
  int height = 0, width = 0;
  /// Null where the values lie in a CPU's arena, and so last only until its next program runs.
  std::shared_ptr<const HostTensor> owner = {};
  int stride = 0;
};

/// Whose pixels are the cells of a predicted mask.
enum class MaskResolution { prototypes, input, image };

/// Both thresholds are strict: a score equal to its threshold is dropped, and an IoU equal to its own
/// survives.
struct NmsSettings {
  float confidence = 0.001F, iou = 0.6F;
  int max_detections = 300;
  /// Whether a box may stand for every class that passes, or only for its best.
  bool multi_label = true;
  /// Whether boxes of different classes suppress each other too.
  bool agnostic = false;
  /// If not empty, the only classes kept.
  std::vector<int> classes = {};
  /// For a model that predicts masks.
  MaskResolution mask_resolution = MaskResolution::prototypes;
  bool drops_empty_masks = false;
  /// With --tile, whether `max_detections` is for the whole image. By default, it is for each tile.
  bool limits_whole_image = false;
};

inline const NmsSettings detect_defaults{.confidence = 0.25F,
                                         .iou = 0.45F,
                                         .max_detections = 1000,
                                         .multi_label = false,
                                         .mask_resolution = MaskResolution::input,
                                         .drops_empty_masks = true};

/// The boxes and classes of one image that pass the confidence threshold. Only the best are kept, so its size
/// does not depend on the number of classes.
class Candidates {
 public:
  static constexpr size_t most = 30000;
  /// The most bytes that it holds, with the copy that `suppress` sorts. Extras are not counted.
  static constexpr size_t memory_needed = 4 * most * 32;

  /// Adds one prediction, whose box in the image is `box`. `ids` gives each of its classes the number to
  /// report, or -1 to drop that class.
  void add(std::span<const float> row, const PredictionLayout& layout, const FloatBox& box,
           std::span<const int> ids, const NmsSettings& settings);
  /// Whether the rows come from a one-to-one head. The results are then simply the best pairs of a box and a
  /// class or, if the settings are agnostic, the best boxes.
  bool is_nms_free() const { return is_nms_free_; }
  /// Non-maximum suppression, if the rows need it, with the settings of `add` or stricter ones. The result is
  /// in order of falling score.
  std::vector<Detection> suppress(const NmsSettings& settings) const;
  /// What `suppress` chooses among, in order of falling score. It is for other kinds of NMS.
  std::vector<Detection> ranked(const NmsSettings& settings) const;
  /// The extra columns of the row that `detection` comes from, in the order of the layout's `extras`.
  std::span<const float> extras(const Detection& detection) const;
  /// The rows that are added from now on belong to these prototypes. Each network of an ensemble has its own.
  void use_prototypes(Prototypes prototypes) { prototypes_.emplace_back(rows_, std::move(prototypes)); }
  const Prototypes& prototypes(const Detection& detection) const;

 private:
  struct Candidate {
    Detection detection;
    bool is_best_class;

    /// The better one comes first.
    bool operator<(const Candidate& other) const;
  };

  static void keep_best(std::vector<Candidate>& candidates);
  bool is_multi_label(const NmsSettings& settings) const {
    return is_nms_free_ ? !settings.agnostic : settings.multi_label;
  }
  std::vector<Candidate> passing(const NmsSettings& settings) const;

  std::vector<Candidate> candidates_;
  int rows_ = 0;
  bool is_nms_free_ = false;
  /// The extra columns of every row, one after another.
  std::vector<float> extras_;
  size_t extra_width_ = 0;
  /// Each with its first row.
  std::vector<std::pair<int, Prototypes>> prototypes_;
  /// Once `most` candidates are known, a score below this cannot be among the best.
  float floor_ = 0;
};

/// For `Candidates::add`: the classes' own numbers, and -1 for those that `settings` leaves out.
std::vector<int> kept_ids(int classes, const NmsSettings& settings);

/// The candidates among all of a network's rows for one image.
Candidates find_candidates(std::span<const float> rows, const PredictionLayout& layout,
                           const NmsSettings& settings, Prototypes prototypes = {});
inline std::vector<Detection> suppress(std::span<const float> rows, const PredictionLayout& layout,
                                       const NmsSettings& settings) {
  return find_candidates(rows, layout, settings).suppress(settings);
}

}  // namespace yoke
