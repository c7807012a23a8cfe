#pragma once

#include "engine/process_group.h"
#include "train/step/runner.h"

namespace yoke {

/// A run of a search has diverged. All ranks throw it together.
struct Diverged : std::exception {};

/// Tells a run that has diverged from one that has met a few bad batches. The optimiser drops a step whose
/// gradient is not finite, so bad batches do no harm unless they keep coming.
class DivergenceGuard {
 public:
  DivergenceGuard(Runner& runner, DType precision, ProcessGroup& group);

  void note_step() { ++steps_in_epoch_; }
  /// After each step, and at the end of an epoch: whether any rank's loss since the last call was not finite.
  void note_losses(bool were_finite);
  /// For a loss that is read only after the epoch's last call of `note_losses`.
  void note_late_bad_loss();
  /// Counts the steps that the epoch has dropped, and warns of them.
  void finish_epoch();

  bool was_last_loss_finite() const { return bad_losses_in_a_row_ == 0; }
  bool have_losses_diverged() const;
  bool have_gradients_diverged() const;

  /// All ranks call this together. It ends the job if their weights differ.
  bool are_weights_finite() const;
  /// The first node whose result on this batch is not finite on some rank; empty if there is none. All ranks
  /// call this together.
  std::string first_bad_node(const Batch& own, const BatchShape& whole) const;
  /// Ends the job with advice. `epoch` counts from 1, and `node` may be empty.
  [[noreturn]] void end_job(int epoch, const std::string& node) const;

 private:
  Runner& runner_;
  DType precision_;
  ProcessGroup& group_;
  int bad_losses_in_a_row_ = 0;
  int64_t steps_in_epoch_ = 0;
  int64_t dropped_before_epoch_;
  /// The steps of the latest epochs in which every step was dropped.
  int64_t dropped_in_a_row_ = 0;
};

}  // namespace yoke
