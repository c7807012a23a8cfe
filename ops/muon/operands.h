// What the CPU's and the GPU's kernels of MuonStep share.
#pragma once

#include "engine/kernel.h"
#include "ops/muon/op.h"
#include "ops/optimizer/gradient_factor.h"

namespace yoke {

template <class T>
struct MuonOperands {
  T* weights;
  const T* gradient;
  T* momentum;
  const T *settings, *squares, *scaler;
  int64_t square_count;
  double max_norm;

  static MuonOperands of(const Launch& launch, const MuonStep& op) {
    using In = MuonStep::In;
    return {.weights = launch.state<T>(In::weights).data,
            .gradient = launch.in<T>(In::gradient).data,
            .momentum = launch.state<T>(In::velocity).data + launch.input(In::gradient).type.elements(),
            .settings = launch.in<T>(In::settings).data,
            .squares = launch.in<T>(In::squares).data,
            .scaler = launch.in<T>(In::scaler).data,
            .square_count = launch.input(In::squares).type.elements(),
            .max_norm = op.max_norm};
  }

  /// Zero if the step must be skipped.
  YOKE_HD T find_gradient_factor() const {
    return static_cast<T>(
        gradient_factor(squares, square_count, scaler[OptimizerStep::loss_scale], max_norm));
  }
  YOKE_HD T rate(const MuonMatrix& matrix) const {
    return settings[OptimizerStep::first_rate] * static_cast<T>(matrix.gain);
  }
  YOKE_HD T beta() const { return settings[OptimizerStep::momentum]; }
};

/// Once, this updates the momentum. Applied again, it gives Nesterov's direction.
template <class V>
YOKE_KERNEL V toward_gradient(V momentum, V gradient, V beta) {
  return beta * momentum + (V(1) - beta) * gradient;
}

}  // namespace yoke
