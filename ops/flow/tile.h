// The flow on a tile of points, which one team takes through all couplings.
//
// The two networks of a coupling work at the same time, so an activation of the tile is [network, point,
// unit]. Each stage divides its work among the team, and ends at a barrier.
#pragma once

#include <array>
#include <cmath>
#include <numbers>

#include "engine/kernel.h"
#include "ops/activation/logistic.h"
#include "ops/flow/op.h"
#include "ops/teams.h"

namespace yoke {
namespace {

#ifdef YOKE_CUDA

template <class T>
using FlowLanes = Lanes<4>;
template <class T>
constexpr int flow_lanes = 4;
/// Each team has a gradient of its own, so more teams cost more memory.
constexpr int most_flow_teams = 256;
/// The rows and the packs of a product that a thread keeps in registers.
constexpr int flow_block_rows = 8, flow_block_packs = 1;

YOKE_KERNEL inline Pack<4> add_product(Pack<4> sum, Pack<4> a, Pack<4> b) {
  return sum + a * b;
}

#else

template <class T>
using FlowLanes = Lanes<T, true>;
template <class T>
constexpr int flow_lanes = Pack<T>::width;
constexpr int most_flow_teams = 32;
/// AVX-512 has twice the registers.
constexpr int flow_block_rows = 4, flow_block_packs = Pack<float>::width == 16 ? 4 : 2;

template <class T>
Pack<T> add_product(Pack<T> sum, Pack<T> a, Pack<T> b) {
  return multiply_add(a, b, sum);
}

#endif

/// A team's part of the workspace.
template <class T>
struct FlowScratch {
  static constexpr int points = 64;
  using Activation = std::array<T, size_t{2} * points * FlowShape::width>;
  using PointValues = std::array<T, points>;

  /// What each hidden layer gives, and the slope of its SiLU. The gradient before the SiLU replaces the
  /// slope.
  Activation first, first_slope, second, second_slope;
  /// Step n reads positions n and n + 1 of a point's path, and writes n + 2.
  std::array<PointValues, FlowLikelihood::path_length> path, dpath;
  /// The gradients of the outputs of s and t.
  std::array<PointValues, 2> doutputs;
  PointValues weights;
};

template <class T>
struct FlowTile {
  using Scratch = FlowScratch<T>;
  using V = typename FlowLanes<T>::V;
  static constexpr int points = Scratch::points, width = FlowShape::width;
  static constexpr int network_size = FlowShape::rows * width;
  static constexpr int steps = FlowShape::couplings;
  static_assert(points == width, "all three products have one shape");

  const Team& team;
  Scratch& scratch;
  const T* packed;
  /// [network, input, output]: the hidden layers' matrices, transposed.
  const T* transposed;

  /// One register of a network's units.
  struct Units {
    FlowLanes<T> lanes;
    /// Which of the coupling's two networks it is, and which of the flow's.
    int half, network;

    /// The network's half of one point's activation.
    YOKE_KERNEL T* in(typename Scratch::Activation& activation, int point) const {
      return activation.data() + (half * points + point) * width;
    }
    template <class Number>
    YOKE_KERNEL Number* in(Number* flow, int row) const {
      return flow + network * network_size + row * width;
    }
  };
  static constexpr int unit_groups = 2 * width / flow_lanes<T>;

  YOKE_KERNEL static Units units_of(int step, int group) {
    const int column = group * flow_lanes<T>;
    return {{column % width}, column / width, 2 * (steps - 1 - step) + column / width};
  }
  /// Calls `visit(index, units)` for each of `count` indices and all units of both networks.
  template <class Visit>
  YOKE_KERNEL void for_each_units(int step, int count, const Visit& visit) const {
    team.for_each(count * unit_groups,
                  [&](int i) { visit(i / unit_groups, units_of(step, i % unit_groups)); });
  }
  YOKE_KERNEL V parameter(const Units& units, int row) const {
    return units.lanes.load(units.in(packed, row));
  }
  YOKE_KERNEL static void add_to(T* row, const Units& units, V value) {
    units.lanes.store(row, units.lanes.load(row) + value);
  }

  /// The left factor of a product, whose element (i, k) is at `data[i * row_step + k * depth_step]`.
  struct Strided {
    const T* data;
    int row_step, depth_step;
  };

  /// For both networks, multiplies the square matrices `left(units)` and `right(units)`, and calls
  /// `use(row, units, sum)` with each register of the result.
  template <class Left, class Right, class Use>
  YOKE_KERNEL void multiply(int step, const Left& left, const Right& right, const Use& use) const {
    constexpr int down = width / flow_block_rows;
    team.for_each(down * unit_groups / flow_block_packs, [&](int block) {
      // A CPU finishes one network before the other, so that its matrix stays in cache.
      constexpr int across = unit_groups / 2 / flow_block_packs;
      const int top = block / across % down * flow_block_rows;
      const int first_group = (block / (across * down) * across + block % across) * flow_block_packs;
      const Units first = units_of(step, first_group);
      const Strided a = left(first);
      const Rows<const T> b = right(first);
      std::array<std::array<V, flow_block_packs>, flow_block_rows> sums;
      const auto for_each_sum = [&](const auto& visit) {
        YOKE_UNROLL
        for (int i = 0; i < flow_block_rows; ++i) {
          YOKE_UNROLL
          for (int j = 0; j < flow_block_packs; ++j) visit(top + i, j, sums[i][j]);
        }
      };
      for_each_sum([](int /*row*/, int /*pack*/, V& sum) { sum = V(0); });
      for (int k = 0; k < width; ++k) {
        for_each_sum([&](int row, int pack, V& sum) {
          sum = add_product(sum, V(a.data[row * a.row_step + k * a.depth_step]),
                            first.lanes.load(b[k] + pack * flow_lanes<T>));
        });
      }
      for_each_sum([&](int row, int pack, V& sum) {
        use(row, Units{{first.lanes.first + pack * flow_lanes<T>}, first.half, first.network}, sum);
      });
    });
  }

  /// One network's half of a point's activation, times a row of its parameters.
  YOKE_KERNEL T dot(typename Scratch::Activation& activation, int point, int step, int half, int row) const {
    V sum(0);
    for (int group = 0; group < unit_groups / 2; ++group) {
      const Units units = units_of(step, half * unit_groups / 2 + group);
      sum = add_product(sum, units.lanes.load(units.in(activation, point)), parameter(units, row));
    }
    alignas(16) std::array<T, flow_lanes<T>> lanes;
    FlowLanes<T>{0}.store(lanes.data(), sum);
    T total = 0;
    for (const T lane : lanes) total += lane;
    return total;
  }

  template <bool KeepsSlope>
  YOKE_KERNEL static void activate(V x, const Units& units, T* result, T* slope) {
    const V gate = logistic(x);
    units.lanes.store(result, x * gate);
    if constexpr (KeepsSlope) units.lanes.store(slope, gate * (V(1) + x * (V(1) - gate)));
  }

  template <bool KeepsSlopes>
  YOKE_KERNEL void run_hidden_layers(int step) const {
    for_each_units(step, points, [&](int point, const Units& units) {
      const V x = add_product(parameter(units, FlowShape::input_bias), V(scratch.path[step + 1][point]),
                              parameter(units, FlowShape::input_weights));
      activate<KeepsSlopes>(x, units, units.in(scratch.first, point), units.in(scratch.first_slope, point));
    });
    team_barrier(team);
    multiply(
        step,
        [&](const Units& units) {
          return Strided{units.in(scratch.first, 0), width, 1};
        },
        [&](const Units& units) {
          return Rows<const T>{transposed + units.network * width * width, width};
        },
        [&](int point, const Units& units, V sum) {
          activate<KeepsSlopes>(sum + parameter(units, FlowShape::hidden_bias), units,
                                units.in(scratch.second, point), units.in(scratch.second_slope, point));
        });
    team_barrier(team);
  }

  YOKE_KERNEL T output(int point, int step, int half) const {
    const T bias = *units_of(step, half * unit_groups / 2).in(packed, FlowShape::output_bias);
    return dot(scratch.second, point, step, half, FlowShape::output_weights) + bias;
  }

  /// Completes the paths, and returns this member's share of the weighted log-densities.
  YOKE_KERNEL double run() const {
    double sum = 0;
    for (int step = 0; step < steps; ++step) {
      run_hidden_layers<false>(step);
      team.for_each(points, [&](int point) {
        const T log_scale = std::tanh(output(point, step, 0));
        const T moved = (scratch.path[step][point] - output(point, step, 1)) * std::exp(-log_scale);
        scratch.path[step + 2][point] = moved;
        // The last two results are the point's final coordinates.
        const T normal = step < steps - 2 ? 0 : (moved * moved + std::log(2 * std::numbers::pi_v<T>)) / 2;
        sum -= scratch.weights[point] * (log_scale + normal);
      });
      team_barrier(team);
    }
    return sum;
  }

  /// From complete paths, writes `dpath` and adds to `dpacked`.
  YOKE_KERNEL void differentiate(T* dpacked) const {
    team.for_each(points, [&](int point) {
      for (int i = 0; i < FlowLikelihood::path_length; ++i)
        scratch.dpath[i][point] = i < steps ? 0 : -scratch.weights[point] * scratch.path[i][point];
    });
    for (int step = steps - 1; step >= 0; --step) {
      run_hidden_layers<true>(step);
      differentiate_coupling(step);
      differentiate_output_layers(step, dpacked);
      differentiate_hidden_layers(step, dpacked);
      differentiate_input_layers(step, dpacked);
    }
  }

  YOKE_KERNEL void differentiate_coupling(int step) const {
    team.for_each(points, [&](int point) {
      const T log_scale = std::tanh(output(point, step, 0));
      const T dmoved = scratch.dpath[step + 2][point];
      const T dlog_scale = -dmoved * scratch.path[step + 2][point] - scratch.weights[point];
      const T dshifted = dmoved * std::exp(-log_scale);
      scratch.dpath[step][point] += dshifted;
      scratch.doutputs[0][point] = dlog_scale * (1 - log_scale * log_scale);
      scratch.doutputs[1][point] = -dshifted;
    });
    team_barrier(team);
  }

  YOKE_KERNEL void differentiate_output_layers(int step, T* dpacked) const {
    for_each_units(step, 1, [&](int /*index*/, const Units& units) {
      const V weights = parameter(units, FlowShape::output_weights);
      V dweights(0);
      V dhidden_bias(0);
      T dbias = 0;
      for (int point = 0; point < points; ++point) {
        const T doutput = scratch.doutputs[units.half][point];
        T* slope = units.in(scratch.second_slope, point);
        const V dsum = V(doutput) * weights * units.lanes.load(slope);
        units.lanes.store(slope, dsum);
        dweights = add_product(dweights, V(doutput), units.lanes.load(units.in(scratch.second, point)));
        dhidden_bias = dhidden_bias + dsum;
        dbias += doutput;
      }
      add_to(units.in(dpacked, FlowShape::output_weights), units, dweights);
      add_to(units.in(dpacked, FlowShape::hidden_bias), units, dhidden_bias);
      if (units.lanes.first == 0) *units.in(dpacked, FlowShape::output_bias) += dbias;
    });
    team_barrier(team);
  }

  YOKE_KERNEL void differentiate_hidden_layers(int step, T* dpacked) const {
    multiply(
        step,
        [&](const Units& units) {
          return Strided{units.in(scratch.second_slope, 0), 1, width};
        },
        [&](const Units& units) {
          return Rows<const T>{units.in(scratch.first, 0), width};
        },
        [&](int row, const Units& units, V sum) { add_to(units.in(dpacked, row), units, sum); });
    multiply(
        step,
        [&](const Units& units) {
          return Strided{units.in(scratch.second_slope, 0), width, 1};
        },
        [&](const Units& units) {
          return Rows<const T>{units.in(packed, 0), width};
        },
        [&](int point, const Units& units, V sum) {
          T* slope = units.in(scratch.first_slope, point);
          units.lanes.store(slope, sum * units.lanes.load(slope));
        });
    team_barrier(team);
  }

  YOKE_KERNEL void differentiate_input_layers(int step, T* dpacked) const {
    for_each_units(step, 1, [&](int /*index*/, const Units& units) {
      V dweights(0);
      V dbias(0);
      for (int point = 0; point < points; ++point) {
        const V dsum = units.lanes.load(units.in(scratch.first_slope, point));
        dweights = add_product(dweights, V(scratch.path[step + 1][point]), dsum);
        dbias = dbias + dsum;
      }
      add_to(units.in(dpacked, FlowShape::input_weights), units, dweights);
      add_to(units.in(dpacked, FlowShape::input_bias), units, dbias);
    });
    team.for_each(points, [&](int point) {
      for (int half = 0; half < 2; ++half)
        scratch.dpath[step + 1][point] +=
            dot(scratch.first_slope, point, step, half, FlowShape::input_weights);
    });
    team_barrier(team);
  }
};

}  // namespace
}  // namespace yoke
