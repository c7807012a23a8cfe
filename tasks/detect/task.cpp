#include "tasks/detect/task.h"

#include "data/scan.h"
#include "ops/detection/grid.h"
#include "tasks/average_precision.h"

namespace yoke {
namespace {

const RegisterTask<DetectionTask> detection_task("detect");

}  // namespace

Split DetectionTask::read_split(const DatasetFile& dataset, const std::string& split,
                                const ThreadPool& threads, std::vector<std::string>& warnings) const {
  return scan_split(dataset, split, threads, warnings);
}

// Polygons still give tight boxes after a rotation, and objects to paste. But no target is made from them.
Augmentation DetectionTask::augmentation(Augmentation requested) const {
  requested.keeps_polygons = false;
  return requested;
}

NamedTensors DetectionTask::encode_targets(std::span<const Instances> labels,
                                           const TargetFormat& format) const {
  std::vector<double> targets;
  std::vector<double> starts{0};
  for (size_t image = 0; image < labels.size(); ++image) {
    for (size_t object = 0; object < labels[image].size(); ++object) {
      const Label label = labels[image].label(object);
      targets.insert(targets.end(), {static_cast<double>(image), static_cast<double>(label.class_id), label.x,
                                     label.y, label.width, label.height});
    }
    starts.push_back(starts.back() + static_cast<double>(labels[image].size()));
  }
  return {{"targets",
           HostTensor({format.dtype, {std::ssize(targets) / target_columns, target_columns}}, targets)},
          {"starts", HostTensor({DType::i32, {std::ssize(starts)}}, starts)}};
}

Instances DetectionTask::postprocess(const Candidates& candidates, const NmsSettings& settings) const {
  return instances_of(candidates.suppress(settings));
}

Instances DetectionTask::instances_of(std::span<const Detection> kept) {
  Instances objects;
  objects.classes.reserve(kept.size());
  objects.boxes.reserve(kept.size());
  objects.scores.reserve(kept.size());
  for (const Detection& detection : kept) {
    objects.classes.push_back(detection.class_id);
    objects.boxes.push_back(detection.box.as<double>());
    objects.scores.push_back(detection.score);
  }
  return objects;
}

MetricList DetectionTask::metrics(int classes) const {
  MetricList all;
  all.push_back(std::make_unique<AveragePrecision>(classes, BoxIou()));
  return all;
}

void DetectionTask::draw(const Instances& objects, Canvas& canvas) const {
  for (size_t i = 0; i < objects.size(); ++i) canvas.rectangle(objects.boxes[i], objects.classes[i]);
  // Captions go over every line, and those of the best predictions go on top.
  for (size_t i = objects.size(); i-- > 0;) canvas.caption(objects.boxes[i], objects, i);
}

}  // namespace yoke
