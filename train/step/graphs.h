// The graphs that a training run executes. They find their state by name: each of the model's entries under
// its own, and the rest under those of `state_names`.
#pragma once

#include "graph/model.h"
#include "ops/optimizer/op.h"

namespace yoke {

namespace state_names {
/// Put before an entry's name, this names the entry's gradient.
inline const std::string gradient_of = "gradient/";
/// The flat buffers, each laid out by `StateLayout`. `ema` is the exponential moving average of `weights`.
inline const std::string weights = "weights", ema = "ema", gradient = "gradient", velocity = "velocity";
/// The 16-bit copy of the filters, which mixed precision computes with.
inline const std::string half_weights = "half weights";
/// The rows of `weights` that hold the batch norms' running statistics.
inline const std::string statistics = "statistics";
/// The state of dynamic loss scaling (see OptimizerStep), and the scale within it.
inline const std::string scaler = "scaler", loss_scale = "loss scale";
/// MuSGD's, for each row of the gradient.
inline const std::string rate_boosts = "rate boosts";
}  // namespace state_names

/// Forward pass, loss and backward pass. It adds to the gradient, and outputs the terms of the "loss". If
/// ranks share the batch, it all-reduces each bucket of the gradient as soon as that bucket is complete.
Graph gradient_graph(const Model& model, const LossSettings& loss, const BatchShape& shape,
                     const TargetCapacity& capacity, const BatchShare& share = {});

/// For validation. It outputs the "loss", each image's "candidates" with a confidence above `min_confidence`,
/// their "counts", and any "prototypes".
Graph prediction_graph(const Model& model, LossSettings loss, const BatchShape& shape,
                       const TargetCapacity& capacity, double min_confidence);

struct UpdateRule {
  Optimizer method = Optimizer::sgd;
  double weight_decay = 0;
  /// Zero for no clipping.
  double max_gradient_norm = 0;
  /// What the names of the head's parameters start with.
  std::string head_prefix = {};
  /// This rank, if the ranks' devices are of several kinds. Those round MuSGD's matrix products differently,
  /// so all ranks take the result of rank 0.
  std::optional<int> rank_among_unlike = {};

  static UpdateRule of(const Model& model, Optimizer method, double weight_decay);
};

/// One optimiser step, with the learning rates and momentum of the input "settings". It also updates the EMA
/// and the half weights, and clears the gradient.
Graph update_graph(const StateLayout& layout, DType dtype, const UpdateRule& rule);

/// Refreshes the half weights from the buffer that is bound as "weights".
Graph cast_weights_graph(const Model& model);

/// Replaces the running statistics by their mean over the ranks.
Graph average_statistics_graph(const Model& model, int ranks);

TensorType velocity_type(const StateLayout& layout, DType dtype, Optimizer method);
TensorType statistics_type(const Model& model);
TensorType half_weights_type(const Model& model);

}  // namespace yoke
