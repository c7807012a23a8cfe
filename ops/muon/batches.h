// How a GPU groups Muon's matrices into batches of one padded shape.
#pragma once

#include <array>

#include "ops/muon/op.h"

namespace yoke {

struct MuonBatch {
  /// The matrices travel among a kernel's arguments, which may take 4 KB.
  static constexpr int max_count = 128;

  std::array<MuonMatrix, max_count> matrices{};
  int64_t count = 0;
  /// The padded shape, which holds each matrix with its short side down.
  int64_t rows = 0, columns = 0;

  /// Of one buffer with all the matrices, and of one with their Gram matrices.
  size_t matrix_bytes(size_t element_size) const;
  size_t square_bytes(size_t element_size) const;
  /// Two buffers of each kind, and a float for each row.
  size_t bytes(size_t element_size) const;
};

/// The division that should be quickest: a new batch costs launches, and a shared one costs padding. It
/// depends on the shapes alone, so that every card makes the same batches.
std::vector<MuonBatch> muon_batches(const MuonStep& op);

}  // namespace yoke
