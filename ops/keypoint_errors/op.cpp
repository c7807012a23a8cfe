#include "ops/keypoint_errors/op.h"

#include "engine/autograd.h"
#include "ops/constant/op.h"
#include "ops/detection/points.h"

namespace yoke {

Types KeypointErrors::infer(const Types& inputs) const {
  require_inputs(inputs, In::first_head + 2 * grid.level_count);
  const Shape& shape = inputs[In::keypoints].shape;
  require(shape.size() == 3, "keypoints must be [target, keypoint, 3], not {}", inputs[In::keypoints].str());
  require_point_heads(grid, inputs, In::first_head, shape[1] * values_per_keypoint);
  require_point_heads(grid, inputs, In::first_head + grid.level_count, shape[1] * 2);
  const DType real = real_of(inputs[In::first_head].dtype);
  require_type(inputs[In::assigned_gt], {DType::i32, {grid.cells()}});
  require_type(inputs[In::keypoints], {real, {shape[0], shape[1], 3}});
  require_type(inputs[In::keypoint_weights], {real, {shape[1]}});
  const int64_t rows = std::min<int64_t>(grid.cells(), shape[0] * matches_per_target) * shape[1];
  require(rows <= max_indexed_size, "a batch could match {} keypoints, which is too many; use a smaller one",
          rows);
  return {{real, {rows, 2}}, {real, {rows}}, {real, {1}}, {real, {1}}, {DType::i32, {grid.cells()}}};
}

void KeypointErrors::gradient(Backward& b) const {
  require(b.output_grad(Out::errors) && b.output_grad(Out::laplace),
          "both the errors of the keypoints and their Laplace term must be used");
  Values operands;
  for (size_t i = 0; i < b.input_count(); ++i) operands.push_back(b.input(i));
  operands.insert(operands.end(),
                  {b.output(Out::first_rows), b.output_grad(Out::errors), b.output_grad(Out::laplace)});
  const Values gradients = b.input(0).graph->add(KeypointErrorsGrad{*this}, operands);
  for (size_t i = 0; i < gradients.size(); ++i) b.add(In::first_head + i, gradients[i]);
}

Types KeypointErrorsGrad::infer(const Types& inputs) const {
  using Out = KeypointErrors::Out;
  require(inputs.size() > 3, "expected the op's inputs, its first rows and two gradients");
  const auto own = inputs.end() - 3;
  const Types outputs = errors.infer({inputs.begin(), own});
  require_type(own[0], outputs[Out::first_rows]);
  require_type(own[1], outputs[Out::errors]);
  require_type(own[2], outputs[Out::laplace]);
  return {inputs.begin() + KeypointErrors::In::first_head, own};
}

}  // namespace yoke
