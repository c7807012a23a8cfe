#include "engine/cuda/matrix_product.h"

#include <algorithm>

namespace yoke {
namespace {

/// cuBLAS is column-major, so it sees every matrix transposed and is asked for c' = b' * a'.
Owned<cublasLtMatrixLayout_t> layout_of(DType dtype, int64_t rows, int64_t columns, int64_t pitch,
                                        bool transposed, int64_t products) {
  const cudaDataType_t type = dtype == DType::f16    ? CUDA_R_16F
                              : dtype == DType::bf16 ? CUDA_R_16BF
                                                     : CUDA_R_32F;
  cublasLtMatrixLayout_t layout = nullptr;
  YOKE_CHECK(cublasLtMatrixLayoutCreate, &layout, type, transposed ? rows : columns,
             transposed ? columns : rows, pitch);
  Owned<cublasLtMatrixLayout_t> owned(layout, cublasLtMatrixLayoutDestroy);
  if (products == 1) return owned;
  const auto count = static_cast<int32_t>(products);
  const int64_t step = pitch * (transposed ? columns : rows);
  YOKE_CHECK(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count,
             sizeof(count));
  YOKE_CHECK(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &step,
             sizeof(step));
  return owned;
}

Owned<cublasLtMatmulDesc_t> operation_of(bool first_transposed, bool second_transposed) {
  cublasLtMatmulDesc_t operation = nullptr;
  YOKE_CHECK(cublasLtMatmulDescCreate, &operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  Owned<cublasLtMatmulDesc_t> owned(operation, cublasLtMatmulDescDestroy);
  for (const auto& [name, transposed] : {std::pair{CUBLASLT_MATMUL_DESC_TRANSA, first_transposed},
                                         std::pair{CUBLASLT_MATMUL_DESC_TRANSB, second_transposed}}) {
    const int32_t value = transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    YOKE_CHECK(cublasLtMatmulDescSetAttribute, operation, name, &value, sizeof(value));
  }
  return owned;
}

/// The largest power of two, up to 256, that divides the address of every row.
uint32_t alignment_of(DType dtype, const void* data, int64_t pitch) {
  const uint64_t bits = reinterpret_cast<uintptr_t>(data) | pitch * size_of(dtype) | 256;
  return bits & ~(bits - 1);
}

}  // namespace

void MatrixProduct::run(const Context& context, const Factor& a, const Factor& b, void* c, int64_t c_pitch,
                        bool add, void* workspace) const {
  const auto operation = operation_of(b.transposed, a.transposed);
  const auto first = layout_of(dtype, depth, columns, b.pitch, b.transposed, products);
  const auto second = layout_of(dtype, rows, depth, a.pitch, a.transposed, products);
  const auto result = layout_of(dtype, rows, columns, c_pitch, false, products);

  cublasLtMatmulPreference_t new_preference = nullptr;
  YOKE_CHECK(cublasLtMatmulPreferenceCreate, &new_preference);
  const Owned<cublasLtMatmulPreference_t> preference(new_preference, cublasLtMatmulPreferenceDestroy);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
    YOKE_CHECK(cublasLtMatmulPreferenceSetAttribute, preference.get(), name, &value, sizeof(value));
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{workspace_bytes});
  // The other schemes add partial sums in the output's precision.
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(dtype, b.data, b.pitch));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(dtype, a.data, a.pitch));
  const void* added = addend.data != nullptr ? addend.data : c;
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(dtype, added, c_pitch));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(dtype, c, c_pitch));

  // cuBLASLt caches its heuristics, so asking again for each call is cheap.
  cublasLtMatmulHeuristicResult_t choice{};
  int found = 0;
  YOKE_CHECK(cublasLtMatmulAlgoGetHeuristic, context.cublas.get(), operation.get(), first.get(), second.get(),
             result.get(), result.get(), preference.get(), 1, &choice, &found);
  ensure(found > 0 && choice.state == CUBLAS_STATUS_SUCCESS,
         "cuBLASLt has no algorithm for a {}x{}x{} product", rows, columns, depth);
  const float beta = add ? 1 : addend.scale;
  YOKE_CHECK(cublasLtMatmul, context.cublas.get(), operation.get(), &scale, b.data, first.get(), a.data,
             second.get(), &beta, added, result.get(), c, result.get(), &choice.algo, workspace,
             workspace_bytes, context.stream.get());
}

}  // namespace yoke
