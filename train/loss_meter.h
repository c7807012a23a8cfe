#pragma once

#include <cmath>
#include <deque>

#include "train/step/runner.h"

namespace yoke {

/// Adds up one rank's share of the losses. Each is read one batch late, so that a GPU always has work queued.
class LossMeter {
 public:
  /// The three parts summed over the batches whose loss was finite, and how many those are.
  using Sums = std::vector<double>;

  explicit LossMeter(Sums start) : sums_(std::move(start)) {}

  void add(std::function<LossParts()> loss) {
    pending_.push_back(std::move(loss));
    read(1);
  }
  void read(size_t left_pending) {
    for (; pending_.size() > left_pending; pending_.pop_front()) {
      const LossParts loss = pending_.front()();
      if (!std::isfinite(loss[0] + loss[1] + loss[2])) {
        saw_non_finite_ = true;
        continue;
      }
      for (size_t i = 0; i < loss.size(); ++i) sums_[i] += loss.at(i);
      sums_[3] += 1;
    }
  }
  const Sums& sums() const { return sums_; }
  /// Whether a loss that was read since the last call was not finite.
  bool take_non_finite() { return std::exchange(saw_non_finite_, false); }

  /// From one rank's sums, an estimate; from the total of all ranks', the mean loss of a batch.
  static LossParts mean(const Sums& sums, int ranks) {
    const double batches = sums[3] / ranks;
    return {sums[0] / batches, sums[1] / batches, sums[2] / batches};
  }

 private:
  std::deque<std::function<LossParts()>> pending_;
  Sums sums_;
  bool saw_non_finite_ = false;
};

}  // namespace yoke
