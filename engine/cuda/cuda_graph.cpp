#include "engine/cuda/cuda_graph.h"

#include <algorithm>

#include "engine/cuda/capture_api.h"
#include "engine/cuda/knob.h"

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

// KNOBS-BEGIN
#pragma weak cudaGraphGetNodes
#pragma weak cudaGraphNodeGetType
#pragma weak cudaGraphKernelNodeSetAttribute
GraphNodes all_nodes(cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  cudaGraph_t graph = nullptr;
  YOKE_CHECK(cudaStreamGetCaptureInfo, stream, &status, nullptr, &graph, nullptr, nullptr, nullptr);
  size_t count = 0;
  YOKE_CHECK(cudaGraphGetNodes, graph, nullptr, &count);
  GraphNodes nodes(count);
  if (count) YOKE_CHECK(cudaGraphGetNodes, graph, nodes.data(), &count);
  std::ranges::sort(nodes);
  return nodes;
}
// KNOBS-END

void capture_steps(cudaStream_t stream, std::span<const RecordedStep> steps) {
  std::vector<GraphNodes> ends;
  std::vector<bool> is_awaited(steps.size());
  const int mode = knob("DAG", 2);
  const int priority = knob("PRIO", 0);
  int last[2] = {-1, -1};
  for (const RecordedStep& step : steps) {
    GraphNodes after;
    std::vector<int> waits = step.after;
    const int lane = mode == 0 ? 0 : step.side;
    if ((mode < 2 || (mode == 3 && lane == 1)) && last[lane] >= 0) {
      if (mode < 2) std::erase_if(waits, [&](int e) { return mode == 0 || steps[e].side == step.side; });
      waits.push_back(last[lane]);
    }
    last[lane] = static_cast<int>(ends.size());
    for (const int earlier : waits) {
      after.insert(after.end(), ends[earlier].begin(), ends[earlier].end());
      is_awaited[earlier] = true;
    }
    continue_after(stream, std::move(after));
    const bool raise = priority && !step.side;
    const GraphNodes before = raise ? all_nodes(stream) : GraphNodes{};
    step.run();
    if (raise) {
      for (cudaGraphNode_t node : all_nodes(stream)) {
        if (std::ranges::binary_search(before, node)) continue;
        cudaKernelNodeAttrValue value{};
        value.priority = -1;
        cudaGraphNodeType type{};
        cudaGraphNodeGetType(node, &type);
        if (type == cudaGraphNodeTypeKernel)
          YOKE_CHECK(cudaGraphKernelNodeSetAttribute, node, cudaLaunchAttributePriority, &value);
      }
    }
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
    if (knob("DAG", 2) < 0) {
      for (const RecordedStep& step : steps) step.run();
    } else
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
