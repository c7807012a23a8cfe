#pragma once

#include <memory>
#include <optional>

#include "train/detect/nms.h"
#include "train/weights/checkpoint.h"

namespace yoke {

struct PredictorOptions {
  /// Several are an ensemble, whose predictions go through NMS together.
  std::vector<fs::path> weights;
  NmsSettings nms = {};
  /// For weights that do not hold their model.
  ModelChoice model = {};
  /// Also predicts at two smaller scales, one of them mirrored.
  bool augment = false;
  std::optional<DType> precision = {};
  std::optional<size_t> memory_limit = {};
};

/// Rows of centre, size, objectness and class probabilities, in the pixels of the network's input.
using Candidates = std::vector<float>;

/// Runs trained weights, folded for inference, on images of any shape. Each shape is planned at its first
/// use.
class Predictor {
 public:
  Predictor(PredictorOptions options, Device& device);
  ~Predictor();

  const Device& device() const { return executor_.device(); }
  const std::vector<std::string>& names() const;
  /// The side that the weights were validated at.
  int image_size() const;
  /// Image sides must be multiples of this.
  int size_step() const;
  /// Rounds a side up to a multiple of that, and says so.
  int usable_size(int size) const;

  /// For each image of `pixels`, which are RGB in NHWC.
  std::vector<Candidates> predict(const BatchShape& shape, std::span<const uint8_t> pixels);
  /// Any thread may call this at any time.
  std::vector<Detection> suppress(const Candidates& candidates) const;

 private:
  struct Network;
  struct View;

  const Network& coarsest() const;
  /// Null if it does not fit the budget.
  const Program* program(Network& network, const BatchShape& shape);
  void add_view(Network& network, const View& view, const BatchShape& shape, std::span<const uint8_t> pixels,
                std::span<Candidates> results);

  PredictorOptions options_;
  std::vector<std::unique_ptr<Network>> networks_;
  Executor executor_;
  /// What the budget leaves for the arena.
  size_t arena_limit_;
  size_t upload_bytes_ = 0;
};

}  // namespace yoke
