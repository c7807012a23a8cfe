#include "graph/scope.h"

#include "ops/batch_norm/op.h"
#include "ops/conv/op.h"
#include "ops/pixels/op.h"

namespace yoke {
namespace {

constexpr double norm_epsilon = 1e-3;
constexpr double norm_momentum = 0.03;
constexpr int64_t max_filter_elements = int64_t{1} << 30;

Scope::Initial constant(double value) {
  return [value](Random&, int64_t) { return value; };
}

}  // namespace

Scope::Initial uniform_by_fan_in(int64_t fan_in) {
  const double bound = 1 / std::sqrt(static_cast<double>(fan_in));
  return [bound](Random& random, int64_t) { return random.uniform(-bound, bound); };
}

Scope Scope::operator/(const std::string& child) const {
  Scope scope = *this;
  scope.path_ += "." + child;
  return scope;
}

Value Scope::state(const std::string& name, Role role, const Shape& shape, const Shape& device_shape,
                   Initial initial) const {
  const StateEntry& entry = forward_->entries.emplace_back(
      StateEntry{path_ + "." + name, role, shape, device_shape, std::move(initial)});
  // Only filters are read in the activations' precision.
  const TensorType type{role == Role::weight ? dtype_ : real_of(dtype_), device_shape};
  return forward_->state.emplace_back(role == Role::counter ? Value{} : graph_->state(entry.name, type));
}

Value Scope::per_channel(const std::string& name, Role role, Value x, const Shape& shape,
                         Initial initial) const {
  return state(name, role, shape, {x.channels()}, std::move(initial));
}

Value Scope::convolution(Value x, int64_t channels, const ConvSettings& settings, bool may_pad) const {
  graph_->set_label(path_);
  const int64_t k = settings.kernel;
  const int64_t inputs = x.channels();
  require(static_cast<double>(channels * inputs) * static_cast<double>(k * k) <= max_filter_elements,
          "a filter of {}x{}x{}x{} has over {} weights", channels, inputs, k, k, max_filter_elements);
  // Tensor cores need 16-byte rows.
  const int64_t multiple = size_of(dtype_) == 2 ? 8 : 1;
  if (inputs % multiple != 0) x = emit(PadChannels{round_up(inputs, multiple)}, {x});
  const Shape padded{may_pad ? round_up(channels, multiple) : channels, k, k, x.channels()};
  const Value filter =
      state("weight", Role::weight, {channels, inputs, k, k}, padded, uniform_by_fan_in(inputs * k * k));
  return emit(Conv{settings.stride, settings.padding.value_or(settings.kernel / 2)}, {x, filter});
}

Value Scope::batch_norm(Value x, const Activation& activation) const {
  graph_->set_label(path_);
  const Shape shape{x.channels()};
  // Upstream measures its strides by running a new model on zeros, which leaves the variance at 0.9.
  const BatchNormState norm{per_channel("weight", Role::gain, x, shape, constant(1)),
                            per_channel("bias", Role::bias, x, shape, constant(0)),
                            per_channel("running_mean", Role::statistic, x, shape, constant(0)),
                            per_channel("running_var", Role::statistic, x, shape, constant(0.9))};
  state("num_batches_tracked", Role::counter, {}, {}, constant(0));
  return yoke::batch_norm(x, norm, {activation, norm_epsilon, training_, forward_->share}, norm_momentum);
}

Value Scope::conv(Value x, int64_t channels, const ConvSettings& settings) const {
  const Value filtered = (*this / "conv").convolution(x, channels, settings);
  return (*this / "bn").batch_norm(filtered, settings.activation.value_or(file_->activation));
}

}  // namespace yoke
