#include "engine/kernel.h"

#include "ops/detection/points.h"
#include "ops/detection/views.h"
#include "ops/keypoint_loss/op.h"
#include "ops/teams.h"

namespace yoke {
namespace {

/// The keypoint terms of the points that are assigned to a target. Lengths are in cells of a point's level.
template <class S>
struct KeypointTerms {
  using T = Real<S>;
  using Cell = AnchorGrid::Cell;
  using In = KeypointLoss::In;
  using Out = KeypointLoss::Out;

  Heads<const S> heads;
  Rows<const T> targets, keypoints;
  const int* assigned_gt;
  int count, values_per_keypoint;
  /// It fills a word, so that a kernel's arguments have no padding.
  int64_t is_direct;

  KeypointTerms(const Launch& launch, const KeypointLoss& loss)
      : heads(input_heads<S>(launch, loss.grid, In::first_head)),
        targets(launch.in<T>(In::targets)),
        keypoints(launch.in<T>(In::keypoints)),
        assigned_gt(launch.in<int>(In::assigned_gt).data),
        count(static_cast<int>(launch.input(In::keypoints).type.shape[1])),
        values_per_keypoint(loss.values_per_keypoint),
        is_direct(loss.is_direct ? 1 : 0) {}

  /// One predicted keypoint beside its label.
  struct Comparison {
    /// Of its first value among the head's channels.
    int channel;
    bool is_visible;
    /// From the label to the prediction, and what their squares are multiplied by in the exponent.
    T dx, dy, sharpness;
    /// Its weight in the mean over the visible keypoints.
    T weight;
    T visibility_logit;

    YOKE_HD T similarity() const { return std::exp(-(dx * dx + dy * dy) * sharpness); }
  };

  template <class Use>
  YOKE_HD void compare(int index, const Use& use) const {
    const Cell cell = heads.grid.locate(index);
    const auto width = static_cast<T>(heads.grid.levels[cell.level].width);
    const auto height = static_cast<T>(heads.grid.levels[cell.level].height);
    const Box<T> box = read_box(targets[assigned_gt[index]] + 2);
    const T area = box.width * width * (box.height * height) + T(1e-9);
    const int64_t first = int64_t{assigned_gt[index]} * count;
    int visible = 0;
    for (int k = 0; k < count; ++k) visible += keypoints[first + k][2] > 0 ? 1 : 0;
    const S* values = heads[cell];
    for (int k = 0; k < count; ++k) {
      const T* label = keypoints[first + k];
      const int channel = k * values_per_keypoint;
      use(Comparison{
          .channel = channel,
          .is_visible = label[2] > 0,
          .dx = decode_keypoint(static_cast<T>(values[channel]), cell.x, is_direct != 0) - label[0] * width,
          .dy = decode_keypoint(static_cast<T>(values[channel + 1]), cell.y, is_direct != 0) -
                label[1] * height,
          .sharpness = label[2] / area,
          .weight = 1 / (static_cast<T>(visible) + T(1e-9)),
          .visibility_logit = values_per_keypoint == 3 ? static_cast<T>(values[channel + 2]) : 0});
    }
  }

  YOKE_HD void operator()(int index, Totals<3>& sums) const {
    YOKE_COUNT_VISIT();
    if (assigned_gt[index] < 0) return;
    sums[Out::matches] += 1;
    compare(index, [&](const Comparison& point) {
      if (point.is_visible) sums[Out::location] += (1 - point.similarity()) * point.weight;
      if (values_per_keypoint < 3) return;
      const T wrong = point.is_visible ? -point.visibility_logit : point.visibility_logit;
      sums[Out::visibility] +=
          (std::max(wrong, T(0)) + std::log1p(std::exp(-std::abs(wrong)))) / static_cast<T>(count);
    });
  }

  /// `slopes` must start as zeros.
  YOKE_HD void write_gradient(int index, T dlocation, T dvisibility, S* slopes) const {
    compare(index, [&](const Comparison& point) {
      if (point.is_visible) {
        // One factor of 2 is from the square, and any other from the decoding.
        const T pull =
            dlocation * point.weight * point.similarity() * point.sharpness * (is_direct != 0 ? 2 : 4);
        slopes[point.channel] = static_cast<S>(pull * point.dx);
        slopes[point.channel + 1] = static_cast<S>(pull * point.dy);
      }
      if (values_per_keypoint < 3) return;
      const T error = sigmoid(point.visibility_logit) - (point.is_visible ? 1 : 0);
      slopes[point.channel + 2] = static_cast<S>(dvisibility * error / static_cast<T>(count));
    });
  }
};

template <class S>
struct KeypointLossKernel {
  using T = Real<S>;
  static constexpr int chunk_points = 1024;
  KeypointLoss op;

  int chunks() const { return static_cast<int>(ceil_div(op.grid.cells(), chunk_points)); }
  size_t workspace_bytes(const Node& /*node*/) const { return chunks() * sizeof(Totals<3>); }

  void run(const Launch& launch) const {
    auto* partials = launch.workspace<Totals<3>>();
    const int count = chunks();
    launch.for_each_team(count, SumChunk<3, KeypointTerms<S>>{op.grid.cells(), chunk_points, partials,
                                                              KeypointTerms<S>(launch, op)});
    const std::array<T*, 3> outputs{launch.out<T>(0).data, launch.out<T>(1).data, launch.out<T>(2).data};
    launch.for_each_team(1, [=] YOKE_KERNEL(int64_t /*index*/, const Team& team) {
      Totals<3> sums = sum_partials(team, partials, count);
      if (!team.is_leader()) return;
      for (int i = 0; i < 3; ++i) *outputs[i] = static_cast<T>(sums[i]);
    });
  }
};

template <class S>
struct KeypointLossGradKernel {
  using T = Real<S>;
  KeypointLossGrad op;

  void run(const Launch& launch) const {
    const KeypointTerms<S> terms(launch, op.loss);
    const T* dlocation = launch.in<T>(launch.input_count() - 2).data;
    const T* dvisibility = launch.in<T>(launch.input_count() - 1).data;
    const Heads<S> slopes = zeroed_output_heads<S>(launch, op.loss.grid, 0);
    launch.for_each(op.loss.grid.cells(), [=] YOKE_KERNEL(int64_t cell) {
      const auto index = static_cast<int>(cell);
      if (terms.assigned_gt[index] >= 0)
        terms.write_gradient(index, *dlocation, *dvisibility, slopes[slopes.grid.locate(index)]);
    });
  }
};

const RegisterKernels<KeypointLossKernel, KeypointLossGradKernel> keypoint_loss_kernels;

}  // namespace
}  // namespace yoke
