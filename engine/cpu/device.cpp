#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "engine/backends.h"
#include "engine/collectives.h"
#include "engine/cpu/launch.h"
#include "engine/host_memory.h"
#include "engine/registry.h"

namespace yoke {
namespace {

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(int threads) : context_{ThreadPool::of_exactly(threads)} {}

  std::string name() const override {
    return fmt::format("CPU ({}, {} thread{})", YOKE_CPU_TARGET, context_.threads.size(),
                       context_.threads.size() == 1 ? "" : "s");
  }

  std::string versions() const override {
    return fmt::format("Highway {}.{}.{}", HWY_MAJOR, HWY_MINOR, HWY_PATCH);
  }
  DType fastest_dtype() const override { return DType::f32; }
  bool is_host() const override { return true; }
  Kernel prepare(const Node& node, size_t /*workspace_limit*/) override {
    return make_kernel({kernel_owner, "cpu"}, node, &context_, *this);
  }

  std::shared_ptr<std::byte> allocate(size_t bytes) override {
    bytes = std::max<size_t>(bytes, 1);
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED, "the system refused {} of memory", format_bytes(bytes));
    madvise(memory, bytes, MADV_HUGEPAGE);
    // Touching every page now makes a shortage show at start-up.
    fill(memory, std::byte{0}, bytes);
    return {static_cast<std::byte*>(memory), [bytes](std::byte* start) { munmap(start, bytes); }};
  }

  size_t free_bytes() const override { return available_host_bytes(); }

  void upload(void* to, std::span<const std::byte> from) override {
    constexpr int64_t chunk = 256 << 10;
    context_.threads.run(ceil_div(std::ssize(from), chunk), [&](int64_t task, int /*thread*/) {
      std::copy_n(from.data() + task * chunk, std::min(chunk, std::ssize(from) - task * chunk),
                  static_cast<std::byte*>(to) + task * chunk);
    });
  }

  void download(std::span<std::byte> to, const void* from) override {
    std::copy_n(static_cast<const std::byte*>(from), to.size(), to.begin());
  }

  std::function<void(std::span<std::byte>)> download_later(const void* from, size_t bytes) override {
    std::vector<std::byte> copy(bytes);
    download(copy, from);
    return [copy](std::span<std::byte> to) { std::ranges::copy(copy, to.begin()); };
  }

  void fill(void* to, std::byte value, size_t bytes) override {
    constexpr int64_t chunk = 4 << 20;
    context_.threads.run(ceil_div(static_cast<int64_t>(bytes), chunk), [&](int64_t task, int /*thread*/) {
      std::fill_n(static_cast<std::byte*>(to) + task * chunk, std::min<size_t>(chunk, bytes - task * chunk),
                  value);
    });
  }

  void synchronize() override {}
  std::shared_ptr<Collectives> connect(Rendezvous& ranks) override {
    return context_.collectives = connect_hosts(ranks);
  }

 private:
  Context context_;
};

}  // namespace
}  // namespace yoke

yoke::Device* yoke_open_device(int parameter) {
  return new yoke::CpuDevice(parameter);
}
