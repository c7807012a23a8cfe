// Classification. A label is one box that covers its image, and a result is the most likely classes, each
// with such a box. In that form both pass through the loader, the evaluator and the reports as objects do.
#pragma once

#include "tasks/detect/task.h"

namespace yoke {

class ClassificationTask : public DetectionTask {
 public:
  static constexpr auto task_name = "classify";

  Framing framing() const override { return Framing::crop; }
  Split read_split(const DatasetFile& dataset, const std::string& split, const ThreadPool& threads,
                   std::vector<std::string>& warnings) const override;
  void invent_labels(Instances& boxes, const ModelFile& model, Random& random) const override;

  Protocol protocol(Protocol family) const override;
  /// The probabilities of an ensemble are averaged.
  Instances postprocess(const Candidates& candidates, const NmsSettings& settings) const override;
  bool merges_views() const override { return false; }
  MetricList metrics(int classes) const override;

  bool locates_objects() const override { return false; }
  void draw(const Instances& classes, Canvas& canvas) const override;
  /// A line for each class, with its probability and its name, as Ultralytics writes it.
  std::string label_text(const Instances& classes, const LabelFileStyle& style) const override;
  std::string summary(const Instances& classes, std::span<const std::string> names) const override;
};

}  // namespace yoke
