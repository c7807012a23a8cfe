#include "engine/kernel.h"
#include "ops/conv/engine_choice.h"
#include "ops/rows.h"

// Tests lower it, to reach the splitting with small tensors.
#ifndef YOKE_MAX_LIBRARY_ELEMENTS
#define YOKE_MAX_LIBRARY_ELEMENTS INT32_MAX
#endif

namespace yoke {
namespace {

ConvProblem problem_of(const Conv& op, const Node& node) {
  return {op.shape(node.input_types), ConvPass::forward, node.element_type()};
}
ConvProblem problem_of(const ConvInputGrad& op, const Node& node) {
  return {.shape = op.shape,
          .pass = ConvPass::input_grad,
          .dtype = node.element_type(),
          .add = node.inputs.size() == 3};
}
ConvProblem problem_of(const ConvFilterGrad& op, const Node& node) {
  return {op.shape, ConvPass::filter_grad, node.element_type()};
}

/// Some of a batch's images.
struct SubBatch {
  int64_t first_image;
  std::shared_ptr<const ConvEngine> engine;
};

/// Past 2^31 elements, some passes have no tensor-core engine, so such a batch is run in sub-batches.
std::vector<SubBatch> plan_sub_batches(const ConvProblem& whole, Context& context) {
  const ConvShape& s = whole.shape;
  const int64_t per_image = std::max(elements_of(s.input()), elements_of(s.output())) / s.images;
  const int64_t most = std::max<int64_t>(1, YOKE_MAX_LIBRARY_ELEMENTS / per_image);
  // Eight images at a time keep every sub-batch's start aligned, whatever the channels.
  const int64_t multiple = s.in_channels % 8 == 0 && s.out_channels % 8 == 0 ? 1 : 8;
  const int64_t images = most >= s.images ? s.images : std::max(multiple, most / multiple * multiple);
  std::vector<SubBatch> sub_batches;
  for (int64_t first = 0; first < s.images; first += images) {
    ConvProblem problem = whole;
    problem.shape.images = std::min(images, s.images - first);
    problem.add |= whole.pass == ConvPass::filter_grad && first > 0;
    sub_batches.push_back({first, choose_engine(problem, context)});
  }
  return sub_batches;
}

void run_sub_batch(const SubBatch& sub_batch, ConvPass pass, const Launch& launch) {
  const TensorView& x =
      pass == ConvPass::input_grad ? launch.output() : launch.input(pass == ConvPass::forward ? 0 : 1);
  const TensorView& filter = pass == ConvPass::filter_grad ? launch.output() : launch.input(1);
  const TensorView& y = pass == ConvPass::forward ? launch.output() : launch.input(0);
  const auto start = [&](const TensorView& map) {
    return static_cast<std::byte*>(map.data) + map.type.bytes() / map.type.shape[0] * sub_batch.first_image;
  };
  sub_batch.engine->run(
      {.x = start(x), .filter = filter.data, .y = start(y), .workspace = launch.workspace<void>()});
}

/// Takes packed tensors only, since cuDNN would copy a slice into its workspace.
template <class S, class Operation>
struct PassKernel {
  Operation op;
  ConvProblem problem;
  std::vector<SubBatch> sub_batches;

  PassKernel(const Node& node, Context& context)
      : op(node.op.as<Operation>()),
        problem(problem_of(op, node)),
        sub_batches(plan_sub_batches(problem, context)) {}

  size_t workspace_bytes(const Node& /*node*/) const {
    size_t bytes = 0;
    for (const SubBatch& sub_batch : sub_batches) bytes = std::max(bytes, sub_batch.engine->workspace_bytes);
    return bytes;
  }
  bool uses_tensor_cores() const {
    return std::ranges::all_of(sub_batches,
                               [](const SubBatch& sub_batch) { return sub_batch.engine->uses_tensor_cores; });
  }
  void run(const Launch& launch) const {
    if (problem.add) copy_rows(launch, launch.output().type, launch.in<S>(2), launch.out<S>());
    for (const SubBatch& sub_batch : sub_batches) run_sub_batch(sub_batch, problem.pass, launch);
  }
};

template <class S>
using ConvKernel = PassKernel<S, Conv>;
template <class S>
using ConvInputGradKernel = PassKernel<S, ConvInputGrad>;
template <class S>
using ConvFilterGradKernel = PassKernel<S, ConvFilterGrad>;

const RegisterKernels<ConvKernel, ConvInputGradKernel, ConvFilterGradKernel> conv_cuda_kernels;

}  // namespace
}  // namespace yoke
