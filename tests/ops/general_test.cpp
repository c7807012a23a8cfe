// The ops for tensors of any shape, and grouped convolution.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "ops/arithmetic/op.h"
#include "ops/box_overlap/op.h"
#include "ops/depthwise/op.h"
#include "ops/detection/iou_kind.h"
#include "ops/layout/op.h"
#include "ops/matmul/op.h"
#include "ops/max_pool/op.h"
#include "ops/reduce/op.h"
#include "tests/support/check_op.h"

namespace yoke {
namespace {

using Inputs = std::vector<Doubles>;

/// The values of `element(index)` over a shape.
Doubles over(const Shape& shape, const std::function<double(Shape)>& element) {
  Doubles values;
  for (int64_t flat = 0; flat < elements_of(shape); ++flat) {
    Shape index(shape.size());
    for (int64_t axis = std::ssize(shape) - 1, rest = flat; axis >= 0; rest /= shape[axis--])
      index[axis] = rest % shape[axis];
    values.push_back(element(index));
  }
  return values;
}

/// Zero outside.
double pick(const Doubles& values, const Shape& shape, const Shape& index) {
  int64_t flat = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (index[axis] < 0 || index[axis] >= shape[axis]) return 0;
    flat = flat * shape[axis] + index[axis];
  }
  return values[flat];
}

void check_move(const Shape& from, const Shape& to, const std::function<Value(Value)>& build,
                const std::function<Shape(Shape)>& source) {
  check_op({{activation(from)},
            [&](const Values& v) { return build(v[0]); },
            [&](const Inputs& in) {
              return over(to, [&](Shape i) { return pick(in[0], from, source(std::move(i))); });
            }});
}

TEST_CASE("reshape, transpose, slice, pad and broadcast") {
  for (const int64_t c : {5, 16}) {
    const Shape x{2, 3, 4, c};
    check_move(
        x, {2, 12, c},
        [&](Value v) {
          return reshape(v, {0, -1, c});
        },
        [](Shape i) {
          return Shape{i[0], i[1] / 4, i[1] % 4, i[2]};
        });
    check_move(
        x, {4, 2, 3, c},
        [](Value v) {
          return transpose(v, {2, 0, 1, 3});
        },
        [](Shape i) {
          return Shape{i[1], i[2], i[0], i[3]};
        });
    check_move(
        x, {2, 3, c, 4}, [](Value v) { return transpose(v); },
        [](Shape i) {
          return Shape{i[0], i[1], i[3], i[2]};
        });
    check_move(
        x, {2, 3, 2, c}, [](Value v) { return slice(v, 2, 1, 2); },
        [](Shape i) {
          return Shape{i[0], i[1], i[2] + 1, i[3]};
        });
    check_move(
        x, {2, 4, 7, c + 8},
        [](Value v) {
          return emit(Pad{{0, 0, 2, 3}, {0, 1, 1, 5}}, {v});
        },
        [](Shape i) {
          return Shape{i[0], i[1], i[2] - 2, i[3] - 3};
        });
    check_move(
        {3, 1, c}, x, [&](Value v) { return broadcast(v, x); },
        [](Shape i) {
          return Shape{i[1], 0, i[3]};
        });
    check_move(
        {2, 3, 4, 1}, x, [&](Value v) { return broadcast(v, x); },
        [](Shape i) {
          return Shape{i[0], i[1], i[2], 0};
        });
  }
  check_rejects(Reshape{{-1, 7}}, {{2, 3}}, "cannot reshape");
  check_rejects(Transpose{{0, 0}}, {{2, 3}}, "each axis once");
  check_rejects(Broadcast{{4, 3}}, {{2, 3}}, "cannot broadcast");
}

TEST_CASE("arithmetic broadcasts") {
  const Shape a{2, 1, 9};
  const Shape b{3, 1};
  check_op({{activation(a), activation(b, 1)},
            [](const Values& v) { return (v[0] - v[1]) * v[0] / (v[1] * 0.5 + 4.0); },
            [&](const Inputs& in) {
              return over({2, 3, 9}, [&](Shape i) {
                const double x = pick(in[0], a, {i[0], 0, i[2]});
                return (x - in[1][i[1]]) * x / (in[1][i[1]] * 0.5 + 4);
              });
            }});
}

void check_reductions(const Shape& shape) {
  // Without ties, which have no derivative.
  Doubles distinct(elements_of(shape));
  for (size_t i = 0; i < distinct.size(); ++i) distinct[i] = static_cast<double>(i * 37 % 127) / 32 - 2;
  const TestInput x{HostTensor({DType::f64, shape}, distinct), TestInput::Kind::activation};
  for (int axis = 0; axis < 3; ++axis) {
    const auto line = [&](const Doubles& values, Shape index) {
      Doubles along;
      for (index[axis] = 0; index[axis] < shape[axis]; ++index[axis])
        along.push_back(pick(values, shape, index));
      return along;
    };
    Shape reduced = shape;
    reduced[axis] = 1;
    for (const Reduce::Kind kind : {Reduce::Kind::sum, Reduce::Kind::mean, Reduce::Kind::max}) {
      check_op({{x},
                [&](const Values& v) {
                  return emit(Reduce{kind, axis}, v);
                },
                [&](const Inputs& in) {
                  return over(reduced, [&](const Shape& i) {
                    const Doubles along = line(in[0], i);
                    if (kind == Reduce::Kind::max) return std::ranges::max(along);
                    return std::accumulate(along.begin(), along.end(), 0.0) /
                           (kind == Reduce::Kind::mean ? shape[axis] : 1);
                  });
                }});
    }
    check_op({{x},
              [&](const Values& v) { return softmax(v[0], axis, 0.75); },
              [&](const Inputs& in) {
                return over(shape, [&](const Shape& i) {
                  double total = 0;
                  for (const double value : line(in[0], i)) total += std::exp(0.75 * value);
                  return std::exp(0.75 * pick(in[0], shape, i)) / total;
                });
              }});
  }
}

TEST_CASE("reduce and softmax") {
  check_reductions({3, 5, 24});
  // Lines that a GPU divides among 16 threads, of which the last have fewer steps.
  check_reductions({2, 67, 8});
}

TEST_CASE("matmul") {
  for (const Shape& s : {Shape{3, 7, 5, 9}, Shape{1, 101, 33, 2}, Shape{2, 8, 32, 8}}) {
    for (const bool transposes : {false, true}) {
      const Shape a = transposes ? Shape{s[0], s[3], s[1]} : Shape{s[0], s[1], s[3]};
      const Shape b{s[0], s[3], s[2]};
      check_op({{activation(a), activation(b, 1)},
                [&](const Values& v) { return emit(MatMul{transposes}, v); },
                [&](const Inputs& in) {
                  return over({s[0], s[1], s[2]}, [&](Shape i) {
                    double total = 0;
                    for (int64_t k = 0; k < s[3]; ++k) {
                      total += in[0][i[0] * s[1] * s[3] + (transposes ? k * s[1] + i[1] : i[1] * s[3] + k)] *
                               in[1][(i[0] * s[3] + k) * s[2] + i[2]];
                    }
                    return total;
                  });
                }});
    }
  }
  check_rejects(MatMul{}, {{2, 3}, {4, 2}}, "expected");
}

void check_convolution(int64_t inputs, int64_t outputs, int64_t size, const GroupedConv& conv,
                       int64_t width = 6) {
  INFO(inputs, " to ", outputs, ", size ", size, ", stride ", conv.stride, ", dilation ", conv.dilation,
       ", groups ", conv.groups);
  const Shape x{2, 5, width, inputs};
  const Shape filter{outputs, size, size, inputs / conv.groups};
  const auto side = [&](int64_t length) {
    return (length + 2 * conv.padding - conv.dilation * (size - 1) - 1) / conv.stride + 1;
  };
  const auto plain = [&](const Inputs& in) {
    return over({2, side(5), side(width), outputs}, [&](Shape o) {
      double total = 0;
      for (int64_t tap = 0; tap < size * size; ++tap) {
        const int64_t row = o[1] * conv.stride - conv.padding + tap / size * conv.dilation;
        const int64_t column = o[2] * conv.stride - conv.padding + tap % size * conv.dilation;
        if (row < 0 || row >= 5 || column < 0 || column >= width) continue;
        const double* pixel =
            &in[0][((o[0] * 5 + row) * width + column) * inputs + o[3] / (outputs / conv.groups) * filter[3]];
        total = std::inner_product(pixel, pixel + filter[3], &in[1][(o[3] * size * size + tap) * filter[3]],
                                   total);
      }
      return total;
    });
  };
  check_op({{activation(x), activation(filter, 1)},
            [&](const Values& v) { return convolve(v[0], v[1], conv); },
            plain});
}

TEST_CASE("depthwise, grouped and dilated convolution") {
  check_convolution(19, 19, 5, {1, 2, 1, 19});
  check_convolution(16, 16, 3, {2, 1, 1, 16});
  check_convolution(3, 3, 7, {1, 3, 1, 3});
  check_convolution(8, 8, 3, {2, 2, 2, 8});
  check_convolution(4, 8, 3, {1, 1, 1, 4});
  check_convolution(64, 8, 3, {2, 1, 1, 4});
  check_convolution(8, 8, 3, {1, 2, 2, 1});
}

TEST_CASE("depthwise convolution of lines that take several runs of pixels") {
  for (const int size : {3, 5, 7}) {
    for (const int stride : {1, 2}) check_convolution(2, 2, size, {stride, size / 2, 1, 2}, 23);
  }
  // The filter's gradient is summed in several bands of lines.
  check_convolution(2, 2, 3, {1, 1, 1, 2}, 70);
}

TEST_CASE("max_pool ignores padding at the end") {
  const Shape shape{1, 3, 4, 5};
  check_op({{activation(shape)},
            [](const Values& v) {
              return max_pool(v[0], {2, 1, 0, 1});
            },
            [&](const Inputs& in) {
              return over(shape, [&](Shape i) {
                double best = -INFINITY;
                for (int tap = 0; tap < 4; ++tap) {
                  best = std::max(best, pick(in[0], shape,
                                             {0, std::min<int64_t>(i[1] + tap / 2, 2),
                                              std::min<int64_t>(i[2] + tap % 2, 3), i[3]}));
                }
                return best;
              });
            },
            false});
}

TEST_CASE("box_overlap gives each paper's value") {
  // They share 1x3 of a union of 17, in a hull of 5x4; the centres are 2 and 0.5 apart.
  const NamedTensors boxes{{"a", HostTensor({DType::f32, {1, 4}}, Doubles{1, 2, 2, 4})},
                           {"b", HostTensor({DType::f32, {1, 4}}, Doubles{3, 2.5, 4, 3})}};
  const double iou = 3.0 / 17;
  const double diou = iou - 4.25 / 41;
  const double skew = std::pow((std::atan(4.0 / 3) - std::atan(0.5)) * 2 / std::numbers::pi, 2);
  const double gamma =
      2 - (1 - 2 * std::pow(std::sin(std::asin(0.5 / std::sqrt(4.25)) - std::numbers::pi / 4), 2));
  const double distance =
      2 - std::exp(-gamma * std::pow(2.0 / 5, 2)) - std::exp(-gamma * std::pow(0.5 / 4, 2));
  const double shape = std::pow(1 - std::exp(-0.5), 4) + std::pow(1 - std::exp(-0.25), 4);
  const std::map<std::string_view, double> expected{{"giou", iou - 3.0 / 20},
                                                    {"diou", diou},
                                                    {"ciou", diou - skew * skew / (1 - iou + skew)},
                                                    {"eiou", diou - 4.0 / 25 - 1.0 / 16},
                                                    {"siou", iou - (distance + shape) / 2}};
  const std::vector<std::string_view> names = iou_names();
  for (const auto& [name, value] : expected) {
    Graph graph;
    const BoxOverlap op{static_cast<size_t>(std::ranges::find(names, name) - names.begin())};
    graph.output("y",
                 emit(op, {graph.input("a", {DType::f32, {1, 4}}), graph.input("b", {DType::f32, {1, 4}})}));
    CHECK(relative_error(evaluate(std::move(graph), test_device(), boxes).at("y").to_doubles(), {value}) <
          1e-5);
  }
}

}  // namespace
}  // namespace yoke
