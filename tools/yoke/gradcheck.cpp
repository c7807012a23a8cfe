#include "api/research/gradcheck.h"

#include <fmt/ranges.h>

#include "engine/backends.h"
#include "engine/io/log.h"
#include "tools/yoke/commands.h"

namespace yoke {
namespace {

struct GradcheckFlags {
  std::vector<std::string> names;
  std::optional<std::string> arguments;
  Shape shape{8, 40, 40, 64};
  bool skips_timing = false;
  DeviceFlags device;
};

/// Adds the largest error and every failure to `report`.
void report_check(const std::string& check, std::vector<Discrepancy> found, Json& report) {
  std::ranges::sort(found, std::greater<>(), &Discrepancy::error);
  for (const Discrepancy& one : found) {
    const bool is_largest = &one == &found.front();
    if (one.passed() && !is_largest) break;
    say("  {:<6} {}: the {} is off by {:.1e}, and {:.0e} is allowed", one.passed() ? "passed" : "FAILED",
        check, one.what, one.error, one.tolerance);
    report["checks"].push_back(
        {{"check", check}, {"what", one.what}, {"error", one.error}, {"passed", one.passed()}});
    if (!one.passed()) report["passed"] = false;
  }
}

void report_time(const Subject& subject, Device& device, const Shape& shape, Json& report) {
  const TensorType map{device.fastest_dtype(), shape};
  const auto pass_of = [](const NodeCost& cost) { return cost.is_backward ? "backward" : "forward"; };
  for (const CostTotal& pass : total_costs(time_subject(subject, device, map), {1, 1}, pass_of)) {
    say("  {:<8} on {} takes {:.3f} ms on {}: {:.0f} GFLOP/s, {:.1f} GB/s", pass.name, map.str(),
        pass.seconds * 1e3, device.name(), pass.flops / 1e9 / pass.seconds, pass.bytes / 1e9 / pass.seconds);
    report[pass.name + "_seconds"] = pass.seconds;
  }
}

Json check(const Subject& subject, Device& device, const GradcheckFlags& flags) {
  say("Checking {}", subject.title);
  Json report{{"subject", subject.title}, {"passed", true}};
  if (subject.has_whole_gradient) {
    report_check("finite differences", check_finite_differences(subject), report);
  } else {
    say("  Finite differences do not apply, since a loss holds its targets and some weights constant.");
  }
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    if (!device.computes_in(dtype)) continue;
    report_check(fmt::format("{} on {}", name_of(dtype), device.name()),
                 check_back_end(subject, device, dtype), report);
  }
  if (!flags.skips_timing) report_time(subject, device, flags.shape, report);
  return report;
}

Json run(const GradcheckFlags& flags) {
  require(!flags.names.empty(), "name something to check, or all. There are: {}",
          fmt::join(subject_names(), ", "));
  std::vector<Subject> subjects;
  for (const std::string& name :
       flags.names == std::vector<std::string>{"all"} ? subject_names() : flags.names) {
    subjects.push_back(find_subject(name, flags.arguments));
  }
  const std::unique_ptr<Device> device = flags.device.open();
  Json result{{"passed", true}};
  for (const Subject& subject : subjects) {
    result["subjects"].push_back(check(subject, *device, flags));
    if (result["subjects"].back()["passed"] == false) result["passed"] = false;
  }
  return result;
}

}  // namespace

void add_gradcheck(CLI::App& command) {
  const auto flags = std::make_shared<GradcheckFlags>();
  command.add_option("NAME", flags->names, "Ops, activations, overlaps or modules; or all")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  command.add_option_function<std::string>(
      "--args", [flags](const std::string& list) { flags->arguments = list; },
      "A module's arguments, such as '[64, 3]'");
  add_list(command, "--shape", flags->shape, "Images, height, width and channels of the map that is timed")
      ->expected(4)
      ->check(CLI::Range(1, max_image_size));
  command.add_flag("--no-timing", flags->skips_timing, "Only check");
  flags->device.add_to(command);
  command.footer("Example: yoke gradcheck SiLU");
  set_action(command, [flags] { return run(*flags); });
}

}  // namespace yoke
