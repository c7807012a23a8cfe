// A batched GEMM for the small matrices of attention. Nothing is packed: a tile of 6 rows by 2 vectors of the
// result stays in registers, while elements of the first factor are broadcast against rows of the second.
// ops/conv/cpu_micro_kernel.h has a diagram of the same scheme.
#include "engine/kernel.h"
#include "ops/matmul/op.h"

namespace yoke {
namespace {

template <class T>
struct MatMulKernel {
  using V = Pack<T>;
  /// Twelve sums, which fit AVX2's registers.
  static constexpr int tile_rows = 6, tile_packs = 2;
  static constexpr int64_t task_rows = 16 * tile_rows;

  MatMul op;

  struct FirstFactor {
    const T* data;
    int64_t row_step, depth_step;
  };

  /// Rows and columns past the end repeat the last one or are masked, and are not stored.
  template <bool Whole>
  static void multiply_tile(FirstFactor a, Rows<const T> b, Rows<T> c, int64_t rows, int64_t columns,
                            int64_t depth) {
    std::array<const T*, tile_rows> starts;
    std::array<int, tile_packs> counts;
    for (int i = 0; i < tile_rows; ++i) starts[i] = a.data + std::min<int64_t>(i, rows - 1) * a.row_step;
    for (int j = 0; j < tile_packs; ++j)
      counts[j] = static_cast<int>(std::clamp<int64_t>(columns - j * V::width, 0, V::width));
    std::array<std::array<V, tile_packs>, tile_rows> sums;
    for (auto& row : sums) row.fill(V(0));
    for (int64_t k = 0; k < depth; ++k) {
      std::array<V, tile_packs> factors;
      YOKE_UNROLL
      for (int j = 0; j < tile_packs; ++j)
        factors[j] = Whole ? V::load(b[k] + j * V::width) : V::load(b[k] + j * V::width, counts[j]);
      YOKE_UNROLL
      for (int i = 0; i < tile_rows; ++i) {
        const V value(starts[i][k * a.depth_step]);
        YOKE_UNROLL
        for (int j = 0; j < tile_packs; ++j) sums[i][j] = multiply_add(value, factors[j], sums[i][j]);
      }
    }
    YOKE_UNROLL
    for (int i = 0; i < tile_rows; ++i) {
      YOKE_UNROLL
      for (int j = 0; j < tile_packs; ++j) {
        if (i < rows) sums[i][j].store(c[i] + j * V::width, counts[j]);
      }
    }
  }

  void run(const Launch& launch) const {
    const MatMul::Sizes s = op.sizes({launch.input(0).type, launch.input(1).type});
    const int64_t bands = ceil_div(s.rows, task_rows);
    launch.threads().run(s.products * bands, [&](int64_t task, int /*thread*/) {
      const int64_t product = task / bands;
      const int64_t end = std::min(s.rows, (task % bands + 1) * task_rows);
      const T* a = launch.in<T>(0).data + product * s.rows * s.depth;
      for (int64_t column = 0; column < s.columns; column += tile_packs * V::width) {
        const Rows<const T> b{launch.in<T>(1)[product * s.depth] + column, s.columns};
        const auto multiply =
            s.columns - column >= tile_packs * V::width ? multiply_tile<true> : multiply_tile<false>;
        for (int64_t row = task % bands * task_rows; row < end; row += tile_rows) {
          multiply(op.transposes_first ? FirstFactor{a + row, 1, s.rows}
                                       : FirstFactor{a + row * s.depth, s.depth, 1},
                   b, {launch.out<T>()[product * s.rows + row] + column, s.columns}, end - row,
                   s.columns - column, s.depth);
        }
      }
    });
  }
};

const RegisterKernels<MatMulKernel> matmul_cpu_kernels;

}  // namespace
}  // namespace yoke
