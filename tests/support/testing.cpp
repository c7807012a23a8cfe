#include "tests/support/testing.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "engine/backends.h"

// These are present only when ASan is loaded.
extern "C" [[gnu::weak]] void __asan_poison_memory_region(const volatile void* start, size_t bytes);
extern "C" [[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* start, size_t bytes);

namespace yoke {
namespace {

constexpr std::byte not_a_number{0xFF};

void run_fenced(const Program& program, size_t step, Executor& executor) {
  if (__asan_poison_memory_region == nullptr) return program.run_step(step);
  const Plan& plan = program.plan();
  const Node& node = plan.graph.nodes()[step];
  const auto open = [&](int index) {
    if (index < 0) return;
    const Buffer& buffer = plan.storage.buffers[index];
    __asan_unpoison_memory_region(executor.arena() + buffer.offset, buffer.bytes);
  };
  executor.device().synchronize();
  __asan_poison_memory_region(executor.arena(), plan.arena_bytes);
  for (const ValueId id : node.inputs) open(plan.storage.values[id].buffer);
  for (const ValueId id : node.outputs) open(plan.storage.values[id].buffer);
  open(plan.storage.workspaces[step]);
  program.run_step(step);
  executor.device().synchronize();
  __asan_unpoison_memory_region(executor.arena(), plan.arena_bytes);
}

}  // namespace

// Devices are never closed, since that could come after their libraries have shut down.
Device& cpu() {
  static Device* const device = open_cpu().release();
  return *device;
}

const std::vector<Device*>& test_devices() {
  static const std::vector<Device*> devices = [] {
    const char* wanted = std::getenv("YOKE_TEST_DEVICES");
    if (wanted != nullptr && std::string_view(wanted) == "gpu") return std::vector{open_gpu(0).release()};
    std::vector<Device*> all;
    for (const std::string& target : cpu_targets()) all.push_back(open_cpu(0, target).release());
    try {
      all.push_back(open_gpu(0).release());
    } catch (const InputError& error) {
      fmt::print("Not testing on a GPU: {}\n", error.what());
    }
    return all;
  }();
  return devices;
}

Device& test_device() {
  return *test_devices().front();
}

std::vector<DType> dtypes_of(const Device& device) {
  std::vector<DType> dtypes;
  if (device.is_host()) dtypes.push_back(DType::f64);
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    if (device.computes_in(dtype)) dtypes.push_back(dtype);
  }
  return dtypes;
}

double relative_error(const Doubles& actual, const Doubles& expected) {
  REQUIRE(actual.size() == expected.size());
  double error = 0;
  double size = 1e-30;
  for (size_t i = 0; i < actual.size(); ++i) {
    if (std::isnan(actual[i] - expected[i])) return INFINITY;
    error = std::max(error, std::abs(actual[i] - expected[i]));
    size = std::max(size, std::abs(expected[i]));
  }
  return error / size;
}

double tolerance_of(DType dtype) {
  // For the 16-bit types, four times the rounding of one value.
  return dtype == DType::f64 ? 1e-11 : dtype == DType::f32 ? 1e-5 : dtype == DType::f16 ? 0x1p-9 : 0x1p-6;
}

void check_refused(const std::function<void()>& action, const std::vector<std::string>& mentions) {
  std::string message = "(it was not refused)";
  try {
    action();
  } catch (const InputError& error) {
    message = error.what();
  }
  for (const std::string& mention : mentions) {
    CHECK_MESSAGE(message.find(mention) != std::string::npos, "'", mention, "' is not in: ", message);
  }
}

NamedTensors run_guarded(Plan plan, Device& device, const NamedTensors& inputs, const Bindings& bindings) {
  Executor executor(device);
  const Program& program = executor.add(std::move(plan), bindings);
  executor.allocate();
  device.fill(executor.arena(), not_a_number, executor.arena_bytes());
  for (const auto& [name, tensor] : inputs) program.upload(name, tensor.bytes());
  for (size_t step = 0; step < program.plan().kernels.size(); ++step) {
    for (const Buffer& buffer : program.plan().storage.buffers) {
      if (buffer.last + 1 == static_cast<int>(step)) {
        device.fill(executor.arena() + buffer.offset, not_a_number, buffer.bytes);
      }
    }
    run_fenced(program, step, executor);
  }
  NamedTensors outputs;
  for (const auto& [name, id] : program.plan().graph.outputs()) outputs[name] = program.download(name);
  return outputs;
}

Scratch::Scratch() {
  std::string pattern = fs::temp_directory_path() / "yoke-test-XXXXXX";
  ensure(mkdtemp(pattern.data()) != nullptr, "cannot create {}", pattern);
  path_ = pattern;
}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path Scratch::write(const fs::path& name, const std::string& text) const {
  create_directories((path_ / name).parent_path());
  write_file(path_ / name, text);
  return path_ / name;
}

}  // namespace yoke
