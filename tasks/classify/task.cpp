#include "tasks/classify/task.h"

#include <algorithm>

#include "data/scan.h"
#include "tasks/classify/accuracy.h"

namespace yoke {
namespace {

const RegisterTask<ClassificationTask> classification_task(ClassificationTask::task_name);

}  // namespace

Split ClassificationTask::read_split(const DatasetFile& dataset, const std::string& split,
                                     const ThreadPool& threads, std::vector<std::string>& warnings) const {
  return scan_split(dataset, split, threads, warnings, LabelKind::image_class);
}

void ClassificationTask::invent_labels(Instances& boxes, const ModelFile& /*model*/,
                                       Random& /*random*/) const {
  boxes.keep([](size_t index) { return index == 0; });
}

// The threshold is strict, and a probability can round to 0.
Protocol ClassificationTask::protocol(Protocol family) const {
  family.scoring =
      family.detection = {.confidence = -1, .iou = 1, .max_detections = TopAccuracy::most_guesses};
  family.fits_limit_to_labels = false;
  return family;
}

Instances ClassificationTask::postprocess(const Candidates& candidates, const NmsSettings& settings) const {
  // No IoU is above 1, so this suppresses nothing. Each row is from one model of an ensemble.
  const std::vector<Detection> all =
      candidates.suppress({.confidence = -1, .iou = 1, .max_detections = Candidates::most});
  if (all.empty()) return {};
  const auto models = static_cast<float>(std::ranges::max(all, {}, &Detection::row).row + 1);
  std::vector<Detection> means(std::ranges::max(all, {}, &Detection::class_id).class_id + 1, {{}, 0, -1});
  for (const Detection& one : all)
    means[one.class_id] = {one.box, means[one.class_id].score + one.score / models, one.class_id};
  std::erase_if(
      means, [&](const Detection& mean) { return mean.class_id < 0 || mean.score <= settings.confidence; });
  const auto end = means.begin() + std::min<ptrdiff_t>(std::ssize(means), settings.max_detections);
  std::ranges::partial_sort(means, end, {},
                            [](const Detection& mean) { return std::pair(-mean.score, mean.class_id); });
  means.erase(end, means.end());
  return instances_of(means);
}

MetricList ClassificationTask::metrics(int classes) const {
  MetricList all;
  all.push_back(std::make_unique<TopAccuracy>(classes));
  return all;
}

void ClassificationTask::draw(const Instances& classes, Canvas& canvas) const {
  // Less likely classes would show as 0.00, and only hide the image.
  constexpr float least_shown = 0.005F;
  for (int row = 0; row < std::ssize(classes); ++row) {
    const std::optional<float> score =
        classes.scores.empty() ? std::nullopt : std::optional(classes.scores[row]);
    if (row == 0 || score >= least_shown) canvas.corner_caption(row, classes.classes[row], score);
  }
}

std::string ClassificationTask::label_text(const Instances& classes, const LabelFileStyle& style) const {
  std::string text;
  for (size_t i = 0; i < classes.size(); ++i)
    text += fmt::format("{:.2f} {}\n", classes.scores[i], style.names[classes.classes[i]]);
  return text;
}

std::string ClassificationTask::summary(const Instances& classes, std::span<const std::string> names) const {
  std::string text;
  for (size_t i = 0; i < classes.size(); ++i)
    text += fmt::format("{}{} {:.2f}", i == 0 ? "" : ", ", names[classes.classes[i]], classes.scores[i]);
  return text.empty() ? "nothing" : text;
}

}  // namespace yoke
