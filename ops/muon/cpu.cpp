// Muon on a CPU. For X of m by n, with m <= n, each Newton-Schulz step multiplies X by a polynomial in its
// Gram matrix R = X X'. So the steps can run on matrices of m by m alone, and X is multiplied only once:
//
//     R = X X';  Q = I
//     five times:  Z = a I + b R + c R R;  Q = Q Z;  R = R Z Z
//     X = Q X
//
// R, Z and Q are symmetric and commute, so all 17 of their products are symmetric, and only the upper
// triangle of each is computed. That makes 3 m m n + 17 m m m FLOPs instead of 20 m m n + 10 m m m, or a
// fifth for a 3x3 filter. Squaring X squares its condition number, so float32 leaves an error of up to about
// 4e-4. Upstream's bfloat16 leaves 4e-3 at best.
//
// Matrices go through these stages in batches that fit the caches. A stage has a task for each tile of each
// matrix, so threads take whole small matrices, and share large ones.
#include "engine/kernel.h"
#include "ops/muon/cpu_panels.h"
#include "ops/muon/operands.h"

namespace yoke {
namespace {

/// A matrix of a batch, and where it keeps its intermediate results in the workspace.
template <class T>
struct MuonItem {
  using P = Panels<T>;
  static constexpr int square_count = 4;

  MuonMatrix matrix;
  size_t offset = 0;

  int64_t short_tiles() const { return P::tiles(matrix.short_side()); }
  int64_t row_tiles() const { return P::tiles(matrix.rows); }
  int64_t column_tiles() const { return P::tiles(matrix.columns); }
  int64_t direction_size() const { return row_tiles() * column_tiles() * P::tile_size; }
  int64_t square_size() const { return short_tiles() * short_tiles() * P::tile_size; }
  size_t bytes() const { return (2 * direction_size() + square_count * square_size() + P::side) * sizeof(T); }

  /// The direction that is orthogonalised, which has the parameter's shape, and its transpose.
  P direction(const Launch& launch) const { return {launch.workspace<T>(offset), row_tiles()}; }
  P transposed(const Launch& launch) const {
    return {launch.workspace<T>(offset) + direction_size(), column_tiles()};
  }
  P square(const Launch& launch, int index) const {
    return {launch.workspace<T>(offset) + 2 * direction_size() + index * square_size(), short_tiles()};
  }
  T& inverse_norm(const Launch& launch) const { return *square(launch, square_count).data; }
};

/// Takes one batch through all stages.
template <class T>
class MuonBatchRun {
 public:
  using Item = MuonItem<T>;

  MuonBatchRun(const Launch& launch, const MuonOperands<T>& operands, std::span<const Item> items)
      : launch_(launch), operands_(operands), items_(items) {}

  void run(T gradient_factor) const {
    for_each_task(&Item::row_tiles,
                  [&](const Item& item, int64_t band) { find_direction(item, band, gradient_factor); });
    // These say which of an item's square matrices holds what.
    constexpr int r = 0;
    constexpr int later_z = 1;
    int q = 2;
    int spare = 3;
    find_gram_matrix(r);
    for (int step = 0; step < MuonStep::iterations; ++step) {
      const int z = step == 0 ? q : later_z;
      find_polynomial(r, z);
      if (step > 0) {
        multiply(q, z, spare);
        std::swap(q, spare);
      }
      if (step + 1 == MuonStep::iterations) break;
      multiply(r, z, spare);
      multiply(spare, z, r);
    }
    for_each_task([](const Item& item) { return item.row_tiles() * item.column_tiles(); },
                  [&](const Item& item, int64_t tile) {
                    update_weights(item, q, tile / item.column_tiles(), tile % item.column_tiles());
                  });
  }

 private:
  using P = Panels<T>;
  using V = Pack<T>;
  static constexpr int64_t side = P::side;

  /// Calls `work(item, task)` in parallel, for each of the `count(item)` tasks of each item.
  template <class Count, class Work>
  void for_each_task(const Count& count, const Work& work) const {
    std::vector<int64_t> starts{0};
    for (const Item& item : items_) starts.push_back(starts.back() + std::invoke(count, item));
    launch_.threads().run(starts.back(), [&](int64_t task, int /*thread*/) {
      const size_t index = std::ranges::upper_bound(starts, task) - starts.begin() - 1;
      work(items_[index], task - starts[index]);
    });
  }

  /// Rounding leaves a product a little asymmetric. The later steps would multiply that error by 100,000.
  static void make_symmetric(T* tile) {
    alignas(memory_alignment) std::array<T, P::tile_size> mirror;
    P::transpose_tile(tile, mirror.data());
    for (int64_t i = 0; i < P::tile_size; i += V::width)
      (V(0.5) * (V::load(tile + i) + V::load(&mirror[i]))).store(tile + i);
  }

  /// Fills each item's square matrix `result`. `compute(item, down, across, tile)` gives the upper triangle.
  template <class Compute>
  void fill_symmetric(int result, const Compute& compute) const {
    for_each_task([](const Item& item) { return item.short_tiles() * (item.short_tiles() + 1) / 2; },
                  [&](const Item& item, int64_t down) {
                    int64_t across = 0;
                    while (down > across) down -= ++across;
                    const P matrix = item.square(launch_, result);
                    compute(item, down, across, matrix.tile(down, across));
                    if (down == across) return make_symmetric(matrix.tile(down, across));
                    P::transpose_tile(matrix.tile(down, across), matrix.tile(across, down));
                  });
  }

  /// Updates the momentum of one band of rows, and writes their direction, with zeros up to whole tiles.
  void find_direction(const Item& item, int64_t band, T gradient_factor) const {
    const MuonMatrix matrix = item.matrix;
    const P direction = item.direction(launch_);
    const V beta(operands_.beta());
    if ((band + 1) * side > matrix.rows) {
      for (int64_t across = 0; across < item.column_tiles(); ++across)
        std::fill_n(direction.tile(band, across), P::tile_size, T{0});
    } else if (matrix.columns % side != 0) {
      std::fill_n(direction.tile(band, item.column_tiles() - 1), P::tile_size, T{0});
    }
    for (int64_t row = band * side; row < std::min<int64_t>(matrix.rows, (band + 1) * side); ++row) {
      const T* gradient = operands_.gradient + matrix.first + row * matrix.columns;
      T* momentum = operands_.momentum + matrix.first + row * matrix.columns;
      for_each_lanes<T, true>(0, matrix.columns, [&](auto lanes) {
        const V g = V(gradient_factor) * lanes.load(gradient);
        const V m = toward_gradient(lanes.load(momentum), g, beta);
        lanes.store(momentum, m);
        toward_gradient(m, g, beta).store(direction.at(row, lanes.first));
      });
    }
    for (int64_t across = 0; across < item.column_tiles(); ++across)
      P::transpose_tile(direction.tile(band, across), item.transposed(launch_).tile(across, band));
  }

  /// That of the direction over its norm. The squared norm is the Gram matrix's trace.
  void find_gram_matrix(int r) const {
    fill_symmetric(r, [&](const Item& item, int64_t down, int64_t across, T* tile) {
      const P tall = item.matrix.is_tall() ? item.direction(launch_) : item.transposed(launch_);
      P::multiply_tile(tall.panel(down), tall.panel(across), item.matrix.long_side(), tile);
    });
    launch_.threads().run(std::ssize(items_), [&](int64_t index, int /*thread*/) {
      const Item& item = items_[index];
      const P gram = item.square(launch_, r);
      double trace = 0;
      for (int i = 0; i < item.matrix.short_side(); ++i) trace += *gram.at(i, i);
      const double inverse = 1 / (std::sqrt(trace) + MuonStep::epsilon);
      item.inverse_norm(launch_) = static_cast<T>(inverse);
      const T* end = gram.data + item.square_size();
      for (T* at = gram.data; at < end; at += V::width) (V::load(at) * V(inverse * inverse)).store(at);
    });
  }

  void find_polynomial(int r, int z) const {
    fill_symmetric(z, [&](const Item& item, int64_t down, int64_t across, T* tile) {
      const P gram = item.square(launch_, r);
      P::multiply_tile(gram.panel(down), gram.panel(across), item.matrix.short_side(), tile);
      const T* linear = gram.tile(down, across);
      for (int64_t i = 0; i < P::tile_size; i += V::width)
        (V(MuonStep::c) * V::load(tile + i) + V(MuonStep::b) * V::load(linear + i)).store(tile + i);
      for (int64_t i = 0; i < side && down == across; ++i) tile[i * side + i] += static_cast<T>(MuonStep::a);
    });
  }

  void multiply(int left, int right, int result) const {
    fill_symmetric(result, [&](const Item& item, int64_t down, int64_t across, T* tile) {
      P::multiply_tile(item.square(launch_, left).panel(down), item.square(launch_, right).panel(across),
                       item.matrix.short_side(), tile);
    });
  }

  /// Subtracts one tile of Q times the direction; or for a tall matrix, of the direction times Q.
  void update_weights(const Item& item, int q, int64_t down, int64_t across) const {
    const MuonMatrix matrix = item.matrix;
    const P left = matrix.is_tall() ? item.transposed(launch_) : item.square(launch_, q);
    const P right = matrix.is_tall() ? item.square(launch_, q) : item.direction(launch_);
    alignas(memory_alignment) std::array<T, P::tile_size> tile;
    P::multiply_tile(left.panel(down), right.panel(across), matrix.short_side(), tile.data());
    const V rate(operands_.rate(matrix) * item.inverse_norm(launch_));
    for (int64_t row = 0; row < std::min(side, matrix.rows - down * side); ++row) {
      T* weights = operands_.weights + matrix.first + (down * side + row) * matrix.columns + across * side;
      for_each_lanes<T>(std::min(side, matrix.columns - across * side), [&](auto lanes) {
        lanes.store(weights, lanes.load(weights) - rate * lanes.load(&tile[row * side]));
      });
    }
  }

  const Launch& launch_;
  const MuonOperands<T>& operands_;
  std::span<const Item> items_;
};

template <class T>
struct MuonStepKernel {
  /// A batch takes up to this much for each thread, unless one matrix needs more.
  static constexpr size_t bytes_per_thread = 2 << 20;

  MuonStep op;
  std::vector<std::vector<MuonItem<T>>> batches;
  size_t largest_batch_bytes = 0;

  MuonStepKernel(const Node& node, Context& context) : op(node.op.as<MuonStep>()) {
    size_t used = 0;
    for (const MuonMatrix& matrix : op.by_shape()) {
      const size_t bytes = MuonItem<T>{matrix}.bytes();
      if (batches.empty() || used + bytes > bytes_per_thread * context.threads.size()) {
        batches.emplace_back();
        used = 0;
      }
      batches.back().push_back({matrix, used});
      used += bytes;
      largest_batch_bytes = std::max(largest_batch_bytes, used);
    }
  }

  size_t workspace_bytes(const Node& /*node*/) const { return largest_batch_bytes; }

  void run(const Launch& launch) const {
    const auto operands = MuonOperands<T>::of(launch, op);
    const T factor = operands.find_gradient_factor();
    if (factor == 0) return;
    for (const auto& items : batches) MuonBatchRun<T>(launch, operands, items).run(factor);
  }
};

const RegisterKernels<MuonStepKernel> muon_cpu_kernels;

}  // namespace
}  // namespace yoke
