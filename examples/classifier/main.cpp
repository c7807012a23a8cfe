// Teaches a small network to tell the direction of noisy stripes, with the engine alone. `--gpu` uses GPU 0.

#include <algorithm>
#include <cmath>

#include "engine/backends.h"
#include "engine/executor.h"
#include "engine/random.h"
#include "ops/activation/op.h"
#include "ops/arithmetic/op.h"
#include "ops/conv/op.h"
#include "ops/reduce/op.h"

using namespace yoke;

namespace {

constexpr int64_t batch = 32, side = 16, classes = 4;
constexpr int steps = 300;
constexpr double rate = 0.5;

struct Examples {
  HostTensor images{{DType::f32, {batch, side, side, 1}}};
  HostTensor one_hot{{DType::f32, {batch, 1, 1, classes}}};

  explicit Examples(int step) {
    Random random(0, "stripes", step);
    for (int64_t image = 0; image < batch; ++image) {
      const int label = random.below(classes);
      const double angle = std::numbers::pi * label / classes;
      const double phase = random.uniform(0, 7);
      one_hot.as<float>()[image * classes + label] = 1;
      for (int y = 0; y < side; ++y) {
        for (int x = 0; x < side; ++x) {
          const double wave = std::sin(1.5 * (x * std::cos(angle) + y * std::sin(angle)) + phase);
          images.as<float>()[(image * side + y) * side + x] = static_cast<float>(wave + random.normal());
        }
      }
    }
  }
};

/// Forward, backward and update in one graph. Adds its weights to `weights`.
Graph training_step(Device& device, Bindings& weights) {
  Graph graph;
  Values filters;
  const auto convolve = [&](Value x, int64_t channels, int kernel, int stride) {
    const std::string name = fmt::format("filter {}", filters.size());
    HostTensor start({DType::f32, {channels, kernel, kernel, x.channels()}});
    Random random(0, name);
    const double deviation = std::sqrt(2 / static_cast<double>(x.channels() * kernel * kernel));
    for (float& weight : start.as<float>()) weight = static_cast<float>(deviation * random.normal());
    weights.emplace(name, DeviceTensor(device, start.type())).first->second.upload(start);
    return emit(Conv{stride, kernel / 2}, {x, filters.emplace_back(graph.state(name, start.type()))});
  };

  Value x = graph.input("images", {DType::f32, {batch, side, side, 1}});
  x = activate(convolve(x, 16, 3, 1), activations::relu);
  x = activate(convolve(x, 16, 3, 2), activations::relu);
  const Value probabilities = softmax(convolve(mean(x, {1, 2}), classes, 1, 1), 3);
  const Value miss = probabilities - graph.input("one hot", probabilities.type());
  graph.output("probabilities", probabilities);

  const Values gradients = grad(sum(miss * miss, {0, 3}) * (1.0 / batch), filters);
  for (size_t i = 0; i < filters.size(); ++i) graph.add(Blend{1, -rate}, {filters[i], gradients[i]});
  return graph;
}

double accuracy(const HostTensor& probabilities, const HostTensor& one_hot) {
  double right = 0;
  for (int64_t image = 0; image < batch; ++image) {
    const auto row = probabilities.as<float>().subspan(image * classes, classes);
    right += one_hot.as<float>()[image * classes + (std::ranges::max_element(row) - row.begin())];
  }
  return right / batch;
}

}  // namespace

int main(int argc, char** argv) {
  const auto device = argc > 1 && std::string_view(argv[1]) == "--gpu" ? open_gpu(0) : open_cpu();
  Bindings weights;
  Graph graph = training_step(*device, weights);
  Executor executor(*device);
  const Program& program = executor.add(make_plan(std::move(graph), *device), weights);
  executor.allocate();

  // Every batch is new, so each is also a test.
  constexpr int period = 50;
  double total = 0;
  for (int step = 1; step <= steps; ++step) {
    const Examples examples(step);
    program.upload("images", examples.images.bytes());
    program.upload("one hot", examples.one_hot.bytes());
    program.run();
    total += accuracy(program.download("probabilities"), examples.one_hot);
    if (step % period == 0) fmt::print("step {}: accuracy {:.3f}\n", step, std::exchange(total, 0) / period);
  }
}
