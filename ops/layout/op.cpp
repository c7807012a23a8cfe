#include "ops/layout/op.h"

#include <algorithm>
#include <numeric>

#include "engine/autograd.h"
#include "ops/concat/op.h"
#include "ops/examples.h"

namespace yoke {
namespace {

Shape packed_strides(const Shape& shape) {
  Shape strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), int64_t{1}, std::multiplies<>());
  return strides;
}

const Shape& only_input(const Types& inputs, size_t rank) {
  require_inputs(inputs, 1);
  require(
      is_floating(inputs[0].dtype) && inputs[0].shape.size() == rank && rank >= 1 && rank <= Window::max_rank,
      "expected floating-point values on {} axes, of at most {}, got {}", rank, Window::max_rank,
      inputs[0].str());
  return inputs[0].shape;
}

/// `shape` with the margins added, if `sign` is 1, or removed, if it is -1.
Shape with_margins(Shape shape, const Shape& before, const Shape& after, int sign) {
  require(after.size() == before.size(), "expected a margin at each end of each axis");
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] += sign * (before[axis] + after[axis]);
    require(before[axis] >= 0 && after[axis] >= 0 && shape[axis] > 0, "bad margins {} and {}",
            to_string(before), to_string(after));
  }
  return shape;
}

Window inner_window(const Shape& inner, const Shape& outer, const Shape& before) {
  const Shape strides = packed_strides(outer);
  return {inner, strides, std::inner_product(before.begin(), before.end(), strides.begin(), int64_t{0})};
}

void require_within(const Window& window, int64_t count, int64_t elements) {
  int64_t last = window.offset;
  for (size_t axis = 0; axis < window.shape.size(); ++axis)
    last += (window.shape[axis] - 1) * window.strides.at(axis);
  require(window.shape.size() <= Window::max_rank && elements_of(window.shape) == count && last < elements &&
              window.strides.back() == 1,
          "a window of {} does not fit", to_string(window.shape));
}

}  // namespace

Types Reshape::infer(const Types& inputs) const {
  require_inputs(inputs, 1, 2);
  const TensorType& x = inputs[0];
  Shape sides = inputs.size() == 2 ? inputs[1].shape : shape;
  for (size_t axis = 0; axis < std::min(sides.size(), x.shape.size()); ++axis) {
    if (sides[axis] == 0) sides[axis] = x.shape[axis];
  }
  if (const auto open = std::ranges::find(sides, -1); open != sides.end() && elements_of(sides) < 0) {
    *open = x.elements() / -elements_of(sides);
  }
  require(!sides.empty() && std::ranges::min(sides) > 0 && elements_of(sides) == x.elements(),
          "cannot reshape {} to {}", x.str(), to_string(shape));
  return {{x.dtype, sides}};
}

void Reshape::gradient(Backward& b) const {
  b.add(0, reshape(b.output_grad(), b.input(0).type().shape));
}

Window Reshape::window(const Types& inputs) const {
  // The kernel copies rows of any length, so choose long ones.
  const int64_t run = std::gcd(inputs[0].elements(), 1024);
  return {{inputs[0].elements() / run, run}, {run, 1}};
}

Types Transpose::infer(const Types& inputs) const {
  only_input(inputs, order.size());
  std::vector<int> axes(order.size());
  std::iota(axes.begin(), axes.end(), 0);
  require(std::ranges::is_permutation(order, axes), "the order must name each axis once");
  return {{inputs[0].dtype, window(inputs).shape}};
}

void Transpose::gradient(Backward& b) const {
  std::vector<int> inverse(order.size());
  for (int axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
  b.add(0, transpose(b.output_grad(), inverse));
}

Window Transpose::window(const Types& inputs) const {
  const Shape strides = packed_strides(inputs[0].shape);
  Window result;
  for (const int axis : order) {
    result.shape.push_back(inputs[0].shape[axis]);
    result.strides.push_back(strides[axis]);
  }
  return result;
}

Types Broadcast::infer(const Types& inputs) const {
  const Shape& x = only_input(inputs, shape.size());
  require(std::ranges::equal(x, shape, [](int64_t from, int64_t to) { return from == to || from == 1; }),
          "cannot broadcast {} to {}", to_string(x), to_string(shape));
  return {{inputs[0].dtype, shape}};
}

Window Broadcast::window(const Types& inputs) const {
  Window result{shape, packed_strides(inputs[0].shape)};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (inputs[0].shape[axis] == 1) result.strides[axis] = 0;
  }
  return result;
}

Types Crop::infer(const Types& inputs) const {
  return {{inputs.at(0).dtype, with_margins(only_input(inputs, before.size()), before, after, -1)}};
}

void Crop::gradient(Backward& b) const {
  b.add(0, emit(Pad{before, after}, {b.output_grad()}));
}

Window Crop::window(const Types& inputs) const {
  return inner_window(infer(inputs)[0].shape, inputs[0].shape, before);
}

Crop CropLike::crop(const Types& inputs) const {
  require_inputs(inputs, 2);
  for (const TensorType& input : inputs) require_axis(input, axis);
  Crop result{Shape(inputs[0].shape.size()), Shape(inputs[0].shape.size())};
  (takes_last ? result.before : result.after)[axis] = inputs[0].shape[axis] - inputs[1].shape[axis];
  return result;
}

void CropLike::gradient(Backward& b) const {
  crop({b.input(0).type(), b.input(1).type()}).gradient(b);
}

Types Repeat::infer(const Types& inputs) const {
  require_inputs(inputs, 1);
  require_axis(inputs[0], 0);
  require(copies > 0, "the number of copies must be positive, not {}", copies);
  TensorType type = inputs[0];
  type.shape[0] *= copies;
  return {type};
}

Types Pad::infer(const Types& inputs) const {
  return {{inputs.at(0).dtype, with_margins(only_input(inputs, before.size()), before, after, 1)}};
}

void Pad::gradient(Backward& b) const {
  b.add(0, emit(Crop{before, after}, {b.output_grad()}));
}

Window Pad::window(const Types& inputs) const {
  return inner_window(inputs[0].shape, infer(inputs)[0].shape, before);
}

Types ScatterStrided::infer(const Types& inputs) const {
  require_inputs(inputs, 1);
  require_within(places, inputs[0].elements(), elements_of(shape));
  return {{inputs[0].dtype, shape}};
}

void ScatterStrided::gradient(Backward& b) const {
  b.add(0, emit(GatherStrided{places, b.input(0).type().shape}, {b.output_grad()}));
}

Types GatherStrided::infer(const Types& inputs) const {
  require_inputs(inputs, 1);
  require_within(places, elements_of(shape), inputs[0].elements());
  return {{inputs[0].dtype, shape}};
}

Value transpose(Value x) {
  std::vector<int> order(x.type().shape.size());
  require(order.size() >= 2, "cannot transpose {}", x.type().str());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.back(), order[order.size() - 2]);
  return transpose(x, order);
}

Value slice(Value x, int axis, int64_t first, int64_t count) {
  const Shape& shape = x.type().shape;
  require(axis >= 0 && axis < std::ssize(shape), "{} has no axis {}", x.type().str(), axis);
  if (first == 0 && count == shape[axis]) return x;
  // A slice of channels can be a view.
  if (axis + 1 == std::ssize(shape)) return emit(Slice{first, count}, {x});
  Crop crop{Shape(shape.size()), Shape(shape.size())};
  crop.before[axis] = first;
  crop.after[axis] = shape[axis] - first - count;
  return emit(crop, {x});
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shapes(b, a);
  Shape shape = a;
  const size_t first = a.size() - b.size();
  for (size_t axis = 0; axis < b.size(); ++axis) shape[first + axis] = std::max(a[first + axis], b[axis]);
  return shape;
}

Value broadcast(Value x, const Shape& shape) {
  Shape sides = x.type().shape;
  if (sides == shape) return x;
  if (sides.size() < shape.size()) {
    sides.insert(sides.begin(), shape.size() - sides.size(), 1);
    x = reshape(x, sides);
  }
  return emit(Broadcast{shape}, {x});
}

const RegisterExamples layout_examples{
    {Reshape::name,
     [](Value x) {
       return reshape(x, {0, -1, 8});
     }},
    {Transpose::name,
     [](Value x) {
       return transpose(x, {0, 3, 1, 2});
     }},
    {Broadcast::name, [](Value x) { return broadcast(slice(x, 1, 0, 1), x.type().shape); }},
    {Crop::name, [](Value x) { return slice(x, 1, 1, x.type().shape[1] - 2); }},
    {CropLike::name,
     [](Value x) {
       return emit(CropLike{1, true}, {x, slice(x, 1, 0, 1)});
     }},
    {Repeat::name, [](Value x) { return emit(Repeat{3}, {x}); }},
    {Pad::name,
     [](Value x) {
       return emit(Pad{{0, 1, 2, 0}, {0, 2, 1, 0}}, {x});
     }},
};

}  // namespace yoke
