#include "infer/audit/evidence.h"

#include <algorithm>
#include <cmath>

namespace yoke {
namespace {

/// A label and a prediction with a larger IoU are of the same object.
constexpr double same_object_overlap = 0.5;
/// Two boxes with a larger IoU are as good as the same.
constexpr double same_box_overlap = 0.7;
/// A fainter prediction is no reason to suspect a label.
constexpr double least_disputing_confidence = 0.1;

double shared_area(const AuditedObject& a, const AuditedObject& b) {
  const double width = std::min(a.box.right, b.box.right) - std::max(a.box.left, b.box.left);
  const double height = std::min(a.box.bottom, b.box.bottom) - std::max(a.box.top, b.box.top);
  if (!(width > 0 && height > 0)) return 0;
  if (!a.rotated || !b.rotated) return width * height;
  // Clips one rectangle by each side of the other, in the frame where that one is upright.
  const RotatedBox& frame = *b.rotated;
  const double cosine = std::cos(frame.angle);
  const double sine = std::sin(frame.angle);
  std::vector<Position> outline;
  for (const auto& [x, y] : a.rotated->corners())
    outline.push_back(
        {(x - frame.x) * cosine + (y - frame.y) * sine, (y - frame.y) * cosine - (x - frame.x) * sine});
  for (const double limit : {frame.width / 2, frame.height / 2, frame.width / 2, frame.height / 2}) {
    std::vector<Position> kept;
    for (size_t i = 0; i < outline.size(); ++i) {
      const Position from = outline[i];
      const Position to = outline[(i + 1) % outline.size()];
      // Each point is also turned by a quarter, which brings the next side to the right.
      if (from.x <= limit) kept.push_back({from.y, -from.x});
      if ((from.x <= limit) != (to.x <= limit))
        kept.push_back({std::lerp(from.y, to.y, (limit - from.x) / (to.x - from.x)), -limit});
    }
    outline = std::move(kept);
  }
  double twice = 0;
  for (size_t i = 0; i < outline.size(); ++i) {
    const Position next = outline[(i + 1) % outline.size()];
    twice += outline[i].x * next.y - outline[i].y * next.x;
  }
  return std::abs(twice) / 2;
}

double confidence_log_odds(double confidence) {
  const double bounded = std::clamp(confidence, 1e-4, 1 - 1e-4);
  return std::log(bounded / (1 - bounded));
}

/// The mean log of how far the label's sides are from the prediction's. A partly hidden object leaves doubt
/// about one side, while a careless box is off on several.
double side_errors(const BoundingBox& label, const BoundingBox& predicted) {
  const auto error = [](double offset, double length) {
    return std::log(std::min(std::abs(offset) / std::max(length, 1.0), 0.5) + 0.02) / 4;
  };
  return error(label.left - predicted.left, predicted.width()) +
         error(label.right - predicted.right, predicted.width()) +
         error(label.top - predicted.top, predicted.height()) +
         error(label.bottom - predicted.bottom, predicted.height());
}

template <class... Values>
Features features_of(Values... values) {
  return {1, static_cast<float>(values)...};
}

}  // namespace

double overlap_of(const AuditedObject& a, const AuditedObject& b) {
  const double shared = shared_area(a, b);
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

// Each row is in the order of the `features_of` in its kind's function below. They are rounded from fits of
// yolov5n on coco128 and on BCCD, and matter only until a split has a few hundred labels.
const Features& usual_weights(LabelError kind) {
  static constexpr std::array<Features, label_errors.size()> weights{{
      {1.5, 1.8, 0.2, -5, -2.5, 0, -0.4, -0.8},
      {-8, 2, -0.5, -0.2, 0, -0.9},
      {-3, 1, 0, -1.2, -1},
      {-0.5, 1, 0.8, 0, -1, -0.8, 2, -0.4, 0.8, 0},
  }};
  return weights[static_cast<int>(kind)];
}

double log_size(double area, ImageSides image) {
  return std::log(std::max(area, 1.0) / image.width / image.height) / 2;
}

void ImageEvidence::Largest::add(double value, int label) {
  second_ = std::max(second_, std::min(value, first_));
  if (value <= first_) return;
  first_ = value;
  label_ = label;
}

ImageEvidence::ImageEvidence(ImageSides image, const std::vector<AuditedObject>& labels,
                             const std::vector<Prediction>& predictions, Scales scales)
    : image_(image),
      labels_(labels),
      predictions_(predictions),
      scales_(scales),
      covers_(predictions.size()) {
  for (size_t found = 0; found < predictions.size(); ++found) {
    const Prediction& prediction = predictions[found];
    Cover& cover = covers_[found];
    for (int index = 0; index < std::ssize(labels); ++index) {
      const double shared = shared_area(prediction, labels[index]);
      if (!(shared > 0)) continue;
      const bool is_same_class = labels[index].class_id == prediction.class_id;
      (is_same_class ? cover.same_class : cover.other_class)
          .add(overlap_of(prediction, labels[index]), index);
      if (is_same_class) cover.inside.add(shared / prediction.area(), index);
    }
  }
}

ImageEvidence::Probe ImageEvidence::probe(const AuditedObject& label, int replaced) const {
  // NMS leaves one box for objects that overlap, so labels that fit it about as well share it.
  constexpr double margin = 0.2;
  Probe probe{label, replaced};
  for (int found = 0; found < std::ssize(predictions_); ++found) {
    if (const double overlap = overlap_of(predictions_[found], label); overlap > 0)
      probe.touches.push_back(
          {found, overlap, overlap + margin >= covers_[found].same_class.without(replaced)});
  }
  return probe;
}

double ImageEvidence::relative_size(const AuditedObject& object) const {
  return log_size(object.area(), image_) - scales_.mean_log_size;
}

int ImageEvidence::match(const Probe& probe) const {
  const auto found = std::ranges::find_if(probe.touches, [&](const Probe::Touch& touch) {
    return touch.overlap > same_object_overlap &&
           predictions_[touch.prediction].class_id == probe.label.class_id;
  });
  return found == probe.touches.end() ? -1 : found->prediction;
}

double ImageEvidence::support(const Probe& probe, Among among, int power) const {
  double most = 0;
  for (const auto& [found, overlap, is_free] : probe.touches) {
    const Prediction& prediction = predictions_[found];
    if (among != Among::all_free && prediction.class_id != probe.label.class_id) continue;
    if (among != Among::own_class && !is_free) continue;
    most = std::max(most, prediction.confidence * std::pow(overlap, power));
  }
  // What a prediction would give that was only just dropped, and that fits badly.
  return std::log(most + scales_.least_confidence * std::pow(0.3, power));
}

bool ImageEvidence::is_repeat(int label) const {
  return std::any_of(labels_.begin(), labels_.begin() + label, [&](const AuditedObject& earlier) {
    return earlier.class_id == labels_[label].class_id && overlap_of(earlier, labels_[label]) > 0.9;
  });
}

bool ImageEvidence::touches_border(const AuditedObject& object) const {
  constexpr double margin = 0.005;
  const BoundingBox& box = object.box;
  return std::min(box.left, image_.width - box.right) < margin * image_.width ||
         std::min(box.top, image_.height - box.bottom) < margin * image_.height;
}

std::optional<Evidence> ImageEvidence::missing(int prediction, int removed) const {
  constexpr double least_peer_confidence = 0.25;
  const Prediction& own = predictions_[prediction];
  const Cover& cover = covers_[prediction];
  if (own.is_excused || own.confidence < least_disputing_confidence ||
      cover.any_without(removed) > same_object_overlap)
    return {};
  // Where many of a class lack labels, they were probably left out on purpose, or one look finds them all.
  double peers = 0;
  for (int found = 0; found < std::ssize(predictions_); ++found) {
    const Prediction& other = predictions_[found];
    if (found >= prediction && other.confidence < least_peer_confidence) break;
    const double overlap = overlap_of(other, own);
    // It is only the second guess at that object's class.
    if (found < prediction && other.class_id != own.class_id && overlap > same_box_overlap) return {};
    if (other.class_id == own.class_id && other.confidence >= least_peer_confidence && overlap < 0.3 &&
        !other.is_excused && covers_[found].any_without(no_label) <= same_object_overlap)
      peers += other.confidence;
  }
  // But an image whose labels were forgotten altogether must come up once.
  if (labels_.empty() && prediction == 0) peers = 0;
  return Evidence{features_of(confidence_log_odds(own.confidence), relative_size(own),
                              cover.same_class.without(removed), cover.other_class.without(removed),
                              cover.inside.without(removed), touches_border(own), std::log1p(peers)),
                  own.class_id, prediction};
}

Evidence ImageEvidence::spurious(const Probe& probe) const {
  return {features_of(relative_size(probe.label), support(probe, Among::own_class_free, 2),
                      support(probe, Among::own_class_free, 6), support(probe, Among::own_class, 2),
                      support(probe, Among::all_free, 6)),
          probe.label.class_id};
}

std::optional<Evidence> ImageEvidence::wrong_class(const Probe& probe) const {
  int best = -1;
  double best_fit = 0;
  for (const auto& [found, overlap, is_free] : probe.touches) {
    const Prediction& prediction = predictions_[found];
    const bool is_own_class = prediction.class_id == probe.label.class_id;
    if (!is_free || (!is_own_class && (overlap < 0.4 || prediction.is_excused))) continue;
    if (const double fit = prediction.confidence * std::pow(overlap, 4); fit > best_fit) {
      best = found;
      best_fit = fit;
    }
  }
  if (best < 0) return {};
  const Prediction& rival = predictions_[best];
  if (rival.class_id == probe.label.class_id || rival.confidence < least_disputing_confidence / 2) return {};
  return Evidence{
      features_of(confidence_log_odds(rival.confidence), relative_size(probe.label),
                  support(probe, Among::own_class_free, 2), covers_[best].same_class.without(probe.replaced)),
      rival.class_id, best};
}

std::optional<Evidence> ImageEvidence::loose(const Probe& probe) const {
  constexpr double least_overlap = 0.2, most_overlap = 0.75;
  const Probe::Touch* best = nullptr;
  double best_fit = 0;
  double fitting_confidence = 0;
  for (const Probe::Touch& touch : probe.touches) {
    const Prediction& prediction = predictions_[touch.prediction];
    if (!touch.is_free || prediction.class_id != probe.label.class_id || touch.overlap < least_overlap)
      continue;
    if (touch.overlap > same_box_overlap)
      fitting_confidence = std::max<double>(fitting_confidence, prediction.confidence);
    if (const double fit = prediction.confidence * touch.overlap; fit > best_fit) {
      best = &touch;
      best_fit = fit;
    }
  }
  if (best == nullptr || best->overlap > most_overlap) return {};
  const Prediction& own = predictions_[best->prediction];
  if (own.confidence < least_disputing_confidence) return {};
  // It is 1 if the prediction lies within the label, as when the model finds only a part of the object.
  const double enclosed = std::max(0.0, 4 * shared_area(own, probe.label) / own.area() - 3);
  return Evidence{
      features_of(confidence_log_odds(own.confidence), relative_size(probe.label), best->overlap,
                  covers_[best->prediction].any_without(probe.replaced),
                  support(probe, Among::own_class_free, 6), side_errors(probe.label.box, own.box),
                  std::log(fitting_confidence / own.confidence + 0.01), touches_border(own), enclosed),
      own.class_id, best->prediction};
}

}  // namespace yoke
