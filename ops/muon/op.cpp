#include "ops/muon/op.h"

#include <algorithm>
#include <tuple>

#include "ops/optimizer/op.h"

namespace yoke {

Types MuonStep::infer(const Types& inputs) const {
  require_inputs(inputs, In::count);
  const TensorType& gradient = inputs[In::gradient];
  const DType real = real_of(gradient.dtype);
  require_type(gradient, {real, {gradient.rows(), gradient.channels()}});
  require_type(inputs[In::weights],
               {real, {std::max(gradient.rows(), inputs[In::weights].rows()), gradient.channels()}});
  require_type(inputs[In::velocity], {real, {2 * gradient.rows(), gradient.channels()}});
  require_type(inputs[In::settings], {real, {OptimizerStep::setting_count}});
  require_type(inputs[In::squares], gradient.per_channel());
  require_type(inputs[In::scaler], {real, {OptimizerStep::scaler_count}});
  for (const MuonMatrix& matrix : matrices) {
    const int64_t elements = int64_t{matrix.rows} * matrix.columns;
    require(matrix.short_side() > 0 && elements <= INT32_MAX && matrix.first >= 0 &&
                matrix.first + elements <= gradient.elements(),
            "a matrix of {}x{} at {} lies outside {}", matrix.rows, matrix.columns, matrix.first,
            gradient.str());
  }
  return {};
}

double MuonStep::flops(const Types& /*inputs*/, const Types& /*outputs*/) const {
  // ops/muon/cpu.cpp explains these counts.
  constexpr int square_products = 4 * iterations - 3;
  double total = 0;
  for (const MuonMatrix& matrix : matrices) {
    const double side = matrix.short_side();
    total += side * side * (3.0 * matrix.long_side() + square_products * side);
  }
  return total;
}

std::vector<MuonMatrix> MuonStep::by_shape() const {
  std::vector<MuonMatrix> sorted = matrices;
  std::ranges::sort(sorted, {},
                    [](const MuonMatrix& m) { return std::tuple(m.short_side(), m.long_side(), m.first); });
  return sorted;
}

}  // namespace yoke
