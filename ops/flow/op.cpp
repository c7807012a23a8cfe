#include "ops/flow/op.h"

#include "engine/autograd.h"
#include "ops/arithmetic/op.h"
#include "ops/elementwise/op.h"
#include "ops/examples.h"
#include "ops/layout/op.h"

namespace yoke {
namespace {

TensorType packed_flow_type(DType dtype) {
  return {real_of(dtype), {FlowShape::networks, FlowShape::rows, FlowShape::width}};
}

Value example_flow(Value x) {
  Values parameters;
  for (int i = 0; i < FlowShape::tensors; ++i)
    parameters.push_back(random_operand(x, {real_of(x.type().dtype), FlowShape::of_tensor(i)}) * 0.25);
  return emit(PackFlow{}, parameters);
}

/// The first two channels of each pixel are a point. The last point is not counted.
Value example_likelihood(Value x) {
  const Value points = reshape(upcast(slice(x, 3, 0, 2)), {-1, 2});
  Graph& graph = *x.graph;
  const int64_t rows = points.type().rows();
  const Value weights = full(graph, {points.type().dtype, {rows}}, 1.0 / static_cast<double>(rows));
  const Value count = full(graph, {points.type().dtype, {1}}, static_cast<double>(rows - 1));
  return graph.add(FlowLikelihood{}, {points, weights, count, example_flow(x)})[FlowLikelihood::Out::sum];
}

}  // namespace

Shape FlowShape::of_tensor(int index) {
  const int layer = index % tensors_per_network / 2;
  const int outputs = layer == 2 ? 2 : width;
  return index % 2 == 1 ? Shape{outputs} : Shape{outputs, layer == 0 ? 2 : width};
}

Types PackFlow::infer(const Types& inputs) const {
  require_inputs(inputs, FlowShape::tensors);
  for (int i = 0; i < FlowShape::tensors; ++i)
    require_type(inputs[i], {real_of(inputs[0].dtype), FlowShape::of_tensor(i)});
  return {packed_flow_type(inputs[0].dtype)};
}

void PackFlow::gradient(Backward& b) const {
  const Values gradients = b.input(0).graph->add(PackFlowGrad{}, {b.output_grad()});
  for (size_t i = 0; i < gradients.size(); ++i) b.add(i, gradients[i]);
}

Types PackFlowGrad::infer(const Types& inputs) const {
  require_inputs(inputs, 1);
  require_type(inputs[0], packed_flow_type(inputs[0].dtype));
  Types parameters;
  for (int i = 0; i < FlowShape::tensors; ++i)
    parameters.push_back({inputs[0].dtype, FlowShape::of_tensor(i)});
  return parameters;
}

Types FlowLikelihood::infer(const Types& inputs) const {
  require_inputs(inputs, In::packed + 1);
  const DType real = real_of(inputs[In::points].dtype);
  const int64_t rows = inputs[In::points].rows();
  require_type(inputs[In::points], {real, {rows, 2}});
  require_type(inputs[In::weights], {real, {rows}});
  require_type(inputs[In::count], {real, {1}});
  require_type(inputs[In::packed], packed_flow_type(real));
  return {{real, {1}}, {real, {rows, path_length}}};
}

void FlowLikelihood::gradient(Backward& b) const {
  const Values gradients = b.input(0).graph->add(
      FlowLikelihoodGrad{}, {b.output(Out::path), b.input(In::weights), b.input(In::count),
                             b.input(In::packed), b.output_grad(Out::sum)});
  b.add(In::points, gradients[0]);
  b.add(In::packed, gradients[1]);
}

Types FlowLikelihoodGrad::infer(const Types& inputs) const {
  require_inputs(inputs, FlowLikelihood::In::packed + 2);
  const TensorType points = inputs[0].with_channels(2);
  const Types outputs = FlowLikelihood{}.infer({points, inputs[1], inputs[2], inputs[3]});
  require_type(inputs[0], outputs[FlowLikelihood::Out::path]);
  require_type(inputs.back(), outputs[FlowLikelihood::Out::sum]);
  return {points, inputs[FlowLikelihood::In::packed]};
}

const RegisterExamples flow_examples{{FlowLikelihood::name, example_likelihood}};

}  // namespace yoke
