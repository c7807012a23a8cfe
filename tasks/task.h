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

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "data/augmentation.h"
#include "data/framing.h"
#include "data/instances.h"
#include "engine/tensor.h"
#include "graph/batch_shape.h"
#include "tasks/canvas.h"
#include "tasks/metric.h"
#include "tasks/nms.h"
#include "tasks/protocol.h"
#include "tasks/result_format.h"

namespace yoke {

class CocoShapes;
class DatasetFile;
class Letterbox;
class Model;
class Random;
class ThreadPool;
struct ModelFile;
struct Split;

/// What a loss's inputs depend on, apart from the labels.
struct TargetFormat {
  /// Of real numbers: float32 or float64.
  DType dtype = DType::f32;
  /// Of the network's input.
  ImageSize image = {};
  const ModelFile* model = nullptr;
  /// All of the head's.
  std::map<std::string, double> hyperparameters = {};

  /// The hyperparameters that are not `given` take their defaults, as they do in the loss.
  static TargetFormat of(const ModelFile& model, DType dtype, const BatchShape& shape,
                         std::map<std::string, double> given);
};

/// A task holds no state. One object serves many models, and several threads call it at once.
class Task : public ResultFormat {
 public:
  /// How its images become the network's input, in training and in prediction.
  virtual Framing framing() const { return Framing::letterbox; }
  /// A task whose labels and results depend on the model, such as on its `kpt_shape`, returns the object of
  /// its own class that serves that model.
  virtual const Task& for_model(const ModelFile& /*model*/) const { return *this; }

  /// Reads the images and labels of "train", "val" or "test", and names what it skips in `warnings`.
  virtual Split read_split(const DatasetFile& dataset, const std::string& split, const ThreadPool& threads,
                           std::vector<std::string>& warnings) const = 0;
  /// Adapts the augmentation that the hyperparameters ask for to the task's labels.
  virtual Augmentation augmentation(Augmentation requested) const = 0;
  /// Does the slow part of `encode_targets` for one image ahead of time, on the loader's workers. Not every
  /// caller does so, and the targets must be the same either way.
  virtual void prepare_targets(Instances& /*labels*/, const TargetFormat& /*format*/) const {}
  /// The inputs of the head's loss, from the labels of each image of a batch; see `Targets`. The lists of an
  /// image without objects are all empty.
  virtual NamedTensors encode_targets(std::span<const Instances> labels,
                                      const TargetFormat& format) const = 0;
  /// Adds whatever else the loss needs to one image's made-up boxes; see tasks/random_labels.h.
  virtual void invent_labels(Instances& /*boxes*/, const ModelFile& /*model*/, Random& /*random*/) const {}

  /// One image's results, in the pixels of the network's input and in order of falling score.
  virtual Instances postprocess(const Candidates& candidates, const NmsSettings& settings) const = 0;
  /// The same in the image's own pixels. By default it maps what `postprocess` gives.
  virtual Instances postprocess_for_image(const Candidates& candidates, const NmsSettings& settings,
                                          const Letterbox& letterbox) const;
  /// Whether boxes are all that depends on the view, so that --augment can merge scaled and mirrored views.
  virtual bool merges_views() const { return true; }
  /// Adapts the thresholds and the rules of scoring that the model's family has for detection.
  virtual Protocol protocol(Protocol family) const { return family; }
  /// New metrics, for one pass over a split.
  virtual MetricList metrics(int classes) const = 0;
  /// What COCO results hold beside boxes, if anything; see tasks/detect/coco_shapes.h.
  virtual std::shared_ptr<CocoShapes> coco_shapes(const Split& /*examples*/) const { return nullptr; }
  /// Draws labels or predictions.
  virtual void draw(const Instances& objects, Canvas& canvas) const = 0;

  /// The values of the metrics before any image, for their names and their weights in the fitness.
  MetricValues metric_names(const ScoreRules& rules = {}) const {
    return compute_metrics(following(rules, metrics(1))).values;
  }
};

/// Refuses a name that no task has, or that two have.
const Task& task_named(std::string_view name);
/// The task that the model's head names.
const Task& task_of(const Model& model);
/// The name that its class was registered under.
std::string name_of(const Task& task);
/// How the model's predictions are thresholded and scored: as in its own family, unless another is given.
Protocol protocol_of(const Model& model, const Dialect* family = nullptr);

void add_task(std::string name, std::unique_ptr<const Task> task);

/// A global of this type adds a task when its library is loaded.
template <class T>
struct RegisterTask {
  explicit RegisterTask(std::string name) { add_task(std::move(name), std::make_unique<T>()); }
};

}  // namespace yoke
