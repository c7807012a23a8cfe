#include "engine/cuda/matrix_product.h"
#include "engine/kernel.h"
#include "ops/matmul/op.h"

namespace yoke {
namespace {

template <class S>
struct MatMulKernel {
  MatMul op;

  size_t workspace_bytes(const Node& /*node*/) const { return MatrixProduct::workspace_bytes; }
  void run(const Launch& launch) const {
    const TensorView& a = launch.input(0);
    const TensorView& b = launch.input(1);
    const MatMul::Sizes s = op.sizes({a.type, b.type});
    const MatrixProduct gemm{.dtype = a.type.dtype,
                             .rows = s.rows,
                             .columns = s.columns,
                             .depth = s.depth,
                             .products = s.products};
    gemm.run(launch.context(), {a.data, a.pitch, op.transposes_first}, {b.data, b.pitch},
             launch.output().data, s.columns, false, launch.workspace<void>());
  }
};

const RegisterKernels<MatMulKernel> matmul_cuda_kernels;

}  // namespace
}  // namespace yoke
