// What a model is for: its labels, its results, how those are scored and how they are drawn. A head names its
// task, so several heads can share one. tasks/detect/ is the task of every built-in head.
//
//   struct CountingTask : DetectionTask {
//     MetricList metrics(int classes) const override;  // see tasks/metric.h
//   };
//   const RegisterTask<CountingTask> counting("count");
//
//   struct MyHead : Head {
//     std::string_view task() const override { return "count"; }
//   };
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "data/augmentation.h"
#include "data/instances.h"
#include "engine/tensor.h"
#include "tasks/canvas.h"
#include "tasks/metric.h"
#include "tasks/nms.h"

namespace yoke {

class DatasetFile;
class Model;
class ThreadPool;
struct Split;

/// A task holds no state. One object serves every model, and several threads call it at once.
class Task {
 public:
  virtual ~Task() = default;

  /// Reads the images and labels of "train", "val" or "test", and names what it skips in `warnings`.
  virtual Split read_split(const DatasetFile& dataset, const std::string& split, const ThreadPool& threads,
                           std::vector<std::string>& warnings) const = 0;
  /// Adapts the augmentation that the hyperparameters ask for to the task's labels.
  virtual Augmentation augmentation(Augmentation requested) const = 0;
  /// The inputs of the head's loss, from the labels of each image of a batch.
  virtual NamedTensors encode_targets(std::span<const Instances> labels, DType dtype) const = 0;

  /// One image's results, in the pixels of the network's input and in order of falling score.
  virtual Instances postprocess(const Candidates& candidates, const NmsSettings& settings) const = 0;
  /// New metrics, for one pass over a split.
  virtual MetricList metrics(int classes) const = 0;
  /// Draws labels or predictions.
  virtual void draw(const Instances& objects, Canvas& canvas) const = 0;

  /// The values of the metrics before any image, for their names.
  MetricValues metric_names() const { return compute_metrics(metrics(1)).values; }
};

/// Refuses a name that no task has, or that two have.
const Task& task_named(std::string_view name);
/// The task that the model's head names.
const Task& task_of(const Model& model);

void add_task(std::string name, std::unique_ptr<const Task> task);

/// A global of this type adds a task when its library is loaded.
template <class T>
struct RegisterTask {
  explicit RegisterTask(std::string name) { add_task(std::move(name), std::make_unique<T>()); }
};

}  // namespace yoke
