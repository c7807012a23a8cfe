// The flags that several commands share. Flags are defined in the library, so that the command line and the
// keywords of api/yolo.h take the same settings.
#pragma once

#include <string>

#include "api/device_choice.h"
#include "infer/predictor.h"
#include "infer/run_folder.h"
#include "train/config/config.h"

// CLI11 is slow to compile, and those who only read the flags' values do not need it.
namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace yoke {

struct DeviceFlags : DeviceChoice {
  /// --half, of the commands that have it.
  bool asks_for_half = false;

  void add_to(CLI::App& command);
  /// Applies --half, which a CPU ignores as upstream's does.
  void apply_half(const Device& opened, PredictorOptions& options) const;
};

// For the commands that take no TrainConfig. setting_flags.h has the flags of those that do.

void add_dialect_flag(CLI::App& command, const Dialect*& dialect);
/// --precision and --memory-limit.
void add_memory_flags(CLI::App& command, std::optional<DType>& precision,
                      std::optional<size_t>& memory_limit);
/// --img-size with a side, with WIDTHxHEIGHT, or with a height and a width.
void add_size_flag(CLI::App& command, const std::string& meaning,
                   const std::function<void(int width, int height)>& use);
void add_workers_flag(CLI::App& command, int& workers);
/// --project, --name and --exist-ok.
void add_location_flags(CLI::App& command, RunLocation& location);

/// Lets the command's flags name their files as a command for a Python trainer would; see upstream_paths.h.
void follow_upstream_paths(CLI::App& command);

}  // namespace yoke
