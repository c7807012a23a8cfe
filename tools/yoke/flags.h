// The flags that several subcommands share.
#pragma once

#include <CLI/App.hpp>
#include <nlohmann/json.hpp>

#include <memory>
#include <string>

#include "api/device_choice.h"
#include "infer/run_folder.h"
#include "train/job.h"

namespace yoke {

using Json = nlohmann::ordered_json;

constexpr int max_image_size = 8192;
constexpr int max_batch_size = 4096;

struct DeviceFlags : DeviceChoice {
  void add_to(CLI::App& command);
};

void add_dialect_flag(CLI::App& command, const Dialect*& dialect);
void add_precision_flag(CLI::App& command, std::optional<DType>& precision);
/// That and --memory-limit.
void add_memory_flags(CLI::App& command, std::optional<DType>& precision,
                      std::optional<size_t>& memory_limit);
/// What decides the model and its batches.
void add_batch_flags(CLI::App& command, JobOptions& job);
void add_freeze_flag(CLI::App& command, JobOptions& job);
/// Those, and all else that decides the work and the memory of a training step.
void add_step_flags(CLI::App& command, JobOptions& job);
/// --multi-scale and the like.
void add_size_flags(CLI::App& command, JobOptions& job);
void add_workers_flag(CLI::App& command, int& workers);
/// --project, --name and --exist-ok.
void add_location_flags(CLI::App& command, RunLocation& location);
/// --no-cuda-graphs and --autotune.
void add_gpu_flags(CLI::App& command, DeviceFlags& device, bool& replay);

/// Adds --plugin and --json, and has the command call `run`, whose result, unless null, that flag prints. One
/// with "passed": false exits with 1, and one with videos in "cut_off" with 2.
void set_action(CLI::App& command, std::function<Json()> run);

}  // namespace yoke
