// One bug of each kind that the shim must catch. Each runs in a child process, since some end it.
#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#define DOCTEST_CONFIG_NO_POSIX_SIGNALS
#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>

#include "engine/cuda/launch_kernel.cuh"
#include "engine/cuda/nccl.h"
#include "engine/cuda/transfers.h"
#include "engine/error.h"

extern "C" void __asan_poison_memory_region(const volatile void* start, size_t bytes);

namespace yoke {
namespace {

constexpr unsigned threads = 64;

struct Bench {
  Owned<cudaStream_t> stream = make_stream();
  std::shared_ptr<std::byte> memory = device_memory(4096);
  int* data = reinterpret_cast<int*>(memory.get());

  void launch(void (*kernel)(int*), int* argument, dim3 block = threads) const {
    launch_kernel(kernel, 1, block, stream.get(), argument);
  }
  int first(bool wait = true) const {
    static int value = -1;
    YOKE_CHECK(cudaMemcpyAsync, &value, data, sizeof(value), cudaMemcpyDeviceToHost, stream.get());
    if (wait) YOKE_CHECK(cudaStreamSynchronize, stream.get());
    return value;
  }
};

/// What the scenario printed to standard error if it failed, or nothing.
std::string failure_of(const std::function<void(const Bench&)>& scenario) {
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  if (fork() == 0) {
    dup2(ends[1], STDERR_FILENO);
    try {
      scenario(Bench());
    } catch (const std::exception& error) {
      std::fputs(error.what(), stderr);
      _exit(1);
    }
    _exit(0);
  }
  close(ends[1]);
  std::string printed;
  for (char letter = 0; read(ends[0], &letter, 1) == 1;) printed += letter;
  close(ends[0]);
  int status = 0;
  wait(&status);
  return status == 0 ? "" : printed;
}

void check_caught(const std::string& sign, const std::function<void(const Bench&)>& scenario) {
  const std::string failure = failure_of(scenario);
  CHECK_MESSAGE(failure.find(sign) != std::string::npos, failure);
}

/// Thread 0 reads what the last thread wrote, or with `Downwards`, the reverse.
template <bool Waits, bool Downwards = false>
__global__ void pass_along(int* data) {
  __shared__ int shared;
  if (threadIdx.x == (Downwards ? 0 : threads - 1)) shared = 7;
  if (Waits) __syncthreads();
  if (threadIdx.x == (Downwards ? threads - 1 : 0)) *data = shared;
}

void expect_seven(const Bench& bench, void (*kernel)(int*)) {
  bench.launch(kernel, bench.data);
  ensure(bench.first() == 7, "wrong result");
}

TEST_CASE("correct code passes") {
  CHECK(failure_of([](const Bench& bench) { expect_seven(bench, pass_along<true>); }).empty());
}

TEST_CASE("a missing barrier shows in one of the two thread orders") {
  check_caught("wrong result", [](const Bench& bench) { expect_seven(bench, pass_along<false>); });
  check_caught("wrong result", [](const Bench& bench) {
    setenv("YOKE_SHIM_REVERSED", "1", 1);
    expect_seven(bench, pass_along<false, true>);
  });
}

TEST_CASE("leaving before a barrier") {
  check_caught("left before a barrier", [](const Bench& bench) {
    expect_seven(bench, [](int* data) {
      if (threadIdx.x != 3) pass_along<true>(data);
    });
  });
}

TEST_CASE("reading past an allocation, and into a poisoned part of one") {
  check_caught("SEGV",
               [](const Bench& bench) { expect_seven(bench, [](int* data) { *data = data[1024]; }); });
  check_caught("use-after-poison", [](const Bench& bench) {
    __asan_poison_memory_region(bench.data + threads, 256);
    expect_seven(bench, [](int* data) { *data = data[threadIdx.x + 1]; });
  });
}

TEST_CASE("a misaligned vector access") {
  check_caught("misaligned", [](const Bench& bench) {
    expect_seven(bench, [](int* data) { *data = static_cast<int>(reinterpret_cast<uint4*>(data + 1)->x); });
  });
}

TEST_CASE("the host touching device memory") {
  check_caught("SEGV", [](const Bench& bench) { *bench.data = 1; });
}

TEST_CASE("a kernel given a host pointer") {
  // The shim lets multiples of 256 pass, since they look like a bool before padding.
  alignas(256) static std::array<int, 2> on_host;
  check_caught("host pointer", [](const Bench& bench) { bench.launch(pass_along<true>, &on_host[1]); });
}

TEST_CASE("a launch past the limits") {
  check_caught("passes a limit", [](const Bench& bench) {
    bench.launch(pass_along<true>, bench.data, {64, 32});
  });
}

TEST_CASE("using a result without waiting for it") {
  check_caught("stale", [](const Bench& bench) {
    bench.launch(pass_along<true>, bench.data);
    ensure(bench.first(false) == 7, "stale result");
  });
}

TEST_CASE("depending on another stream without an event") {
  check_caught("stale", [](const Bench& bench) {
    const Owned<cudaStream_t> other = make_stream();
    launch_kernel(pass_along<true>, 1, threads, other.get(), bench.data);
    ensure(bench.first() == 7, "stale result");
  });
}

/// Forks a second rank, which learns NCCL's id by being a copy of the first.
class TwoRanks final : public Rendezvous {
 public:
  int rank() const override { return rank_; }
  int size() const override { return 2; }
  std::string address() const override { return "127.0.0.1"; }
  void publish(const std::string& /*key*/, const std::string& value) override {
    id_ = value;
    rank_ = fork() == 0 ? 1 : 0;
    YOKE_CHECK(cudaSetDevice, rank_);
  }
  std::string await(const std::string& /*key*/) override { return id_; }

 private:
  int rank_ = 0;
  std::string id_;
};

/// Each rank starts its own list of sums.
std::string failure_of_sums(const std::array<std::vector<std::pair<DType, int>>, 2>& sums) {
  return failure_of([&](const Bench& bench) {
    TwoRanks ranks;
    const auto collectives = connect_gpus(ranks, bench.stream.get());
    for (const auto& [dtype, count] : sums.at(ranks.rank()))
      collectives->all_reduce(bench.data, dtype, count);
    try {
      bench.first();
    } catch (const std::exception& error) {
      std::fputs(error.what(), stderr);
      _exit(1);
    }
  });
}

TEST_CASE("ranks that differ in the order, count or type of their sums") {
  const std::pair first{DType::f32, 4};
  const std::pair second{DType::f32, 8};
  CHECK(failure_of_sums({{{first, second}, {first, second}}}).empty());
  CHECK(failure_of_sums({{{first, second}, {second, first}}}).starts_with("mismatched"));
  CHECK(failure_of_sums({{{first}, {second}}}).starts_with("mismatched"));
  CHECK(failure_of_sums({{{first}, {{DType::f64, 4}}}}).starts_with("mismatched"));
}

TEST_CASE("a capture that ends before its sums do") {
  check_caught("illegal during capture", [](const Bench& bench) {
    TwoRanks ranks;
    const auto collectives = connect_gpus(ranks, bench.stream.get());
    YOKE_CHECK(cudaStreamBeginCapture, bench.stream.get(), cudaStreamCaptureModeThreadLocal);
    collectives->start_all_reduce(bench.data, DType::f32, 4);
    cudaGraph_t graph = nullptr;
    YOKE_CHECK(cudaStreamEndCapture, bench.stream.get(), &graph);
  });
}

TEST_CASE("allocating or waiting during a capture") {
  check_caught("illegal during capture", [](const Bench& bench) {
    YOKE_CHECK(cudaStreamBeginCapture, bench.stream.get(), cudaStreamCaptureModeThreadLocal);
    device_memory(16);
  });
  check_caught("illegal during capture", [](const Bench& bench) {
    YOKE_CHECK(cudaStreamBeginCapture, bench.stream.get(), cudaStreamCaptureModeThreadLocal);
    bench.first();
  });
}

}  // namespace
}  // namespace yoke
