#include "api/doctor.h"

#include <gnu/libc-version.h>
#include <opencv2/core/utility.hpp>
#include <sys/utsname.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

#include "engine/backends.h"
#include "engine/io/choice_cache.h"
#include "engine/io/log.h"
#include "train/step/self_check.h"

namespace yoke {
namespace {

std::string processor_name() {
  std::ifstream facts("/proc/cpuinfo");
  for (std::string line; std::getline(facts, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "unknown";
}

/// Only the variables that steer the libraries, since others may hold secrets.
JsonReport library_variables() {
  JsonReport variables = JsonReport::object();
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    for (const char* prefix :
         {"CUDA_", "CUDNN_", "CUBLAS", "NCCL_", "NVIDIA_TF32", "LD_LIBRARY_PATH=", "LD_PRELOAD="}) {
      if (text.starts_with(prefix))
        variables[text.substr(0, text.find('='))] = text.substr(text.find('=') + 1);
    }
  }
  return variables;
}

JsonReport describe_machine() {
  utsname system{};
  uname(&system);
  return {{"system", fmt::format("{} {} on {}", system.sysname, system.release, system.machine)},
          {"glibc", gnu_get_libc_version()},
          {"processor", processor_name()},
          {"cpu_targets", cpu_targets()},
          {"compiler", __VERSION__},
          {"opencv", cv::getVersionString()},
          {"environment", library_variables()}};
}

JsonReport test_precision(Device& device, DType dtype) {
  const PrecisionCheck check = check_precision(device, dtype);
  const bool passed = check.result == CheckResult::passes;
  if (check.result == CheckResult::fails_to_run) {
    say("  {:<4} FAILED: {}", name_of(dtype), check.failure);
    return {{"precision", name_of(dtype)}, {"passed", false}, {"error", check.failure}};
  }
  say("  {:<4} {}: against float64 on the CPU, the loss is off by {:.1e} and the gradient by {:.1e}",
      name_of(dtype), passed ? "passed" : "FAILED", check.errors.loss, check.errors.gradient);
  return {{"precision", name_of(dtype)},
          {"passed", passed},
          {"loss_error", check.errors.loss},
          {"gradient_error", check.errors.gradient}};
}

/// The self-checks that this command and all earlier ones have stored for a GPU.
JsonReport report_verdicts(const ChoiceCache& verdicts) {
  JsonReport failures = JsonReport::array();
  for (const auto& [subject, number] : verdicts.all()) {
    const auto result = static_cast<CheckResult>(number);
    if (result == CheckResult::passes) continue;
    say("  Not used: {} {}", subject, describe(result));
    failures.push_back({{"subject", subject}, {"result", describe(result)}});
  }
  const size_t passed = verdicts.all().size() - failures.size();
  say("  {} self-checks passed and {} failed. They are {}kept in {}", passed, failures.size(),
      verdicts.is_writable() ? "" : "not ", verdicts.path().string());
  return {{"file", verdicts.path().string()}, {"passed", passed}, {"failed", failures}};
}

void examine_device(Device& device, JsonReport& report) {
  say("{}: {} free; {}", device.name(), format_bytes(device.free_bytes()), device.versions());
  JsonReport entry{{"name", device.name()},
                   {"free_bytes", device.free_bytes()},
                   {"versions", device.versions()},
                   {"default_precision", name_of(device.fastest_dtype())}};
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    if (!device.computes_in(dtype)) continue;
    entry["tests"].push_back(test_precision(device, dtype));
    if (entry["tests"].back()["passed"] == false) report["passed"] = false;
  }
  if (const ChoiceCache* verdicts = device.verdicts()) entry["self_checks"] = report_verdicts(*verdicts);
  report["devices"].push_back(entry);
}

void examine_gpus(JsonReport& report) {
  int index = 0;
  try {
    const std::string libraries = gpu_libraries();
    say_line(libraries);
    std::istringstream lines(libraries);
    for (std::string line; std::getline(lines, line);) report["gpu_libraries"].push_back(line);
    for (;; ++index) examine_device(*open_gpu(index), report);
  } catch (const std::runtime_error& error) {
    say("No usable GPU {}: {}.", index, error.what());
    report["no_further_gpu"] = error.what();
    // A card that is absent or unsupported is an InputError. Anything else is a fault.
    if (dynamic_cast<const InputError*>(&error) == nullptr) report["passed"] = false;
  }
}

}  // namespace

JsonReport examine_machine() {
  say("yoke {}, OpenCV {}", YOKE_VERSION, cv::getVersionString());
  JsonReport report{{"passed", true}, {"version", YOKE_VERSION}, {"machine", describe_machine()}};
  examine_device(*open_cpu(), report);
  examine_gpus(report);
  return report;
}

}  // namespace yoke
