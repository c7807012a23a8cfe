// Everything that a user can ask of a training run.
//
//   TrainConfig config;
//   config.model = "yolo11n";
//   set(config, "epochs", "50");   // By name, with the command's checks: see settings.h.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/io/yaml_file.h"
#include "graph/families/dialect.h"
#include "infer/run_folder.h"
#include "ops/optimizer/op.h"

namespace yoke {

constexpr int max_image_size = 8192;
constexpr int max_batch_size = 4096;

enum class ImageCaching { automatic, ram, disk, none };

/// Each member has a row in the table of settings (table.cpp), whose help text explains it. An optional that
/// is empty leaves the choice to the model's family or to the device.
struct TrainConfig {
  /// A model file's path or built-in name, and a path. One of the two may be empty.
  std::string model, weights;
  const Dialect* dialect = nullptr;
  /// Whether `weights` keep their classes, and a side branch learns the dataset's.
  bool adds_classes = false;
  /// The last.safetensors to go on from. An empty path stands for the project's latest.
  std::optional<fs::path> resume;

  fs::path data;
  /// The split that is validated on.
  std::string validation_split = "val";
  /// Numbers or names. If there are any, the labels of other classes are left out.
  std::vector<std::string> classes;
  /// Of the training, validation and test images: a share if at most 1, and else a count.
  std::array<double, 3> fraction{1, 1, 1};
  /// The longer side.
  int image_size = 640;
  /// The width and height of samples that are not square, or zeros.
  std::pair<int, int> image_shape{};
  /// By default, `image_size`.
  std::optional<int> validation_size;
  /// The side of a tile in the images' own pixels, or 0 for whole images. By default, that of the weights.
  std::optional<int> tile;
  /// The smallest and largest size: in pixels or, if at most 4, as multiples of `image_size`.
  std::optional<std::pair<double, double>> multi_scale;
  /// Another way to give those: how far sizes may lie from `image_size`, as a fraction of it.
  double size_variation = 0;
  bool rectangular = false, image_weights = false, quad = false, single_class = false;
  ImageCaching image_caching = ImageCaching::automatic;
  /// Negative for the default, which depends on the device.
  int workers = -1;

  int epochs = 300, patience = 0;
  /// Over all ranks; -1 for the largest that fits.
  int batch_size = 16;
  /// How much of the memory a batch of -1 may fill.
  double batch_memory_share = 1;
  int nominal_batch_size = 64;
  std::optional<NamedText> hyperparameter_file;
  /// Single hyperparameters, by name, which replace those of the file.
  std::map<std::string, std::string> hyperparameter_overrides;
  std::optional<Optimizer> optimizer;
  std::optional<bool> cosine_schedule;
  std::optional<double> label_smoothing;
  std::optional<int> close_mosaic;
  /// The layers that are not trained. One number alone stands for that many layers from the first.
  std::vector<int> frozen;
  /// Parts of layers that are not trained either, such as "23.cv2".
  std::vector<std::string> frozen_modules;
  /// Whether a class takes the starting weights of the class with its name, and not those in its place.
  bool remaps_classes = true;
  /// Whether the head may fit nothing to the training boxes; see `FitRequest`.
  bool keeps_priors = false;
  uint64_t seed = 0;
  /// If above zero, the run is a search for hyperparameters, which trains this many times.
  int generations = 0;

  /// The family whose thresholds and metric validation follows. Null for the model's own.
  const Dialect* scoring_family = nullptr;
  /// Of validation's NMS.
  std::optional<double> confidence, iou;
  std::optional<int> max_detections;
  bool agnostic_nms = false;
  /// Whether validation scores the one-to-one head.
  bool nms_free = false;

  fs::path project = "runs/train";
  std::string name = "exp";
  bool exist_ok = false;
  bool validate_last_only = false, save_last_only = false, skips_plots = false;
  int save_period = 0;

  /// Training does not act on these five. The caller opens its Session by them, and a checkpoint stores them
  /// for --resume.
  std::string device;
  int threads = 0, processes = 0;
  bool autotune = false;
  double hang_timeout = 120;

  std::optional<DType> precision;
  std::optional<size_t> memory_limit;
  bool cuda_graphs = true, sync_batch_norm = false;

  /// The names of the settings that `set` has set. --resume restores the others from the checkpoint.
  std::set<std::string, std::less<>> given;

  RunLocation location() const { return {project, name, exist_ok}; }
};

}  // namespace yoke
