#pragma once

#include "engine/graph.h"
#include "ops/detection/target_masks.h"

namespace yoke {

/// (targets, starts, masks) -> [target], in int32: the pixels of each mask, once it is resized to `size`.
struct MaskAreas {
  static constexpr auto name = "mask_areas";
  static constexpr OpTraits traits{.stops_gradient = true};
  struct In {
    enum { targets, starts, masks };
  };
  MaskLayout layout;
  PixelGrid size;

  Types infer(const Types& inputs) const;
};

}  // namespace yoke
