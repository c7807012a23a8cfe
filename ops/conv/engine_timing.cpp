#include "ops/conv/engine_timing.h"

#include <algorithm>

#include "engine/cuda/cuda_graph.h"
#include "engine/cuda/transfers.h"

namespace yoke {
namespace {

constexpr int timed_runs = 3;

float milliseconds_of(const ConvEngine& engine, const ConvMemory& memory, const Context& context) {
  // The first run loads its kernel.
  engine.run(memory);
  // Launched one by one, small convolutions would measure the host.
  const auto run_all = [&] {
    for (int i = 0; i < timed_runs; ++i) engine.run(memory);
  };
  const std::array steps{RecordedStep{run_all, {}}};
  const Owned<cudaGraphExec_t> graph = capture_graph(context.stream.get(), steps);
  YOKE_CHECK(cudaGraphLaunch, graph.get(), context.stream.get());
  const Owned<cudaEvent_t> start = make_event(cudaEventDefault);
  const Owned<cudaEvent_t> end = make_event(cudaEventDefault);
  YOKE_CHECK(cudaEventRecord, start.get(), context.stream.get());
  YOKE_CHECK(cudaGraphLaunch, graph.get(), context.stream.get());
  YOKE_CHECK(cudaEventRecord, end.get(), context.stream.get());
  YOKE_CHECK(cudaEventSynchronize, end.get());
  float milliseconds = 0;
  YOKE_CHECK(cudaEventElapsedTime, &milliseconds, start.get(), end.get());
  return milliseconds;
}

}  // namespace

size_t fastest_candidate(const ConvProblem& problem, const std::vector<ConvEngine>& candidates,
                         Context& context) {
  if (!context.tuning || candidates.size() == 1) return 0;
  const std::string key = fmt::format("{} within {}", problem.key(), context.workspace_limit);
  if (const auto known = context.tuning->find(key); known && *known < candidates.size()) return *known;
  const std::optional<ConvScratch> scratch = ConvScratch::allocate(
      problem, std::ranges::max(candidates, {}, &ConvEngine::workspace_bytes).workspace_bytes);
  if (!scratch) return 0;

  const ConvMemory memory = scratch->memory();
  const ConvShape& shape = problem.shape;
  for (const auto& [data, sides] :
       {std::pair{memory.x, shape.input()}, {memory.filter, shape.filter()}, {memory.y, shape.output()}}) {
    // A small number in every floating-point type. Zeros would run faster than real data does.
    YOKE_CHECK(cudaMemsetAsync, data, 0x2C, (TensorType{problem.dtype, sides}.bytes()), context.stream.get());
  }
  std::vector<float> times;
  times.reserve(candidates.size());
  for (const ConvEngine& candidate : candidates) times.push_back(milliseconds_of(candidate, memory, context));
  const size_t fastest = std::ranges::min_element(times) - times.begin();
  context.tuning->remember(key, fastest);
  return fastest;
}

}  // namespace yoke
