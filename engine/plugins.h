// A plugin is a shared library that registers ops, CPU kernels and modules as it loads. Its CUDA kernels are
// in a second one beside it, NAME_cuda.so, so that the first loads on machines without CUDA.
#pragma once

#include "engine/read_file.h"

namespace yoke {

/// Refuses one that was built for another version. It stays loaded.
void load_plugin(const fs::path& path);
/// For the plugins loaded so far. Opening or describing a GPU does this.
void load_plugins_cuda_kernels();

}  // namespace yoke
