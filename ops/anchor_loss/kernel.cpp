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

/// For the class terms, a team goes through a chunk of this many slots, and its members divide the classes of
/// each.
constexpr int chunk_slots = 16;
constexpr int class_threads = 96;

/// The number of chunks that have slots of real targets. The later ones are spare capacity.
template <class T>
YOKE_HD int64_t used_chunks(const Labels<T>& labels) {
  return ceil_div(labels.slot_count(), chunk_slots);
}

template <class T, class Visit>
YOKE_KERNEL void for_each_slot(const Labels<T>& labels, int64_t chunk, const Visit& visit) {
  const int first = static_cast<int>(chunk) * chunk_slots;
  const int end = std::min(labels.slot_count(), first + chunk_slots);
  for (int slot = first; slot < end; ++slot) visit(slot);
}

UnlabelledMaps unlabelled_maps(const Launch& launch, const AnchorLoss& loss, size_t first) {
  UnlabelledMaps maps{};
  for (int level = 0; level < loss.unlabelled_inputs(); ++level) maps[level] = launch.in<int>(first + level);
  return maps;
}

template <class S>
struct CountMatchesKernel {
  using In = AnchorLossInputs;
  CountMatches op;

  size_t workspace_bytes(const Node& /*node*/) const { return op.grid.level_count * sizeof(int); }
  void run(const Launch& launch) const {
    const AnchorGrid grid = op.grid;
    const Match* matches = launch.in<Match>(In::matches).data;
    int* tallies = launch.workspace<int>();
    auto* counts = launch.out<Real<S>>().data;
    launch.for_each(grid.level_count, [=] YOKE_KERNEL(int64_t level) { tallies[level] = 0; });
    launch.for_each(launch.input(In::matches).type.rows(), [=] YOKE_KERNEL(int64_t slot) {
      if (matches[slot].cell >= 0) atomic_add(tallies[grid.locate(matches[slot].cell).level], 1);
    });
    launch.for_each(grid.level_count,
                    [=] YOKE_KERNEL(int64_t level) { counts[level] = static_cast<Real<S>>(tallies[level]); });
  }
};

template <class S>
struct AnchorLossKernel {
  using T = Real<S>;
  static constexpr int chunk_cells = 1024;
  using In = AnchorLossInputs;
  using Out = AnchorLoss::Out;
  AnchorLoss op;

  int64_t cell_chunks() const { return ceil_div(op.grid.cells(), chunk_cells); }
  size_t workspace_bytes(const Node& node) const {
    return (cell_chunks() + ceil_div(node.input_types[In::matches].rows(), chunk_slots)) * sizeof(Totals<3>);
  }

  void link_matches(const Launch& launch) const {
    const Match* matches = launch.in<Match>(In::matches).data;
    int* first = launch.out<int>(Out::first_match).data;
    int* next = launch.out<int>(Out::next_match).data;
    launch.for_each(
        op.grid.cells(), [=] YOKE_KERNEL(int64_t cell) { first[cell] = -1; }, 1 << 16);
    launch.for_each(launch.input(In::matches).type.rows(), [=] YOKE_KERNEL(int64_t slot) {
      const int cell = matches[slot].cell;
      next[slot] = cell >= 0 ? atomic_exchange(first[cell], static_cast<int>(slot)) : -1;
    });
  }

  void run(const Launch& launch) const {
    link_matches(launch);
    int* first = launch.out<int>(Out::first_match).data;
    int* next = launch.out<int>(Out::next_match).data;
    const CellLoss<S> loss{.weights = op.weights,
                           .labels = Labels<T>(launch, op.grid),
                           .heads = input_heads<S>(launch, op.grid),
                           .matches = launch.in<Match>(In::matches).data,
                           .first_match = first,
                           .next_match = next,
                           .match_counts = launch.in<T>(In::match_counts).data,
                           .images = op.images(),
                           .unlabelled = unlabelled_maps(launch, op, AnchorLoss::first_map)};
    auto* partials = launch.workspace<Totals<3>>();
    const auto add_cell = [=] YOKE_KERNEL(int cell, Totals<3>& sums) {
      sort_matches(first[cell], next);
      loss.add_terms(cell, sums);
    };
    const int64_t cell_partials = cell_chunks();
    launch.for_each_team(cell_partials,
                         SumChunk<3, decltype(add_cell)>{op.grid.cells(), chunk_cells, partials, add_cell});

    const auto sum_classes = [=] YOKE_KERNEL(int64_t chunk, const Team& team) {
      if (chunk >= used_chunks(loss.labels)) return;
      double sum = 0;
      for_each_slot(loss.labels, chunk, [&](int slot) { sum += loss.class_term(slot, team); });
      sum = team_sum(team, sum);
      if (team.is_leader()) partials[cell_partials + chunk] = {{0, 0, sum}};
    };
    launch.for_each_team(ceil_div(launch.input(In::matches).type.rows(), chunk_slots), sum_classes,
                         class_threads);

    T* total = launch.out<T>(Out::total).data;
    T* terms = launch.out<T>(Out::terms).data;
    launch.for_each_team(1, [=] YOKE_KERNEL(int64_t /*index*/, const Team& team) {
      Totals<3> sums = sum_partials(team, partials, cell_partials + used_chunks(loss.labels));
      if (!team.is_leader()) return;
      for (int i = 0; i < 3; ++i) terms[i] = static_cast<T>(sums[i]);
      *total = (terms[0] + terms[1] + terms[2]) * static_cast<T>(loss.images);
    });
  }
};

template <class S>
struct AnchorLossGradKernel {
  using T = Real<S>;
  using In = AnchorLossInputs;
  AnchorLossGrad op;

  void run(const Launch& launch) const {
    const AnchorGrid& grid = op.loss.grid;
    Heads<S> gradients{grid};
    for (int level = 0; level < grid.level_count; ++level) {
      gradients.levels[level] = launch.out<S>(level);
      fill_rows<S>(launch, launch.output(level).type, gradients.levels[level], 0);
    }
    const CellLoss<S> loss{.weights = op.loss.weights,
                           .labels = Labels<T>(launch, grid),
                           .heads = input_heads<S>(launch, grid),
                           .matches = launch.in<Match>(In::matches).data,
                           .first_match = launch.in<int>(In::first_match).data,
                           .next_match = launch.in<int>(In::next_match).data,
                           .match_counts = launch.in<T>(In::match_counts).data,
                           .images = op.loss.images(),
                           .unlabelled = unlabelled_maps(launch, op.loss, AnchorLossGrad::first_map)};
    const T* dtotal = launch.in<T>(In::dtotal).data;
    launch.for_each(grid.cells(), [=] YOKE_KERNEL(int64_t cell) {
      loss.write_gradient(static_cast<int>(cell), *dtotal * static_cast<T>(loss.images), gradients);
    });
    const auto write_classes = [=] YOKE_KERNEL(int64_t chunk, const Team& team) {
      const T scale = *dtotal * static_cast<T>(loss.images);
      for_each_slot(loss.labels, chunk,
                    [&](int slot) { loss.write_class_gradient(slot, team, scale, gradients); });
    };
    launch.for_each_team(ceil_div(launch.input(In::matches).type.rows(), chunk_slots), write_classes,
                         class_threads);
  }
};

const RegisterRealKernels<CountMatchesKernel> count_matches_kernels;
const RegisterKernels<AnchorLossKernel, AnchorLossGradKernel> anchor_loss_kernels;

}  // namespace
}  // namespace yoke
