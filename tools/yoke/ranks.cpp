#include "tools/yoke/ranks.h"

namespace yoke {

void RankFlags::add_to(CLI::App& command) {
  const auto add = [&](const char* names, auto& value, const char* help) {
    return command.add_option(names, value, help)->group("Several ranks");
  };
  add("--nproc-per-node,--nproc_per_node", options.processes,
      "Ranks on this machine. Default: one for each GPU named")
      ->check(CLI::Range(1, max_processes));
  add("--nnodes", options.machines, "Machines in the job")->check(CLI::Range(1, 1024));
  add("--node-rank,--node_rank", options.machine_rank, "This machine's number, from 0")
      ->check(CLI::Range(0, 1023));
  add("--master-addr,--master_addr", options.host, "The address of machine 0");
  add("--master-port,--master_port", options.port, "Where it listens. Default: 29500")
      ->check(CLI::Range(1, 65535));
  add("--hang-timeout", options.hang_timeout,
      "Seconds without progress, or without an answer, that end the job")
      ->capture_default_str()
      ->check(CLI::Range(1.0, 1e6));
  // torch.distributed.launch adds this, and sets $LOCAL_RANK too.
  command.add_option("--local_rank,--local-rank")->group("");
}

int RankFlags::processes(const DeviceFlags& device) const {
  const auto gpus = static_cast<int>(device.gpus().size());
  require(options.processes == 0 || gpus == 0 || gpus == options.processes,
          "--nproc-per-node {} needs as many GPUs, but --device {} names {}", options.processes,
          device.device, gpus);
  return std::max({options.processes, gpus, 1});
}

Json RankFlags::run(const DeviceFlags& device_flags, BatchSharding& sharding,
                    const std::function<Json(Device&, ProcessGroup&)>& work) const {
  RankOptions wanted = options;
  wanted.processes = processes(device_flags);
  const std::optional<RankInfo> rank_info = find_rank(wanted);
  if (!rank_info) return {};
  ProcessGroup group(*rank_info, options.hang_timeout);
  sharding = {group.rank(), group.size(), sharding.synchronizes,
              [&group](int value) { return group.all_reduce_max(value); }};
  // The device outlives a failure, so that the others hear its cause before they lose their connections.
  std::unique_ptr<Device> device;
  Json result;
  group.run([&] {
    device = device_flags.open(group.local_rank(), group.core_sharers());
    group.require_same(
        {{"yoke's version", YOKE_VERSION}, {"--device", device->is_host() ? "a CPU" : "a GPU"}});
    if (group.size() > 1) group.watch(device->connect(group));
    result = work(*device, group);
    device->synchronize();
  });
  return group.rank() == 0 ? result : Json();
}

}  // namespace yoke
