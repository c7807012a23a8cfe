#include "ops/conv/cudnn_plan.h"

#include <algorithm>
#include <array>

namespace yoke {
namespace {

constexpr std::array<int64_t, 3> tensor_ids{'x', 'w', 'y'};

/// cuDNN names dimensions in NCHW order whatever the layout, which the strides give.
Descriptor describe_tensor(const Shape& nhwc, DType dtype, int64_t id) {
  const cudnnDataType_t type = dtype == DType::f16    ? CUDNN_DATA_HALF
                               : dtype == DType::bf16 ? CUDNN_DATA_BFLOAT16
                                                      : CUDNN_DATA_FLOAT;
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, {nhwc[0], nhwc[3], nhwc[1], nhwc[2]})
      .set(CUDNN_ATTR_TENSOR_STRIDES, {nhwc[1] * nhwc[2] * nhwc[3], 1, nhwc[2] * nhwc[3], nhwc[3]})
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, int64_t{16})
      .finalize();
}

Descriptor describe_window(const ConvShape& shape) {
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{2})
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, {1, 1})
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {shape.stride, shape.stride})
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {shape.padding, shape.side_padding})
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {shape.padding, shape.side_padding})
      .finalize();
}

struct PassNames {
  cudnnBackendDescriptorType_t operation;
  Descriptor::Name x, filter, y, window, alpha, beta;
};

constexpr std::array<PassNames, 3> pass_names{{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
}};

Descriptor describe_graph(const ConvProblem& problem, const Context& context) {
  const PassNames& names = pass_names.at(static_cast<size_t>(problem.pass));
  Descriptor operation(names.operation);
  operation.set(names.x, describe_tensor(problem.shape.input(), problem.dtype, tensor_ids[0]))
      .set(names.filter, describe_tensor(problem.shape.filter(), problem.dtype, tensor_ids[1]))
      .set(names.y, describe_tensor(problem.shape.output(), problem.dtype, tensor_ids[2]))
      .set(names.window, describe_window(problem.shape))
      .set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F)
      .set(names.beta, CUDNN_TYPE_FLOAT, problem.add ? 1.0F : 0.0F)
      .finalize();
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation);
  if (context.cudnn) graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, context.cudnn.get());
  return graph.finalize();
}

/// Engine configurations, best first.
std::vector<Descriptor> suggestions(const Descriptor& graph, cudnnBackendHeurMode_t mode, Context& context) {
  Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
#if CUDNN_VERSION >= 90800
  if (context.description) heuristics.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, *context.description);
#endif
  if (!heuristics.try_finalize(context.last_refusal)) return {};
  return heuristics.children(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
}

bool is_acceptable(const Descriptor& engine, bool with_tensor_cores) {
  const auto numerics = engine.values<cudnnBackendNumericalNote_t>(
      CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  const auto behaviour = engine.values<cudnnBackendBehaviorNote_t>(
      CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  const auto has = [&](cudnnBackendNumericalNote_t note) { return std::ranges::count(numerics, note) > 0; };
  // Engines compiled at run time need a driver, so a plan made without a GPU could not vouch for them.
  return has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE) == with_tensor_cores &&
         !has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) && !has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) &&
         !has(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION) &&
         std::ranges::count(behaviour, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0;
}

std::optional<Descriptor> build_plan(const Descriptor& configuration, Context& context) {
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
  if (context.cudnn) plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, context.cudnn.get());
#if CUDNN_VERSION >= 90800
  if (context.description) plan.set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, *context.description);
#endif
  if (!plan.try_finalize(context.last_refusal)) return std::nullopt;
  return plan;
}

void execute(const Descriptor& plan, const ConvMemory& memory, const Context& context) {
  const std::array pointers{memory.x, memory.filter, memory.y};
  Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.set_array(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, tensor_ids.size(), tensor_ids.data())
      .set_array(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers.size(), pointers.data())
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, memory.workspace)
      .finalize();
  YOKE_CHECK(cudnnBackendExecute, context.cudnn.get(), plan.get(), pack.get());
}

int64_t number(const Descriptor& descriptor, Descriptor::Name name) {
  return descriptor.values<int64_t>(name, CUDNN_TYPE_INT64).at(0);
}

}  // namespace

void for_each_cudnn_engine(const ConvProblem& problem, Context& context, bool with_tensor_cores,
                           const std::function<bool(ConvEngine)>& take) {
  const Descriptor graph = describe_graph(problem, context);
  // One engine is suggested with several settings, which their positions tell apart.
  int position = 0;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (const Descriptor& configuration : suggestions(graph, mode, context)) {
      ++position;
      const Descriptor engine =
          configuration.children(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR).at(0);
      if (!is_acceptable(engine, with_tensor_cores)) continue;
      const std::optional<Descriptor> plan = build_plan(configuration, context);
      if (!plan) continue;
      const bool wants_more = take(
          {.name = fmt::format("cuDNN's engine {} (suggestion {})",
                               number(engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX), position),
           .workspace_bytes = static_cast<size_t>(number(*plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)),
           .uses_tensor_cores = with_tensor_cores,
           .run = [built = *plan, &context](const ConvMemory& memory) { execute(built, memory, context); }});
      if (!wants_more) return;
    }
  }
}

}  // namespace yoke
