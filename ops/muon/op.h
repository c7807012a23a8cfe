// The Muon part of MuSGD, which moves each filter along its orthogonalised momentum (Jordan et al., 2024).
#pragma once

#include "engine/graph.h"
#include "engine/portable.h"

namespace yoke {

/// A parameter that Muon sees as a row-major matrix. A filter has a row for each output channel.
struct MuonMatrix {
  /// Its first element in the flat buffers.
  int64_t first = 0;
  int rows = 0, columns = 0;
  /// Multiplies the learning rate.
  double gain = 1;

  YOKE_HD bool is_tall() const { return rows > columns; }
  YOKE_HD int short_side() const { return is_tall() ? columns : rows; }
  YOKE_HD int long_side() const { return is_tall() ? rows : columns; }
  YOKE_HD int elements() const { return rows * columns; }
};

/// It runs just before the `OptimizerStep` that does MuSGD's SGD part, on the same buffers. For each matrix:
///
///     g = clip(gradient / loss_scale);  m = momentum * m + (1 - momentum) * g
///     w -= gain * rate * orthogonalise(momentum * m + (1 - momentum) * g)
///
/// `orthogonalise` divides a matrix by its Frobenius norm, and then takes Newton-Schulz steps that bring
/// its singular values near 1: with A = X X', X = a X + (b A + c A A) X. The rate is that of the first
/// parameter group. If the gradient is not finite, nothing changes.
struct MuonStep {
  static constexpr auto name = "muon_step";
  static constexpr OpTraits traits{.is_effect = true};
  /// As those of `OptimizerStep`. The second half of `velocity` is m.
  struct In {
    enum { weights, gradient, velocity, settings, squares, scaler, count };
  };
  static constexpr int iterations = 5;
  static constexpr double a = 3.4445, b = -4.7750, c = 2.0315;
  /// Added to the norm.
  static constexpr double epsilon = 1e-7;

  std::vector<MuonMatrix> matrices;
  /// That of the `OptimizerStep`.
  double max_norm = 0;
  /// Whether a GPU multiplies in float16, on tensor cores. That is 8 times as exact as upstream's bfloat16,
  /// and its range is enough, since no singular value is much above 1.
  bool in_half = false;

  Types infer(const Types& inputs) const;
  /// Those of the CPU's method, which needs the fewest.
  double flops(const Types& inputs, const Types& outputs) const;
  /// The matrices by their short side and then their long one, so that neighbours can share a batch.
  std::vector<MuonMatrix> by_shape() const;
};

}  // namespace yoke
