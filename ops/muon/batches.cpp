#include "ops/muon/batches.h"

#include <algorithm>
#include <cmath>

#include "engine/device.h"

namespace yoke {
namespace {

/// Tensor cores need 16-byte rows.
constexpr int64_t muon_padding = 8;
/// A batch of several matrices takes at most this much. One of this size keeps any GPU busy.
constexpr size_t largest_muon_batch_bytes = 64 << 20;

/// A rough estimate for an H100. Only the ratios of its terms matter.
double seconds_for(const MuonBatch& batch, bool in_half) {
  constexpr double launch_seconds = 4e-6;
  constexpr double bytes_per_second = 3e12;
  const double flops_per_second = in_half ? 300e12 : 30e12;
  const auto count = static_cast<double>(batch.count);
  const auto m = static_cast<double>(batch.rows);
  const auto n = static_cast<double>(batch.columns);
  const double step_flops = count * m * m * (4 * n + 2 * m);
  const double step_bytes = count * m * (3 * n + 4 * m) * (in_half ? 2 : 4);
  const double step = 3 * launch_seconds + step_flops / flops_per_second + step_bytes / bytes_per_second;
  return MuonStep::iterations * step + 3 * launch_seconds;
}

void add_to_batch(MuonBatch& batch, const MuonMatrix& matrix) {
  batch.matrices.at(batch.count++) = matrix;
  batch.rows = std::max(batch.rows, round_up(matrix.short_side(), muon_padding));
  batch.columns = std::max(batch.columns, round_up(matrix.long_side(), muon_padding));
}

}  // namespace

size_t MuonBatch::matrix_bytes(size_t element_size) const {
  return round_up(count * rows * columns * static_cast<int64_t>(element_size), memory_alignment);
}

size_t MuonBatch::square_bytes(size_t element_size) const {
  return round_up(count * rows * rows * static_cast<int64_t>(element_size), memory_alignment);
}

size_t MuonBatch::bytes(size_t element_size) const {
  return 2 * (matrix_bytes(element_size) + square_bytes(element_size)) + count * rows * sizeof(float);
}

std::vector<MuonBatch> muon_batches(const MuonStep& op) {
  const std::vector<MuonMatrix> matrices = op.by_shape();
  // For the matrices from each one on: the least time, and where the first batch then ends.
  std::vector<double> least(matrices.size() + 1, 0);
  std::vector<size_t> ends(matrices.size());
  for (size_t first = matrices.size(); first-- > 0;) {
    least[first] = INFINITY;
    MuonBatch batch;
    for (size_t last = first; last < matrices.size() && batch.count < MuonBatch::max_count; ++last) {
      add_to_batch(batch, matrices[last]);
      if (batch.count > 1 && batch.bytes(op.in_half ? 2 : 4) > largest_muon_batch_bytes) break;
      const double seconds = seconds_for(batch, op.in_half) + least[last + 1];
      if (seconds >= least[first]) continue;
      least[first] = seconds;
      ends[first] = last + 1;
    }
  }
  std::vector<MuonBatch> batches;
  for (size_t first = 0; first < matrices.size(); first = ends[first]) {
    batches.emplace_back();
    for (size_t i = first; i < ends[first]; ++i) add_to_batch(batches.back(), matrices[i]);
  }
  return batches;
}

}  // namespace yoke
