#pragma once

#include <string>
#include <vector>

#include "api/research/profile.h"
#include "engine/session.h"
#include "train/config/config.h"

namespace yoke {

struct BenchmarkOptions {
  TrainConfig config;
  int steps = 10;
  bool profile = false;
  /// Times the folded forward pass in place of a training step.
  bool inference = false;
};

struct BenchmarkResult {
  /// The median of forward, loss, backward and update, on a batch of noise with boxes.
  double seconds_per_step = 0;
  int batch_size = 0, image_size = 0;
  int64_t parameters = 0;
  DType dtype = DType::f32;
  double flops = 0;
  size_t planned_bytes = 0, peak_bytes = 0;
  std::vector<NodeCost> profile;
};

BenchmarkResult benchmark(const BenchmarkOptions& options, Session& session);

}  // namespace yoke
