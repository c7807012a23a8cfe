// A Runner's weights and optimiser state: loading them, saving them, and binding them to the graphs' names.

#include <algorithm>
#include <cmath>

#include "engine/io/files.h"
#include "train/step/buckets.h"
#include "train/step/graphs.h"
#include "train/step/runner.h"

namespace yoke {
namespace {

/// Large enough that small float16 gradients do not vanish. The first few steps lower it until none
/// overflows.
constexpr double first_loss_scale = 65536;

constexpr const char* saved_weights = "training/weights/";
constexpr const char* saved_scaler = "training/scaler";

}  // namespace

void Runner::load(const StateDict& start) {
  model_.layout().load(start, ema_);
  half_weights_are_trained_.reset();
  if (!training_) return;
  model_.layout().load(start, training_->weights);
  start_optimizer(start);
}

void Runner::start_optimizer(const StateDict& start) {
  training().gradient.clear();
  training().velocity.clear();
  load_scaler({});
  if (start.contains(saved_scaler)) restore(lazily(start));
}

void Runner::restore(const LazyTensors& saved) {
  require(saved.contains(saved_scaler), "the weights lack {}", saved_scaler);
  model_.layout().load(saved, training().weights, saved_weights);
  for (size_t i = 0; i < training().moments().size(); ++i)
    model_.layout().load(saved, training().moments()[i], training().saved_prefix(i));
  load_scaler(saved.at(saved_scaler).fetch().to_doubles());
  half_weights_are_trained_.reset();
}

void Runner::load_scaler(std::vector<double> scaler) const {
  // Format 1 has no count of the steps taken, which SGD does not need.
  scaler.resize(OptimizerStep::scaler_count);
  double& scale = scaler.at(OptimizerStep::loss_scale);
  if (model_.dtype() != DType::f16) {
    scale = 1;
  } else if (scale <= 1) {
    scale = first_loss_scale;
  }
  training().scaler.upload(HostTensor(training().scaler.type(), scaler));
}

LazyTensors Runner::training_state() const {
  LazyTensors state = model_.layout().save(training().weights, saved_weights);
  for (size_t i = 0; i < training().moments().size(); ++i)
    state.merge(model_.layout().save(training().moments()[i], training().saved_prefix(i)));
  state[saved_scaler] = {training().scaler.type(),
                         [scaler = training().scaler] { return scaler.download(); }};
  return state;
}

const char* Runner::Training::saved_prefix(size_t moment) const {
  if (moment == 0) return "training/velocity/";
  return rate_boosts ? "training/muon/" : "training/square/";
}

std::vector<DeviceTensor> Runner::Training::moments() const {
  std::vector<DeviceTensor> buffers;
  for (int64_t first = 0; first < velocity.type().elements(); first += gradient.type().elements()) {
    buffers.push_back(velocity.subtensor(first, gradient.type().shape));
  }
  return buffers;
}

const Runner::Training& Runner::training() const {
  if (!training_) throw std::logic_error("this run was planned without training");
  return *training_;
}

Bindings Runner::bindings(bool for_training) const {
  const DeviceTensor& weights = for_training ? training().weights : ema_;
  Bindings bound{{state_names::weights, weights}};
  model_.layout().bind(weights, "", bound);
  if (half_weights_) {
    model_.layout().bind(*half_weights_, "", bound);
    bound.emplace(state_names::half_weights, *half_weights_);
  }
  if (for_training) {
    model_.layout().bind(training().gradient, state_names::gradient_of, bound);
    bound.insert({{state_names::ema, ema_},
                  {state_names::gradient, training().gradient},
                  {state_names::velocity, training().velocity},
                  {state_names::scaler, training().scaler},
                  {state_names::loss_scale, training().scaler.subtensor(OptimizerStep::loss_scale, {1})}});
    if (const auto& boosts = training().rate_boosts) bound.emplace(state_names::rate_boosts, *boosts);
    const auto bind_rows = [&](const std::string& name, const DeviceTensor& flat, int64_t first,
                               int64_t rows) {
      bound.emplace(name, flat.subtensor(first * StateLayout::row_width, {rows, StateLayout::row_width}));
    };
    for (const Bucket& bucket : gradient_buckets(model_.layout())) {
      bind_rows(bucket.name, training().gradient, bucket.first_row, bucket.rows);
    }
    bind_rows(state_names::statistics, weights, model_.layout().rows_through(Role::frozen),
              statistics_type(model_).rows());
  }
  return bound;
}

Runner::Inspection Runner::inspect_weights() const {
  constexpr int64_t piece_size = 1 << 17;
  const DeviceTensor& weights = training().weights;
  Inspection result;
  for (int64_t first = 0; first < weights.type().elements(); first += piece_size) {
    const HostTensor piece =
        weights.subtensor(first, {std::min(piece_size, weights.type().elements() - first)}).download();
    result.digest = digest_of(piece.bytes(), result.digest);
    result.is_finite &=
        std::ranges::all_of(piece.to_doubles(), [](double value) { return std::isfinite(value); });
  }
  return result;
}

}  // namespace yoke
