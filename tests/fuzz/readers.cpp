// A libFuzzer target for our own readers, which tools/fuzz builds. They may refuse anything, and do nothing
// else.

#include <sys/mman.h>
#include <unistd.h>

#include "engine/io/safetensors.h"
#include "graph/darknet_file.h"
#include "graph/weights/import.h"
#include "graph/weights/torch_file.h"

namespace {

void read(std::string_view bytes) {
  using namespace yoke;
  if (TorchFile::starts_like_one(bytes)) {
    read_pytorch_weights(bytes);
  } else if (bytes.starts_with('\x80')) {
    PickleReader().read(bytes);
  } else if (is_darknet_file(bytes)) {
    const Model model(ModelFile({"input", std::string(bytes)}, {},
                                bytes.size() % 2 == 0 ? &native_darknet_dialect : nullptr));
    model.file().portable_source();
  } else {
    static const int file = memfd_create("input", 0);
    ensure(ftruncate(file, 0) == 0 && pwrite(file, bytes.data(), bytes.size(), 0) >= 0,
           "cannot write the input");
    Safetensors::read(fmt::format("/proc/self/fd/{}", file));
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    read({reinterpret_cast<const char*>(data), size});
  } catch (const yoke::InputError&) {
    return 0;
  }
  return 0;
}
