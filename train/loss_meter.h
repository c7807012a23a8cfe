#pragma once

#include <cmath>
#include <deque>

#include "train/step/runner.h"

namespace yoke {

/// Adds up one rank's losses. Each is read one batch late, so that a GPU always has work queued.
class LossMeter {
 public:
  /// Each term summed over the batches whose loss was finite, and then the number of those batches.
  /// Checkpoints store this list.
  using Sums = std::vector<double>;

  static Sums zero_sums(const Head& head) { return Sums(head.loss_terms().size() + 1); }
  /// The mean loss of a batch, from the total of all ranks' sums. From one rank's sums it is an estimate.
  static LossTerms mean(const Sums& sums, int ranks) {
    const double batches = sums.back() / ranks;
    LossTerms terms(sums.begin(), sums.end() - 1);
    for (double& term : terms) term /= batches;
    return terms;
  }

  explicit LossMeter(Sums start) : sums_(std::move(start)) {}

  void add(std::function<LossTerms()> loss) {
    pending_.push_back(std::move(loss));
    read(1);
  }
  /// Waits for all but the last `left_pending` losses.
  void read(size_t left_pending) {
    for (; pending_.size() > left_pending; pending_.pop_front()) {
      const LossTerms loss = pending_.front()();
      if (!std::isfinite(total_of(loss))) {
        saw_non_finite_ = true;
        continue;
      }
      for (size_t i = 0; i < loss.size(); ++i) sums_.at(i) += loss[i];
      sums_.back() += 1;
    }
  }
  const Sums& sums() const { return sums_; }
  bool has_batches() const { return sums_.back() > 0; }
  /// Whether a loss that was read since the last call was not finite.
  bool take_non_finite() { return std::exchange(saw_non_finite_, false); }

 private:
  std::deque<std::function<LossTerms()>> pending_;
  Sums sums_;
  bool saw_non_finite_ = false;
};

}  // namespace yoke
