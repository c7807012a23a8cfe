#include "ops/anchor_loss/terms.h"
#include "ops/rows.h"

namespace yoke {
namespace {

/// Sorts a linked list of slots, which threads have joined in any order.
YOKE_HD inline void sort_matches(int& first, int* next) {
  int unsorted = first;
  first = -1;
  while (unsorted >= 0) {
    const int slot = unsorted;
    unsorted = next[slot];
    int* link = &first;
    while (*link >= 0 && *link < slot) link = &next[*link];
    next[slot] = *link;
    *link = slot;
  }
}

template <class S>
struct CountMatchesKernel {
  CountMatches op;

  size_t workspace_bytes(const Node& /*node*/) const { return op.grid.level_count * sizeof(int); }
  void run(const Launch& launch) const {
    const AnchorGrid grid = op.grid;
    const Match* matches = launch.in<Match>(3).data;
    int* tallies = launch.workspace<int>();
    auto* counts = launch.out<Real<S>>().data;
    launch.for_each(grid.level_count, [=] YOKE_KERNEL(int64_t level) { tallies[level] = 0; });
    launch.for_each(launch.input(3).type.rows(), [=] YOKE_KERNEL(int64_t slot) {
      if (matches[slot].cell >= 0) atomic_add(tallies[grid.locate(matches[slot].cell).level], 1);
    });
    launch.for_each(grid.level_count,
                    [=] YOKE_KERNEL(int64_t level) { counts[level] = static_cast<Real<S>>(tallies[level]); });
  }
};

template <class S>
struct AnchorLossKernel {
  using T = Real<S>;
  using Sums = typename CellLoss<S>::Sums;
  /// The loss is summed as a tree, for a fixed order and little rounding.
  static constexpr int leaf_cells = 8;
  static constexpr int fan_in = 32;
  AnchorLoss op;

  size_t workspace_bytes(const Node& /*node*/) const {
    return ceil_div(op.grid.cells(), leaf_cells) * sizeof(Sums);
  }

  void link_matches(const Launch& launch) const {
    const Match* matches = launch.in<Match>(3).data;
    int* first = launch.out<int>(2).data;
    int* next = launch.out<int>(3).data;
    launch.for_each(
        op.grid.cells(), [=] YOKE_KERNEL(int64_t cell) { first[cell] = -1; }, 1 << 16);
    launch.for_each(launch.input(3).type.rows(), [=] YOKE_KERNEL(int64_t slot) {
      const int cell = matches[slot].cell;
      next[slot] = cell >= 0 ? atomic_exchange(first[cell], static_cast<int>(slot)) : -1;
    });
  }

  void sum_leaves(const Launch& launch, int64_t leaves, Sums* tree) const {
    int* first = launch.out<int>(2).data;
    int* next = launch.out<int>(3).data;
    const CellLoss<S> loss{op.weights,
                           Labels<T>(launch, op.grid),
                           input_heads<S>(launch, op.grid),
                           launch.in<Match>(3).data,
                           first,
                           next,
                           launch.in<T>(4).data,
                           op.images()};
    const int cells = op.grid.cells();
    launch.for_each(
        leaves,
        [=] YOKE_KERNEL(int64_t leaf) {
          Sums total{};
          const int begin = static_cast<int>(leaf) * leaf_cells;
          for (int cell = begin; cell < std::min(cells, begin + leaf_cells); ++cell) {
            sort_matches(first[cell], next);
            Sums terms{};
            loss.add_terms(cell, terms);
            const Sums factors = loss.factors(loss.grid().locate(cell).level);
            for (int i = 0; i < 3; ++i) total[i] += terms[i] * factors[i];
          }
          tree[leaf] = total;
        },
        128);
  }

  void run(const Launch& launch) const {
    link_matches(launch);
    const int64_t leaves = ceil_div(op.grid.cells(), leaf_cells);
    Sums* tree = launch.workspace<Sums>();
    sum_leaves(launch, leaves, tree);
    for (int64_t step = 1; step < leaves; step *= fan_in) {
      launch.for_each(ceil_div(leaves, step * fan_in), [=] YOKE_KERNEL(int64_t group) {
        const int64_t first = group * step * fan_in;
        Sums total{};
        for (int64_t leaf = first; leaf < std::min(leaves, first + step * fan_in); leaf += step) {
          for (int i = 0; i < 3; ++i) total[i] += tree[leaf][i];
        }
        tree[first] = total;
      });
    }
    T* total = launch.out<T>(0).data;
    T* parts = launch.out<T>(1).data;
    const auto images = static_cast<T>(op.images());
    launch.for_each(1, [=] YOKE_KERNEL(int64_t /*index*/) {
      for (int i = 0; i < 3; ++i) parts[i] = tree[0][i];
      *total = (parts[0] + parts[1] + parts[2]) * images;
    });
  }
};

template <class S>
struct AnchorLossGradKernel {
  using T = Real<S>;
  AnchorLossGrad op;

  void run(const Launch& launch) const {
    const AnchorGrid& grid = op.loss.grid;
    Heads<S> gradients{grid};
    for (int level = 0; level < grid.level_count; ++level) {
      gradients.levels[level] = launch.out<S>(level);
      fill_rows<S>(launch, launch.output(level).type, gradients.levels[level], 0);
    }
    const CellLoss<S> loss{op.loss.weights,          Labels<T>(launch, grid), input_heads<S>(launch, grid),
                           launch.in<Match>(3).data, launch.in<int>(5).data,  launch.in<int>(6).data,
                           launch.in<T>(4).data,     op.loss.images()};
    const T* dtotal = launch.in<T>(7).data;
    launch.for_each(grid.cells(), [=] YOKE_KERNEL(int64_t cell) {
      loss.write_gradient(static_cast<int>(cell), *dtotal * static_cast<T>(loss.images), gradients);
    });
  }
};

const RegisterKernels<CountMatchesKernel, AnchorLossKernel, AnchorLossGradKernel> registered;

}  // namespace
}  // namespace yoke
