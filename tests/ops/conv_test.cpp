#include <algorithm>

#include "engine/backends.h"
#include "engine/random.h"
#include "ops/activation/op.h"
#include "ops/arithmetic/op.h"
#include "ops/conv/op.h"
#include "ops/strassen/op.h"
#include "tests/support/check_op.h"

namespace yoke {
namespace {

Doubles plain_conv(const ConvShape& s, const Doubles& x, const Doubles& filter) {
  Doubles result;
  for (int64_t pixel = 0; pixel < s.images * s.out_height() * s.out_width(); ++pixel) {
    const int64_t image = pixel / s.out_width() / s.out_height();
    for (int64_t out = 0; out < s.out_channels; ++out) {
      double sum = 0;
      for (int64_t tap = 0; tap < s.kernel_height * s.kernel_width; ++tap) {
        const int64_t row =
            pixel / s.out_width() % s.out_height() * s.stride - s.padding + tap / s.kernel_width;
        const int64_t column = pixel % s.out_width() * s.stride - s.padding + tap % s.kernel_width;
        if (row < 0 || row >= s.height || column < 0 || column >= s.width) continue;
        const double* values = &x[((image * s.height + row) * s.width + column) * s.in_channels];
        const double* weights = &filter[(out * s.kernel_height * s.kernel_width + tap) * s.in_channels];
        for (int64_t in = 0; in < s.in_channels; ++in) sum += values[in] * weights[in];
      }
      result.push_back(sum);
    }
  }
  return result;
}

void check_conv(const ConvShape& s) {
  INFO("stride ", s.stride, ", padding ", s.padding);
  check_op({{activation(s.input()), activation(s.filter(), 1)},
            [&](const Values& v) {
              return emit(Conv{static_cast<int>(s.stride), static_cast<int>(s.padding)}, v);
            },
            [&](const std::vector<Doubles>& in) { return plain_conv(s, in[0], in[1]); }});
}

// Sizes are: images, height, width, channels in and out, kernel height and width, stride, padding.
TEST_CASE("conv: the layers of detectors") {
  check_conv({2, 9, 7, 16, 24, 3, 3, 1, 1});
  check_conv({2, 9, 8, 8, 32, 3, 3, 2, 1});
  check_conv({1, 12, 14, 3, 16, 6, 6, 2, 2});
  check_conv({3, 5, 4, 24, 40, 1, 1, 1, 0});
  check_conv({2, 3, 5, 32, 255, 1, 1, 1, 0});
  check_conv({2, 7, 6, 8, 8, 1, 1, 2, 0});
}

TEST_CASE("conv: sizes that take several tiles, panels and patches") {
  check_conv({2, 21, 130, 8, 8, 3, 3, 1, 1});
  check_conv({2, 13, 11, 72, 136, 3, 3, 1, 1});
  check_conv({5, 4, 3, 200, 70, 3, 3, 2, 1});
  check_conv({1, 9, 31, 600, 280, 1, 1, 1, 0});
  check_conv({40, 1, 1, 8, 8, 3, 3, 1, 1});
}

TEST_CASE("conv: sizes that Winograd takes, with ragged tiles and channels") {
  check_conv({2, 17, 22, 16, 32, 3, 3, 1, 1});
  check_conv({9, 5, 7, 13, 21, 3, 3, 1, 1});
  check_conv({3, 30, 41, 24, 12, 3, 3, 1, 1});
  check_conv({25, 3, 4, 100, 75, 3, 3, 1, 1});
  check_conv({24, 3, 3, 560, 130, 3, 3, 1, 1});
  check_conv({2, 30, 39, 37, 45, 3, 3, 2, 1});
  check_conv({27, 7, 8, 136, 70, 3, 3, 2, 1});
}

NamedTensors three_passes(const ConvShape& s, Device& device, DType dtype) {
  Graph graph;
  NamedTensors values;
  const auto feed = [&](const std::string& name, const Shape& shape) {
    return graph.input(name, (values[name] = random_tensor(shape, name.size()).cast(dtype)).type());
  };
  const Values operands{feed("x", s.input()), feed("filter", s.filter())};
  const Value y = emit(Conv{static_cast<int>(s.stride), static_cast<int>(s.padding)}, operands);
  const Values gradients = grad(y, operands, feed("dy", s.output()));
  graph.output("y", y);
  graph.output("dx", gradients[0]);
  graph.output("dfilter", gradients[1]);
  return run_guarded(make_plan(std::move(graph), device), device, values);
}

NamedTensors check_against_float64(const ConvShape& s, Device& device) {
  const NamedTensors expected = three_passes(s, cpu(), DType::f64);
  NamedTensors actual = three_passes(s, device, DType::f32);
  for (const std::string name : {"y", "dx", "dfilter"}) {
    INFO(name, " of ", to_string(s.input()), " by ", to_string(s.filter()), " on ", device.name());
    CHECK(relative_error(actual.at(name).to_doubles(), expected.at(name).to_doubles()) <
          tolerance_of(DType::f32));
  }
  return actual;
}

TEST_CASE("conv: work divided for many cores gives the same results") {
  for (const std::string& target : test_device().is_host() ? cpu_targets() : std::vector<std::string>()) {
    for (int seed = 0; seed < 18; ++seed) {
      Random random(seed, target);
      const auto between = [&](int least, int most) { return least + random.below(most - least + 1); };
      const int kernel = seed % 3 == 0 ? 1 : 3;
      const int stride = seed % 3 == 2 ? 2 : 1;
      const ConvShape s{between(1, 3),
                        stride * between(7, 30),
                        stride * between(7, 30),
                        between(16, 200),
                        between(16, 200),
                        kernel,
                        kernel,
                        stride,
                        kernel / 2};
      const auto device = open_cpu(between(3, 96), target);
      const NamedTensors divided = check_against_float64(s, *device);
      const NamedTensors whole = three_passes(s, *open_cpu(1, target), DType::f32);
      // Only the filter gradient is summed in shares.
      for (const char* name : {"y", "dx"})
        CHECK(std::ranges::equal(divided.at(name).bytes(), whole.at(name).bytes()));
    }
  }
}

TEST_CASE("conv: Winograd matches float64 for every count of tiles") {
  for (const std::string& target : test_device().is_host() ? cpu_targets() : std::vector<std::string>()) {
    const std::array devices{open_cpu(1, target), open_cpu(2, target)};
    for (int tiles = 11; tiles <= 50; ++tiles) {
      Random random(tiles, target);
      for (const int64_t stride : {1, 2}) {
        const auto channels = [&] {
          return random.chance(0.5) ? 64 * (1 + random.below(2)) : 16 + random.below(130);
        };
        const ConvShape s{tiles,  4 * stride, 4 * stride - random.below(2), channels(), channels(), 3, 3,
                          stride, 1};
        check_against_float64(s, *devices.at(random.below(2)));
      }
    }
  }
}

TEST_CASE("fused_conv and strassen_conv: match their parts in float64, by every method") {
  const auto result = [](const ConvShape& s, bool has_addend, Device& device, DType dtype) {
    Graph graph;
    NamedTensors values;
    const auto feed = [&](const std::string& name, const Shape& shape) {
      return graph.input(name, (values[name] = random_tensor(shape, name.size()).cast(dtype)).type());
    };
    const Conv conv{static_cast<int>(s.stride), static_cast<int>(s.padding)};
    Values operands{feed("x", s.input()), feed("filter", s.filter()), feed("bias", {s.out_channels})};
    if (has_addend) operands.push_back(feed("start", s.output()));
    if (dtype == DType::f64) {
      const Value y = emit(conv, {operands[0], operands[1]});
      graph.output("y",
                   emit(BiasActivate{activations::mish}, {has_addend ? y + operands[3] : y, operands[2]}));
    } else if (PackStrassen::suits(s.filter())) {
      operands[1] = emit(PackStrassen{}, {operands[1]});
      graph.output("y", emit(StrassenConv{activations::mish}, operands));
    } else {
      operands[1] = emit(PackFilter{}, {operands[1]});
      graph.output("y", emit(FusedConv{conv, activations::mish}, operands));
    }
    return run_guarded(make_plan(std::move(graph), device), device, values).at("y").to_doubles();
  };
  const std::vector<ConvShape> shapes{
      {1, 12, 14, 3, 16, 6, 6, 2, 2},    {2, 9, 31, 600, 255, 1, 1, 1, 0},  {3, 5, 4, 24, 7, 1, 1, 1, 0},
      {2, 4, 3, 200, 70, 3, 3, 2, 1},    {3, 30, 41, 24, 21, 3, 3, 1, 1},   {1, 19, 18, 150, 140, 3, 3, 1, 1},
      {3, 30, 39, 37, 150, 3, 3, 2, 1},  {1, 39, 40, 100, 75, 3, 3, 2, 1},  {1, 1, 1, 256, 128, 1, 1, 1, 0},
      {3, 13, 13, 288, 384, 1, 1, 1, 0}, {1, 10, 11, 1024, 128, 1, 1, 1, 0}};
  for (size_t i = 0; test_device().is_host() && i < 2 * shapes.size(); ++i) {
    const ConvShape& s = shapes[i / 2];
    const Doubles expected = result(s, i % 2 == 1, cpu(), DType::f64);
    for (const std::string& target : cpu_targets()) {
      INFO(to_string(s.input()), " by ", to_string(s.filter()), " on ", target);
      CHECK(relative_error(result(s, i % 2 == 1, *open_cpu(i % 3 == 0 ? 24 : 2, target), DType::f32),
                           expected) < tolerance_of(DType::f32));
    }
  }
}

TEST_CASE("conv: random odd sizes") {
  for (int seed = 0; seed < 12; ++seed) {
    Random random(seed, "conv");
    const auto up_to = [&](int most) { return 1 + random.below(most); };
    const int kernel_height = up_to(5);
    const int kernel_width = up_to(5);
    check_conv({up_to(3), kernel_height + random.below(12), kernel_width + random.below(12), up_to(40),
                up_to(70), kernel_height, kernel_width, up_to(3),
                random.below(std::min(kernel_height, kernel_width))});
  }
}

TEST_CASE("conv: bad shapes") {
  check_rejects(Conv{}, {{1, 4, 4, 8}, {16, 1, 1, 4}}, "expected f32[16x1x1x8], got f32[16x1x1x4]");
  check_rejects(Conv{}, {{1, 2, 2, 8}, {16, 3, 3, 8}}, "does not fit a 2x2 map");
}

}  // namespace
}  // namespace yoke
