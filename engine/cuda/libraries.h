#pragma once

#include <string>

#include "engine/io/files.h"

namespace yoke {

/// A line for this module's build, and one for each of NVIDIA's libraries with its version and where it was
/// found. Needs no driver.
std::string library_versions();

/// Such as "580.65.06 for CUDA 13.0".
std::string driver_version();

/// Where self-checks keep their results for this card with this driver, these libraries and this yoke.
fs::path verdicts_file(const std::string& card);

/// Refuses a cuDNN that has dropped cards of this compute capability, such as 70.
void require_cudnn_supports(int capability);

}  // namespace yoke
