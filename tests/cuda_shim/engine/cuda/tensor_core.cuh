// Takes the place of the real header, which is inline PTX. Each lane computes its own sums from their
// definition.
#pragma once

#include <cstring>

namespace yoke {
inline namespace on_gpu {

inline void start_copy(void* to, const void* from, bool is_inside) {
  *static_cast<uint4*>(to) = is_inside ? *static_cast<const uint4*>(from) : uint4{};
}
inline void commit_copies() {}
inline void await_earlier_copies() {}

template <class S, bool Transposed, int Down, int Across, class A, class B>
void multiply_tiles(float (&sums)[Down][Across][4], const A& a, const B& b) {
  const int lane = static_cast<int>(threadIdx.x) % 32;
  for (int k = 0; k < 16; ++k) {
    float right[Across][2];
    for (int j = 0; j < Across * 2; ++j) {
      const int column = lane % 4 * 2 + j % 2;
      right[j / 2][j % 2] =
          static_cast<float>(Transposed ? b(j / 2, k / 8, k % 8)[column] : b(j / 2, k / 8, column)[k % 8]);
    }
    for (int i = 0; i < Down * 2; ++i) {
      const int row = lane / 4 + i % 2 * 8;
      const auto left =
          static_cast<float>(Transposed ? a(i / 2, row / 8, k)[row % 8] : a(i / 2, k / 8, row)[k % 8]);
      for (int j = 0; j < Across * 2; ++j)
        sums[i / 2][j / 2][i % 2 * 2 + j % 2] += left * right[j / 2][j % 2];
    }
  }
}

}  // namespace on_gpu
}  // namespace yoke
