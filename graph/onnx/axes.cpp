#include <algorithm>
#include <limits>
#include <numeric>

#include "graph/onnx/emitters.h"
#include "ops/arithmetic/op.h"
#include "ops/concat/op.h"
#include "ops/constant/op.h"
#include "ops/elementwise/op.h"
#include "ops/indexing/op.h"
#include "ops/layout/op.h"
#include "ops/matmul/op.h"
#include "ops/reduce/op.h"

namespace yoke::onnx {
namespace {

Shape first_axes(size_t rank) {
  Shape axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

/// For each of yoke's axes, where the file has it.
Shape places(size_t rank) {
  return rank == 4 ? Shape{0, 2, 3, 1} : first_axes(rank);
}

/// A value for each of yoke's axes, in the file's order.
Shape reordered(const Shape& values) {
  return values.size() == 4 ? Shape{values[0], values[3], values[1], values[2]} : values;
}

Name in_yokes_order(const Emission& e, size_t input) {
  return e.rank(input) == 4 ? e.out.transpose(e.x(input), places(4)) : e.x(input);
}

Name in_files_order(const Emission& e, const Name& result) {
  return e.node.output_types[0].shape.size() == 4 ? e.out.transpose(result, reordered(first_axes(4)))
                                                  : result;
}

Name join(const Emission& e) {
  Names parts;
  for (size_t i = 0; i < e.node.inputs.size(); ++i) parts.push_back(e.x(i));
  return e.out.concat(parts, places(e.rank()).back());
}

Name channels(const Emission& e) {
  const auto& slice = e.node.op.as<Slice>();
  return e.out.slice(e.x(), places(e.rank()).back(), slice.first, slice.count);
}

Name reshaping(const Emission& e) {
  const Name x = in_yokes_order(e, 0);
  Shape sides = e.node.op.as<Reshape>().shape;
  // A block that spells out the batch means to keep it.
  if (!sides.empty() && e.rank() > 0 && sides[0] == e.node.input_types[0].shape[0]) sides[0] = 0;
  const Name shape =
      e.node.inputs.size() == 2 ? e.out.add("Shape", {in_yokes_order(e, 1)}) : e.out.integers(sides);
  return in_files_order(e, e.out.add("Reshape", {x, shape}));
}

Name transposing(const Emission& e) {
  Shape order;
  for (const int axis : e.node.op.as<Transpose>().order) order.push_back(places(e.rank())[axis]);
  return e.out.transpose(e.x(), reordered(order));
}

/// Whether the ONNX form of `reader` does the work of `broadcast`, which makes one of its inputs.
bool broadcasts_by_itself(const Node& reader, const Node& broadcast) {
  if (reader.op.is<Gather>()) {
    const int axis = reader.op.as<Gather>().axis;
    return broadcast.input_types[0].shape[axis] == broadcast.output_types[0].shape[axis];
  }
  if (reader.op.is<Elementwise>()) return reader.inputs.size() > 1;
  return reader.op.is<Add>() || reader.op.is<Multiply>() || reader.op.is<Divide>();
}

/// A broadcast that is left to its readers holds for any size.
Name broadcasting(const Emission& e) {
  const bool is_implied = std::ranges::all_of(e.folded.graph.nodes(), [&](const Node& reader) {
    return std::ranges::count(reader.inputs, e.node.outputs[0]) == 0 || broadcasts_by_itself(reader, e.node);
  });
  if (is_implied) return e.x();
  return e.out.add("Expand", {e.x(), e.out.integers(reordered(e.node.op.as<Broadcast>().shape))});
}

Name cropping(const Emission& e) {
  const auto& crop = e.node.op.as<Crop>();
  Shape ends = reordered(crop.after);
  for (int64_t& end : ends) end = end == 0 ? std::numeric_limits<int32_t>::max() : -end;
  return e.out.add("Slice", {e.x(), e.out.integers(reordered(crop.before)), e.out.integers(ends)});
}

Name cropping_like(const Emission& e) {
  const auto& crop = e.node.op.as<CropLike>();
  const int64_t axis = places(e.rank())[crop.axis];
  const Name count = e.out.slice(e.out.add("Shape", {e.x(1)}), 0, places(e.rank(1))[crop.axis], 1);
  const Name start = crop.takes_last ? e.out.add("Neg", {count}) : e.out.integers({0});
  const Name end = crop.takes_last ? e.out.integers({std::numeric_limits<int32_t>::max()}) : count;
  return e.out.add("Slice", {e.x(), start, end, e.out.integers({axis})});
}

Name repeating(const Emission& e) {
  Shape copies(e.rank(), 1);
  copies[0] = e.node.op.as<Repeat>().copies;
  return e.out.add("Tile", {e.x(), e.out.integers(copies)});
}

Name padding(const Emission& e) {
  const auto& pad = e.node.op.as<Pad>();
  Shape margins = reordered(pad.before);
  std::ranges::copy(reordered(pad.after), std::back_inserter(margins));
  return e.out.add("Pad", {e.x(), e.out.integers(margins)});
}

/// The order that swaps `axis` with the last.
Shape swapping(size_t rank, int64_t axis) {
  Shape order = first_axes(rank);
  std::swap(order[axis], order.back());
  return order;
}

Name product(const Emission& e) {
  Name first = in_yokes_order(e, 0);
  if (e.node.op.as<MatMul>().transposes_first) {
    first = e.out.transpose(first, swapping(e.rank(), static_cast<int64_t>(e.rank()) - 2));
  }
  return in_files_order(e, e.out.add("MatMul", {first, in_yokes_order(e, 1)}));
}

Name reduction(const Emission& e) {
  using enum Reduce::Kind;
  const auto& reduce = e.node.op.as<Reduce>();
  const char* op = reduce.kind == sum ? "ReduceSum" : reduce.kind == mean ? "ReduceMean" : "ReduceMax";
  const Shape axes{places(e.rank())[reduce.axis]};
  const bool takes_axes_as_input = e.options.opset >= (reduce.kind == sum ? 13 : 18);
  return takes_axes_as_input ? e.out.add(op, {e.x(), e.out.integers(axes)})
                             : e.out.add(op, {e.x()}, {{"axes", axes}});
}

/// Only along the last axis does Softmax mean the same in every opset.
Name normalised_exponential(const Emission& e) {
  const auto& softmax = e.node.op.as<Softmax>();
  const Shape order = swapping(e.rank(), places(e.rank())[softmax.axis]);
  const Name scaled = e.out.add("Mul", {e.out.transpose(e.x(), order), e.out.scalar(softmax.scale)});
  return e.out.transpose(e.out.add("Softmax", {scaled}, {{"axis", -1}}), order);
}

Name write_fill(const Emission& e) {
  const auto& fill = e.node.op.as<Fill>();
  return e.out.add("Expand", {e.out.scalar(fill.value), e.out.integers(reordered(fill.type.shape))});
}

Name write_literal(const Emission& e) {
  const auto& literal = e.node.op.as<Literal>();
  return in_files_order(e, e.out.add("Identity", {e.out.reals(literal.type.shape, literal.values)}));
}

/// The size of one of the file's axes, read when the file runs.
Name size_along(Writer& out, const Name& x, int64_t axis) {
  return out.add("Gather", {out.add("Shape", {x}), out.integer(axis)});
}

Name write_arange_like(const Emission& e) {
  const int64_t axis = places(e.rank())[e.node.op.as<ArangeLike>().axis];
  const Name range = e.out.add("Range", {e.out.integer(0), size_along(e.out, e.x(), axis), e.out.integer(1)});
  Shape shape(e.rank(), 1);
  shape[axis] = -1;
  return e.out.reshape(e.out.cast(range, e.out.real()), shape);
}

/// GatherElements neither broadcasts nor gives 0 for an index that is out of range.
Name write_gather(const Emission& e) {
  Writer& out = e.out;
  require(out.real() != DType::f16,
          "--half: this model gathers by index, and float16 rounds indices above 2048; leave --half out");
  const int64_t axis = places(e.rank())[e.node.op.as<Gather>().axis];
  Shape is_axis(e.rank(), 0);
  Shape is_other_axis(e.rank(), 1);
  std::swap(is_axis[axis], is_other_axis[axis]);
  const auto expand_like = [&](const Name& tensor, const Name& other) {
    const Name other_sides = out.add("Mul", {out.add("Shape", {other}), out.integers(is_other_axis)});
    return out.add("Expand", {tensor, out.add("Add", {other_sides, out.integers(is_axis)})});
  };
  const Name x = expand_like(e.x(0), e.x(1));
  const Name indices = out.cast(out.add("Floor", {expand_like(e.x(1), e.x(0))}), DType::i64);
  const Name is_inside = out.add("And", {out.add("Greater", {indices, out.integer(-1)}),
                                         out.add("Less", {indices, size_along(out, x, axis)})});
  const Name safe_indices = out.add("Where", {is_inside, indices, out.integer(0)});
  const Name picked = out.add("GatherElements", {x, safe_indices}, {{"axis", axis}});
  return out.add("Where", {is_inside, picked, out.scalar(0)});
}

}  // namespace

Emitters axis_emitters() {
  return {{Broadcast::name, broadcasting},
          {Concat::name, join},
          {Crop::name, cropping},
          {CropLike::name, cropping_like},
          {Repeat::name, repeating},
          {MatMul::name, product},
          {Pad::name, padding},
          {Reduce::name, reduction},
          {Reshape::name, reshaping},
          {Slice::name, channels},
          {Softmax::name, normalised_exponential},
          {Transpose::name, transposing},
          {Fill::name, write_fill},
          {Literal::name, write_literal},
          {ArangeLike::name, write_arange_like},
          {Gather::name, write_gather}};
}

}  // namespace yoke::onnx
