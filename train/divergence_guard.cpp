#include "train/divergence_guard.h"

#include <algorithm>

#include "engine/io/log.h"

namespace yoke {
namespace {

/// So many steps in a row with a loss that is not finite count as divergence.
constexpr int lasting_bad_losses = 8;
/// The same for gradients. It is higher, since float16 drops steps while it looks for its loss scale.
constexpr int lasting_bad_gradients = 32;

}  // namespace

DivergenceGuard::DivergenceGuard(Runner& runner, DType precision, ProcessGroup& group)
    : runner_(runner), precision_(precision), group_(group), dropped_before_epoch_(runner.dropped_steps()) {}

void DivergenceGuard::note_losses(bool were_finite) {
  bad_losses_in_a_row_ = were_finite ? 0 : bad_losses_in_a_row_ + 1;
}

void DivergenceGuard::note_late_bad_loss() {
  bad_losses_in_a_row_ = std::max(bad_losses_in_a_row_, 1);
}

void DivergenceGuard::finish_epoch() {
  const int64_t dropped = runner_.dropped_steps() - dropped_before_epoch_;
  const bool was_every_step_dropped = dropped == steps_in_epoch_;
  dropped_in_a_row_ = was_every_step_dropped ? dropped_in_a_row_ + dropped : 0;
  dropped_before_epoch_ += dropped;
  steps_in_epoch_ = 0;
  // In float16, dropping steps is the normal way of finding the loss scale.
  if (dropped > 0 && precision_ != DType::f16 && !have_losses_diverged())
    say("Warning: {} steps were dropped, since their gradients were not finite.", dropped);
}

bool DivergenceGuard::have_losses_diverged() const {
  return bad_losses_in_a_row_ >= lasting_bad_losses;
}

bool DivergenceGuard::have_gradients_diverged() const {
  return dropped_in_a_row_ >= lasting_bad_gradients;
}

bool DivergenceGuard::are_weights_finite() const {
  const Runner::Inspection weights = runner_.inspect_weights();
  const std::vector<std::string> digests = group_.all_gather(std::to_string(weights.digest));
  for (int rank = 1; rank < group_.size(); ++rank) {
    if (digests[rank] == digests[0]) continue;
    group_.end(
        {1, fmt::format("the weights of rank {} are no longer those of rank 0, so nothing more was saved; "
                        "its device may be faulty, or of another kind",
                        rank)});
  }
  return weights.is_finite;
}

std::string DivergenceGuard::first_bad_node(const Batch& own, const BatchShape& whole) const {
  for (const std::string& node : group_.all_gather(runner_.find_non_finite(own, whole))) {
    if (!node.empty()) return node;
  }
  return "";
}

void DivergenceGuard::end_job(int epoch, const std::string& node) const {
  group_.end({1, fmt::format(
                     "training has diverged in epoch {}: the loss or its gradient is no longer finite{}. Any "
                     "saved checkpoint is from before that. Lower lr0 in the hyperparameter file{}",
                     epoch, node.empty() ? "" : ", first in " + node,
                     precision_ == DType::f16 ? ", or try --precision fp32" : "")});
}

}  // namespace yoke
