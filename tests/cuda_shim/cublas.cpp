// cuBLASLt's matrix product, by its documented column-major rules. The real library plans nothing without a
// GPU.
#include <Eigen/Core>
#include <cublasLt.h>

#include <cstring>
#include <map>

#include "engine/error.h"
#include "tests/cuda_shim/card.h"
#include "tests/cuda_shim/runtime.h"
#include "tests/cuda_shim/strided.h"

namespace {

using namespace yoke;

struct Layout {
  DType dtype;
  int64_t rows, columns, leading;
  int32_t count = 1;
  int64_t step = 0;
};
using Attributes = std::map<int, uint64_t>;

template <class Made, class Handle>
cublasStatus_t create(Handle* handle, Made made) {
  *handle = reinterpret_cast<Handle>(new Made(std::move(made)));
  return CUBLAS_STATUS_SUCCESS;
}

template <class Made>
cublasStatus_t destroy(void* handle) {
  delete static_cast<Made*>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t set_attribute(void* handle, int name, const void* value, size_t bytes, size_t expected_bytes) {
  if (bytes != expected_bytes) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&(*static_cast<Attributes*>(handle))[name], value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

/// As [rows, columns], after any transposition.
shim::Strided bind(const void* data, const void* handle, bool transposed, uint64_t alignment, int index) {
  const Layout& layout = *static_cast<const Layout*>(handle);
  ensure(index < layout.count, "the matrices of a product differ in number");
  data = static_cast<const std::byte*>(data) + index * layout.step * size_of(layout.dtype);
  shim::Strided matrix{
      const_cast<void*>(data), {layout.dtype, {layout.rows, layout.columns}}, {1, layout.leading}};
  if (transposed) matrix = {matrix.data, {layout.dtype, {layout.columns, layout.rows}}, {layout.leading, 1}};
  matrix.check(alignment, "a cuBLASLt matrix");
  return matrix;
}

HostTensor multiply(const HostTensor& a, const HostTensor& b) {
  using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const auto view = [](const HostTensor& m) {
    return Eigen::Map<const Matrix>(m.as<float>().data(), m.shape()[0], m.shape()[1]);
  };
  HostTensor product({DType::f32, {a.shape()[0], b.shape()[1]}});
  Eigen::Map<Matrix>(product.as<float>().data(), a.shape()[0], b.shape()[1]) = view(a).lazyProduct(view(b));
  return product;
}

}  // namespace

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return create(handle, 0);
}
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return destroy<int>(handle);
}
size_t cublasLtGetVersion() {
  return CUBLAS_VERSION;
}
const char* cublasLtGetStatusName(cublasStatus_t /*status*/) {
  return "the shim refused it";
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
  const std::map<cudaDataType, DType> dtypes{
      {CUDA_R_32F, DType::f32}, {CUDA_R_16F, DType::f16}, {CUDA_R_16BF, DType::bf16}};
  if (leading < static_cast<int64_t>(rows)) return CUBLAS_STATUS_INVALID_VALUE;
  return create(layout,
                Layout{dtypes.at(type), static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading});
}
cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t name, const void* value,
                                                size_t bytes) {
  Layout& layout = *reinterpret_cast<Layout*>(handle);
  if (name == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT && bytes == sizeof(layout.count)) {
    std::memcpy(&layout.count, value, bytes);
  } else if (name == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET && bytes == sizeof(layout.step)) {
    std::memcpy(&layout.step, value, bytes);
  } else {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy<Layout>(layout);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  return compute == CUBLAS_COMPUTE_32F && scale == CUDA_R_32F ? create(operation, Attributes{})
                                                              : CUBLAS_STATUS_NOT_SUPPORTED;
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return destroy<Attributes>(operation);
}
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t name, const void* value,
                                              size_t bytes) {
  return set_attribute(operation, name, value, bytes, sizeof(int32_t));
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return create(preference, Attributes{});
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy<Attributes>(preference);
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, size_t bytes) {
  return set_attribute(preference, name, value, bytes,
                       name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES ? 8 : 4);
}

/// The algorithm needs all that the preference offers: its alignments, which default to 256, and its
/// workspace.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t /*operation*/,
                                              cublasLtMatrixLayout_t /*a*/, cublasLtMatrixLayout_t /*b*/,
                                              cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t /*d*/,
                                              cublasLtMatmulPreference_t preference, int /*most*/,
                                              cublasLtMatmulHeuristicResult_t results[], int* found) {
  Attributes offered = *reinterpret_cast<Attributes*>(preference);
  for (int i = 0; i < 4; ++i) {
    results[0].algo.data[i] =
        offered.emplace(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i, 256).first->second;
  }
  results[0].workspaceSize = results[0].algo.data[4] = offered[CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES];
  *found = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace, size_t workspace_bytes,
                              cudaStream_t stream) {
  Attributes& attributes = *reinterpret_cast<Attributes*>(operation);
  for (int index = 0; index < reinterpret_cast<Layout*>(d_layout)->count; ++index) {
    const shim::Strided left =
        bind(a, a_layout, attributes[CUBLASLT_MATMUL_DESC_TRANSA] == CUBLAS_OP_T, algorithm->data[0], index);
    const shim::Strided right =
        bind(b, b_layout, attributes[CUBLASLT_MATMUL_DESC_TRANSB] == CUBLAS_OP_T, algorithm->data[1], index);
    const shim::Strided result = bind(d, d_layout, false, algorithm->data[3], index);
    const shim::Strided addend = bind(c, c_layout, false, algorithm->data[2], index);
    if (c_layout != d_layout || left.type.shape[1] != right.type.shape[0] ||
        workspace_bytes < algorithm->data[4] ||
        result.type.shape != Shape{left.type.shape[0], right.type.shape[1]} ||
        reinterpret_cast<uintptr_t>(workspace) % 256 != 0) {
      return CUBLAS_STATUS_INVALID_VALUE;
    }
    shim::require_device_memory(workspace, workspace_bytes, "cuBLASLt's workspace");
    const float error = shim::has_fault("cublas-bf16") && result.type.dtype == DType::bf16 ? -1 : 1;
    shim::enqueue(
        stream, [=, by = *static_cast<const float*>(alpha) * error, plus = *static_cast<const float*>(beta)] {
          const HostTensor product = multiply(left.read(), right.read());
          if (addend.data != result.data) result.update(addend.read(), 1, 0);
          result.update(product, by, plus);
        });
  }
  return CUBLAS_STATUS_SUCCESS;
}
