// All that `yoke export` does once its flags are parsed.
#pragma once

#include "graph/weights/export.h"

namespace yoke {

/// Writes the file, logs that, and returns its size in bytes.
size_t run_export(const ExportOptions& options);

}  // namespace yoke
