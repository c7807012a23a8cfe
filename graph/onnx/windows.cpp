// The ONNX forms of the ops in ops/windows/. They count the windows when the file runs, so that it takes any
// image size.

#include <limits>

#include "graph/onnx/emitters.h"
#include "ops/windows/op.h"

namespace yoke::onnx {
namespace {

/// Sizes of a map and of its windows, each a tensor of one integer.
struct WindowSizes {
  Name images, height, width, side;
  /// The number of windows.
  Name down, across;

  WindowSizes(Writer& out, const Name& map, int size) : side(out.integers({size})) {
    const Name shape = out.add("Shape", {map});
    const auto count = [&](const Name& pixels) {
      return out.add("Div", {out.add("Add", {pixels, out.integers({size - 1})}), side});
    };
    images = out.slice(shape, 0, 0, 1);
    height = out.slice(shape, 0, 2, 1);
    width = out.slice(shape, 0, 3, 1);
    down = count(height);
    across = count(width);
  }
};

/// Moves a map up and to the left, or the other way if `shift` is negative, wrapping round its edges.
Name rolled(Writer& out, Name map, int64_t shift) {
  if (shift == 0) return map;
  for (const int64_t axis : {2, 3}) {
    const auto part = [&](int64_t start, int64_t end) {
      return out.add("Slice", {map, out.integers({start}), out.integers({end}), out.integers({axis})});
    };
    map = out.concat({part(shift, std::numeric_limits<int32_t>::max()), part(0, shift)}, axis);
  }
  return map;
}

Name reshaped_to(Writer& out, const Name& x, const Names& sides) {
  return out.add("Reshape", {x, out.concat(sides, 0)});
}

Name write_split_windows(const Emission& e) {
  Writer& out = e.out;
  const Windows& windows = e.node.op.as<SplitWindows>().windows;
  const int64_t channels = e.node.input_types[0].channels();
  const WindowSizes sizes(out, e.x(), windows.size);
  const auto margin = [&](const Name& count, const Name& pixels) {
    return out.add("Sub", {out.add("Mul", {count, sizes.side}), pixels});
  };
  const Name margins = out.concat(
      {out.integers(Shape(6, 0)), margin(sizes.down, sizes.height), margin(sizes.across, sizes.width)}, 0);
  const Name map = rolled(out, out.add("Pad", {e.x(), margins}), windows.shift);
  const Name tiled = reshaped_to(
      out, map, {sizes.images, out.integers({channels}), sizes.down, sizes.side, sizes.across, sizes.side});
  return out.reshape(out.transpose(tiled, {0, 2, 4, 1, 3, 5}), {-1, channels, windows.size, windows.size});
}

Name write_merge_windows(const Emission& e) {
  Writer& out = e.out;
  const Windows& windows = e.node.op.as<MergeWindows>().windows;
  const Name channels = out.integers({e.node.input_types[0].channels()});
  const WindowSizes sizes(out, e.x(1), windows.size);
  const Name tiled =
      reshaped_to(out, e.x(), {sizes.images, sizes.down, sizes.across, channels, sizes.side, sizes.side});
  const Name map = reshaped_to(out, out.transpose(tiled, {0, 3, 1, 4, 2, 5}),
                               {sizes.images, channels, out.add("Mul", {sizes.down, sizes.side}),
                                out.add("Mul", {sizes.across, sizes.side})});
  return out.add("Slice", {rolled(out, map, -windows.shift), out.integers({0, 0}),
                           out.concat({sizes.height, sizes.width}, 0), out.integers({2, 3})});
}

/// The kind of every window of the batch, as `Windows` numbers them.
Name window_kinds(Writer& out, const WindowSizes& sizes) {
  const Name one = out.integers({1});
  const auto ends_in = [&](const Name& count, int64_t last) {
    return out.concat(
        {out.add("Expand", {out.integers({0}), out.add("Sub", {count, one})}), out.integers({last})}, 0);
  };
  const Name of_image =
      out.add("Add", {out.reshape(ends_in(sizes.down, 2), {-1, 1}), ends_in(sizes.across, 1)});
  return out.reshape(out.add("Expand", {of_image, out.concat({sizes.images, one, one}, 0)}), {-1});
}

Name write_window_bias(const Emission& e) {
  const auto& [windows, gain] = e.node.op.as<AddWindowBias>();
  const std::vector<double> table = e.state(1).to_doubles();
  const int64_t heads = e.node.input_types[1].channels();
  const int kinds = windows.shift == 0 ? 1 : Windows::kinds;
  // In the file, the scores are [window, query, head, key].
  std::vector<double> biases;
  for (int kind = 0; kind < kinds; ++kind) {
    for (int query = 0; query < windows.tokens(); ++query) {
      for (int64_t head = 0; head < heads; ++head) {
        for (int key = 0; key < windows.tokens(); ++key) {
          const double mask = windows.separates(kind, key, query) ? Windows::penalty : 0;
          biases.push_back(gain * (table[windows.offset(key, query) * heads + head] + mask));
        }
      }
    }
  }
  Name bias = e.out.reals({kinds, windows.tokens(), heads, windows.tokens()}, biases);
  if (kinds > 1) bias = e.out.add("Gather", {bias, window_kinds(e.out, {e.out, e.x(2), windows.size})});
  return e.out.add("Add", {e.x(), bias});
}

}  // namespace

Emitters window_emitters() {
  return {{AddWindowBias::name, write_window_bias},
          {MergeWindows::name, write_merge_windows},
          {SplitWindows::name, write_split_windows}};
}

}  // namespace yoke::onnx
