// The graphs that a run executes. Their state is the model's entries by name, and the names here.
#pragma once

#include "graph/model.h"
#include "ops/optimizer/op.h"

namespace yoke {

namespace state_names {
/// Before an entry's name: its gradient.
inline const std::string gradient_of = "gradient/";
/// The whole flat buffers.
inline const std::string weights = "weights", average = "average", gradient = "gradient",
                         velocity = "velocity", narrow = "narrow";
/// The running moments in the "weights".
inline const std::string statistics = "statistics";
/// OptimizerStep's, and its first element.
inline const std::string scaler = "scaler", loss_scale = "loss scale";
}  // namespace state_names

/// Forward, loss and backward: adds to the gradients, and outputs the terms of the "loss". If the batch
/// is shared, each bucket of the gradient is summed over the ranks as soon as it is complete.
Graph gradient_graph(const Model& model, const LossSettings& loss, const BatchShape& shape,
                     const TargetCapacity& capacity, const BatchShare& share = {});

/// Outputs the "candidates" with a confidence above `min_confidence`, their "counts", and the "loss".
Graph prediction_graph(const Model& model, LossSettings loss, const BatchShape& shape,
                       const TargetCapacity& capacity, double min_confidence);

/// One optimiser step, by the input "settings".
Graph update_graph(const Model& model, double weight_decay, Optimizer method);
TensorType velocity_type(const Model& model, Optimizer method);

/// Refreshes the 16-bit copy of the filters from the "weights".
Graph narrowing_graph(const Model& model);

/// Replaces the running moments by their mean over the ranks.
Graph averaging_graph(const Model& model, int ranks);
TensorType statistics_type(const Model& model);

TensorType narrow_type(const Model& model);

}  // namespace yoke
