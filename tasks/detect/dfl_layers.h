// The layers of the anchor-free head; tasks/detect/dfl_head.h has its loss and decoding.
//
//   Value build(const Layer& layer) {
//     build_dfl_head(layer);
//     for_each_branch(layer, [](const BranchLayers& branch) {
//       for (int level = 0; const Value x : branch.inputs)
//         branch.maps.extra_outputs.push_back((branch.scope("depth") / level++).biased_convolution(x, 1,
//         {}));
//     });
//     return {};
//   }
#pragma once

#include "graph/modules.h"

namespace yoke {

/// Where the layers of one of a head's branches are built: the one-to-many branch that every such head has,
/// or the one-to-one branch of YOLOv10 and YOLO26.
struct BranchLayers {
  const Scope& head;
  /// For each level. The one-to-one branch gets them detached, so that it trains only its own layers.
  Values inputs;
  HeadMaps& maps;
  bool is_one_to_one;

  /// The branch's own copy of a module of the head: "cv2" or "one2one_cv2", say.
  Scope scope(const std::string& module) const;
};

/// Calls `build` for each branch that the model has. The second branch's weights start equal to the first's.
void for_each_branch(const Layer& layer, const std::function<void(const BranchLayers&)>& build);

/// On each level of each branch, builds the layers for boxes (`cv2`), classes (`cv3`) and any extras (`cv4`).
void build_dfl_head(const Layer& layer, const PointExtras& extras = {});

/// The 1x1 convolution that gives a head's outputs. In 16 bits they may have unused channels at the end.
Value logit_convolution(const Scope& scope, Value x, int64_t channels, Scope::Initial first_bias,
                        const ClassRows& rows = {});
/// Two 3x3 convolutions of `width` channels, and then the outputs.
Value plain_branch(const Scope& scope, Value x, int64_t width, int64_t outputs, Scope::Initial first_bias);

}  // namespace yoke
