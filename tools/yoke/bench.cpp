#include "api/flags/setting_flags.h"
#include "api/research/benchmark.h"
#include "engine/io/log.h"
#include "graph/weights/output_file.h"
#include "tools/yoke/commands.h"
#include "tools/yoke/ranks.h"

namespace yoke {
namespace {

struct BenchFlags {
  BenchmarkOptions options;
  RankFlags ranks;
  std::string trace;
};

Json report_costs(const std::string& key, const std::vector<CostTotal>& totals) {
  Json list = Json::array();
  say("{:<26} {:>5} {:>9} {:>9} {:>9} {:>9} {:>7} {:>9}", key, "nodes", "ms", "GFLOP", "GFLOP/s", "MB",
      "GB/s", "of limit");
  for (const CostTotal& total : totals) {
    const double fraction_of_limit = total.least_seconds / total.seconds;
    say("{:<26} {:>5} {:>9.2f} {:>9.1f} {:>9.0f} {:>9.1f} {:>7.1f} {:>8.0f}%", total.name, total.nodes,
        total.seconds * 1e3, total.flops / 1e9, total.flops / 1e9 / total.seconds, total.bytes / 1e6,
        total.bytes / 1e9 / total.seconds, 100 * fraction_of_limit);
    list.push_back({{key, total.name},
                    {"nodes", total.nodes},
                    {"seconds", total.seconds},
                    {"flops", total.flops},
                    {"bytes", total.bytes},
                    {"fraction_of_limit", fraction_of_limit}});
  }
  say("");
  return list;
}

void report_profile(const std::vector<NodeCost>& costs, const MachineLimits& limits, Json& json) {
  json["layers"] = report_costs(
      "layer", total_costs(costs, limits, [](const NodeCost& cost) { return layer_of(cost.label); }));
  std::vector<CostTotal> ops = total_costs(costs, limits, &NodeCost::op);
  std::ranges::sort(ops, std::greater<>(), &CostTotal::seconds);
  json["ops"] = report_costs("op", ops);
  const CostTotal all = total_costs(costs, limits, [](const NodeCost& /*cost*/) { return ""; }).at(0);
  json["limits"] = {{"flops_per_second", limits.flops_per_second},
                    {"bytes_per_second", limits.bytes_per_second},
                    {"seconds_per_step", all.least_seconds}};
  say("The limits measured here are {:.0f} GFLOP/s and {:.0f} GB/s, at which these nodes would take {:.1f} "
      "ms. "
      "Winograd and caches can beat them.",
      limits.flops_per_second / 1e9, limits.bytes_per_second / 1e9, all.least_seconds * 1e3);
}

Json run(const BenchFlags& flags, Session& session) {
  Device& device = session.device();
  const ProcessGroup& group = session.group();
  if (!flags.trace.empty() && group.rank() == 0) require_replaceable(flags.trace, OutputKind::trace);
  const BenchmarkResult result = benchmark(flags.options, session);
  const double speed = result.batch_size / result.seconds_per_step;
  Json json{{"seconds_per_step", result.seconds_per_step},
            {"images_per_second", speed},
            {"peak_bytes", result.peak_bytes},
            {"planned_bytes", result.planned_bytes},
            {"parameters", result.parameters},
            {"device", device.name()},
            {"precision", name_of(result.dtype)}};
  if (flags.options.profile)
    report_profile(result.profile, MachineLimits::measure(device, result.dtype), json);
  if (!flags.trace.empty() && group.rank() == 0) write_file(flags.trace, chrome_trace(result.profile));
  say("Batch {} at {} pixels on {} in {}: {:.1f} ms a step, {:.1f} images/s, {:.0f} GFLOP/s, peak memory {}",
      result.batch_size, result.image_size, device.name(), name_of(result.dtype),
      result.seconds_per_step * 1e3, speed, result.flops / 1e9 / result.seconds_per_step,
      format_bytes(result.peak_bytes));
  return json;
}

}  // namespace

void add_bench(CLI::App& command) {
  const auto flags = std::make_shared<BenchFlags>();
  add_setting_flags(command, flags->options.config, Command::bench);
  begin_group(command, "Timing");
  command.add_option("--steps", flags->options.steps, "Timed steps, after three to warm up")
      ->capture_default_str()
      ->check(CLI::Range(1, 100000));
  command.add_flag("--inference", flags->options.inference, "Time the forward pass of detect, without NMS");
  command.add_flag("--profile", flags->options.profile,
                   "Also give time, FLOPs and bytes for each op and layer");
  command.add_option("--trace", flags->trace,
                     "Profile, and write each node's time to this file as a Chrome trace");
  flags->ranks.add_to(command);
  accept_flag(command, "--workers", 1);
  command.footer("Example: yoke bench --cfg yolov7-tiny --img 640 --batch-size 8 --profile");
  set_action(command, [flags] {
    flags->options.profile |= !flags->trace.empty();
    return flags->ranks.run(flags->options.config, [&](Session& session) { return run(*flags, session); });
  });
}

}  // namespace yoke
