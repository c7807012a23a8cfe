#include "infer/audit/label_audit.h"

#include <algorithm>
#include <cmath>

#include "engine/random.h"

namespace yoke {
namespace {

/// The odds of each kind of error in a label of the usual size, before the model is heard.
constexpr double prior_odds = 0.01;
/// Those odds grow with this power of an object's side. A model is a better judge of large objects, and an
/// error in one is the more glaring.
constexpr double size_power = 0.75;
/// Most boxes at random places are far too easy to tell from real labels, which makes that fit overconfident
/// about the few real objects that a model overlooks. Its log odds are scaled by this.
constexpr double spurious_trust = 0.75;
/// Anything with lower odds is not listed, unless it is a missing or wrong class with this confidence.
constexpr double least_listed_odds = 0.02, always_listed_confidence = 0.5;
/// Of a label that repeats another. A model cannot tell that from two objects in one place.
constexpr double repeat_odds = 0.1;
/// Of each kind. A rare class gets several for each label, and a common one gets a sample.
constexpr double planted_per_class = 2000, most_planted_per_label = 4;

/// Moves the object's sides by shares of its width and height, along its own axes.
AuditedObject with_sides_moved(AuditedObject object, const BoundingBox& shares, ImageSides image) {
  if (object.rotated) {
    RotatedBox& box = *object.rotated;
    const double along = shares.centre_x() * box.width;
    const double across = shares.centre_y() * box.height;
    box = {box.x + along * std::cos(box.angle) - across * std::sin(box.angle),
           box.y + along * std::sin(box.angle) + across * std::cos(box.angle),
           box.width * (1 + shares.width()), box.height * (1 + shares.height()), box.angle};
    object.box = box.bounds();
    return object;
  }
  const BoundingBox box = object.box;
  object.box = {std::max(box.left + shares.left * box.width(), 0.0),
                std::max(box.top + shares.top * box.height(), 0.0),
                std::min<double>(box.right + shares.right * box.width(), image.width),
                std::min<double>(box.bottom + shares.bottom * box.height(), image.height)};
  return object;
}

/// Shifted, scaled or with each side moved by itself, so that it clearly no longer fits.
std::optional<AuditedObject> loosened(const AuditedObject& label, ImageSides image, Random& random) {
  constexpr int tries = 20;
  for (int left = tries; left > 0; --left) {
    const auto share = [&] { return random.uniform(-0.5, 0.5); };
    BoundingBox shares{share(), share(), share(), share()};
    const double growth = (std::exp2(random.uniform(-1, 1)) - 1) / 2;
    const int way = random.below(3);
    if (way == 0) shares = {shares.left, shares.top, shares.left, shares.top};
    if (way == 1) shares = {-growth, -growth, growth, growth};
    const AuditedObject moved = with_sides_moved(label, shares, image);
    if (const double overlap = overlap_of(moved, label); overlap > 0.25 && overlap < 0.65) return moved;
  }
  return {};
}

AuditedObject placed_at_random(AuditedObject label, ImageSides image, Random& random) {
  const BoundingBox box = label.box;
  const double x = random.uniform(0, image.width - box.width()) - box.left;
  const double y = random.uniform(0, image.height - box.height()) - box.top;
  label.box = {box.left + x, box.top + y, box.right + x, box.bottom + y};
  if (label.rotated) {
    label.rotated->x += x;
    label.rotated->y += y;
  }
  return label;
}

LogisticModel fit_errors(LabelError kind, std::vector<LogisticSample> samples, int classes) {
  // Models seldom confuse classes with confidence, so there the real labels that look wrong mostly are wrong,
  // and would hide each other. Rounds of expectation-maximisation take away their weight.
  constexpr double refitting_odds = 0.05;
  LogisticModel model = fit_logistic(samples, usual_weights(kind), classes);
  for (int rounds = kind == LabelError::wrong_class ? 2 : 0; rounds > 0; --rounds) {
    for (LogisticSample& sample : samples) {
      if (!sample.is_positive)
        sample.weight = static_cast<float>(1 / (1 + refitting_odds * std::exp(model.log_odds(sample))));
    }
    model = fit_logistic(samples, usual_weights(kind), classes);
  }
  return model;
}

BoundingBox whole_box_of(const Example& example) {
  return {0, 0, static_cast<double>(example.width), static_cast<double>(example.height)};
}

/// Whether both rest on one object that the model sees, and one of them calls that object unlabelled.
bool are_one_error(const Suspect& a, const Suspect& b) {
  return a.prediction && b.prediction && (!a.label || !b.label) &&
         overlap_of(*a.prediction, *b.prediction) > 0.5;
}

}  // namespace

LabelAudit::LabelAudit(const ResultFormat& format, const Split& examples, std::vector<bool> is_known,
                       const NmsSettings& nms)
    : format_(format),
      examples_(examples),
      is_known_(std::move(is_known)),
      nms_(nms),
      label_counts_(is_known_.size()),
      records_(examples.size()) {
  for (int id = 0; id < std::ssize(is_known_); ++id) {
    if (is_known_[id]) known_classes_.push_back(id);
  }
  const auto count = static_cast<double>(count_boxes(examples));
  for (const Example& example : examples) {
    for (const AuditedObject& label : labels_in(example, ground_truth_of(example))) {
      ++label_counts_.at(label.class_id);
      mean_log_size_ += log_size(label.area(), {example.width, example.height}) / count;
    }
  }
}

std::vector<AuditedObject> LabelAudit::labels_in(const Example& example,
                                                 const Instances& ground_truth) const {
  std::vector<AuditedObject> labels;
  labels.reserve(ground_truth.size());
  for (size_t i = 0; i < ground_truth.size(); ++i) {
    const ObjectGeometry geometry =
        format_.locates_objects() ? format_.geometry(ground_truth, i) : ObjectGeometry{whole_box_of(example)};
    labels.push_back({ground_truth.classes[i], geometry.box, geometry.rotated});
  }
  return labels;
}

std::vector<ImageEvidence::Prediction> LabelAudit::predictions_in(const Example& example,
                                                                  const Instances& ground_truth,
                                                                  const Instances& predictions) const {
  std::vector<ImageEvidence::Prediction> objects(predictions.size());
  for (size_t i = 0; i < predictions.size(); ++i) {
    ImageEvidence::Prediction& object = objects[i];
    object.class_id = predictions.classes[i];
    object.confidence = predictions.scores[i];
    // The task's `geometry` would also trace the outline of every mask.
    object.box = format_.locates_objects() ? predictions.boxes[i] : whole_box_of(example);
    if (!predictions.angles.empty()) {
      object.rotated = RotatedBox::of(predictions, i);
      object.box = object.rotated->bounds();
    }
    object.is_excused = is_excused(ground_truth, predictions, i);
  }
  return objects;
}

void LabelAudit::add(int example, const Instances& predictions) {
  const Example& labelled = examples_[example];
  const Instances ground_truth = ground_truth_of(labelled);
  const std::vector<AuditedObject> labels = labels_in(labelled, ground_truth);
  const auto objects = predictions_in(labelled, ground_truth, predictions);
  // A crowded image reaches the limit on detections sooner, which is nothing against its labels.
  const bool is_cut_off = std::ssize(predictions) >= nms_.max_detections;
  const double least_confidence = std::max(is_cut_off ? predictions.scores.back() : nms_.confidence, 1e-3F);
  const ImageEvidence image({labelled.width, labelled.height}, labels, objects,
                            {mean_log_size_, least_confidence});

  ImageRecord& record = records_[example];
  const auto add_doubt = [&](LabelError kind, const std::optional<Evidence>& evidence) {
    if (!evidence) return;
    const int kept = evidence->prediction < 0 ? -1 : static_cast<int>(record.predictions.size());
    if (kept >= 0)
      record.predictions.push_back(static_cast<const AuditedObject&>(objects[evidence->prediction]));
    record.places.back().doubts.push_back({kind, {evidence->features, evidence->class_id}, kept});
  };
  for (int index = 0; index < std::ssize(labels); ++index) {
    if (ground_truth.is_difficult(index) || !is_known_[labels[index].class_id]) continue;
    const ImageEvidence::Probe probe = image.probe(labels[index], index);
    record.places.push_back(
        {index, static_cast<float>(image.relative_size(labels[index])), image.is_repeat(index)});
    add_doubt(LabelError::wrong_class, image.wrong_class(probe));
    plant_errors(image, probe, example);
    if (!format_.locates_objects()) continue;
    add_doubt(LabelError::spurious, image.spurious(probe));
    add_doubt(LabelError::loose, image.loose(probe));
  }
  for (int found = 0; format_.locates_objects() && found < std::ssize(objects); ++found) {
    if (const std::optional<Evidence> evidence = image.missing(found, ImageEvidence::no_label)) {
      record.places.push_back(
          {ImageEvidence::no_label, static_cast<float>(image.relative_size(objects[found]))});
      add_doubt(LabelError::missing, evidence);
    }
  }
}

void LabelAudit::plant_errors(const ImageEvidence& image, const ImageEvidence::Probe& real, int example) {
  const auto record = [&](LabelError kind, const std::optional<Evidence>& evidence, double weight) {
    if (!evidence) return;
    records_[example].planted[static_cast<int>(kind)].push_back(
        {evidence->features, evidence->class_id, true, static_cast<float>(weight)});
  };
  const AuditedObject& label = real.label;
  const bool has_boxes = format_.locates_objects();
  if (const int found = image.match(real); has_boxes && found >= 0)
    record(LabelError::missing, image.missing(found, real.replaced), 1);

  // On average, each label gives each kind a weight of 1, as it gives the real labels.
  const double rate = std::min(planted_per_class / static_cast<double>(label_counts_[label.class_id]),
                               most_planted_per_label);
  const ImageSides sides{examples_[example].width, examples_[example].height};
  Random random(0, "audit", example, real.replaced);
  for (auto left = static_cast<int>(rate + random.uniform()); left > 0; --left) {
    if (known_classes_.size() > 1) {
      ImageEvidence::Probe renamed = real;
      const int other = known_classes_[random.below(static_cast<int>(known_classes_.size()) - 1)];
      renamed.label.class_id = other == label.class_id ? known_classes_.back() : other;
      record(LabelError::wrong_class, image.wrong_class(renamed), 1 / rate);
    }
    if (!has_boxes) continue;
    record(LabelError::spurious,
           image.spurious(image.probe(placed_at_random(label, sides, random), ImageEvidence::no_label)),
           1 / rate);
    if (const std::optional<AuditedObject> moved = loosened(label, sides, random))
      record(LabelError::loose, image.loose(image.probe(*moved, real.replaced)), 1 / rate);
  }
}

LabelAudit::Models LabelAudit::fit() const {
  Models models;
  for (const LabelError kind : label_errors) {
    std::vector<LogisticSample> samples;
    for (const ImageRecord& record : records_) {
      const std::vector<LogisticSample>& planted = record.planted[static_cast<int>(kind)];
      samples.insert(samples.end(), planted.begin(), planted.end());
      for (const Place& place : record.places) {
        for (const Doubt& doubt : place.doubts) {
          if (doubt.kind == kind) samples.push_back(doubt.sample);
        }
      }
    }
    models[static_cast<int>(kind)] = fit_errors(kind, std::move(samples), static_cast<int>(is_known_.size()));
  }
  return models;
}

std::vector<Suspect> LabelAudit::suspects_in(int example, const Models& models) const {
  const ImageRecord& record = records_[example];
  const std::vector<AuditedObject> labels =
      labels_in(examples_[example], ground_truth_of(examples_[example]));
  const auto odds_of = [&](const Doubt& doubt) {
    const double trust = doubt.kind == LabelError::spurious ? spurious_trust : 1;
    return std::exp(trust * models[static_cast<int>(doubt.kind)].log_odds(doubt.sample));
  };
  std::vector<Suspect> suspects;
  for (const Place& place : record.places) {
    if (place.doubts.empty()) continue;
    // A label has at most one of the errors, so their odds add up.
    double odds = 0;
    for (const Doubt& doubt : place.doubts) odds += odds_of(doubt);
    odds *= prior_odds * std::exp(size_power * place.relative_size);
    const Doubt& likeliest = *std::ranges::max_element(place.doubts, {}, odds_of);
    Suspect suspect{example, likeliest.kind, odds};
    if (place.label >= 0) suspect.label = labels[place.label];
    if (likeliest.prediction >= 0) suspect.prediction = record.predictions[likeliest.prediction];
    if (place.is_repeat && odds < repeat_odds)
      suspect = {example, LabelError::spurious, repeat_odds, suspect.label, {}, true};
    const bool is_confident = suspect.kind != LabelError::loose && suspect.prediction &&
                              suspect.prediction->confidence >= always_listed_confidence;
    if (suspect.score >= least_listed_odds || is_confident) suspects.push_back(suspect);
  }
  std::ranges::stable_sort(suspects, std::greater<>(), &Suspect::score);
  std::vector<Suspect> distinct;
  for (const Suspect& suspect : suspects) {
    if (std::ranges::none_of(distinct, [&](const Suspect& kept) { return are_one_error(kept, suspect); }))
      distinct.push_back(suspect);
  }
  return distinct;
}

std::vector<Suspect> LabelAudit::ranked() const {
  const Models models = fit();
  std::vector<Suspect> suspects;
  for (int example = 0; example < std::ssize(records_); ++example)
    std::ranges::move(suspects_in(example, models), std::back_inserter(suspects));
  std::ranges::stable_sort(suspects, std::greater<>(), &Suspect::score);
  for (Suspect& suspect : suspects) suspect.score = 1 - 1 / (1 + suspect.score);
  return suspects;
}

}  // namespace yoke
