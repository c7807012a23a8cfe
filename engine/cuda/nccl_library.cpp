#include <dlfcn.h>

#include "engine/cuda/nccl.h"

namespace yoke {

void* nccl_symbol(const char* name) {
  static void* const library = dlopen("libnccl.so.2", RTLD_LAZY | RTLD_LOCAL);
  return library != nullptr ? dlsym(library, name) : nullptr;
}

}  // namespace yoke
