// Attention on a GPU, one head at a time. cuBLAS reads a head's channels where they lie, so nothing is
// transposed. The scores are [run, key, query] in the workspace, for as many runs at once as stay in the L2
// cache.
#include <cmath>

#include "engine/cuda/matrix_product.h"
#include "engine/kernel.h"
#include "ops/attention/op.h"
#include "ops/teams.h"

namespace yoke {
namespace {

/// Replaces each query's scores by their softmax. If there are `grads`, which are those of the softmax, it
/// also replaces them by those of the scores.
template <class S>
void softmax_over_keys(const Launch& launch, int64_t runs, int64_t length, int64_t pitch, float scale,
                       S* scores, S* grads) {
  launch.map_lines<S>(runs, pitch, length, [=] YOKE_KERNEL(int64_t run, auto lanes, const Team& team) {
    using V = typename decltype(lanes)::V;
    const Rows<S> line{scores + run * length * pitch, pitch};
    const Rows<S> slopes{grads == nullptr ? nullptr : grads + run * length * pitch, pitch};
    V best(-INFINITY);
    team.for_each(length, [&](int64_t key) {
      const V score = lanes.load(line[key]);
      best = select(score > best, score, best);
    });
    best = team_max(team, best);
    const auto weight_of = [&](int64_t key) { return exp((lanes.load(line[key]) - best) * V(scale)); };
    V total(0);
    V mean(0);
    team.for_each(length, [&](int64_t key) {
      const V weight = weight_of(key);
      total = total + weight;
      if (grads != nullptr) mean = mean + weight * lanes.load(slopes[key]);
    });
    const V reciprocal = V(1) / team_sum(team, total);
    if (grads != nullptr) mean = team_sum(team, mean) * reciprocal;
    team.for_each(length, [&](int64_t key) {
      const V weight = weight_of(key) * reciprocal;
      lanes.store(line[key], weight);
      if (grads != nullptr) lanes.store(slopes[key], (lanes.load(slopes[key]) - mean) * weight * V(scale));
    });
  });
}

/// The forward pass or, with `has_gradient`, the backward pass.
template <class S>
struct AttentionPass {
  static constexpr int64_t cached_bytes = 24 << 20;
  SelfAttention attention;
  bool has_gradient;
  SelfAttention::Sizes sizes;
  /// Of the scores. Tensor cores need 16-byte rows. Nothing uses the columns that this adds.
  int64_t pitch;
  int64_t runs_at_once;

  AttentionPass(const SelfAttention& op, const TensorType& x, bool is_backward)
      : attention(op), has_gradient(is_backward), sizes(op.sizes(x)), pitch(round_up(sizes.length, 8)) {
    const int64_t fitting = std::max<int64_t>(1, cached_bytes / (sizes.length * pitch * int64_t{sizeof(S)}));
    runs_at_once = ceil_div(sizes.runs, ceil_div(sizes.runs, fitting));
  }

  size_t score_bytes() const {
    return round_up(runs_at_once * sizes.length * pitch * int64_t{sizeof(S)}, 256);
  }
  size_t workspace_bytes() const {
    return MatrixProduct::workspace_bytes + (has_gradient ? 2 : 1) * score_bytes();
  }

  void run_head(const Launch& launch, int head, int64_t first_run, int64_t runs) const {
    using Factor = MatrixProduct::Factor;
    const int64_t length = sizes.length;
    const int64_t key_width = attention.key_width;
    const int64_t value_width = sizes.value_width;
    const auto multiply = [&](const Factor& a, const Factor& b, Rows<S> c, int64_t columns, int64_t depth) {
      const MatrixProduct gemm{
          .dtype = element_dtype<S>, .rows = length, .columns = columns, .depth = depth, .products = runs};
      gemm.run(launch.context(), a, b, c.data, c.pitch, false, launch.workspace<void>());
    };
    const auto transposed = [](const Factor& factor) { return Factor{factor.data, factor.pitch, true}; };
    const auto input = [&](int index, int64_t channel) {
      const Rows<const S> map = launch.in<S>(index);
      return Factor{map[first_run * length] + channel, map.pitch};
    };
    const auto output = [&](int64_t channel) {
      const Rows<S> map = launch.out<S>();
      return Rows<S>{map[first_run * length] + channel, map.pitch};
    };
    const int64_t first = head * sizes.head_width;
    const Factor queries = input(0, first);
    const Factor keys = input(0, first + key_width);
    const Factor values = input(0, first + 2 * key_width);
    S* scores = launch.workspace<S>(MatrixProduct::workspace_bytes);
    const Factor weights{scores, pitch};
    const auto scale = static_cast<float>(attention.scale());
    multiply(keys, transposed(queries), {scores, pitch}, length, key_width);
    if (!has_gradient) {
      softmax_over_keys<S>(launch, runs, length, pitch, scale, scores, nullptr);
      multiply(transposed(weights), values, output(head * value_width), value_width, length);
      return;
    }
    const Factor dy = input(1, head * value_width);
    S* grads = launch.workspace<S>(MatrixProduct::workspace_bytes + score_bytes());
    multiply(values, transposed(dy), {grads, pitch}, length, value_width);
    softmax_over_keys<S>(launch, runs, length, pitch, scale, scores, grads);
    const Factor score_grads{grads, pitch};
    multiply(transposed(score_grads), keys, output(first), key_width, length);
    multiply(score_grads, queries, output(first + key_width), key_width, length);
    multiply(weights, dy, output(first + 2 * key_width), value_width, length);
  }

  void run(const Launch& launch) const {
    for (int64_t first = 0; first < sizes.runs; first += runs_at_once) {
      for (int head = 0; head < attention.heads; ++head)
        run_head(launch, head, first, std::min(runs_at_once, sizes.runs - first));
    }
  }
};

template <class S>
struct SelfAttentionCudaKernel {
  SelfAttention op;
  bool accepts_slices = true;

  size_t workspace_bytes(const Node& node) const {
    return AttentionPass<S>(op, node.input_types[0], false).workspace_bytes();
  }
  void run(const Launch& launch) const { AttentionPass<S>(op, launch.input(0).type, false).run(launch); }
};

template <class S>
struct SelfAttentionGradCudaKernel {
  SelfAttentionGrad op;
  bool accepts_slices = true;

  size_t workspace_bytes(const Node& node) const {
    return AttentionPass<S>(op.attention, node.input_types[0], true).workspace_bytes();
  }
  void run(const Launch& launch) const {
    AttentionPass<S>(op.attention, launch.input(0).type, true).run(launch);
  }
};

const RegisterKernels<SelfAttentionCudaKernel, SelfAttentionGradCudaKernel> self_attention_cuda_kernels;

}  // namespace
}  // namespace yoke
