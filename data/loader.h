#pragma once

#include <opencv2/core/mat.hpp>

#include <array>
#include <functional>

#include "data/batch.h"
#include "engine/threads.h"

namespace yoke {

/// Renders each batch on worker threads while the one before it is in use.
class Loader {
 public:
  /// Fills the image and returns its labels.
  using Render = std::function<std::vector<Label>(int example, cv::Mat& image)>;

  /// Takes all its memory now: two batches of up to `batch_bytes`.
  Loader(const ThreadPool& workers, size_t batch_bytes);
  /// With what the workers hold while they render images of `side`.
  static size_t memory_needed(size_t batch_bytes, int workers, int side);

  /// Calls `use` with each batch, in order, until it returns false.
  void for_each(const std::vector<BatchRequest>& requests, const Render& render,
                const std::function<bool(const BatchRequest&, const Batch&)>& use);
  /// How long the latest `for_each` has waited for batches, apart from its first.
  double seconds_waited() const { return seconds_waited_; }

 private:
  void fill(const BatchRequest& request, const Render& render, Batch& batch) const;

  const ThreadPool& workers_;
  std::array<Batch, 2> batches_;
  double seconds_waited_ = 0;
};

}  // namespace yoke
