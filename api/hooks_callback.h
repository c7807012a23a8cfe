// Shows a training run to the TrainHooks of the public header.
#pragma once

#include <exception>

#include "api/yoke.h"
#include "train/callback.h"

namespace yoke::api {

NamedValues named_values(const MetricValues& scores);
TrainResult train_result(const TrainSummary& summary);

class HooksCallback final : public TrainCallback {
 public:
  explicit HooksCallback(const TrainHooks& hooks) : hooks_(hooks) {}

  /// What a hook has thrown, if anything. It must reach the caller as it is, and not as an Error.
  const std::exception_ptr& thrown() const { return thrown_; }

  void on_start(const StartEvent& event) override;
  void on_batch(const BatchEvent& event) override;
  void on_epoch(const EpochEvent& event) override;
  void on_checkpoint(const CheckpointEvent& event) override;
  void on_end(const EndEvent& event) override;

 private:
  template <class Argument>
  void call(const std::function<void(const Argument&)>& hook, const Argument& argument);

  const TrainHooks& hooks_;
  std::exception_ptr thrown_;
};

}  // namespace yoke::api
