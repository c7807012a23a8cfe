// Light attention blocks. Each multiplies its input by gates from 0 to 1 that it computes from that input.

#include <cmath>

#include "graph/modules/kept_channels.h"
#include "graph/modules/norms.h"
#include "ops/activation/op.h"
#include "ops/arithmetic/op.h"
#include "ops/channel_groups/op.h"
#include "ops/concat/op.h"
#include "ops/depthwise/op.h"
#include "ops/elementwise/op.h"
#include "ops/layout/op.h"
#include "ops/modulate/op.h"
#include "ops/normalize/op.h"
#include "ops/reduce/op.h"

namespace yoke {
namespace {

/// [[channels,] kernel]: efficient channel attention, a convolution along the pooled channels
/// (arXiv:1910.03151).
Value efficient_channel_attention(const Layer& layer) {
  constexpr int largest_kernel = 15;
  const Value x = layer.x();
  const KeptChannels row(layer, "ECA", largest_kernel);
  row.allow_at_most(1);
  const int adaptive = static_cast<int>((std::log2(x.channels()) + 1) / 2) | 1;
  const int kernel = layer.arguments.integer(row.position(0), adaptive);
  require(kernel % 2 == 1 && kernel <= largest_kernel, "the kernel must be odd and at most {}, not {}",
          largest_kernel, kernel);
  row.note(fmt::format("a kernel of {}", kernel));

  const Value filter =
      (layer.scope / "conv")
          .state("weight", Role::weight, {1, 1, kernel}, {kernel}, uniform_by_fan_in(kernel));
  const Value line = reshape(upcast(mean(x, {2, 1})), {0, 1, x.channels(), 1});
  const Value logits = emit(Depthwise{.size = 1, .padding = 0, .width = kernel, .side_padding = kernel / 2},
                            {line, reshape(filter, {1, kernel, 1})});
  return emit(Modulate{}, {x, sigmoid(reshape(logits, {0, 1, 1, x.channels()}))});
}

/// The mean of each row of a map, and then the mean of each column, as one column of pixels.
class Strips {
 public:
  explicit Strips(Value x) : rows_(mean(x, {2})), columns_(reshape(mean(x, {1}), {0, -1, 1, x.channels()})) {}

  Value joined() const {
    return reshape(concat({reshape(rows_, {0, -1}), reshape(columns_, {0, -1})}),
                   {0, -1, 1, rows_.channels()});
  }
  /// The two parts of a function of `joined`, as [image, y, 1, channel] and [image, 1, x, channel].
  Value by_row(Value both) const { return emit(CropLike{1}, {both, rows_}); }
  Value by_column(Value both) const {
    return reshape(emit(CropLike{1, true}, {both, columns_}), {0, 1, -1, both.channels()});
  }

 private:
  Value rows_, columns_;
};

/// [[channels,] reduction]: a gate for each row and one for each column (arXiv:2103.02907).
Value coordinate_attention(const Layer& layer) {
  const Scope& scope = layer.scope;
  const Value x = layer.x();
  const KeptChannels row(layer, "CoordAtt");
  row.allow_at_most(1);
  const int reduction = row.small_number(0, 32, "reduction");
  row.note(fmt::format("a reduction of {}", reduction));

  const Strips strips(x);
  const int64_t hidden = std::max<int64_t>(8, x.channels() / reduction);
  const Value shared = (scope / "bn1")
                           .batch_norm((scope / "conv1").biased_convolution(strips.joined(), hidden, {}),
                                       make_activation("Hardswish"));
  const Value down = (scope / "conv_h").biased_convolution(strips.by_row(shared), x.channels(), {});
  const Value across = (scope / "conv_w").biased_convolution(strips.by_column(shared), x.channels(), {});
  const Value by_rows = x * sigmoid(down);
  return by_rows * sigmoid(across);
}

int64_t channels_per_group(Value x, int groups) {
  require(x.channels() % groups == 0, "{} channels cannot be divided into {} groups", x.channels(), groups);
  return x.channels() / groups;
}

/// [[channels,] groups]: efficient multi-scale attention (arXiv:2305.13563). All groups of channels go
/// through the same weights.
Value multi_scale_attention(const Layer& layer) {
  const Scope& scope = layer.scope;
  const Value x = layer.x();
  const KeptChannels row(layer, "EMA");
  row.allow_at_most(1);
  const int groups = row.small_number(0, 8, "number of groups");
  row.note(fmt::format("{} groups", groups));
  const int64_t size = channels_per_group(x, groups);
  const auto for_all_groups = [&](Value weights) { return emit(Repeat{groups}, {weights}); };

  const NormWeights norm(scope / "gn", size);
  const Strips strips(x);
  const Value mixed =
      (scope / "conv1x1").biased_convolution(reshape(strips.joined(), {0, -1, groups, size}), size, {});
  const Value gates = sigmoid(reshape(mixed, {0, -1, 1, x.channels()}));
  const Value by_rows = x * strips.by_row(gates);
  const Value gated = by_rows * strips.by_column(gates);
  const Value weight = for_all_groups(norm.weight);
  const Value wide = group_norm(gated, x.channels(), weight, for_all_groups(norm.bias), usual_norm_epsilon);

  const Scope conv = scope / "conv3x3";
  const Scope::Initial initial = uniform_by_fan_in(9 * size);
  const Value filter = conv.state("weight", Role::weight, {size, size, 3, 3}, {size, 3, 3, size}, initial);
  const Value bias = for_all_groups(conv.state("bias", Role::bias, {size}, {size}, initial));
  const Value local = convolve(x, for_all_groups(filter), {.padding = 1, .groups = groups}) + bias;

  // Each branch weighs the other's channels by a softmax of its own means.
  const auto weighed_by = [&](Value branch, Value other) {
    const Value means = reshape(mean(other, {2, 1}), {0, groups, size, 1});
    return branch * reshape(softmax(means, 2), {0, 1, 1, x.channels()});
  };
  const Value first = weighed_by(local, wide);
  return x * sigmoid(group_sum(first + weighed_by(wide, local), groups));
}

/// [[channels,] [grouped,] reduction]: the global attention mechanism, with an MLP on each pixel and then two
/// 7x7 convolutions (arXiv:2112.05561).
Value global_attention(const Layer& layer) {
  const Scope& scope = layer.scope;
  Value x = layer.x();
  const KeptChannels row(layer, "GAM");
  const std::string first = layer.arguments.word(row.position(0), "4");
  const size_t flags = std::isalpha(static_cast<unsigned char>(first[0])) != 0 ? 1 : 0;
  row.allow_at_most(flags + 1);
  const int reduction = row.small_number(flags, 4, "reduction");
  const int groups = flags > 0 && layer.arguments.flag(row.position(0), false) ? reduction : 1;
  row.note(fmt::format("a reduction of {}, {} groups", reduction, groups > 1 ? "in as many" : "without"));

  const int64_t channels = x.channels();
  const int64_t hidden = std::max<int64_t>(1, channels / reduction);
  const Value squeezed = activate((scope / "fc1").linear(x, hidden), activations::relu);
  x = x * sigmoid((scope / "fc2").linear(squeezed, channels));
  const Value narrow =
      (scope / "cv1").conv(x, hidden, {.kernel = 7, .activation = activations::relu, .groups = groups});
  const Value gates =
      (scope / "cv2")
          .conv(narrow, channels, {.kernel = 7, .activation = activations::sigmoid, .groups = groups});
  return x * (groups > 1 ? channel_shuffle(gates, groups) : gates);
}

/// [[channels,] lambda]: gates with no weights, from how far each value lies from its channel's mean (Yang et
/// al., ICML 2021).
Value simple_attention(const Layer& layer) {
  const Value x = layer.x();
  const KeptChannels row(layer, "SimAM", 0);
  const Arguments& a = layer.arguments;
  // A lone number below 1 is lambda.
  const bool is_lone_lambda = a.size() == 1 && a.number(0, 1) < 1;
  if (!is_lone_lambda) row.allow_at_most(1);
  const double lambda = a.number(is_lone_lambda ? 0 : row.position(0), 1e-4);
  require(lambda > 0 && lambda < 1, "lambda must be above 0 and below 1, not {}", lambda);
  row.note(fmt::format("a lambda of {}", lambda));

  const ImageMoments moments = pixel_moments(x, true);
  const Value scale = pow((moments.variance + lambda) * 4, -0.5);
  const Value distance = emit(Modulate{}, {x, scale, -moments.mean * scale});
  return x * sigmoid(square(distance) + 0.5);
}

/// [[channels,] unused, groups]: shuffle attention (arXiv:2102.00240). In each group, the first half of the
/// channels is gated by its means, and the second half by its normalised values.
Value shuffle_attention(const Layer& layer) {
  constexpr int usual_groups = 8;
  const Scope& scope = layer.scope;
  const Value x = layer.x();
  const KeptChannels row(layer, "ShuffleAttention");
  row.allow_at_most(2);
  const int lone = row.size() == 1 ? row.small_number(0, usual_groups, "number of groups") : usual_groups;
  require(lone == usual_groups,
          "{0} could be the groups, or the unused reduction that comes before them in many files; for {0} "
          "groups, "
          "write [None, None, {0}]",
          lone);
  const int groups = row.small_number(1, usual_groups, "number of groups");
  row.note(fmt::format("{} groups", groups));
  const int64_t half = channels_per_group(x, 2 * groups);

  const auto parameter = [&](const char* name, Role role, double initial) {
    return scope.state(name, role, {1, half, 1, 1}, {half}, always(initial));
  };
  const Value channel_weight = parameter("cweight", Role::gain, 0);
  const Value channel_bias = parameter("cbias", Role::bias, 1);
  const Value spatial_weight = parameter("sweight", Role::gain, 0);
  const Value spatial_bias = parameter("sbias", Role::bias, 1);
  const NormWeights norm(scope / "gn", half);

  // In both halves, the gate's logit is a scale and shift of x, so one pass gives them all.
  const ImageMoments moments = pixel_moments(x);
  const auto half_of = [&](Value moment, int which) {
    return slice(reshape(moment, {0, 1, groups, 2 * half}), 3, which * half, half);
  };
  const auto both_halves = [&](Value first, Value second) {
    return reshape(concat({first, second}), {0, 1, 1, x.channels()});
  };
  const Value by_means = half_of(moments.mean, 0) * channel_weight + channel_bias;
  const Value slope =
      pow(half_of(moments.variance, 1) + usual_norm_epsilon, -0.5) * norm.weight * spatial_weight;
  const Value centre = -half_of(moments.mean, 1) * slope;
  const Value offset = centre + (norm.bias * spatial_weight + spatial_bias);
  const Value logits =
      emit(Modulate{}, {x, both_halves(by_means * 0.0, slope), both_halves(by_means, offset)});
  return channel_shuffle(x * sigmoid(logits), 2);
}

const RegisterModules gate_modules{
    {"CA", coordinate_attention, 3},
    {"CoordAtt", coordinate_attention, 3},
    {"CoordAttention", coordinate_attention, 3},
    {"ECA", efficient_channel_attention, 3},
    {"ECAAttention", efficient_channel_attention, 3},
    {"EMA", multi_scale_attention, 3},
    {"EMA_attention", multi_scale_attention, 3},
    {"GAM", global_attention, 4},
    {"GAMAttention", global_attention, 4},
    {"GAM_Attention", global_attention, 4},
    {"ShuffleAttention", shuffle_attention, 4},
    {"SimAM", simple_attention, 3},
};

}  // namespace
}  // namespace yoke
