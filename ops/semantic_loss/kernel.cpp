#include "engine/kernel.h"

#include "ops/activation/logistic.h"
#include "ops/semantic_loss/op.h"
#include "ops/teams.h"

namespace yoke {
namespace {

template <class T>
struct ClassMapKernel {
  using In = ClassMap::In;
  ClassMap op;

  void run(const Launch& launch) const {
    const TargetMasks masks{launch.in<int>(In::masks), launch.in<int>(In::starts).data, op.layout, op.size};
    const Rows<const T> targets = launch.in<T>(In::targets);
    const int* areas = launch.in<int>(In::areas).data;
    const Rows<T> classes = launch.out<T>();
    launch.for_each(launch.output().type.elements(), [=] YOKE_KERNEL(int64_t index) {
      const PixelGrid::Pixel at = masks.size.locate(index);
      const auto image = static_cast<int>(at.image);
      int owner = -1;
      if (masks.layout.is_separate) {
        for (int target = masks.starts[image]; target < masks.starts[image + 1]; ++target) {
          const bool covers = masks.mark(masks.row(target, at.y), at.x) > 0;
          if (covers && (owner < 0 || areas[target] < areas[owner])) owner = target;
        }
      } else if (const int mark = masks.mark(masks.row(image, at.y), at.x); mark > 0) {
        owner = masks.starts[image] + mark - 1;
      }
      *classes[index] = owner < 0 ? -1 : targets[owner][1];
    });
  }
};

/// The logits beside their truth. A line is one row of an image's pixels.
template <class S>
struct SemanticLines {
  Rows<const S> logits;
  Rows<const Real<S>> classes;
  PixelGrid size;

  explicit SemanticLines(const Launch& launch)
      : logits(launch.in<S>(0)), classes(launch.in<Real<S>>(1)), size(pixels_of(launch.input(0).type)) {}

  /// Calls `visit(pixel, logits, truth)` for each pixel of a line. The truth is 1 for the pixel's class.
  template <class L, class Visit>
  YOKE_KERNEL void for_each(int64_t line, L lanes, const Team& team, const Visit& visit) const {
    using V = typename L::V;
    const V own_classes = lanes.gather([](int channel) { return static_cast<Real<S>>(channel); });
    team.for_each(size.width, [&](int x) {
      const int64_t pixel = line * size.width + x;
      visit(pixel, lanes.load(logits[pixel]), select(own_classes == V(*classes[pixel]), V(1), V(0)));
    });
  }
};

template <class S>
struct SemanticLossKernel {
  using T = Real<S>;
  using Slope = SemanticLoss::Slope;
  enum Sum { cross_entropy, intersection, both_areas, sum_count };
  SemanticLoss op;

  static size_t line_sums_bytes(const Shape& shape) {
    return round_up(shape[0] * shape[1] * sum_count * shape[3] * int64_t{sizeof(T)}, memory_alignment);
  }
  size_t workspace_bytes(const Node& node) const {
    const Shape& shape = node.input_types[0].shape;
    return line_sums_bytes(shape) + shape[0] * shape[3] * sizeof(Totals<1>);
  }

  void run(const Launch& launch) const {
    const Shape& shape = launch.input(0).type.shape;
    const int64_t images = shape[0];
    const int64_t channels = shape[3];
    const SemanticLines<S> lines(launch);
    const Rows<T> line_sums{launch.workspace<T>(), channels};
    launch.map_lines<S>(
        images * shape[1], channels, shape[2], [=] YOKE_KERNEL(int64_t line, auto lanes, const Team& team) {
          using V = typename decltype(lanes)::V;
          std::array<V, sum_count> sums{V(0), V(0), V(0)};
          lines.for_each(line, lanes, team, [&](int64_t /*pixel*/, V x, V truth) {
            const V probability = logistic(x);
            sums[cross_entropy] =
                sums[cross_entropy] + select(x > V(0), x, V(0)) - x * truth + log1p(exp(-abs(x)));
            sums[intersection] = sums[intersection] + probability * truth;
            sums[both_areas] = sums[both_areas] + probability + truth;
          });
          YOKE_UNROLL
          for (int i = 0; i < sum_count; ++i) {
            const V sum = team_sum(team, sums[i]);
            if (team.is_leader()) lanes.store(line_sums[line * sum_count + i], sum);
          }
        });

    auto* losses = launch.workspace<Totals<1>>(line_sums_bytes(shape));
    const Rows<T> slopes = launch.out<T>(SemanticLoss::Out::slopes);
    const int classes = op.classes;
    const auto finish_class = [=] YOKE_KERNEL(int64_t index) {
      const int64_t image = index / channels;
      const int64_t channel = index % channels;
      Totals<sum_count> sums{};
      for (int64_t line = image * lines.size.height; line < (image + 1) * lines.size.height; ++line) {
        for (int i = 0; i < sum_count; ++i) sums[i] += line_sums[line * sum_count + i][channel];
      }
      const double weight = channel < classes ? 0.5 / static_cast<double>(images * classes) : 0;
      const double pixel_weight = weight / lines.size.height / lines.size.width;
      const double divisor = sums[both_areas] + 1;
      const double dice = (2 * sums[intersection] + 1) / divisor;
      losses[index][0] = pixel_weight * sums[cross_entropy] + weight * (1 - dice);
      slopes[image * Slope::count + Slope::cross_entropy][channel] = static_cast<T>(pixel_weight);
      slopes[image * Slope::count + Slope::intersection][channel] = static_cast<T>(-2 * weight / divisor);
      slopes[image * Slope::count + Slope::predicted_area][channel] = static_cast<T>(weight * dice / divisor);
    };
    launch.for_each(images * channels, finish_class, 64);

    T* loss = launch.out<T>(SemanticLoss::Out::loss).data;
    launch.for_each_team(1, [=] YOKE_KERNEL(int64_t /*index*/, const Team& team) {
      Totals<1> total = sum_partials(team, losses, images * channels);
      if (team.is_leader()) *loss = static_cast<T>(total[0]);
    });
  }
};

template <class S>
struct SemanticLossGradKernel {
  using T = Real<S>;
  using Slope = SemanticLoss::Slope;
  SemanticLossGrad op;

  void run(const Launch& launch) const {
    const Shape& shape = launch.input(0).type.shape;
    const SemanticLines<S> lines(launch);
    const Rows<const T> slopes = launch.in<T>(2);
    const T* dloss = launch.in<T>(3).data;
    const Rows<S> dlogits = launch.out<S>();
    launch.map_lines<S>(
        shape[0] * shape[1], shape[3], shape[2], [=] YOKE_KERNEL(int64_t line, auto lanes, const Team& team) {
          using V = typename decltype(lanes)::V;
          const int64_t first = line / lines.size.height * Slope::count;
          const V dcross_entropy = lanes.load(slopes[first + Slope::cross_entropy]) * V(*dloss);
          const V dintersection = lanes.load(slopes[first + Slope::intersection]) * V(*dloss);
          const V darea = lanes.load(slopes[first + Slope::predicted_area]) * V(*dloss);
          lines.for_each(line, lanes, team, [&](int64_t pixel, V x, V truth) {
            const V p = logistic(x);
            lanes.store(dlogits[pixel],
                        dcross_entropy * (p - truth) + (dintersection * truth + darea) * p * (V(1) - p));
          });
        });
  }
};

const RegisterRealKernels<ClassMapKernel> class_map_kernels;
const RegisterKernels<SemanticLossKernel, SemanticLossGradKernel> semantic_loss_kernels;

}  // namespace
}  // namespace yoke
