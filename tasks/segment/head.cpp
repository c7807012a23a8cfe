// The Segment head of YOLOv8 and YOLO11. Beside its box, each cell predicts coefficients, and its mask is
// their product with prototypes that the whole image shares (YOLACT, arXiv:1904.02689).
//
// YOLO26's Segment26 makes its prototypes from all levels, assigns by masks as well as boxes, and also learns
// the class of each pixel.

#include "graph/module_tree.h"
#include "ops/arithmetic/op.h"
#include "ops/concat/op.h"
#include "ops/elementwise/op.h"
#include "ops/hide_unlabelled/op.h"
#include "ops/layout/op.h"
#include "ops/mask_align/op.h"
#include "ops/mask_areas/op.h"
#include "ops/mask_loss/op.h"
#include "ops/resize/op.h"
#include "ops/semantic_loss/op.h"
#include "tasks/detect/dfl_head.h"
#include "tasks/segment/mask_targets.h"
#include "tasks/segment/prototypes.h"

namespace yoke {
namespace {

constexpr int most_prototypes = 1024;

/// [classes, prototypes, the width of the layers that make them]
template <bool ReadsAllLevels>
Value build_segment(const Layer& layer) {
  const Arguments& arguments = layer.arguments;
  const int count = arguments.integer(1, 32);
  require(count <= most_prototypes, "a head has at most {} prototypes, not {}", most_prototypes, count);
  const int64_t width = layer.scope.file().scaled_width(arguments.integer(2, 256));
  build_dfl_head(layer, {PointExtras::Kind::coefficients, count});
  const Scope scope = layer.scope / "proto";
  scope.forward().prototypes = ReadsAllLevels ? build_multilevel_prototypes(scope, layer.inputs, width, count)
                                              : build_prototypes(scope, layer.inputs[0], width, count);
  declare_attributes(layer.scope, {{"nm", count}, {"npr", width}});
  declare_model(layer.scope, "SegmentationModel");
  require(layer.scope.forward().grid.levels[0].stride % 2 == 0, "the first level's stride must be even");
  return {};
}

/// The input "masks".
struct MaskLabels {
  MaskLayout layout;
  Value masks;

  MaskLabels(const Forward& forward, const Targets& targets, const LossSettings& settings) {
    const MaskFormat format(settings.hyperparameters, {forward.image_width, forward.image_height});
    layout = {format.rows, format.columns, format.is_separate};
    masks = format.is_separate ? targets.add_object_input("masks", format.shape(), DType::i32)
                               : targets.add_image_input("masks", format.shape(), DType::i32);
  }

  Value areas(const Targets& targets, PixelGrid size) const {
    return emit(MaskAreas{layout, size}, {targets.rows, targets.starts, masks});
  }
};

PixelGrid sides_of_map(Value map) {
  return {static_cast<int>(map.type().shape[1]), static_cast<int>(map.type().shape[2])};
}

/// As upstream has it, the loss is 0 for a batch without objects.
Value semantic_loss(const Forward& forward, const Targets& targets, const LossSettings& settings) {
  const MaskLabels labels(forward, targets, settings);
  Values operands{targets.rows, targets.starts, labels.masks};
  if (labels.layout.is_separate)
    operands.push_back(labels.areas(targets, {labels.layout.height, labels.layout.width}));
  Value logits = forward.semantic_logits;
  const Value classes = emit(ClassMap{labels.layout, sides_of_map(logits)}, operands);
  if (settings.has_unlabelled) {
    logits = emit(HideUnlabelled{forward.grid.classes},
                  {logits, targets.unlabelled(logits, forward.grid.classes), classes});
  }
  const Value loss =
      logits.graph->add(SemanticLoss{forward.grid.classes}, {logits, classes})[SemanticLoss::Out::loss];
  Value objects = slice(cast(targets.starts, loss.type().dtype), 0, forward.grid.images, 1);
  if (forward.share.is_synchronized) objects = emit(AllReduce{}, {objects});
  return loss * (objects > 0);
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
    const auto [layout, masks] = MaskLabels(forward, targets, settings);
    Value prototypes = branch.is_one_to_one ? detach(forward.prototypes) : forward.prototypes;
    const Shape& size = prototypes.type().shape;
    if (size[1] != layout.height || size[2] != layout.width)
      prototypes = emit(ResizeBilinear{layout.height, layout.width}, {prototypes});
    const Values operands{assigned_gt(boxes), targets.rows, targets.starts, masks, prototypes};
    const Values sums = masks.graph->add(MaskLoss{forward.grid, layout.is_separate, branch.kept()},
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

class Segment26Head : public SegmentHead {
 public:
  std::vector<LossTerm> loss_terms() const override {
    std::vector<LossTerm> terms = SegmentHead::loss_terms();
    terms.push_back({"sem", "Semantic loss"});
    return terms;
  }

  Values assign(const TaskAlign& op, const Values& operands, const Forward& forward, const Branch& branch,
                const Targets& targets, const LossSettings& settings) const override {
    const MaskLabels labels(forward, targets, settings);
    const Values masks{labels.masks, labels.areas(targets, sides_of_map(forward.prototypes)),
                       forward.prototypes};
    return targets.rows.graph->add(MaskAlign{op, labels.layout},
                                   joined({operands, masks, branch.maps.extra_outputs}));
  }

  /// The semantic loss belongs to no branch, so it is computed once.
  Loss loss(const Forward& forward, const Targets& targets, const LossSettings& settings) const override {
    Loss branches = DflHead::loss(forward, targets, settings);
    // Outside training, the model has no semantic logits.
    if (!forward.semantic_logits)
      return combined(branches, Loss::of(forward, {full(*branches.total.graph, branches.total.type(), 0)}));
    Loss semantic =
        Loss::of(forward, {semantic_loss(forward, targets, settings) * settings.hyperparameters.at("box")});
    if (forward.one_to_one) {
      // Both branches count it, but only the one-to-many branch trains the layers that they share.
      const Value share = one_to_many_share(targets, settings);
      semantic.total = semantic.total * share + detach(semantic.total) * (1.0 - share);
      Value& terms = branches.assignment.at("one2many.terms");
      terms = concat({terms, semantic.terms});
    }
    return combined(branches, semantic);
  }
};

const RegisterModules segment_modules{head_module<SegmentHead>("Segment", build_segment<false>, 3),
                                      head_module<Segment26Head>("Segment26", build_segment<true>, 3)};

}  // namespace
}  // namespace yoke
