#pragma once

#include "tasks/task.h"

namespace yoke {

/// Finds upright boxes. Its name is "detect".
class DetectionTask : public Task {
 public:
  Split read_split(const DatasetFile& dataset, const std::string& split, const ThreadPool& threads,
                   std::vector<std::string>& warnings) const override;
  Augmentation augmentation(Augmentation requested) const override;
  /// The tensors "targets" and "starts", which ops/detection/grid.h describes.
  NamedTensors encode_targets(std::span<const Instances> labels, const TargetFormat& format) const override;
  Instances postprocess(const Candidates& candidates, const NmsSettings& settings) const override;
  MetricList metrics(int classes) const override;
  void draw(const Instances& objects, Canvas& canvas) const override;

 protected:
  /// The classes, boxes and scores of what NMS has kept.
  static Instances instances_of(std::span<const Detection> kept);
};

}  // namespace yoke
