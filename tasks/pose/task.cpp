// The task "pose": boxes, each with the keypoints that the dataset's `kpt_shape` counts.

#include "tasks/detect/task.h"

#include <map>
#include <mutex>

#include "data/scan.h"
#include "engine/random.h"
#include "graph/model_file.h"
#include "tasks/average_precision.h"
#include "tasks/pose/coco_keypoints.h"
#include "tasks/pose/drawing.h"
#include "tasks/pose/similarity.h"

namespace yoke {
namespace {

/// Precision, recall and mAP by OKS.
class KeypointPrecision : public AveragePrecision {
 public:
  KeypointPrecision(int classes, int count)
      : AveragePrecision(classes, Similarity{this}, "pose"), count_(count) {}

  void prepare(const Split& examples) override { sigmas_ = examples.keypoints.sigmas; }

  /// Also counts the keypoints of the predictions that are kept for the report.
  size_t memory_needed(size_t images, int max_detections) const override {
    return AveragePrecision::memory_needed(images, max_detections) +
           images * max_detections * keypoint_list_bytes(count_);
  }

 private:
  struct Similarity {
    const KeypointPrecision* metric;

    double operator()(const Instances& found, size_t predicted, const Instances& truth,
                      size_t labelled) const {
      const std::vector<Keypoint>& points = truth.keypoints[labelled];
      const BoundingBox& box = truth.boxes[labelled];
      // Only its box tells which predictions a difficult object excuses.
      if (!has_visible_keypoint(points))
        return truth.is_difficult(labelled) && iou(found.boxes[predicted], box) >= 0.5 ? 1 : 0;
      return keypoint_similarity(found.keypoints[predicted], points, box, mask_area_per_box_area * box.area(),
                                 metric->sigmas_);
    }
  };

  int count_;
  std::vector<double> sigmas_;
};

class PoseTask : public DetectionTask {
 public:
  PoseTask() = default;
  explicit PoseTask(std::array<int, 2> shape) : count_(shape[0]), has_visibility_(shape[1] == 3) {}

  const Task& for_model(const ModelFile& model) const override {
    static std::mutex mutex;
    static std::map<std::array<int, 2>, PoseTask> by_shape;
    const std::scoped_lock lock(mutex);
    return by_shape.try_emplace(model.keypoint_shape, model.keypoint_shape).first->second;
  }

  Split read_split(const DatasetFile& dataset, const std::string& split, const ThreadPool& threads,
                   std::vector<std::string>& warnings) const override {
    const YamlFile& yaml = dataset.yaml();
    if (const int labelled = KeypointLayout::read(yaml).count; labelled > 0 && labelled != count_) {
      refuse("{}: the dataset's objects have {} keypoints, but the model predicts {}",
             yaml.where(yaml.at("kpt_shape")), labelled, count_);
    }
    return scan_split(dataset, split, threads, warnings, LabelKind::keypoints);
  }

  /// Adds "keypoints", which ops/keypoint_loss/op.h describes.
  NamedTensors encode_targets(std::span<const Instances> labels, const TargetFormat& format) const override {
    const std::vector<double>& sigmas = format.model->keypoint_sigmas;
    std::vector<double> values;
    int64_t objects = 0;
    for (const Instances& image : labels) {
      objects += std::ssize(image);
      for (const std::vector<Keypoint>& points : image.keypoints) {
        for (size_t k = 0; k < sigmas.size(); ++k) {
          const Keypoint& point = points.at(k);
          values.insert(values.end(),
                        {point.x, point.y, point.visibility > 0 ? 1 / (8 * sigmas[k] * sigmas[k]) : 0});
        }
      }
    }
    NamedTensors targets = DetectionTask::encode_targets(labels, format);
    targets["keypoints"] = HostTensor({format.dtype, {objects, std::ssize(sigmas), 3}}, values);
    return targets;
  }

  void invent_labels(Instances& boxes, const ModelFile& model, Random& random) const override {
    for (const BoundingBox& box : boxes.boxes) {
      for (Keypoint& point : boxes.keypoints.emplace_back(model.keypoint_shape[0])) {
        point = {static_cast<float>(random.uniform(box.left, box.right)),
                 static_cast<float>(random.uniform(box.top, box.bottom)), random.chance(0.75) ? 2.0F : 0.0F};
      }
    }
  }

  Instances postprocess(const Candidates& candidates, const NmsSettings& settings) const override {
    const std::vector<Detection> kept = candidates.suppress(settings);
    Instances objects = instances_of(kept);
    const size_t step = has_visibility_ ? 3 : 2;
    objects.keypoints.reserve(kept.size());
    for (const Detection& detection : kept) {
      const std::span<const float> values = candidates.extras(detection);
      std::vector<Keypoint>& points = objects.keypoints.emplace_back(values.size() / step);
      for (size_t k = 0; k < points.size(); ++k)
        points[k] = {values[step * k], values[step * k + 1], has_visibility_ ? values[step * k + 2] : 1};
    }
    return objects;
  }

  bool merges_views() const override { return false; }

  MetricList metrics(int classes) const override {
    MetricList all = DetectionTask::metrics(classes);
    all.push_back(std::make_unique<KeypointPrecision>(classes, count_));
    return all;
  }

  std::shared_ptr<CocoShapes> coco_shapes(const Split& examples) const override {
    return coco_keypoints(examples.keypoints);
  }

  void draw(const Instances& objects, Canvas& canvas) const override {
    DetectionTask::draw(objects, canvas);
    for (const std::vector<Keypoint>& points : objects.keypoints) draw_keypoints(points, canvas);
  }

  std::vector<double> label_values(const Instances& objects, size_t index, ImageSides image) const override {
    std::vector<double> values = DetectionTask::label_values(objects, index, image);
    for (const Keypoint& point : objects.keypoints[index]) {
      // Without a visibility, negative coordinates mark a hidden keypoint.
      const bool is_marked = !has_visibility_ && point.visibility == 0;
      values.push_back(is_marked ? -1 : point.x / static_cast<float>(image.width));
      values.push_back(is_marked ? -1 : point.y / static_cast<float>(image.height));
      if (has_visibility_) values.push_back(point.visibility);
    }
    return values;
  }

 private:
  /// The model's `kpt_shape`.
  int count_ = 17;
  bool has_visibility_ = true;
};

const RegisterTask<PoseTask> pose_task("pose");

}  // namespace
}  // namespace yoke
