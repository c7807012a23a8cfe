#pragma once

#include <opencv2/core/mat.hpp>

#include <functional>
#include <vector>

#include "data/batch.h"
#include "engine/threads.h"

namespace yoke {

/// Renders batches on worker threads while an earlier one is in use.
class Loader {
 public:
  /// Fills the image and returns its labels.
  using Render = std::function<Instances(int example, cv::Mat& image)>;

  /// Takes all its memory now: a batch of up to `batch_bytes` for use, and `prefetch` more to render into.
  Loader(const ThreadPool& workers, size_t batch_bytes, int prefetch = 1);
  /// The `prefetch` at which no worker idles while another finishes a batch's slowest sample.
  static int prefetch_for(const ThreadPool& workers, int batch_size);
  /// With what the workers hold while they render images of `side`.
  static size_t memory_needed(size_t batch_bytes, int workers, int side, int stack_channels = 0);

  const ThreadPool& workers() const { return workers_; }
  /// Calls `use` with each batch, in order, until it returns false.
  void for_each(const std::vector<BatchRequest>& requests, const Render& render,
                const std::function<bool(const BatchRequest&, const Batch&)>& use);
  /// How long the latest `for_each` has waited for batches, apart from its first.
  double seconds_waited() const { return seconds_waited_; }

 private:
  void fill(const BatchRequest& request, const Render& render, Batch& batch) const;

  const ThreadPool& workers_;
  std::vector<Batch> batches_;
  double seconds_waited_ = 0;
};

}  // namespace yoke
