// The GEMM micro-kernel, which does the multiplying in all three passes of every convolution.
//
// It computes one small block of C = A * B, and keeps that block in vector registers throughout:
//
//                         B, packed as a panel
//                         +--------+--------+
//                      k  | vector | vector |   loaded once for each k
//                         +--------+--------+
//       A      k
//       +-----+-+--+      +--------+--------+
//       |     |a|  |      |  sum   |  sum   |   each a is broadcast to all lanes,
//       |     |a|  |      |  sum   |  sum   |   and sum += a * vector
//       |     |.|  |      |  ...   |  ...   |
//       +-----+-+--+      +--------+--------+
//                          `rows` x `Vectors`
//
// A step of k makes rows + Vectors loads and rows * Vectors fused multiply-adds, so the block is as large as
// the registers allow: 6 x 2 vectors with 16 registers, and 6 x 4 with 32. A is read one number at a time, so
// it may have any layout. B must have whole vectors of adjacent columns, which is why filters are packed.
//
// When you change it:
// - A sum that does not fit the registers goes to the stack, which costs much of the speed. So does a loop
//   over the sums that is not unrolled, or a call that is not inlined.
// - Callers always compute whole blocks. They allow for the rows and columns that overhang, and ignore
//   those results.
#pragma once

#include <type_traits>

#include "engine/cpu/pack.h"

namespace yoke {

// A block takes rows x vectors registers for its sums, `vectors` for B and one for A.
constexpr bool has_32_registers = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64;
constexpr int max_block_vectors = has_32_registers ? 4 : 2;
constexpr int max_block_rows = 8;
constexpr int block_rows(int vectors) {
  return vectors == max_block_vectors ? 6 : max_block_rows;
}

/// The columns of B and C are cut into panels this wide. The last panel may have fewer vectors.
template <class T>
constexpr int64_t panel_width = int64_t{max_block_vectors} * Pack<T>::width;

/// Calls `use` with the number of vectors that hold `columns`, as a compile-time constant.
template <class T, int Vectors = max_block_vectors, class Use>
void with_block_vectors(int64_t columns, const Use& use) {
  if constexpr (Vectors > 1) {
    if (columns <= int64_t{Vectors - 1} * Pack<T>::width) {
      return with_block_vectors<T, Vectors - 1>(columns, use);
    }
  }
  use(std::integral_constant<int, Vectors>{});
}

/// Calls `use` with the height of the block for the next of `rows` rows, as a compile-time constant. Shorter
/// blocks are compiled only at full width, since only wide layers have few enough rows to gain from them.
template <int Vectors, class Use>
void with_block_rows(int64_t rows, const Use& use) {
  if constexpr (Vectors == max_block_vectors) {
    if (rows <= 2) return use(std::integral_constant<int, 2>{});
    if (rows <= 4) return use(std::integral_constant<int, 4>{});
  }
  use(std::integral_constant<int, block_rows(Vectors)>{});
}

/// A block of a matrix product, held in registers. Every loop is unrolled so that it stays there.
template <class T, int Vectors, int BlockRows = block_rows(Vectors)>
class RegisterBlock {
 public:
  using V = Pack<T>;
  static constexpr int rows = BlockRows;
  static constexpr int64_t width = int64_t{Vectors} * V::width;

  [[gnu::always_inline]] RegisterBlock() {
    for_each([&](int row, int vector) { sums_[row][vector] = V(0); });
  }

  /// Resumes from sums that `store` has written. That rounds as if they had stayed in registers.
  template <class Source>
  [[gnu::always_inline]] void load(const Source& source, int64_t step) {
    for_each([&](int row, int vector) { sums_[row][vector] = V::load(source(row) + vector * step); });
  }

  /// Adds the outer product of the scalars `a(row)` and the vectors at `b`, which are `step` apart.
  template <class Scalars>
  [[gnu::always_inline]] void add_product(const Scalars& a, const T* b, int64_t step = V::width) {
    V columns[Vectors];
#pragma GCC unroll 4
    for (int vector = 0; vector < Vectors; ++vector) columns[vector] = V::load(b + vector * step);
    for_each([&](int row, int vector) {
      sums_[row][vector] = multiply_add(V(a(row)), columns[vector], sums_[row][vector]);
    });
  }

  /// Writes each row to `destination(row)`, or with `add`, adds it to what is there.
  template <class Destination>
  [[gnu::always_inline]] void store(const Destination& destination, bool add, int64_t step = V::width) {
    if (add) {
      for_each([&](int row, int vector) {
        sums_[row][vector] = sums_[row][vector] + V::load(destination(row) + vector * step);
      });
    }
    for_each([&](int row, int vector) { sums_[row][vector].store(destination(row) + vector * step); });
  }

 private:
  template <class Body>
  [[gnu::always_inline]] static void for_each(const Body& body) {
#pragma GCC unroll 9
    for (int row = 0; row < rows; ++row) {
#pragma GCC unroll 4
      for (int vector = 0; vector < Vectors; ++vector) body(row, vector);
    }
  }

  V sums_[rows][Vectors];
};

}  // namespace yoke
