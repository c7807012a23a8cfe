#include "infer/run_folder.h"

#include <unistd.h>

#include "engine/error.h"

namespace yoke {

fs::path RunLocation::create() const {
  std::error_code error;
  for (int number = 1;; ++number) {
    fs::path folder = project / (number == 1 ? name : fmt::format("{}{}", name, number));
    // Creating is the test for whether it is free, so two runs started together get a folder each.
    const bool is_new = fs::create_directories(folder, error);
    require(!error, "--project: cannot create {}: {}", folder.string(), error.message());
    if (!is_new && !reuse) continue;
    require(access(folder.c_str(), W_OK) == 0, "--project: cannot write to {}", folder.string());
    return folder;
  }
}

}  // namespace yoke
