#include <opencv2/core/utility.hpp>

#include "engine/backends.h"
#include "engine/io/console.h"
#include "tools/yoke/commands.h"
#include "train/step/self_check.h"

namespace yoke {
namespace {

Json test_precision(Device& device, DType dtype) {
  try {
    const StepErrors errors = compare_step(device, dtype);
    const bool passed = errors.are_within_rounding(dtype);
    say("  {:<4} {}: against float64 on the CPU, the loss is off by {:.1e} and the gradient by {:.1e}",
        name_of(dtype), passed ? "passed" : "FAILED", errors.loss, errors.gradient);
    return {{"precision", name_of(dtype)},
            {"passed", passed},
            {"loss_error", errors.loss},
            {"gradient_error", errors.gradient}};
  } catch (const std::runtime_error& error) {
    say("  {:<4} FAILED: {}", name_of(dtype), error.what());
    return {{"precision", name_of(dtype)}, {"passed", false}, {"error", error.what()}};
  }
}

void examine(Device& device, Json& report) {
  say("{}: {} free; {}", device.name(), format_bytes(device.free_bytes()), device.versions());
  Json entry{{"name", device.name()}, {"free_bytes", device.free_bytes()}, {"versions", device.versions()}};
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    if (!device.computes_in(dtype)) continue;
    entry["tests"].push_back(test_precision(device, dtype));
    if (entry["tests"].back()["passed"] == false) report["passed"] = false;
  }
  report["devices"].push_back(entry);
}

Json examine_all() {
  say("yoke {}, OpenCV {}", YOKE_VERSION, cv::getVersionString());
  Json report{{"passed", true}};
  examine(*open_cpu(), report);
  for (int index = 0;; ++index) {
    try {
      if (index == 0) say_line(gpu_libraries());
      examine(*open_gpu(index), report);
    } catch (const InputError& error) {
      say("No usable GPU {}: {}.", index, error.what());
      return report;
    }
  }
}

}  // namespace

void add_doctor(CLI::App& command) {
  command.footer("Example: yoke doctor");
  set_action(command, examine_all);
}

}  // namespace yoke
