// What ops and kernels exist, in yoke and in its plugins. Registering happens while a library loads, which
// must not throw, so a clash is reported when the name is used.
#pragma once

#include <initializer_list>
#include <string_view>

#include "engine/device.h"

namespace yoke {

/// `context` is the back end's `Context`.
using KernelFactory = Kernel (*)(const Node& node, void* context);

/// `owner` is "cuda", an instruction set, or "cpu" for kernels that serve every CPU back end.
void add_kernel(std::string_view owner, std::string_view op, DType dtype, KernelFactory factory);
/// Makes the node's kernel, from the first of `owners` that has one. Refuses a node that has none, or two.
Kernel make_kernel(std::initializer_list<std::string_view> owners, const Node& node, void* context,
                   const Backend& backend);

}  // namespace yoke
