#pragma once
// Ops that only move elements. Each makes a packed copy.

#include "engine/graph.h"

namespace yoke {

/// Some elements of a packed tensor: index i of `shape` is element `offset + sum of i * strides`.
struct Window {
  static constexpr int max_rank = 6;
  Shape shape, strides;
  int64_t offset = 0;
};

/// (x[, like]) -> the same elements in `shape`, where 0 keeps a side and -1 takes what is left; or in the
/// shape of `like`.
struct Reshape {
  static constexpr auto name = "reshape";
  static constexpr bool is_cheap = true;
  Shape shape = {};

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
  Window window(const Types& inputs) const;
};

/// (x) -> axis i of the result is axis `order[i]` of x.
struct Transpose {
  static constexpr auto name = "transpose";
  static constexpr bool is_cheap = true;
  std::vector<int> order;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
  Window window(const Types& inputs) const;
};

/// (x) -> x repeated along its axes of size 1, up to `shape`. Broadcasts and sums are each other's
/// gradients, so both rules are in ops/reduce/op.cpp.
struct Broadcast {
  static constexpr auto name = "broadcast";
  static constexpr bool is_cheap = true;
  Shape shape;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
  Window window(const Types& inputs) const;
};

/// (x) -> x without `before` elements at the start and `after` at the end of each axis.
struct Crop {
  static constexpr auto name = "crop";
  static constexpr bool is_cheap = true;
  Shape before, after;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
  Window window(const Types& inputs) const;
};

/// (x, like) -> the first positions of x along `axis`, or the last ones: as many as `like` has there. Unlike
/// Crop, it exports to an ONNX file that takes any image size.
struct CropLike {
  static constexpr auto name = "crop_like";
  int axis;
  bool takes_last = false;

  Crop crop(const Types& inputs) const;
  Types infer(const Types& inputs) const { return crop(inputs).infer({inputs[0]}); }
  void gradient(Backward& b) const;
  Window window(const Types& inputs) const { return crop(inputs).window({inputs[0]}); }
};

/// (x) -> copies of x, one after another along its first axis. Its gradient rule is in ops/reduce/op.cpp.
struct Repeat {
  static constexpr auto name = "repeat";
  static constexpr bool is_cheap = true;
  int64_t copies = 1;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
  Window window(const Types& inputs) const { return {{copies, inputs[0].elements()}, {0, 1}}; }
};

/// (x) -> x with `before` zeros at the start and `after` at the end of each axis.
struct Pad {
  static constexpr auto name = "pad";
  static constexpr bool is_cheap = true;
  Shape before, after;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
  Window window(const Types& inputs) const;
};

/// (x) -> zeros of `shape`, with x's elements in order at `places`, whose last stride is 1.
struct ScatterStrided {
  static constexpr auto name = "embed";
  static constexpr bool is_cheap = true;
  Window places;
  Shape shape;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
  Window window(const Types& /*inputs*/) const { return places; }
};

/// (x) -> its elements at `places`, in `shape`.
struct GatherStrided {
  static constexpr auto name = "extract";
  Window places;
  Shape shape;

  Types infer(const Types& inputs) const;
  Window window(const Types& /*inputs*/) const { return places; }
};

inline Value reshape(Value x, Shape shape) {
  return emit(Reshape{std::move(shape)}, {x});
}
inline Value transpose(Value x, std::vector<int> order) {
  return emit(Transpose{std::move(order)}, {x});
}
/// Swaps the last two axes.
Value transpose(Value x);
/// `count` positions of one axis, from `first` on.
Value slice(Value x, int axis, int64_t first, int64_t count);
/// The shape that both broadcast to, by NumPy's rules. `broadcast` refuses those that do not fit it.
Shape broadcast_shapes(const Shape& a, const Shape& b);
/// Repeats x up to `shape`, by NumPy's rules.
Value broadcast(Value x, const Shape& shape);

}  // namespace yoke
