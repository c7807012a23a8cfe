#include "engine/cuda/cuda_graph.h"

#include <algorithm>

#include "engine/cuda/capture_api.h"

namespace yoke {
namespace {

using GraphNodes = std::vector<cudaGraphNode_t>;

/// The nodes that the next piece of captured work would wait for.
GraphNodes last_nodes(cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  const cudaGraphNode_t* nodes = nullptr;
  const cudaGraphEdgeData* edges = nullptr;
  size_t count = 0;
  YOKE_CHECK(cudaStreamGetCaptureInfo, stream, &status, nullptr, nullptr, &nodes, &edges, &count);
  return {nodes, nodes + count};
}

void continue_after(cudaStream_t stream, GraphNodes nodes) {
  std::ranges::sort(nodes);
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
  YOKE_CHECK(cudaStreamUpdateCaptureDependencies, stream, nodes.data(), nullptr, nodes.size(),
             cudaStreamSetCaptureDependencies);
}

void capture_steps(cudaStream_t stream, std::span<const RecordedStep> steps) {
  std::vector<GraphNodes> ends;
  std::vector<bool> is_awaited(steps.size());
  for (const RecordedStep& step : steps) {
    GraphNodes after;
    for (const int earlier : step.after) {
      after.insert(after.end(), ends[earlier].begin(), ends[earlier].end());
      is_awaited[earlier] = true;
    }
    continue_after(stream, std::move(after));
    step.run();
    ends.push_back(last_nodes(stream));
  }
  // A capture must end with all of its branches joined.
  GraphNodes loose;
  for (size_t step = 0; step < steps.size(); ++step) {
    if (!is_awaited[step]) loose.insert(loose.end(), ends[step].begin(), ends[step].end());
  }
  continue_after(stream, std::move(loose));
}

}  // namespace

Owned<cudaGraphExec_t> capture_graph(cudaStream_t stream, std::span<const RecordedStep> steps) {
  // Thread-local, so that other threads of a host program may go on using CUDA.
  YOKE_CHECK(cudaStreamBeginCapture, stream, cudaStreamCaptureModeThreadLocal);
  cudaGraph_t captured = nullptr;
  try {
    capture_steps(stream, steps);
  } catch (...) {
    if (cudaStreamEndCapture(stream, &captured) == cudaSuccess) cudaGraphDestroy(captured);
    cudaGetLastError();
    throw;
  }
  YOKE_CHECK(cudaStreamEndCapture, stream, &captured);
  const Owned<cudaGraph_t> graph(captured, cudaGraphDestroy);
  cudaGraphExec_t runnable = nullptr;
  // Without the flag, NCCL's kernels would lose their stream's priority.
  YOKE_CHECK(cudaGraphInstantiate, &runnable, graph.get(), cudaGraphInstantiateFlagUseNodePriority);
  return {runnable, cudaGraphExecDestroy};
}

}  // namespace yoke
