#include "tools/yoke/commands.h"
#include "tools/yoke/ranks.h"
#include "train/benchmark.h"
#include "train/progress.h"

namespace yoke {
namespace {

struct BenchFlags {
  BenchmarkOptions options;
  DeviceFlags device;
  RankFlags ranks;
};

Json report_ops(const std::vector<OpCost>& ops) {
  Json list = Json::array();
  say("{:<26} {:>5} {:>9} {:>9} {:>9} {:>9} {:>7}", "op", "nodes", "ms", "GFLOP", "GFLOP/s", "MB", "GB/s");
  for (const OpCost& op : ops) {
    say("{:<26} {:>5} {:>9.2f} {:>9.1f} {:>9.0f} {:>9.1f} {:>7.1f}", op.name, op.nodes, op.seconds * 1e3,
        op.flops / 1e9, op.flops / 1e9 / op.seconds, op.bytes / 1e6, op.bytes / 1e9 / op.seconds);
    list.push_back({{"op", op.name},
                    {"nodes", op.nodes},
                    {"seconds", op.seconds},
                    {"flops", op.flops},
                    {"bytes", op.bytes}});
  }
  return list;
}

Json run(const BenchFlags& flags, Device& device, const Group& group) {
  const BenchmarkResult result =
      benchmark(flags.options, device, static_cast<int>(group.machine_ranks().size()));
  const double speed = result.batch_size / result.seconds_per_step;
  Json json{{"seconds_per_step", result.seconds_per_step},
            {"images_per_second", speed},
            {"peak_bytes", result.peak_bytes},
            {"planned_bytes", result.planned_bytes},
            {"parameters", result.parameters},
            {"device", device.name()},
            {"precision", name_of(result.dtype)}};
  if (flags.options.profile) json["ops"] = report_ops(result.ops);
  say("Batch {} at {} pixels on {} in {}: {:.1f} ms a step, {:.1f} images/s, {:.0f} GFLOP/s, peak memory {}",
      result.batch_size, result.image_size, device.name(), name_of(result.dtype),
      result.seconds_per_step * 1e3, speed, result.flops / 1e9 / result.seconds_per_step,
      format_bytes(result.peak_bytes));
  return json;
}

}  // namespace

void add_bench(CLI::App& command) {
  const auto flags = std::make_shared<BenchFlags>();
  add_step_flags(command, flags->options.job);
  begin_group(command, "Timing");
  command.add_option("--steps", flags->options.steps, "Timed steps, after three to warm up")
      ->capture_default_str()
      ->check(CLI::Range(1, 100000));
  command.add_flag("--profile", flags->options.profile, "Also give time, FLOPs and bytes for each op");
  flags->device.add_to(command);
  flags->ranks.add_to(command);
  add_gpu_flags(command, flags->device, flags->options.replay);
  command.footer("Example: yoke bench --cfg yolov7-tiny --img 640 --batch-size 8 --profile");
  set_action(command, [flags] {
    return flags->ranks.run(flags->device, flags->options.job.division,
                            [&](Device& device, Group& group) { return run(*flags, device, group); });
  });
}

}  // namespace yoke
