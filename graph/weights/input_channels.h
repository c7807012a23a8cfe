#pragma once
// Lets weights start a model whose images have another number of channels.

#include "graph/weights/checkpoint.h"

namespace yoke {

/// Rewrites the filters of `source` that read the image, so that they fit `model`. The source's channels are
/// dealt out in turn: of five, red's filter is shared by the first and the fourth. With fewer channels, the
/// filters are summed. Either way, an image whose channels are all alike gives what it gave before.
void adapt_input_filters(Checkpoint& source, const Model& model);

}  // namespace yoke
