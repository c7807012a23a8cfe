#include <numbers>
#include <numeric>

#include "graph/onnx/emitters.h"
#include "ops/anchor_decode/op.h"
#include "ops/detection/points.h"
#include "ops/point_decode/op.h"

namespace yoke::onnx {
namespace {

/// [positions, 2]: the column and row of each position of an NCHW map.
Name positions(const Emission& e, const Name& map, const AnchorGrid::Level& level) {
  Writer& out = e.out;
  if (!e.options.dynamic_size) {
    std::vector<double> cells;
    for (int y = 0; y < level.height; ++y) {
      for (int x = 0; x < level.width; ++x) cells.insert(cells.end(), {1.0 * x, 1.0 * y});
    }
    return out.reals({std::ssize(cells) / 2, 2}, cells);
  }
  const Name shape = out.add("Shape", {map});
  const Name height = out.add("Gather", {shape, out.integer(2)});
  const Name width = out.add("Gather", {shape, out.integer(3)});
  const Name count = out.add("Mul", {height, width});
  const Name index = out.reshape(out.add("Range", {out.integer(0), count, out.integer(1)}), {-1, 1});
  const Name y = out.add("Div", {index, width});
  const Name x = out.add("Sub", {index, out.add("Mul", {y, width})});
  return out.cast(out.concat({x, y}, 1), out.real());
}

/// The level's stride in the shape of its `cells`, which is [2, positions].
Name strides_like(const Emission& e, const Name& cells, const AnchorGrid::Level& level) {
  Writer& out = e.out;
  if (e.options.dynamic_size)
    return out.add("Add", {out.add("Mul", {cells, out.scalar(0)}), out.scalar(level.stride)});
  const int64_t count = int64_t{level.height} * level.width;
  return out.reals({2, count}, std::vector<double>(2 * count, level.stride));
}

Name decode_level(const Emission& e, const AnchorGrid& grid, int level) {
  Writer& out = e.out;
  const Name& head = e.x(1 + level);
  const double stride = grid.levels.at(level).stride;
  const std::vector<double> anchors = e.state(0).to_doubles();
  const BoxCoding& coding = grid.levels.at(level).coding;
  std::vector<double> sides(size_t{2} * grid.anchors);
  for (size_t i = 0; i < sides.size(); ++i) {
    sides[i] = (coding.is_exponential ? 1 : 4) * anchors[level * sides.size() + i] * stride;
  }

  // [image, anchor, position, logit]
  const Name logits = out.transpose(out.reshape(head, {0, grid.anchors, grid.logits(), -1}), {0, 1, 3, 2});
  const Name s = out.add("Sigmoid", {logits});
  const Name spread = out.add("Mul", {out.slice(s, 3, 0, 2), out.scalar(coding.span)});
  const Name offset = out.add("Sub", {spread, out.scalar((coding.span - 1) / 2)});
  const Name in_cells = out.add("Add", {offset, positions(e, head, grid.levels.at(level))});
  const Name centre = out.add("Mul", {in_cells, out.scalar(stride)});
  const Name coded = out.slice(coding.is_exponential ? logits : s, 3, 2, 2);
  const Name factor = coding.is_exponential ? out.add("Exp", {coded}) : out.add("Mul", {coded, coded});
  const Name size = out.add("Mul", {factor, out.reals({grid.anchors, 1, 2}, sides)});
  const Name scores = out.slice(s, 3, objectness_logit, grid.logits() - objectness_logit);
  return out.reshape(out.concat({centre, size, scores}, 3), {0, -1, grid.logits()});
}

/// [image, value, point], from raw values of that shape. `cell` and `stride` are [2, point].
Name keypoints(Writer& out, const Name& raw, const PointExtras& extras, const Name& cell,
               const Name& stride) {
  const int values = extras.values_per_keypoint;
  const Name each = out.reshape(raw, {0, extras.width / values, values, -1});
  const Name coded = out.slice(each, 2, 0, 2);
  const Name offsets =
      extras.is_direct ? out.add("Add", {coded, out.scalar(0.5)}) : out.add("Mul", {coded, out.scalar(2)});
  Name decoded = out.add("Mul", {out.add("Add", {offsets, cell}), stride});
  if (values == 3) decoded = out.concat({decoded, out.add("Sigmoid", {out.slice(each, 2, 2, 1)})}, 2);
  return out.reshape(decoded, {0, extras.width, -1});
}

/// Vectors [image, 2, point], turned by angles [image, 1, point].
Name turned(Writer& out, const Name& vectors, const Name& angles) {
  const Name x = out.slice(vectors, 1, 0, 1);
  const Name y = out.slice(vectors, 1, 1, 1);
  const Name cosine = out.add("Cos", {angles});
  const Name sine = out.add("Sin", {angles});
  return out.concat({out.add("Sub", {out.add("Mul", {x, cosine}), out.add("Mul", {y, sine})}),
                     out.add("Add", {out.add("Mul", {x, sine}), out.add("Mul", {y, cosine})})},
                    1);
}

}  // namespace

Name decode_anchors(const Emission& e) {
  const AnchorGrid& grid = e.node.op.as<DecodeAnchors>().grid;
  Names levels;
  for (int level = 0; level < grid.level_count; ++level) levels.push_back(decode_level(e, grid, level));
  return e.out.concat(levels, 1);
}

// [image, side, point], in cells.
Name dfl_decode(const Emission& e) {
  Writer& out = e.out;
  const int reg_max = e.node.op.as<DflDecode>().reg_max;
  const Shape shape = reg_max == 1 ? Shape{0, 4, -1} : Shape{0, 4, reg_max, -1};
  Names levels;
  for (size_t level = 0; level < e.node.inputs.size(); ++level)
    levels.push_back(out.reshape(e.x(level), shape));
  if (reg_max == 1) return out.concat(levels, 2);
  const Name probabilities =
      out.add("Softmax", {out.transpose(out.concat(levels, 3), {0, 1, 3, 2})}, {{"axis", -1}});
  std::vector<double> bins(reg_max);
  std::iota(bins.begin(), bins.end(), 0);
  return out.reshape(out.add("MatMul", {probabilities, out.reals({reg_max, 1}, bins)}), {0, 4, -1});
}

// In Ultralytics' layout: [image, 4 + classes + extras, point].
Name decode_points(const Emission& e) {
  Writer& out = e.out;
  const auto& op = e.node.op.as<DecodePoints>();
  const AnchorGrid& grid = op.grid;
  const auto flattened = [&](int first_head, int channels) {
    Names levels;
    for (int level = 0; level < grid.level_count; ++level)
      levels.push_back(out.reshape(e.x(first_head + level), {0, channels, -1}));
    return out.concat(levels, 2);
  };
  Names cells;
  Names strides;
  for (int level = 0; level < grid.level_count; ++level) {
    cells.push_back(out.transpose(positions(e, e.x(1 + level), grid.levels.at(level)), {1, 0}));
    strides.push_back(strides_like(e, cells.back(), grid.levels.at(level)));
  }
  const Name cell = out.concat(cells, 1);
  const Name stride = out.concat(strides, 1);
  const Name before = out.slice(e.x(), 1, 0, 2);
  const Name after = out.slice(e.x(), 1, 2, 2);
  Name difference = out.add("Sub", {after, before});

  Name extras = op.extras.width > 0 ? flattened(1, op.extras.width) : Name();
  if (op.extras.kind == PointExtras::Kind::keypoints)
    extras = keypoints(out, extras, op.extras, cell, stride);
  if (op.extras.kind == PointExtras::Kind::angle) {
    if (!op.extras.is_direct) {
      const Name turns = out.add("Sub", {out.add("Sigmoid", {extras}), out.scalar(0.25)});
      extras = out.add("Mul", {turns, out.scalar(std::numbers::pi)});
    }
    difference = turned(out, difference, extras);
  }

  const Name shift = out.add("Mul", {out.add("Add", {difference, out.scalar(1)}), out.scalar(0.5)});
  const Name centre = out.add("Mul", {out.add("Add", {cell, shift}), stride});
  const Name size = out.add("Mul", {out.add("Add", {before, after}), stride});
  Names rows{centre, size, out.add("Sigmoid", {flattened(op.first_class_head(), grid.classes)})};
  if (op.extras.width > 0) rows.push_back(extras);
  return out.concat(rows, 1);
}

// Only the probabilities, as Ultralytics has them: [image, class].
Name image_row(const Emission& e) {
  return e.out.reshape(e.x(), {0, -1});
}

}  // namespace yoke::onnx
