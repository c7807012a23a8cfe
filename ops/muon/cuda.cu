// Muon on a GPU. Here a launch costs more than a small product does. So matrices of similar shapes are padded
// with zeros to one shape, and each Newton-Schulz step is three batched products. Zeros stay zeros
// throughout. A tall matrix is transposed, so that A = X X' has the shorter side. The CPU's shorter method
// would need float32, which is slower than more products on tensor cores.
#include "engine/cuda/matrix_product.h"
#include "engine/kernel.h"
#include "ops/muon/batches.h"
#include "ops/muon/operands.h"
#include "ops/teams.h"

namespace yoke {
namespace {

/// The stages of one batch, whose products are in S. Each of its own kernels has a team for each padded row
/// of each matrix.
template <class S>
struct MuonBatchLaunch {
  static constexpr int team_threads = 128;

  const Launch& launch;
  MuonOperands<float> operands;
  const MuonBatch& batch;
  const float* gradient_factor;

  void run(std::byte* memory) const {
    const auto take = [&](size_t bytes) { return std::exchange(memory, memory + bytes); };
    auto* x = reinterpret_cast<S*>(take(batch.matrix_bytes(sizeof(S))));
    auto* next_x = reinterpret_cast<S*>(take(batch.matrix_bytes(sizeof(S))));
    void* gram = take(batch.square_bytes(sizeof(S)));
    void* polynomial = take(batch.square_bytes(sizeof(S)));
    auto* partial_squares = reinterpret_cast<float*>(memory);

    update_momentum(partial_squares);
    gather_directions(partial_squares, x);
    const int64_t m = batch.rows;
    const int64_t n = batch.columns;
    // result = left * right * scale + addend
    const auto multiply = [&](const void* left, int64_t depth, MatrixProduct::Factor right, int64_t columns,
                              double scale, MatrixProduct::Addend addend, void* result) {
      const MatrixProduct product{.dtype = element_dtype<S>,
                                  .rows = m,
                                  .columns = columns,
                                  .depth = depth,
                                  .products = batch.count,
                                  .scale = static_cast<float>(scale),
                                  .addend = addend};
      product.run(launch.context(), {left, depth}, right, result, columns, false, launch.workspace<void>());
    };
    for (int step = 0; step < MuonStep::iterations; ++step) {
      multiply(x, n, {x, n, true}, m, 1, {}, gram);
      multiply(gram, m, {gram, m}, m, MuonStep::c, {gram, static_cast<float>(MuonStep::b)}, polynomial);
      multiply(polynomial, m, {x, n}, n, 1, {x, static_cast<float>(MuonStep::a)}, next_x);
      std::swap(x, next_x);
    }
    update_weights(x);
  }

  /// Calls `visit(element)` for the share of a matrix that one of its `parts` teams has.
  template <class Visit>
  YOKE_KERNEL static void for_part(const MuonMatrix& matrix, int part, int parts, const Team& team,
                                   const Visit& visit) {
    const int64_t size = ceil_div(matrix.elements(), parts);
    const int64_t left = matrix.elements() - part * size;
    team.for_each(left < size ? left : size, [&](int64_t i) { visit(static_cast<int>(part * size + i)); });
  }

  /// Also leaves each team's share of the direction's squared norm.
  void update_momentum(float* partial_squares) const {
    const auto matrices = batch.matrices;
    const MuonOperands<float> state = operands;
    const float* factor = gradient_factor;
    const int64_t rows = batch.rows;
    launch.for_each_team(
        batch.count * rows,
        [=] YOKE_KERNEL(int64_t index, const Team& team) {
          const MuonMatrix matrix = matrices[index / rows];
          const float scale = *factor;
          const float beta = state.beta();
          float sum = 0;
          for_part(matrix, static_cast<int>(index % rows), static_cast<int>(rows), team, [&](int i) {
            if (scale == 0) return;
            const float g = scale * state.gradient[matrix.first + i];
            const float m = toward_gradient(state.momentum[matrix.first + i], g, beta);
            state.momentum[matrix.first + i] = m;
            const float direction = toward_gradient(m, g, beta);
            sum += direction * direction;
          });
          sum = team_sum(team, sum);
          if (team.is_leader()) partial_squares[index] = sum;
        },
        team_threads);
  }

  /// Writes each direction over its norm, wide and padded.
  void gather_directions(const float* partial_squares, S* x) const {
    const auto matrices = batch.matrices;
    const MuonOperands<float> state = operands;
    const float* factor = gradient_factor;
    const int64_t rows = batch.rows;
    const int64_t columns = batch.columns;
    launch.for_each_team(
        batch.count * rows,
        [=] YOKE_KERNEL(int64_t index, const Team& team) {
          const MuonMatrix matrix = matrices[index / rows];
          const int64_t row = index % rows;
          float squares = 0;
          team.for_each(rows, [&](int64_t part) { squares += partial_squares[index - row + part]; });
          const float inverse_norm =
              1 / (sqrtf(team_sum(team, squares)) + static_cast<float>(MuonStep::epsilon));
          const float scale = *factor;
          const float beta = state.beta();
          const int length = scale != 0 && row < matrix.short_side() ? matrix.long_side() : 0;
          team.for_each(columns, [&](int64_t column) {
            const int64_t i = matrix.first + (matrix.is_tall() ? column * matrix.columns + row
                                                               : row * matrix.columns + column);
            const float direction =
                column < length ? toward_gradient(state.momentum[i], scale * state.gradient[i], beta) : 0;
            x[index * columns + column] = static_cast<S>(direction * inverse_norm);
          });
        },
        team_threads);
  }

  /// In a skipped step, `x` is all zeros.
  void update_weights(const S* x) const {
    const auto matrices = batch.matrices;
    const MuonOperands<float> state = operands;
    const int64_t rows = batch.rows;
    const int64_t columns = batch.columns;
    launch.for_each_team(
        batch.count * rows,
        [=] YOKE_KERNEL(int64_t index, const Team& team) {
          const MuonMatrix matrix = matrices[index / rows];
          const S* own = x + index / rows * rows * columns;
          const float rate = state.rate(matrix);
          for_part(matrix, static_cast<int>(index % rows), static_cast<int>(rows), team, [&](int i) {
            const int row = i / matrix.columns;
            const int column = i % matrix.columns;
            const S value = own[matrix.is_tall() ? column * columns + row : row * columns + column];
            state.weights[matrix.first + i] -= rate * static_cast<float>(value);
          });
        },
        team_threads);
  }
};

template <class T>
struct MuonStepKernel {
  /// The workspace has cuBLASLt's own, the gradient's factor, and then the batch that is in progress.
  static constexpr size_t factor_offset = MatrixProduct::workspace_bytes;
  static constexpr size_t batch_offset = factor_offset + memory_alignment;

  MuonStep op;
  std::vector<MuonBatch> batches;

  MuonStepKernel(const Node& node, Context& /*context*/)
      : op(node.op.as<MuonStep>()), batches(muon_batches(op)) {}

  bool uses_tensor_cores() const { return op.in_half; }
  size_t workspace_bytes(const Node& /*node*/) const {
    size_t bytes = 0;
    for (const MuonBatch& batch : batches) bytes = std::max(bytes, batch.bytes(op.in_half ? 2 : 4));
    return batch_offset + bytes;
  }

  void run(const Launch& launch) const {
    const MuonOperands<T> operands = MuonOperands<T>::of(launch, op);
    T* factor = launch.workspace<T>(factor_offset);
    launch.for_each(1, [=] YOKE_KERNEL(int64_t /*index*/) { *factor = operands.find_gradient_factor(); });
    auto* memory = launch.workspace<std::byte>(batch_offset);
    for (const MuonBatch& batch : batches) {
      if (op.in_half) {
        MuonBatchLaunch<__half>{launch, operands, batch, factor}.run(memory);
      } else {
        MuonBatchLaunch<float>{launch, operands, batch, factor}.run(memory);
      }
    }
  }
};

const RegisterRealKernels<MuonStepKernel> muon_cuda_kernels;

}  // namespace
}  // namespace yoke
