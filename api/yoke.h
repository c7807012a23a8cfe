// yoke as a C++ library. This header needs only the standard library; build with `pkg-config yoke-api`.
//
//   yoke::api::Model model = yoke::api::Model::load("yolo11n");
//   model.train({{"data", "data.yaml"}, {"epochs", "50"}});
//   const double map = model.val().scores.at("map");
//   for (const yoke::api::Detection& found : model.predict({pixels, width, height}))
//     draw_box(found.left, found.top, found.right, found.bottom, model.names()[found.class_id]);
//   model.export_to("model.onnx");
//
// The library never prints, forks, exits or sets a signal handler. Models share nothing, so several can work
// at once on different threads. Calls on one model take turns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

namespace yoke::api {

/// The only exception that these functions throw, apart from those of the caller's own callbacks, which pass
/// through unchanged. Its text is what the command prints after "yoke: ", so it names settings as flags. A
/// model can still be used after one.
class Error : public std::runtime_error {
 public:
  enum class Kind {
    /// Something that the caller can correct, such as a setting or a file. The command exits with 2.
    bad_input,
    /// Anything else, such as a full disk or a run that has diverged. The command exits with 1.
    failure,
    /// Training was stopped through its token. The text says how to resume it.
    stopped
  };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

/// Such as "0.3.0".
std::string version();
/// Adds a plugin's ops, modules, heads and tasks for the whole process. Call it before any model is at work.
void load_plugin(const std::filesystem::path& path);

struct LoadOptions {
  /// "cpu", or a GPU's number. By default, GPU 0 if it is usable, and else the CPU.
  std::string device = {};
  /// For computing on a CPU. Zero means every core.
  int threads = 0;
  /// "fp32", "fp16" or "bf16". By default, the fastest that is safe on the device.
  std::string precision = {};
  /// The model file of weights that do not hold their model, such as Darknet's.
  std::string cfg = {};
  /// The model's family, such as "yolov7". By default it is told from the file.
  std::string dialect = {};
  /// Receives each line that the command would print. It is called on any of the model's threads, one line at
  /// a time, and must neither throw nor call the model.
  std::function<void(const std::string& line)> log = {};
};

/// Loss terms such as "box", or scores such as "map50" and "map", under their keys in the command's --json.
using NamedValues = std::map<std::string, double>;

/// Names and values of the flags of `yoke train`, or of hyperparameters, such as {"batch_size", "32"},
/// {"imgsz", "640"}, {"rect", "true"} or {"lr0", "0.002"}. docs/settings.md lists them.
using Settings = std::vector<std::pair<std::string, std::string>>;

struct BatchReport {
  /// Both count from 1.
  int epoch = 0, batch = 0;
  int batches_per_epoch = 0;
  /// The mean over the epoch so far. It is empty at first, since losses are read one batch late.
  NamedValues loss;
};

struct EpochReport {
  /// Counts from 1.
  int epoch = 0;
  NamedValues loss;
  /// Empty if the epoch was not validated.
  NamedValues scores;
};

struct TrainResult {
  /// The run's folder, and the best weights in it.
  std::filesystem::path folder, weights;
  int epochs = 0;
  /// Of the best weights.
  NamedValues scores;
  double seconds = 0;
};

/// The callbacks are called on the thread that called `train`. An exception from one ends the run. Until
/// `train` returns, the model itself keeps its earlier weights; to use newer ones, load the file of
/// `on_checkpoint`.
struct TrainHooks {
  std::function<void(const std::filesystem::path& folder)> on_start = {};
  std::function<void(const BatchReport&)> on_batch = {};
  std::function<void(const EpochReport&)> on_epoch = {};
  /// Called when a file of weights is on disk.
  std::function<void(const std::filesystem::path& weights)> on_checkpoint = {};
  std::function<void(const TrainResult&)> on_end = {};
  /// On a request from any thread, the run saves after the next optimiser step, and `train` throws.
  std::stop_token stop = {};
};

struct ValOptions {
  /// A data.yaml. By default, the data of the last `train`, read as that read it.
  std::filesystem::path data = {};
  /// "train", "val" or "test".
  std::string split = "val";
  /// The longer side. By default, the size of validation in training.
  std::optional<int> image_size = {};
  /// Scores do not depend on it. By default, what is quickest on the device.
  std::optional<int> batch_size = {};
  /// The thresholds of NMS. The defaults are those of `yoke val`.
  std::optional<float> confidence = {}, iou = {};
  /// Treats all labels and detections as one class.
  bool single_class = false;
  /// Where to write a numbered folder with the report and pictures. By default nothing is written.
  std::filesystem::path project = {};
  /// Uses the one-to-one head of YOLO26 or YOLOv10, which needs no NMS.
  bool nms_free = false;
  /// As --tile: the side of a tile, or 0 for whole images. By default, as the weights were trained.
  std::optional<int> tile = {};
};

struct ValResult {
  int64_t images = 0;
  NamedValues scores;
  /// By class number, for the classes that have labels in the split.
  std::map<int, NamedValues> class_scores;
  /// Empty without a project.
  std::filesystem::path folder;
};

enum class ChannelOrder { rgb, bgr, rgba, bgra, grey };

enum class SampleType { u8, u16, i16, f32, f64 };

/// Pixels in the caller's memory, with their channels interleaved and the top row first. An RGB model takes
/// one byte for each channel, and ignores alpha.
struct Image {
  const void* pixels = nullptr;
  int width = 0, height = 0;
  /// Bytes from the start of one row to the next. Zero means that the rows have no gaps.
  size_t stride = 0;
  ChannelOrder order = ChannelOrder::rgb;
  /// For a model that was trained with `channels`: their number, in the order of the training images' files.
  /// Zero means as many as `order` has.
  int channels = 0;
  /// Such a model takes the values unscaled, as its training images have them.
  SampleType type = SampleType::u8;
};

/// The defaults are those of `yoke detect`.
struct PredictOptions {
  /// The longer side that images are scaled to. By default, the size of validation in training.
  std::optional<int> image_size = {};
  /// The lowest score kept, and the IoU above which NMS drops a box.
  std::optional<float> confidence = {}, iou = {};
  /// In one image.
  std::optional<int> max_detections = {};
  /// Keeps only these class numbers, unless it is empty.
  std::vector<int> classes = {};
  /// Whether boxes of different classes suppress each other.
  bool agnostic = false;
  /// Computes masks at the image's own resolution, instead of at that of the network's input.
  bool retina_masks = false;
  /// Uses the one-to-one head of YOLO26 or YOLOv10, which needs no NMS.
  bool nms_free = false;
  /// As in `ValOptions`.
  std::optional<int> tile = {};
};

struct Point {
  double x = 0, y = 0;

  bool operator==(const Point&) const = default;
};

struct Keypoint {
  double x = 0, y = 0;
  /// That the point is visible.
  float confidence = 0;

  bool operator==(const Keypoint&) const = default;
};

struct RotatedBox {
  /// The centre and the sides.
  double x = 0, y = 0, width = 0, height = 0;
  /// The direction of the width, in radians from the x axis towards the y axis.
  double angle = 0;

  bool operator==(const RotatedBox&) const = default;
};

/// An object, or for a classifier one of the image's likeliest classes. All places are in the image's own
/// pixels.
struct Detection {
  /// A position in `Model::names`.
  int class_id = 0;
  float confidence = 0;
  /// The upright box around the object. A classifier leaves it zero.
  double left = 0, top = 0, right = 0, bottom = 0;
  /// From a model of rotated boxes.
  std::optional<RotatedBox> rotated = {};
  /// From a segmentation model: the outline of each piece of the mask.
  std::vector<std::vector<Point>> polygons = {};
  /// From a pose model.
  std::vector<Keypoint> keypoints = {};
  /// From a `Tracker`, which counts from 1. It is 0 otherwise.
  int64_t id = 0;

  bool operator==(const Detection&) const = default;
};

/// Those of one image, the most confident first.
using Detections = std::vector<Detection>;

/// Only `half` applies to a .pt or .safetensors file.
struct ExportOptions {
  /// Stores float16.
  bool half = false;
  /// Either fixes the shape of the ONNX input. By default it takes any batch and size.
  std::optional<int> image_size = {}, batch_size = {};
  /// From 12, which is the default, to 20.
  std::optional<int> opset = {};
  /// Ends the graph with NMS, as `yoke export --nms` does.
  bool nms = false;
  /// Ends it with the best detections of the one-to-one head instead, as `yoke export --nms-free` does.
  bool nms_free = false;
};

/// Row-major, in PyTorch's order of dimensions.
struct Tensor {
  std::vector<int64_t> shape;
  std::vector<float> values;

  bool operator==(const Tensor&) const = default;
};

class Model {
 public:
  /// `source` is a file of weights (.safetensors, .pt or .weights), a model file (.yaml or .cfg), or a
  /// built-in name such as "yolo11n". The last two have no weights until they are trained. Later calls read
  /// the file again, so it must stay in place.
  static Model load(const std::string& source, LoadOptions options = {});

  Model(Model&& other) noexcept;
  Model& operator=(Model&& other) noexcept;
  ~Model();

  /// Trains as `yoke train` does, on one device, starting from the model's weights if it has any. The run's
  /// best weights then become the model's. With {"resume", FILE}, that run goes on instead.
  TrainResult train(const Settings& settings, const TrainHooks& hooks = {});
  /// Scores the weights on a dataset, as `yoke val` does.
  ValResult val(const ValOptions& options = {});
  /// Finds what `yoke detect` finds in a file of these pixels. The first call at each proportion of image
  /// plans the network, and later calls reuse the plan.
  Detections predict(const Image& image, const PredictOptions& options = {});
  std::vector<Detections> predict(std::span<const Image> images, const PredictOptions& options = {});
  /// Writes FILE.onnx, FILE.pt or FILE.safetensors, as `yoke export` does.
  void export_to(const std::filesystem::path& file, const ExportOptions& options = {});

  /// The classes' names.
  std::vector<std::string> names();
  /// The weights and batch-norm statistics, under the names that the family's Python package gives them.
  std::map<std::string, Tensor> state_dict();

 private:
  class Implementation;
  explicit Model(std::unique_ptr<Implementation> implementation);

  std::unique_ptr<Implementation> implementation_;
};

/// The keys and defaults of Ultralytics' bytetrack.yaml, which docs/tracking.md describes.
struct TrackerOptions {
  double track_high_thresh = 0.25, track_low_thresh = 0.1, new_track_thresh = 0.25;
  int track_buffer = 30;
  double match_thresh = 0.8;
  bool fuse_score = true;
};

/// Follows the objects of one video with ByteTrack, as `yoke track` does. One thread at a time may use it.
///
///   yoke::api::Tracker tracker;
///   for (const yoke::api::Image& frame : video) {
///     for (const auto& found : tracker.update(model.predict(frame, {.confidence = 0.1F}))) use(found.id);
///   }
class Tracker {
 public:
  explicit Tracker(const TrackerOptions& options = {});
  Tracker(Tracker&& other) noexcept;
  Tracker& operator=(Tracker&& other) noexcept;
  ~Tracker();

  /// Takes the next frame's detections, from any detector, with scores down to `track_low_thresh`. Returns
  /// those that belong to a track, unchanged but for their `id`.
  Detections update(Detections detections);
  /// Starts another video, whose ids count from 1 again.
  void reset();

 private:
  class Implementation;
  std::unique_ptr<Implementation> implementation_;
};

}  // namespace yoke::api
