// The ops that the library's blocks need, against plain loops.
#include <cmath>
#include <numbers>

#include "engine/random.h"
#include "ops/activation/op.h"
#include "ops/arithmetic/op.h"
#include "ops/channel_groups/op.h"
#include "ops/depthwise/op.h"
#include "ops/modulate/op.h"
#include "ops/normalize/op.h"
#include "ops/windows/op.h"
#include "tests/support/check_op.h"

namespace yoke {
namespace {

using PlainInputs = std::vector<Doubles>;

struct Position {
  int64_t n, y, x, c;
};

Doubles each_position(const Shape& shape, const std::function<double(Position)>& element) {
  Doubles values;
  for (int64_t i = 0; i < elements_of(shape); ++i) {
    const int64_t pixel = i / shape[3];
    values.push_back(
        element({pixel / shape[2] / shape[1], pixel / shape[2] % shape[1], pixel % shape[2], i % shape[3]}));
  }
  return values;
}

/// Zero outside.
double value_at(const Doubles& values, const Shape& shape, Position at) {
  if (at.y < 0 || at.y >= shape[1] || at.x < 0 || at.x >= shape[2]) return 0;
  return values[((at.n * shape[1] + at.y) * shape[2] + at.x) * shape[3] + at.c];
}

/// `value`, normalised among the elements of x that `counts` accepts.
double standardized(double value, const Doubles& x, const Shape& shape,
                    const std::function<bool(Position)>& counts) {
  double count = 0;
  double total = 0;
  double squares = 0;
  each_position(shape, [&](Position at) {
    if (!counts(at)) return 0.0;
    count += 1;
    total += value_at(x, shape, at);
    return squares += std::pow(value_at(x, shape, at), 2);
  });
  return (value - total / count) / std::sqrt(squares / count - std::pow(total / count, 2) + 1e-5);
}

TEST_CASE("modulate scales by image, by row and by column") {
  const Shape map{2, 3, 5, 24};
  for (const Shape& gate : {Shape{2, 1, 1, 24}, Shape{2, 3, 1, 24}, Shape{2, 1, 5, 24}}) {
    const auto shared = [&](const Doubles& values, Position at) {
      return value_at(values, gate, {at.n, at.y % gate[1], at.x % gate[2], at.c});
    };
    check_op({{activation(map), activation(gate, 1)},
              [](const Values& v) { return v[1] * v[0]; },
              [&](const PlainInputs& in) {
                return each_position(
                    map, [&](Position at) { return value_at(in[0], map, at) * shared(in[1], at); });
              }});
    check_op({{activation(map), parameter(gate, 1), parameter(gate, 2)},
              [](const Values& v) { return emit(Modulate{}, v); },
              [&](const PlainInputs& in) {
                return each_position(map, [&](Position at) {
                  return value_at(in[0], map, at) * shared(in[1], at) + shared(in[2], at);
                });
              }});
  }
  check_rejects(Modulate{}, {{2, 3, 5, 8}, {2, 3, 5, 1}}, "cannot scale");
}

TEST_CASE("layer norm and group norm") {
  for (const int64_t channels : {6, 64}) {
    const Shape map{2, 2, 2, channels};
    const auto check_norm = [&](const std::function<Value(const Values&)>& build,
                                const std::function<bool(Position, Position)>& are_together) {
      check_op(
          {{activation(map), parameter({channels}, 1), parameter({channels}, 2)},
           build,
           [&](const PlainInputs& in) {
             return each_position(map, [&](Position at) {
               const auto counts = [&](Position other) { return other.n == at.n && are_together(at, other); };
               return standardized(value_at(in[0], map, at), in[0], map, counts) * in[1][at.c] + in[2][at.c];
             });
           }});
    };
    check_norm([](const Values& v) { return emit(LayerNorm{}, v); },
               [](Position a, Position b) { return a.y == b.y && a.x == b.x; });
    check_norm([](const Values& v) { return group_norm(v[0], 2, v[1], v[2], 1e-5); },
               [&](Position a, Position b) { return 2 * a.c / channels == 2 * b.c / channels; });
  }
}

TEST_CASE("shuffle_channels takes one channel of each group in turn") {
  const Shape map{1, 2, 3, 24};
  check_op({{activation(map)},
            [](const Values& v) { return channel_shuffle(v[0], 3); },
            [&](const PlainInputs& in) {
              return each_position(map, [&](Position at) {
                return value_at(in[0], map, {at.n, at.y, at.x, at.c % 3 * 8 + at.c / 3});
              });
            }});
  check_rejects(ShuffleChannels{5}, {map}, "5 groups");
}

TEST_CASE("windows pad and roll a map, and merge into it again") {
  const Shape map{2, 4, 5, 8};
  const Windows windows{3, 1};
  check_op({{activation(map)},
            [&](const Values& v) { return emit(SplitWindows{windows}, v); },
            [&](const PlainInputs& in) {
              return each_position({8, 3, 3, 8}, [&](Position at) {
                return value_at(
                    in[0], map,
                    {at.n / 4, (at.n / 2 % 2 * 3 + at.y + 1) % 6, (at.n % 2 * 3 + at.x + 1) % 6, at.c});
              });
            }});
  check_op({{activation(map)},
            [&](const Values& v) {
              return emit(MergeWindows{windows}, {emit(SplitWindows{windows}, v), v[0]});
            },
            [](const PlainInputs& in) { return in[0]; }});
}

TEST_CASE("add_window_bias adds the table by offset, and keeps the map's opposite edges apart") {
  const Shape scores{4, 2, 4, 4};
  const auto plain = [&](const PlainInputs& in) {
    return each_position(scores, [&](Position at) {
      const auto [window, head, key, query] = at;
      const int64_t down = query / 2 - key / 2;
      const int64_t across = query % 2 - key % 2;
      const bool is_masked = (window / 2 == 1 && down != 0) || (window % 2 == 1 && across != 0);
      return value_at(in[0], scores, at) +
             (in[1][((down + 1) * 3 + across + 1) * 2 + head] - (is_masked ? 100 : 0)) / 16;
    });
  };
  check_op({{activation(scores), parameter({9, 2}, 1)},
            [](const Values& v) {
              const Value map = full(*v[0].graph, {v[0].type().dtype, {1, 4, 4, 1}}, 0);
              return emit(AddWindowBias{{2, 1}, 1.0 / 16}, {v[0], v[1], map});
            },
            plain});
}

TEST_CASE("convolutions whose kernel and padding are not square, plain and transposed") {
  for (int seed = 0; seed < 8; ++seed) {
    Random random(seed, "window");
    const bool is_transposed = seed % 2 == 1;
    const int groups = seed % 4 < 2 ? 1 : 8;
    const Shape filter{8, 1 + random.below(3), 1 + random.below(5), 8 / groups};
    const GroupedConv conv{.stride = 1 + seed / 4,
                           .padding = random.below(static_cast<int>(filter[1])),
                           .groups = groups,
                           .side_padding = random.below(static_cast<int>(filter[2]))};
    INFO(to_string(filter), ", stride ", conv.stride, ", padding ", conv.padding, " and ", conv.side_padding);
    const Shape large{1, 6, 7, 8};
    const Shape small{1, (6 + 2 * conv.padding - filter[1]) / conv.stride + 1,
                      (7 + 2 * conv.side_padding - filter[2]) / conv.stride + 1, 8};
    const Shape enlarged{1, (small[1] - 1) * conv.stride + filter[1] - 2 * conv.padding + conv.stride - 1,
                         (small[2] - 1) * conv.stride + filter[2] - 2 * conv.side_padding + conv.stride - 1,
                         8};
    const Shape& from = is_transposed ? small : large;
    const auto plain = [&](const PlainInputs& in) {
      return each_position(is_transposed ? enlarged : small, [&](Position to) {
        double total = 0;
        each_position(filter, [&](Position tap) {
          const int64_t other = groups == 1 ? tap.c : tap.n;
          const int64_t down = tap.y - conv.padding;
          const int64_t across = tap.x - conv.side_padding;
          const double weight = value_at(in[1], filter, tap);
          if (!is_transposed && tap.n == to.c) {
            total += weight * value_at(in[0], from,
                                       {0, to.y * conv.stride + down, to.x * conv.stride + across, other});
          }
          if (is_transposed && other == to.c && (to.y - down) % conv.stride == 0 &&
              (to.x - across) % conv.stride == 0) {
            total +=
                weight *
                value_at(in[0], from, {0, (to.y - down) / conv.stride, (to.x - across) / conv.stride, tap.n});
          }
          return 0.0;
        });
        return total;
      });
    };
    check_op({{activation(from), activation(filter, 1)},
              [&](const Values& v) {
                return is_transposed ? convolve_transposed(v[0], v[1], conv, conv.stride - 1)
                                     : convolve(v[0], v[1], conv);
              },
              plain});
  }
}

TEST_CASE("GELU is within rounding of the formula with erf") {
  Doubles x;
  Doubles expected;
  for (int i = -800; i <= 800; ++i) {
    x.push_back(i / 100.0);
    expected.push_back(x.back() * (1 + std::erf(x.back() / std::numbers::sqrt2)) / 2);
  }
  const HostTensor input({DType::f32, {std::ssize(x)}}, x);
  Graph graph;
  graph.output("y", activate(graph.input("x", input.type()), make_activation("GELU")));
  const Doubles found = evaluate(std::move(graph), test_device(), {{"x", input}}).at("y").to_doubles();
  CHECK(relative_error(found, expected) < 2e-7);
}

}  // namespace
}  // namespace yoke
