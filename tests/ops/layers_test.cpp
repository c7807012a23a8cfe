// The ops between the convolutions.
#include <algorithm>
#include <cmath>
#include <map>

#include "engine/random.h"
#include "ops/activation/op.h"
#include "ops/arithmetic/op.h"
#include "ops/avg_pool/op.h"
#include "ops/batch_norm/op.h"
#include "ops/concat/op.h"
#include "ops/max_pool/op.h"
#include "ops/pixels/op.h"
#include "ops/upsample/op.h"
#include "tests/support/check_op.h"

namespace yoke {
namespace {

using Inputs = std::vector<Doubles>;

/// Odd sizes, whole vectors, and more channels than one GPU block takes.
const std::vector<Shape> maps{{2, 5, 7, 3}, {1, 3, 2, 37}, {3, 9, 4, 16}, {1, 2, 3, 584}};

double plain_activation(const Activation& activation, double x) {
  static const std::map<std::string_view, double (*)(double)> formulas{
      {"Identity", [](double v) { return v; }},
      {"Sigmoid", [](double v) { return 1 / (1 + std::exp(-v)); }},
      {"SiLU", [](double v) { return v / (1 + std::exp(-v)); }},
      {"LeakyReLU", [](double v) { return v > 0 ? v : 0.01 * v; }},
      {"Mish", [](double v) { return v * std::tanh(std::log1p(std::exp(v))); }},
      {"ReLU6", [](double v) { return std::clamp(v, 0.0, 6.0); }},
      {"Hardswish", [](double v) { return v * std::clamp(v + 3, 0.0, 6.0) / 6; }},
      {"ELU", [](double v) { return v > 0 ? v : std::expm1(v); }},
  };
  if (formulas.contains(activation.name)) return formulas.at(activation.name)(x);
  // Without a second formula, the float64 kernel still checks the slope, the fusions and the other back ends.
  Graph graph;
  const HostTensor input({DType::f64, {1}}, Doubles{x});
  graph.output("y", emit(Activate{activation}, {graph.input("x", input.type())}));
  return evaluate(std::move(graph), cpu(), {{"x", input}}).at("y").to_doubles()[0];
}

/// The values of `element(image, y, x, channel)` over a map.
template <class Element>
Doubles tabulate(const Shape& shape, const Element& element) {
  Doubles values(elements_of(shape));
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = element(i / shape[3] / shape[2] / shape[1], i / shape[3] / shape[2] % shape[1],
                        i / shape[3] % shape[2], i % shape[3]);
  }
  return values;
}

double at(const Doubles& values, const Shape& shape, int64_t n, int64_t y, int64_t x, int64_t c) {
  return values[((n * shape[1] + y) * shape[2] + x) * shape[3] + c];
}

TEST_CASE("activate") {
  for (const Activation& function : all_activations()) {
    INFO(function.name);
    for (const Shape& shape : {maps[1], maps[2]}) {
      check_op({{activation(shape)},
                [&](const Values& v) { return emit(Activate{function}, v); },
                [&](Inputs in) {
                  for (double& x : in[0]) x = plain_activation(function, x);
                  return in[0];
                }});
    }
  }
}

TEST_CASE("bias and activate") {
  for (const Shape& shape : {maps[1], maps[2]}) {
    check_op({{activation(shape), parameter({shape[3]})},
              [](const Values& v) { return emit(BiasActivate{activations::silu}, v); },
              [](Inputs in) {
                for (size_t i = 0; i < in[0].size(); ++i) {
                  in[0][i] = plain_activation(activations::silu, in[0][i] + in[1][i % in[1].size()]);
                }
                return in[0];
              },
              false});
  }
}

/// By Richardson's extrapolation, since a step small enough for a plain difference would be lost in rounding.
double slope_of(const std::function<double(double)>& f, double x) {
  const double step = std::exp2(std::ilogb(x) - 8);
  const auto difference = [&](double h) { return (f(x + h) - f(x - h)) / (2 * h); };
  return (4 * difference(step / 2) - difference(step)) / 3;
}

TEST_CASE("activations and their slopes are right far from zero") {
  const TestInput far{HostTensor({DType::f64, {1, 6}}, Doubles{-16384, -200, -90, 90, 200, 16384}),
                      TestInput::Kind::activation};
  for (const Activation& function : all_activations()) {
    check_op({{far},
              [&](const Values& v) {
                return emit(Activate{function}, v) + emit(ActivateGrad{function}, {v[0], v[0]});
              },
              [&](Inputs in) {
                const auto f = [&](double x) { return plain_activation(function, x); };
                for (double& x : in[0]) x = f(x) + x * slope_of(f, x);
                return in[0];
              },
              false});
  }
}

TEST_CASE("add and multiply") {
  for (const Shape& shape : maps) {
    for (const TestInput& b : {activation(shape, 1), parameter({shape[3]})}) {
      const auto combined = [](Inputs in, auto combine) {
        for (size_t i = 0; i < in[0].size(); ++i) in[0][i] = combine(in[0][i], in[1][i % in[1].size()]);
        return in[0];
      };
      check_op({{activation(shape), b},
                [](const Values& v) { return v[0] + v[1]; },
                [&](const Inputs& in) { return combined(in, std::plus()); }});
      check_op({{activation(shape), b},
                [](const Values& v) { return v[0] * v[1]; },
                [&](const Inputs& in) { return combined(in, std::multiplies()); }});
    }
  }
  check_rejects(Add{}, {{2, 3}, {2}}, "expected f32[2x3], got f32[2]");
}

TEST_CASE("sum_rows") {
  // Enough rows for several partial sums.
  for (const Shape& shape : {Shape{9001, 24}, Shape{3000, 5}}) {
    check_op({{activation(shape), activation(shape, 1)},
              [](const Values& v) { return emit(SumRows{}, v); },
              [&](const Inputs& in) {
                Doubles sums(shape[1]);
                for (size_t i = 0; i < in[0].size(); ++i) sums[i % shape[1]] += in[0][i] * in[1][i];
                return sums;
              },
              false});
  }
}

struct Moments {
  Doubles mean, variance;
};

Moments plain_moments(const Doubles& x, size_t channels) {
  Moments m{Doubles(channels), Doubles(channels)};
  const double rows = static_cast<double>(x.size()) / static_cast<double>(channels);
  for (size_t i = 0; i < x.size(); ++i) m.mean[i % channels] += x[i] / rows;
  for (size_t i = 0; i < x.size(); ++i) {
    m.variance[i % channels] += std::pow(x[i] - m.mean[i % channels], 2) / rows;
  }
  return m;
}

void check_batch_norm(const Shape& shape, const BatchNorm& norm) {
  const int64_t channels = shape[3];
  HostTensor variance = random_tensor({channels}, 4);
  for (double& value : variance.as<double>()) value = std::abs(value);
  constexpr auto constant = TestInput::Kind::constant;
  check_op(
      {{activation(shape),
        {random_tensor({channels}, 3), constant},
        {variance, constant},
        parameter({channels}, 1),
        parameter({channels}, 2)},
       [&](Values v) {
         if (norm.moments_of_input) std::ranges::copy(v[0].graph->add(BatchMoments{}, {v[0]}), v.begin() + 1);
         return emit(norm, v);
       },
       [&](Inputs in) {
         const Moments m = norm.moments_of_input ? plain_moments(in[0], channels) : Moments{in[1], in[2]};
         for (size_t i = 0; i < in[0].size(); ++i) {
           const size_t c = i % channels;
           in[0][i] = plain_activation(
               norm.activation,
               (in[0][i] - m.mean[c]) / std::sqrt(m.variance[c] + norm.epsilon) * in[3][c] + in[4][c]);
         }
         return in[0];
       }});
}

TEST_CASE("batch_norm") {
  for (const Shape& shape : maps) check_batch_norm(shape, {activations::silu});
  for (const Activation& function : all_activations()) check_batch_norm(maps[2], {function});
  check_batch_norm({2, 50, 41, 24}, {activations::silu});
  check_batch_norm(maps[1], {activations::silu, 1e-3, false});
}

TEST_CASE("batch_norm moves the running moments, exactly even when the mean dwarfs the spread") {
  HostTensor x = random_tensor({4, 30, 30, 5}, 0);
  for (double& value : x.as<double>()) value += 4096;
  Moments expected = plain_moments(x.to_doubles(), 5);
  for (double& mean : expected.mean) mean *= 0.25;
  for (double& variance : expected.variance) variance *= 0.25 * 3600 / 3599;

  for (Device* device : test_devices()) {
    Graph graph;
    Bindings state;
    const auto zeros = [&](const char* name) {
      return graph.state(name,
                         state.emplace(name, DeviceTensor(*device, {DType::f32, {5}})).first->second.type());
    };
    batch_norm(graph.input("x", {DType::f32, x.shape()}),
               {zeros("weight"), zeros("bias"), zeros("mean"), zeros("variance")}, {}, 0.25);
    evaluate(std::move(graph), *device, {{"x", x.cast(DType::f32)}}, state);
    CHECK(relative_error(state.at("mean").download().to_doubles(), expected.mean) < 1e-6);
    CHECK(relative_error(state.at("variance").download().to_doubles(), expected.variance) < 1e-5);
  }
}

TEST_CASE("concat and slice") {
  for (const auto& [a, b] : {std::pair<int64_t, int64_t>{3, 18}, {16, 8}}) {
    const Shape left{2, 3, 5, a};
    const Shape right{2, 3, 5, b};
    check_op({{activation(left), activation(right)},
              [](const Values& v) {
                return concat({v[0], v[1], v[0]});
              },
              [&, a = a, b = b](const Inputs& in) {
                return tabulate({2, 3, 5, 2 * a + b}, [&](auto n, auto y, auto x, auto c) {
                  return c >= a && c < a + b ? at(in[1], right, n, y, x, c - a)
                                             : at(in[0], left, n, y, x, c % (a + b));
                });
              }});
    check_op({{activation(right)},
              [](const Values& v) {
                return emit(Slice{2, 5}, v);
              },
              [&](const Inputs& in) {
                return tabulate({2, 3, 5, 5}, [&](auto n, auto y, auto x, auto c) {
                  return at(in[0], right, n, y, x, c + 2);
                });
              }});
  }
  check_rejects(Concat{}, {{1, 4, 4, 8}, {1, 2, 2, 8}}, "cannot join f32[1x4x4x8] and f32[1x2x2x8]");
  check_rejects(Slice{6, 3}, {{1, 8}}, "3 of 8 channels");
}

/// No two pixels of a channel are equal, so the maximum has a derivative.
TestInput distinct_pixels(const Shape& shape) {
  const int pixels = static_cast<int>(shape[1] * shape[2]);
  const Doubles values = tabulate(shape, [&](auto n, auto y, auto x, auto c) {
    return (2 * Random(n, "pool", c).permutation(pixels)[y * shape[2] + x] - 255) / 128.0;
  });
  return {HostTensor({DType::f64, shape}, values), TestInput::Kind::activation};
}

TEST_CASE("max_pool") {
  for (const PoolAxis axis : {PoolAxis{2, 2, 0}, {3, 2, 1}, {5, 1, 2}, {13, 1, 6}, {4, 3, 1}}) {
    for (const Shape& shape : {Shape{2, 7, 9, 5}, Shape{1, 6, 5, 16}}) {
      INFO("window ", axis.size);
      const auto pooled = [&](int64_t side) {
        return (side + int64_t{2} * axis.padding - axis.size) / axis.stride + 1;
      };
      check_op({{distinct_pixels(shape)},
                [&](const Values& v) { return max_pool(v[0], axis); },
                [&](const Inputs& in) {
                  return tabulate({shape[0], pooled(shape[1]), pooled(shape[2]), shape[3]},
                                  [&](auto n, auto y, auto x, auto c) {
                                    double best = -INFINITY;
                                    for (int tap = 0; tap < axis.size * axis.size; ++tap) {
                                      const int64_t i = y * axis.stride - axis.padding + tap / axis.size;
                                      const int64_t j = x * axis.stride - axis.padding + tap % axis.size;
                                      if (i >= 0 && i < shape[1] && j >= 0 && j < shape[2]) {
                                        best = std::max(best, at(in[0], shape, n, i, j, c));
                                      }
                                    }
                                    return best;
                                  });
                }});
    }
  }
  check_rejects(MaxPool{{5, 5, 0}, {}}, {{1, 4, 4, 8}}, "does not fit");
}

TEST_CASE("max_pool sends a tie's gradient to the first maximum in row-major order") {
  const HostTensor x({DType::f32, {1, 2, 3, 1}}, Doubles{0, 0, 1, 1, 1, 0});
  for (Device* device : test_devices()) {
    Graph graph;
    const Value input = graph.input("x", x.type());
    graph.output("dx", grad(max_pool(input, {5, 1, 2}), {input})[0]);
    CHECK(evaluate(std::move(graph), *device, {{"x", x}}).at("dx").to_doubles() == Doubles{0, 0, 6, 0, 0, 0});
  }
}

Doubles plain_avg_pool(const Doubles& x, const Shape& shape, const AvgPool& pool) {
  const auto windows = [](int64_t side, const PoolAxis& axis) {
    return (side + int64_t{2} * axis.padding - axis.size) / axis.stride + 1;
  };
  const int taps = pool.down.size * pool.across.size;
  return tabulate({shape[0], windows(shape[1], pool.down), windows(shape[2], pool.across), shape[3]},
                  [&](auto image, auto row, auto column, auto channel) {
                    double sum = 0;
                    int inside = 0;
                    for (int tap = 0; tap < taps; ++tap) {
                      const int64_t i = row * pool.down.stride - pool.down.padding + tap / pool.across.size;
                      const int64_t j =
                          column * pool.across.stride - pool.across.padding + tap % pool.across.size;
                      if (i < 0 || i >= shape[1] || j < 0 || j >= shape[2]) continue;
                      sum += at(x, shape, image, i, j, channel);
                      ++inside;
                    }
                    return sum / (pool.counts_padding ? taps : inside);
                  });
}

TEST_CASE("avg_pool") {
  for (const AvgPool& pool : {AvgPool{{2, 1, 0}, {2, 1, 0}}, AvgPool{{3, 2, 1}, {3, 2, 1}},
                              AvgPool{{5, 1, 2}, {3, 2, 1}, false}, AvgPool{{2, 3, 0}, {4, 3, 1}, false}}) {
    for (const Shape& shape : {Shape{2, 7, 9, 5}, Shape{1, 4, 5, 16}}) {
      INFO("window ", pool.down.size, "x", pool.across.size);
      check_op({{activation(shape)},
                [&](const Values& v) { return emit(pool, v); },
                [&](const Inputs& in) { return plain_avg_pool(in[0], shape, pool); }});
    }
  }
  check_rejects(AvgPool{{5, 5, 0}, {}}, {{1, 4, 4, 8}}, "does not fit");
}

TEST_CASE("upsample") {
  for (const int factor : {2, 3}) {
    for (const Shape& s : {maps[0], maps[2]}) {
      check_op({{activation(s)},
                [&](const Values& v) { return emit(Upsample{factor}, v); },
                [&](const Inputs& in) {
                  return tabulate({s[0], s[1] * factor, s[2] * factor, s[3]},
                                  [&](auto n, auto y, auto x, auto c) {
                                    return at(in[0], s, n, y / factor, x / factor, c);
                                  });
                }});
    }
  }
}

TEST_CASE("space_to_depth and pad_channels") {
  for (const Shape& s : {Shape{2, 4, 6, 3}, Shape{1, 2, 10, 8}}) {
    check_op({{activation(s)},
              [](const Values& v) { return emit(SpaceToDepth{}, v); },
              [&](const Inputs& in) {
                return tabulate({s[0], s[1] / 2, s[2] / 2, s[3] * 4}, [&](auto n, auto y, auto x, auto c) {
                  return at(in[0], s, n, 2 * y + c / s[3] % 2, 2 * x + c / s[3] / 2, c % s[3]);
                });
              }});
    check_op({{activation(s)},
              [](const Values& v) { return emit(PadChannels{16}, v); },
              [&](const Inputs& in) {
                return tabulate({s[0], s[1], s[2], 16}, [&](auto n, auto y, auto x, auto c) {
                  return c < s[3] ? at(in[0], s, n, y, x, c) : 0;
                });
              }});
  }
  check_rejects(SpaceToDepth{}, {{1, 3, 4, 8}}, "3x4");
}

TEST_CASE("scale_pixels") {
  for (const Shape& shape : {Shape{2, 3, 5, 3}, Shape{1, 4, 32, 3}}) {
    const Doubles bytes = tabulate(
        shape, [](auto n, auto y, auto x, auto c) { return (n * 91 + y * 37 + x * 11 + c * 85) % 256; });
    // The second input only carries the type under test.
    check_op({{{HostTensor({DType::u8, shape}, bytes), TestInput::Kind::exact}, activation({1})},
              [](const Values& v) { return emit(ScalePixels{v[1].type().dtype}, {v[0]}); },
              [](Inputs in) {
                for (double& value : in[0]) value /= 255;
                return in[0];
              },
              false});
    // The tensor's negative numbers stand for the upper half of the unsigned ones.
    Doubles levels = bytes;
    for (double& level : levels) level = 255 * level - 32500;
    check_op({{{HostTensor({DType::i16, shape}, levels), TestInput::Kind::exact}, activation({1})},
              [](const Values& v) { return emit(ScalePixels{v[1].type().dtype}, {v[0]}); },
              [](Inputs in) {
                for (double& value : in[0]) value = (value < 0 ? value + 65536 : value) / 65535;
                return in[0];
              },
              false});
  }
}

}  // namespace
}  // namespace yoke
