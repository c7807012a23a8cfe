// Runs trained weights on images.
//
//   Predictor predictor({.weights = {"best.safetensors"}}, device);
//   const std::vector<cv::Mat> photos{read_image("street.jpg")};
//   const Instances found = predictor.predict(photos)[0];
#pragma once

#include <memory>
#include <optional>

#include "data/letterbox.h"
#include "data/read/image_facts.h"
#include "data/tile.h"
#include "graph/weights/checkpoint.h"
#include "tasks/task.h"

namespace yoke {

struct AugmentedView;

struct PredictorOptions {
  /// Several are an ensemble, whose predictions go through NMS together.
  std::vector<fs::path> weights;
  NmsRequest nms = {};
  /// For weights that do not hold their model.
  ModelChoice model = {};
  /// Also predicts at two smaller scales, one of them mirrored.
  bool augment = false;
  /// Without one, the predictor uses float32. api/precision.h chooses the fastest that a device gets right.
  std::optional<DType> precision = {};
  std::optional<size_t> memory_limit = {};
  /// Whether the thresholds that `nms` leaves open are those of validation, and not those of `detect`.
  bool is_scoring = false;
  /// The family whose thresholds and metric apply. Null for that of the first weights.
  const Dialect* family = nullptr;
  /// The first weights, if the caller has read them already.
  std::shared_ptr<const Checkpoint> checkpoint = {};
  /// The side of a tile, or 0 for whole images. By default, as the weights were trained.
  std::optional<int> tile = {};
};

/// The weights are folded for inference once. Each input shape is planned at its first use.
class Predictor {
 public:
  Predictor(PredictorOptions options, Device& device);
  ~Predictor();

  const Device& device() const { return executor_.device(); }
  /// An ensemble has the classes of its first weights, and then any that only the others have.
  const std::vector<std::string>& names() const { return names_; }
  /// How many of the first names the weights had before --add-classes gave them more.
  int own_classes() const;
  /// As `PredictorOptions::augment` from now on, if the task and the head allow it.
  void augment_if_possible() { options_.augment |= task_->merges_views() && !options_.model.nms_free; }
  /// From now on each class is reported under its number in `ids`, or dropped if that is -1.
  void renumber(std::span<const int> ids);
  const Task& task() const { return *task_; }
  bool has_masks() const;
  const Protocol& protocol() const { return protocol_; }
  const NmsSettings& nms() const { return nms_; }
  /// For the calls that follow. Its `classes` replace any renumbering.
  void set_nms(const NmsRequest& request);
  /// How the weights expect 16-bit images to be read.
  const std::optional<PixelRange>& pixel_range() const;
  /// Empty if the weights take RGB.
  const ChannelRanges& channel_ranges() const { return channel_ranges_; }
  /// Of a batch of so many inputs of that size, in the pixels that the weights take.
  BatchShape input_shape(int images, cv::Size size) const {
    return {images, size.height, size.width, static_cast<int>(channel_ranges_.size())};
  }
  /// The side that the weights were validated at.
  int image_size() const;
  /// Image sides must be multiples of this.
  int size_step() const;
  /// Rounds a side up to a multiple of that, and says so.
  int usable_size(int size) const;

  /// Whether the caller's memory counts against a --memory-limit too, as it does on a CPU.
  bool limits_host() const { return device().is_host() && options_.memory_limit; }
  /// What such a limit leaves beside the process as it is now and the arena for the `largest` image.
  size_t host_room(const BatchShape& largest);
  /// About the most that the candidates and the results of one such image take.
  size_t candidate_bytes(const BatchShape& image) const;
  /// Keeps that much of the room from the arenas of whole batches.
  void set_aside(size_t bytes) { arena_limit_ -= std::min(bytes, arena_limit_); }

  /// How images are tiled, if they are, when the user has `wanted` this input.
  Tiling tiling(std::optional<ImageSize> wanted) const;
  /// The size that images or tiles are fitted into: `wanted` with usable sides, or else that of validation.
  cv::Size input_limit(std::optional<ImageSize> wanted) const;

  /// The objects in each image, in its own pixels. The images have 1, 3 or 4 bytes a pixel, or the channels
  /// of the weights at any depth. They may be of any sizes; each is letterboxed into `input_limit(size)`,
  /// or cut as `tiling(size)` says.
  std::vector<Instances> predict(std::span<const cv::Mat> images, std::optional<ImageSize> size = {},
                                 ChannelOrder order = ChannelOrder::bgr);

  // The two halves of `predict`, for callers that letterbox and postprocess on other threads.

  /// Runs the network on `pixels`, which are in NHWC and of an `input_shape`, and returns each image's
  /// candidates.
  std::vector<Candidates> run(const BatchShape& shape, std::span<const uint8_t> pixels);
  /// Threads may call it at once, and while the network runs.
  Instances postprocess(const Candidates& candidates, const Letterbox& letterbox) const;

 private:
  struct Network;

  Network& load_network(const fs::path& path, DType dtype);
  /// Matches the network's classes with those of the networks before it.
  void join_ensemble(Network& network, const fs::path& path);
  const Network& coarsest() const;
  /// Refuses a single image that does not fit `room`.
  Plan plan_for(const Network& network, const BatchShape& shape, size_t room) const;
  void drop_programs();
  /// Plans a shape at its first use. Returns null if the batch does not fit the budget.
  const Program* program(Network& network, const BatchShape& shape);
  /// Runs one network on one view of a batch.
  void add_view(Network& network, const AugmentedView& view, const BatchShape& shape,
                std::span<const uint8_t> pixels, std::span<Candidates> results);
  void collect_candidates(const Network& network, const HeadOutput& head, const AugmentedView& view,
                          const Program& finished, const BatchShape& shape,
                          std::span<Candidates> results) const;

  PredictorOptions options_;
  Protocol protocol_;
  NmsSettings nms_;
  std::vector<std::unique_ptr<Network>> networks_;
  std::vector<std::string> names_;
  ChannelRanges channel_ranges_;
  const Task* task_ = nullptr;
  Executor executor_;
  /// What the budget leaves for the arena.
  size_t arena_limit_;
  size_t upload_bytes_ = 0;
};

}  // namespace yoke
