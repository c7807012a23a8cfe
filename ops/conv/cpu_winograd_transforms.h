// Winograd's schemes for 3x3 filters (arXiv:1509.09308), which trade multiplications for cheap transforms:
//
//     outputs = to_outputs(from_filter(filter) * from_inputs(inputs))
//     dfilter = to_filter(sum over tiles of from_outputs(doutputs) * from_inputs(inputs))
//
// where * is element by element. In the paper's letters, from_inputs is B^T, from_filter is G and to_outputs
// is A^T. The gradient's two transforms are the transposes of to_outputs and from_filter.
//
// Each transform is written for one axis, and `transform` applies it to both. A transformed value is at a
// "position", which stands for a point where the polynomials are evaluated:
//
//     position             0    1    2    3    4      5     6     7     8
//     Dense                a   -a    b   -b   inf     0
//     Strided              a   -a    b   -b   inf    the middle tap's four pixels
//     filter's position    0    1    2    3    4      5     5     5     5
//
// So a tile has 6 x 6 or 9 x 9 positions, but a transformed filter always has 6 x 6.
//
// When you change it: a scheme's transforms must agree on the order of the positions. Other values of a and b
// are valid if they are distinct and positive, but they change the rounding of every 3x3 layer.
#pragma once

#include <array>

#include "engine/cpu/pack.h"

namespace yoke::winograd {

/// The polynomials are evaluated at +-a, +-b, infinity and perhaps 0. These round less than the usual 1
/// and 2.
constexpr double a = 0.625;
constexpr double b = 1.5;
constexpr double aa = a * a;
constexpr double bb = b * b;

/// Along one axis, tile t covers `size` pixels from `t * step - lead` on.
struct Footprint {
  int size, step, lead = 0;
};

/// The filter has this many transformed values along an axis. A tile's further positions all use the last.
constexpr int filter_side = 6;
constexpr int filter_positions = filter_side * filter_side;

/// Evaluates the cubic with the coefficients `y` at a, -a, b, -b and infinity.
template <class V>
std::array<V, 5> evaluate_cubic(const std::array<V, 4>& y) {
  const V even_a = y[0] + V(aa) * y[2];
  const V odd_a = V(a) * y[1] + V(aa * a) * y[3];
  const V even_b = y[0] + V(bb) * y[2];
  const V odd_b = V(b) * y[1] + V(bb * b) * y[3];
  return {even_a + odd_a, even_a - odd_a, even_b + odd_b, even_b - odd_b, y[3]};
}

/// The transpose of `evaluate_cubic`, applied to the first five of `m`.
template <class V, size_t N>
std::array<V, 4> weigh_powers(const std::array<V, N>& m) {
  const V even_a = m[0] + m[1];
  const V odd_a = m[0] - m[1];
  const V even_b = m[2] + m[3];
  const V odd_b = m[2] - m[3];
  return {even_a + even_b, V(a) * odd_a + V(b) * odd_b, V(aa) * even_a + V(bb) * even_b,
          V(aa * a) * odd_a + V(bb * b) * odd_b + m[4]};
}

/// Weighs five inputs by the coefficients of the numerators of the Lagrange polynomials of the five points.
template <class V>
std::array<V, 5> weigh_inputs(V d0, V d1, V d2, V d3, V d4) {
  const V even_a = V(a) * (d2 - V(bb) * d0);
  const V odd_a = d3 - V(bb) * d1;
  const V even_b = V(b) * (d2 - V(aa) * d0);
  const V odd_b = d3 - V(aa) * d1;
  return {odd_a + even_a, odd_a - even_a, odd_b + even_b, odd_b - even_b,
          V(aa * bb) * d0 - V(aa + bb) * d2 + d4};
}

/// Stride 1, by F(4, 3): 36 products for a tile in place of 144.
struct Dense {
  static constexpr int side = 6;
  static constexpr Footprint reads{.size = 6, .step = 4, .lead = 1}, writes{.size = 4, .step = 4};
  /// The Lagrange denominators of 0, +-a and +-b, inverted.
  static constexpr double weight_0 = 1 / (aa * bb), weight_a = 1 / (2 * aa * (aa - bb)),
                          weight_b = 1 / (2 * bb * (bb - aa));

  template <class V>
  static std::array<V, 6> from_inputs(const std::array<V, 6>& d) {
    const auto w = weigh_inputs(d[1], d[2], d[3], d[4], d[5]);
    return {w[0], w[1], w[2], w[3], w[4], V(aa * bb) * d[0] - V(aa + bb) * d[2] + d[4]};
  }
  template <class V>
  static std::array<V, 6> from_filter(const std::array<V, 3>& g) {
    const V even_a = V(weight_a) * g[0] + V(weight_a * aa) * g[2];
    const V odd_a = V(weight_a * a) * g[1];
    const V even_b = V(weight_b) * g[0] + V(weight_b * bb) * g[2];
    const V odd_b = V(weight_b * b) * g[1];
    return {even_a + odd_a, even_a - odd_a, even_b + odd_b, even_b - odd_b, g[2], V(weight_0) * g[0]};
  }
  template <class V>
  static std::array<V, 6> from_outputs(const std::array<V, 4>& y) {
    const auto e = evaluate_cubic(y);
    return {e[0], e[1], e[2], e[3], e[4], y[0]};
  }
  template <class V>
  static std::array<V, 4> to_outputs(const std::array<V, 6>& m) {
    const auto y = weigh_powers(m);
    return {y[0] + m[5], y[1], y[2], y[3]};
  }
  template <class V>
  static std::array<V, 3> to_filter(const std::array<V, 6>& u) {
    const V even_a = V(weight_a) * (u[0] + u[1]);
    const V even_b = V(weight_b) * (u[2] + u[3]);
    return {V(weight_0) * u[5] + even_a + even_b,
            V(weight_a * a) * (u[0] - u[1]) + V(weight_b * b) * (u[2] - u[3]),
            V(aa) * even_a + V(bb) * even_b + u[4]};
  }
};

/// Stride 2: 81 products in place of 144. The outer taps meet only every other pixel, which is F(4, 2) at
/// five positions. The middle tap meets the rest, at four more.
struct Strided {
  static constexpr int side = 9;
  static constexpr Footprint reads{.size = 9, .step = 8, .lead = 1}, writes{.size = 4, .step = 4};
  /// The Lagrange denominators of a and b, inverted. Those of -a and -b have the opposite sign.
  static constexpr double weight_a = 1 / (2 * a * (aa - bb)), weight_b = 1 / (2 * b * (bb - aa));

  template <class V>
  static std::array<V, 9> from_inputs(const std::array<V, 9>& d) {
    const auto w = weigh_inputs(d[0], d[2], d[4], d[6], d[8]);
    return {w[0], w[1], w[2], w[3], w[4], d[1], d[3], d[5], d[7]};
  }
  template <class V>
  static std::array<V, 6> from_filter(const std::array<V, 3>& g) {
    const V even_a = V(weight_a * a) * g[2];
    const V odd_a = V(weight_a) * g[0];
    const V even_b = V(weight_b * b) * g[2];
    const V odd_b = V(weight_b) * g[0];
    return {even_a + odd_a, even_a - odd_a, even_b + odd_b, even_b - odd_b, g[2], g[1]};
  }
  template <class V>
  static std::array<V, 9> from_outputs(const std::array<V, 4>& y) {
    const auto e = evaluate_cubic(y);
    return {e[0], e[1], e[2], e[3], e[4], y[0], y[1], y[2], y[3]};
  }
  template <class V>
  static std::array<V, 4> to_outputs(const std::array<V, 9>& m) {
    const auto y = weigh_powers(m);
    return {y[0] + m[5], y[1] + m[6], y[2] + m[7], y[3] + m[8]};
  }
  template <class V>
  static std::array<V, 3> to_filter(const std::array<V, 6>& u) {
    return {V(weight_a) * (u[0] - u[1]) + V(weight_b) * (u[2] - u[3]), u[5],
            V(weight_a * a) * (u[0] + u[1]) + V(weight_b * b) * (u[2] + u[3]) + u[4]};
  }
};

/// The input gradient at stride 2, with the filter flipped. The middle tap makes the even pixels, and the
/// outer taps make the odd ones.
struct StridedInputGrad {
  static constexpr int side = 9;
  static constexpr Footprint reads{.size = 5, .step = 4}, writes{.size = 8, .step = 8};

  template <class V>
  static std::array<V, 9> from_inputs(const std::array<V, 5>& d) {
    const auto w = weigh_inputs(d[0], d[1], d[2], d[3], d[4]);
    return {w[0], w[1], w[2], w[3], w[4], d[0], d[1], d[2], d[3]};
  }
  template <class V>
  static std::array<V, 6> from_filter(const std::array<V, 3>& g) {
    return Strided::from_filter(g);
  }
  template <class V>
  static std::array<V, 8> to_outputs(const std::array<V, 9>& m) {
    const auto y = weigh_powers(m);
    return {m[5], y[0], m[6], y[1], m[7], y[2], m[8], y[3]};
  }
};

/// A slot is where a tile's position is stored. Slots are ordered by the filter's position, so all the slots
/// that are multiplied by the same weights are adjacent. In the Dense scheme, slot and position are the same.
template <class Scheme>
struct Slots {
  static constexpr int count = Scheme::side * Scheme::side;
  std::array<int, count> of_position{};
  /// The first slot for each of the filter's positions, followed by `count`.
  std::array<int, filter_positions + 1> first{};

  constexpr Slots() {
    const auto in_filter = [](int along) { return std::min(along, filter_side - 1); };
    int slot = 0;
    for (int filter = 0; filter < filter_positions; ++filter) {
      for (int i = 0; i < count; ++i) {
        const int used = in_filter(i / Scheme::side) * filter_side + in_filter(i % Scheme::side);
        if (used == filter) of_position[i] = slot++;
      }
      first[filter + 1] = slot;
    }
  }
};
template <class Scheme>
constexpr Slots<Scheme> slots;

/// Applies a transform to the square of `load(index)`, and gives the results to `store(index, value)`.
/// Both count in row-major order.
template <auto Transform, size_t From, size_t To, class Load, class Store>
[[gnu::always_inline]] inline void transform(const Load& load, const Store& store) {
  using V = decltype(load(0));
  std::array<std::array<V, From>, To> halfway;
#pragma GCC unroll 9
  for (size_t column = 0; column < From; ++column) {
    std::array<V, From> values;
#pragma GCC unroll 9
    for (size_t row = 0; row < From; ++row) values[row] = load(row * From + column);
    const std::array<V, To> results = Transform(values);
#pragma GCC unroll 9
    for (size_t row = 0; row < To; ++row) halfway[row][column] = results[row];
  }
#pragma GCC unroll 9
  for (size_t row = 0; row < To; ++row) {
    const std::array<V, To> results = Transform(halfway[row]);
#pragma GCC unroll 9
    for (size_t column = 0; column < To; ++column) store(row * To + column, results[column]);
  }
}

/// The distance between positions that hold `values` each. The extra cache line keeps them in different sets.
template <class T>
constexpr int64_t position_pitch(int64_t values) {
  constexpr int64_t line = 64 / sizeof(T);
  return round_up(values, 2 * line) + line;
}

}  // namespace yoke::winograd
