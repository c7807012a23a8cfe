#pragma once

#include "engine/cuda/context.h"
#include "engine/tensor.h"

namespace yoke {

/// A GEMM: c = a * b, or c += a * b, through cuBLASLt, summed in float32. Matrices are row-major.
struct MatrixProduct {
  /// What cuBLAS asks for on Hopper; it splits long sums there.
  static constexpr size_t workspace_bytes = 32 << 20;
  struct Factor {
    const void* data;
    int64_t pitch;
    /// Whether memory holds the factor's transpose.
    bool transposed = false;
  };
  /// Matrices that are laid out as c is, and lie elsewhere.
  struct Addend {
    const void* data = nullptr;
    float scale = 0;
  };

  DType dtype;
  int64_t rows, columns, depth;
  /// The batch size. Each product's matrices follow those of the product before.
  int64_t products = 1;
  /// With these, c = scale * a * b + addend. An addend cannot go with `add`.
  float scale = 1;
  Addend addend = {};

  void run(const Context& context, const Factor& a, const Factor& b, void* c, int64_t c_pitch, bool add,
           void* workspace) const;
};

}  // namespace yoke
