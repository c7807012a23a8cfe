// Where yoke's own files are: in a build folder, under an installed prefix, or in a Python package.
#pragma once

#include <filesystem>
#include <string>

namespace yoke {

/// The folder of this library, which also holds the back ends and the other modules.
std::filesystem::path module_folder();

/// pip puts NVIDIA's libraries where the dynamic loader does not look. So the Python package lists them in
/// $YOKE_NVIDIA_LIBRARIES, and this loads them, for the CUDA back end to find by name. Outside that package
/// it does nothing.
void load_nvidia_packages();

/// A clause for the message that NVIDIA's libraries are missing. It is empty outside the Python package.
std::string how_to_get_nvidia_packages();

}  // namespace yoke
