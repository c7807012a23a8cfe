#pragma once

#include "data/dataset.h"

namespace yoke {

/// One example for each tile of each image, in order, with the labels that show in it. No pixels are read;
/// `ImageStore` cuts those. `keeps_angles` is that of the task's `Augmentation`.
Split cut_into_tiles(const Split& images, int size, bool keeps_angles);

}  // namespace yoke
