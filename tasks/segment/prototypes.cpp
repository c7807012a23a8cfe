#include "tasks/segment/prototypes.h"

#include "graph/module_tree.h"
#include "ops/arithmetic/op.h"
#include "ops/concat/op.h"
#include "ops/depthwise/op.h"
#include "ops/layout/op.h"
#include "ops/pixels/op.h"
#include "ops/upsample/op.h"
#include "tasks/detect/dfl_layers.h"

namespace yoke {
namespace {

/// nn.ConvTranspose2d with a 2x2 kernel at stride 2. Its taps do not overlap, so it is a 1x1 convolution that
/// gives each pixel the channels of four, and a rearrangement.
Value doubling_convolution(const Scope& scope, Value x) {
  x.graph->set_label(scope.path());
  const int64_t channels = x.channels();
  const Scope::Initial initial = uniform_by_fan_in(4 * channels);
  // The weights are [input, y, x, output] in the graph.
  const Value weights =
      scope.state("weight", Role::weight, {channels, channels, 2, 2}, {channels, 2, 2, channels}, initial);
  const Value bias = scope.per_channel("bias", Role::bias, x, {channels}, initial);
  declare_filter(scope, {channels, channels, 2, 2}, {.kernel = 2, .stride = 2});
  declare(scope, "nn.ConvTranspose2d", {{"transposed", true}});
  const Value filter = reshape(transpose(weights, {1, 2, 3, 0}), {4 * channels, 1, 1, channels});
  const Value packed = convolve(x, filter, {1, 0, 1, 1}) + concat({bias, bias, bias, bias});
  return scope.named(emit(SpaceToDepth{.unfold = true, .by_rows = true}, {packed}));
}

/// Each coarser level gets the width of the finest. The sum grows from the coarsest on, so that only one map
/// is enlarged to the full size.
Value sum_of_levels(const Scope& scope, Values levels) {
  for (int level = 1; level < std::ssize(levels); ++level) {
    require(levels[level].type().shape[1] * 2 == levels[level - 1].type().shape[1],
            "each level must have twice the stride of the one before it");
    levels[level] = (scope / (level - 1)).conv(levels[level], levels[0].channels());
  }
  Value sum = levels.back();
  for (auto level = levels.rbegin() + 1; level != levels.rend(); ++level)
    sum = *level + emit(Upsample{2}, {sum});
  return sum;
}

Value build_semantic_logits(const Scope& scope, Value x, int64_t width) {
  const Value features = (scope / 1).conv((scope / 0).conv(x, width, {3}), width, {3});
  return logit_convolution(scope / 2, features, scope.file().classes, uniform_by_fan_in(width), {1, 0});
}

}  // namespace

Value build_prototypes(const Scope& scope, Value finest, int64_t width, int count) {
  declare(scope, "Proto");
  const Value doubled = doubling_convolution(scope / "upsample", (scope / "cv1").conv(finest, width, {3}));
  return scope.named((scope / "cv3").conv((scope / "cv2").conv(doubled, width, {3}), count));
}

Value build_multilevel_prototypes(const Scope& scope, const Values& levels, int64_t width, int count) {
  const Value sum = sum_of_levels(scope / "feat_refine", levels);
  const Value prototypes = build_prototypes(scope, (scope / "feat_fuse").conv(sum, width, {3}), width, count);
  declare(scope, "Proto26");
  // With one level, this list has no layers that would declare it.
  declare(scope / "feat_refine", "nn.Sequential");
  if (scope.training()) scope.forward().semantic_logits = build_semantic_logits(scope / "semseg", sum, width);
  return prototypes;
}

}  // namespace yoke
