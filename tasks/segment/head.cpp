// The Segment head of YOLOv8 and YOLO11. Beside its box, each cell predicts coefficients, and its mask is
// their product with prototypes that the whole image shares (YOLACT, arXiv:1904.02689).

#include "graph/module_tree.h"
#include "ops/arithmetic/op.h"
#include "ops/concat/op.h"
#include "ops/depthwise/op.h"
#include "ops/elementwise/op.h"
#include "ops/layout/op.h"
#include "ops/mask_loss/op.h"
#include "ops/pixels/op.h"
#include "ops/resize/op.h"
#include "tasks/detect/dfl_head.h"
#include "tasks/segment/mask_targets.h"

namespace yoke {
namespace {

constexpr int most_prototypes = 1024;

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

Value build_prototypes(const Scope& scope, Value finest, int64_t width, int count) {
  declare(scope, "Proto");
  const Value doubled = doubling_convolution(scope / "upsample", (scope / "cv1").conv(finest, width, {3}));
  return scope.named((scope / "cv3").conv((scope / "cv2").conv(doubled, width, {3}), count));
}

/// [classes, prototypes, the width of the layers that make them]
Value build_segment(const Layer& layer) {
  const Arguments& arguments = layer.arguments;
  const int count = arguments.integer(1, 32);
  require(count <= most_prototypes, "a head has at most {} prototypes, not {}", most_prototypes, count);
  const int64_t width = layer.scope.file().scaled_width(arguments.integer(2, 256));
  build_dfl_head(layer, {PointExtras::Kind::coefficients, count});
  layer.scope.forward().prototypes = build_prototypes(layer.scope / "proto", layer.inputs[0], width, count);
  declare_attributes(layer.scope, {{"nm", count}, {"npr", width}});
  declare_model(layer.scope, "SegmentationModel");
  require(layer.scope.forward().grid.levels[0].stride % 2 == 0, "the first level's stride must be even");
  return {};
}

class SegmentHead : public DflHead {
 public:
  SegmentHead() {
    add_hyperparameter({.name = "overlap_mask",
                        .default_value = 1,
                        .help = "Whether smaller objects cut holes in the masks of larger ones",
                        .choices = {"false", "true"}});
    add_hyperparameter({.name = "mask_ratio",
                        .default_value = 4,
                        .highest = 32,
                        .help = "How many times smaller than the image the mask loss's targets are"});
  }

  std::string_view task() const override { return "segment"; }
  std::vector<LossTerm> loss_terms() const override { return box_terms_and({{"seg", "Mask loss"}}); }

  Loss branch_loss(const Forward& forward, const Branch& branch, const Targets& targets,
                   const LossSettings& settings) const override {
    const Loss boxes = DflHead::branch_loss(forward, branch, targets, settings);
    const MaskFormat format(settings.hyperparameters, {forward.image_width, forward.image_height});
    const Value masks = format.is_separate ? targets.add_object_input("masks", format.shape(), DType::i32)
                                           : targets.add_image_input("masks", format.shape(), DType::i32);
    Value prototypes = branch.is_one_to_one ? detach(forward.prototypes) : forward.prototypes;
    const Shape& size = prototypes.type().shape;
    if (size[1] != format.rows || size[2] != format.columns)
      prototypes = emit(ResizeBilinear{format.rows, format.columns}, {prototypes});
    const Values operands{assigned_gt(boxes), targets.rows, targets.starts, masks, prototypes};
    const Values sums = masks.graph->add(MaskLoss{forward.grid, format.is_separate, branch.kept()},
                                         joined({operands, branch.maps.extra_outputs}));
    const Value mean = sums[MaskLoss::Out::sum] / Loss::normalizer(forward, sums[MaskLoss::Out::matches]);
    return combined(boxes, Loss::of(forward, {mean * settings.hyperparameters.at("box")}));
  }

  Predictions decode(const Forward& forward) const override {
    Predictions predictions = DflHead::decode(forward);
    predictions.prototypes = upcast(forward.prototypes);
    predictions.layout.prototypes = static_cast<int>(forward.prototypes.channels());
    predictions.layout.prototype_stride = forward.grid.levels[0].stride / 2;
    return predictions;
  }

  void configure(ModelFile& file, const HeadSettings& hyperparameters) const override {
    DflHead::configure(file, hyperparameters);
    const double ratio = hyperparameters.at("mask_ratio");
    require(ratio >= 1 && ratio == std::floor(ratio), "mask_ratio must be a whole number from 1 on, not {}",
            ratio);
    file.stacks_masks = hyperparameters.at("overlap_mask") != 0;
  }

  void read_model_keys(const YamlFile& yaml, ModelFile& file) const override {
    DflHead::read_model_keys(yaml, file);
    if (yaml.has("overlap_mask"))
      file.stacks_masks = parse_flag(yaml.at("overlap_mask").Scalar()).value_or(true);
  }

  std::vector<std::string> optional_branches() const override { return {}; }
};

const RegisterModules segment_module{head_module<SegmentHead>("Segment", build_segment, 3)};

}  // namespace
}  // namespace yoke
