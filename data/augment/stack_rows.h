// The loops of pixel_rows.h, for stacks. A row holds its pixels' 16-bit channels, interleaved.
#pragma once

#include <cstdint>

#include "data/augment/pixel_rows.h"

namespace yoke {

/// As `sample_row`, but it also overwrites up to three values after the last pixel.
void sample_stack_row(const RowSource& source, int channels, const RowPath& path, int begin, int end,
                      uint16_t* row);
/// Mixup: replaces `count` values of `row` by a weighted mean of the two.
void blend_stack_rows(uint16_t* row, const uint16_t* other, int count, double other_weight);

}  // namespace yoke
