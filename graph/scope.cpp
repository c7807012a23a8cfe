#include "graph/scope.h"

#include <numeric>

#include "graph/module_tree.h"
#include "ops/arithmetic/op.h"
#include "ops/batch_norm/op.h"
#include "ops/depthwise/op.h"
#include "ops/pixels/op.h"

namespace yoke {
namespace {

constexpr size_t max_entries = 50000;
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
  if (const auto frozen = file_->frozen_modules.find(scope.path_); frozen != file_->frozen_modules.end()) {
    scope.is_frozen_ = true;
    scope.freezes_norms_ |= frozen->second;
  }
  return scope;
}

Scope Scope::layer(int index) const {
  Scope scope = *this / index;
  scope.is_frozen_ = file_->layers[index].is_frozen;
  scope.freezes_norms_ = file_->layers[index].freezes_norms;
  return scope;
}

Activation Scope::activation(const Activation& usual) const {
  const auto listed = file_->activations.find(path_);
  return forward_->activations[path_] = listed != file_->activations.end() ? listed->second : usual;
}

Value Scope::state(const std::string& name, Role role, const Shape& shape, const Shape& device_shape,
                   Initial initial) const {
  require(forward_->entries.size() < max_entries, "the model has over {} tensors", max_entries);
  require(std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies<double>()) <= max_filter_elements,
          "a filter of {} has over {} weights", to_string(shape), max_filter_elements);
  if (is_frozen_ && role < Role::frozen) role = Role::frozen;
  const std::string whole_name = name.empty() ? path_ : path_ + "." + name;
  require(!graph_->sources().contains(whole_name), "two tensors are named {}", whole_name);
  const StateEntry& entry =
      forward_->entries.emplace_back(StateEntry{whole_name, role, shape, device_shape, std::move(initial)});
  const TensorType type{entry.is_filter() ? dtype_ : real_of(dtype_), device_shape};
  return forward_->state.emplace_back(role == Role::counter ? Value{} : graph_->state(entry.name, type));
}

Value Scope::per_channel(const std::string& name, Role role, Value x, const Shape& shape,
                         Initial initial) const {
  return state(name, role, shape, {x.channels()}, std::move(initial));
}

Value Scope::filter(Value x, const Shape& shape, const ConvSettings& settings, bool may_pad) const {
  graph_->set_label(path_);
  const int64_t rows = settings.kernel;
  const int64_t columns = settings.kernel_width.value_or(settings.kernel);
  const int64_t channels = shape[0];
  require(x.channels() % settings.groups == 0 && channels % settings.groups == 0,
          "{} input and {} output channels cannot be divided into {} groups", x.channels(), channels,
          settings.groups);
  // Tensor cores need 16-byte rows.
  const int64_t multiple = size_of(dtype_) == 2 && settings.groups == 1 ? 8 : 1;
  if (x.channels() % multiple != 0) x = emit(PadChannels{round_up(x.channels(), multiple)}, {x});
  const Shape padded{may_pad ? round_up(channels, multiple) : channels, rows, columns,
                     x.channels() / settings.groups};
  const Value weights =
      state("weight", Role::weight, shape, padded, uniform_by_fan_in(shape[1] * rows * columns));
  const auto padding_for = [&](int64_t taps) {
    return settings.padding.value_or(static_cast<int>((settings.dilation * (taps - 1) + 1) / 2));
  };
  const GroupedConv conv{settings.stride, padding_for(rows), settings.dilation, settings.groups,
                         settings.side_padding.value_or(padding_for(columns))};
  ConvSettings declared = settings;
  declared.padding = conv.padding;
  declared.side_padding = conv.side_padding;
  declare_filter(*this, shape, declared);
  return named(convolve(x, weights, conv));
}

Value Scope::convolution(Value x, int64_t channels, const ConvSettings& settings, bool may_pad) const {
  const int columns = settings.kernel_width.value_or(settings.kernel);
  return filter(x, {channels, x.channels() / settings.groups, settings.kernel, columns}, settings, may_pad);
}

Value Scope::biased_convolution(Value x, int64_t channels, const ConvSettings& settings) const {
  const Value y = convolution(x, channels, settings);
  const int64_t fan_in =
      x.channels() / settings.groups * settings.kernel * settings.kernel_width.value_or(settings.kernel);
  return named(y + per_channel("bias", Role::bias, y, {channels}, uniform_by_fan_in(fan_in)));
}

Value Scope::linear(Value x, int64_t channels, bool has_bias) const {
  const Value y = filter(x, {channels, x.channels()}, {}, false);
  return has_bias ? named(y + per_channel("bias", Role::bias, y, {channels}, uniform_by_fan_in(x.channels())))
                  : y;
}

Value Scope::batch_norm(Value x, const Activation& activation) const {
  graph_->set_label(path_);
  const Shape shape{x.channels()};
  const BatchNormState norm{
      per_channel("weight", Role::gain, x, shape, constant(1)),
      per_channel("bias", Role::bias, x, shape, constant(0)),
      per_channel("running_mean", Role::statistic, x, shape, constant(0)),
      per_channel("running_var", Role::statistic, x, shape, constant(file_->dialect->first_variance))};
  state("num_batches_tracked", Role::counter, {}, {}, constant(0));
  declare(*this, "nn.BatchNorm2d",
          {{"num_features", x.channels()},
           {"eps", file_->norm_epsilon},
           {"momentum", file_->norm_momentum},
           {"affine", true},
           {"track_running_stats", true}});
  return yoke::batch_norm(x, norm,
                          {activation, file_->norm_epsilon, training_ && !freezes_norms_, forward_->share},
                          file_->norm_momentum);
}

Value Scope::conv(Value x, int64_t channels, const ConvSettings& settings) const {
  declare(*this, "Conv");
  const Value filtered = (*this / "conv").convolution(x, channels, settings);
  return named(
      (*this / "bn").batch_norm(filtered, activation(settings.activation.value_or(file_->activation))));
}

}  // namespace yoke
