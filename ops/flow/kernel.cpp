#include "engine/kernel.h"

#include "ops/flow/op.h"
#include "ops/flow/tile.h"
#include "ops/teams.h"

namespace yoke {
namespace {

constexpr int packed_flow_size = FlowShape::networks * FlowShape::rows * FlowShape::width;

/// Where one element of a parameter lies in the packed flow, or -1 if the flow does not read it.
YOKE_HD int packed_flow_position(int tensor, int element) {
  constexpr int width = FlowShape::width;
  const int network = tensor / FlowShape::tensors_per_network;
  const int changed = network / 2 % 2;
  const auto at = [&](int row, int column) { return (network * FlowShape::rows + row) * width + column; };
  switch (tensor % FlowShape::tensors_per_network) {
    case 0:
      return element % 2 == changed ? -1 : at(FlowShape::input_weights, element / 2);
    case 1:
      return at(FlowShape::input_bias, element);
    case 2:
      return at(0, element);
    case 3:
      return at(FlowShape::hidden_bias, element);
    case 4:
      return element / width == changed ? at(FlowShape::output_weights, element % width) : -1;
    default:
      return element == changed ? at(FlowShape::output_bias, 0) : -1;
  }
}

template <class Number>
struct FlowParameters {
  std::array<Number*, FlowShape::tensors> data{};
  std::array<int, FlowShape::tensors_per_network> sizes{};

  FlowParameters() {
    for (int i = 0; i < FlowShape::tensors_per_network; ++i)
      sizes[i] = static_cast<int>(elements_of(FlowShape::of_tensor(i)));
  }
  /// Calls `visit(element, packed position)` for each element of one tensor.
  template <class Visit>
  YOKE_KERNEL void for_each(int tensor, const Team& team, const Visit& visit) const {
    team.for_each(sizes[tensor % FlowShape::tensors_per_network],
                  [&](int i) { visit(data[tensor][i], packed_flow_position(tensor, i)); });
  }
};

template <class T>
struct PackFlowKernel {
  PackFlow op;

  void run(const Launch& launch) const {
    FlowParameters<const T> parameters;
    for (int i = 0; i < FlowShape::tensors; ++i) parameters.data[i] = launch.in<T>(i).data;
    T* packed = launch.out<T>().data;
    launch.for_each(packed_flow_size, [=] YOKE_KERNEL(int64_t i) { packed[i] = 0; });
    launch.for_each_team(FlowShape::tensors, [=] YOKE_KERNEL(int64_t tensor, const Team& team) {
      parameters.for_each(static_cast<int>(tensor), team, [&](const T& value, int position) {
        if (position >= 0) packed[position] = value;
      });
    });
  }
};

template <class T>
struct PackFlowGradKernel {
  PackFlowGrad op;

  void run(const Launch& launch) const {
    FlowParameters<T> gradients;
    for (int i = 0; i < FlowShape::tensors; ++i) gradients.data[i] = launch.out<T>(i).data;
    const T* dpacked = launch.in<T>(0).data;
    launch.for_each_team(FlowShape::tensors, [=] YOKE_KERNEL(int64_t tensor, const Team& team) {
      gradients.for_each(static_cast<int>(tensor), team,
                         [&](T& value, int position) { value = position >= 0 ? dpacked[position] : 0; });
    });
  }
};

/// The points of a node, dealt out to teams in tiles. How they are dealt depends on the node's shapes alone,
/// so sums have a fixed order.
template <class T>
struct FlowTiles {
  using In = FlowLikelihood::In;
  static constexpr int tile_points = FlowScratch<T>::points;
  static constexpr int matrix_size = FlowShape::width * FlowShape::width;
  static constexpr int transposed_size = FlowShape::networks * matrix_size;

  const T *weights, *packed, *counted;
  T* transposed;
  FlowScratch<T>* scratches;
  int64_t teams;

  static int64_t teams_for(const TensorType& points) {
    return std::min<int64_t>(ceil_div(points.rows(), tile_points), most_flow_teams);
  }
  /// A kernel's own bytes for each team follow these.
  static size_t workspace_bytes(int64_t teams) {
    return transposed_size * sizeof(T) + teams * sizeof(FlowScratch<T>);
  }

  explicit FlowTiles(const Launch& launch)
      : weights(launch.in<T>(In::weights).data),
        packed(launch.in<T>(In::packed).data),
        counted(launch.in<T>(In::count).data),
        transposed(launch.workspace<T>()),
        scratches(launch.workspace<FlowScratch<T>>(workspace_bytes(0))),
        teams(teams_for(launch.input(0).type)) {}

  YOKE_HD int64_t count() const { return static_cast<int64_t>(*counted); }
  YOKE_HD int64_t busy_teams() const { return std::min(teams, ceil_div(count(), tile_points)); }

  /// Calls `visit(tile, first point, number of points)` for each of a team's tiles, whose weights it has set.
  /// The last tile is filled up with points that weigh nothing.
  template <class Visit>
  YOKE_KERNEL void for_each(int64_t index, const Team& team, T gain, const Visit& visit) const {
    const FlowTile<T> tile{team, scratches[index], packed, transposed};
    for (int64_t first = index * tile_points; first < count(); first += teams * tile_points) {
      const auto filled = static_cast<int>(std::min<int64_t>(+tile_points, count() - first));
      team.for_each(+tile_points,
                    [&](int i) { tile.scratch.weights[i] = i < filled ? weights[first + i] * gain : 0; });
      visit(tile, first, filled);
    }
  }
};

template <class T>
void transpose_flow_matrices(const Launch& launch, const FlowTiles<T> tiles) {
  launch.for_each(tiles.transposed_size, [=] YOKE_KERNEL(int64_t i) {
    constexpr int width = FlowShape::width;
    const int64_t network = i / (int64_t{width} * width);
    tiles.transposed[i] = tiles.packed[(network * FlowShape::rows + i % width) * width + i / width % width];
  });
}

template <class T>
struct FlowLikelihoodKernel {
  using Tiles = FlowTiles<T>;
  FlowLikelihood op;

  size_t workspace_bytes(const Node& node) const {
    const int64_t teams = Tiles::teams_for(node.input_types[0]);
    return Tiles::workspace_bytes(teams) + teams * sizeof(Totals<1>);
  }

  void run(const Launch& launch) const {
    const Tiles tiles(launch);
    transpose_flow_matrices(launch, tiles);
    const Rows<const T> points = launch.in<T>(FlowLikelihood::In::points);
    const Rows<T> paths = launch.out<T>(FlowLikelihood::Out::path);
    auto* partials = launch.workspace<Totals<1>>(Tiles::workspace_bytes(tiles.teams));
    launch.for_each_team(tiles.teams, [=] YOKE_KERNEL(int64_t index, const Team& team) {
      if (index >= tiles.busy_teams()) return;
      Totals<1> sum{};
      tiles.for_each(index, team, 1, [&](const FlowTile<T>& tile, int64_t first, int filled) {
        auto& path = tile.scratch.path;
        team.for_each(+Tiles::tile_points, [&](int i) {
          for (int n = 0; n < 2; ++n) path[n][i] = i < filled ? points[first + i][1 - n] : 0;
        });
        team_barrier(team);
        sum[0] += tile.run();
        team.for_each(filled, [&](int i) {
          for (int n = 0; n < FlowLikelihood::path_length; ++n) paths[first + i][n] = path[n][i];
        });
      });
      sum = team_sum(team, sum);
      if (team.is_leader()) partials[index] = sum;
    });
    T* sum = launch.out<T>(FlowLikelihood::Out::sum).data;
    launch.for_each_team(1, [=] YOKE_KERNEL(int64_t /*index*/, const Team& team) {
      Totals<1> total = sum_partials(team, partials, tiles.busy_teams());
      if (team.is_leader()) *sum = static_cast<T>(total[0]);
    });
  }
};

template <class T>
struct FlowLikelihoodGradKernel {
  using Tiles = FlowTiles<T>;
  FlowLikelihoodGrad op;

  size_t workspace_bytes(const Node& node) const {
    const int64_t teams = Tiles::teams_for(node.input_types[0]);
    return Tiles::workspace_bytes(teams) + teams * packed_flow_size * sizeof(T);
  }

  void run(const Launch& launch) const {
    const Tiles tiles(launch);
    transpose_flow_matrices(launch, tiles);
    const Rows<const T> paths = launch.in<T>(0);
    const T* dsum = launch.in<T>(launch.input_count() - 1).data;
    const Rows<T> dpoints = launch.out<T>(0);
    const Rows<T> partials{launch.workspace<T>(Tiles::workspace_bytes(tiles.teams)), packed_flow_size};
    launch.for_each(launch.output(0).type.elements(), [=] YOKE_KERNEL(int64_t i) { dpoints.data[i] = 0; });
    launch.for_each_team(tiles.teams, [=] YOKE_KERNEL(int64_t index, const Team& team) {
      if (index >= tiles.busy_teams()) return;
      team.for_each(+packed_flow_size, [&](int i) { partials[index][i] = 0; });
      tiles.for_each(index, team, *dsum, [&](const FlowTile<T>& tile, int64_t first, int filled) {
        team.for_each(+Tiles::tile_points, [&](int i) {
          for (int n = 0; n < FlowLikelihood::path_length; ++n)
            tile.scratch.path[n][i] = i < filled ? paths[first + i][n] : 0;
        });
        team_barrier(team);
        tile.differentiate(partials[index]);
        team.for_each(filled, [&](int i) {
          for (int n = 0; n < 2; ++n) dpoints[first + i][1 - n] = tile.scratch.dpath[n][i];
        });
      });
    });
    const Rows<T> dpacked = launch.out<T>(1);
    launch.map_lines<T>(packed_flow_size / FlowShape::width, FlowShape::width, tiles.teams,
                        [=] YOKE_KERNEL(int64_t row, auto lanes, const Team& team) {
                          typename decltype(lanes)::V sum(0);
                          team.for_each(tiles.busy_teams(), [&](int64_t index) {
                            sum = sum + lanes.load(partials[index] + row * FlowShape::width);
                          });
                          sum = team_sum(team, sum);
                          if (team.is_leader()) lanes.store(dpacked[row], sum);
                        });
  }
};

const RegisterRealKernels<PackFlowKernel, PackFlowGradKernel, FlowLikelihoodKernel, FlowLikelihoodGradKernel>
    flow_kernels;

}  // namespace
}  // namespace yoke
