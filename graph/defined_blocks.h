// The blocks that a model file defines for itself, from other modules. docs/own-blocks.md has the syntax.
//
//   modules:
//     Residual:
//       args: c2, e=0.5
//       layers:
//         cv1: [x, 1, Conv, [int(c2 * e), 3]]
//         cv2: [cv1, 1, Conv, [c2, 3]]
//         out: [[cv2, x], c1 == c2, Add, []]
//
// Each becomes a Module like any other, whose builder evaluates the arguments and builds the layers.
#pragma once

#include "graph/model_file.h"

namespace yoke {

/// Adds the blocks under the key `modules` to `model.own_modules`. Refuses any that contains itself.
void read_defined_blocks(const YamlFile& file, ModelFile& model);

}  // namespace yoke
