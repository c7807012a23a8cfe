// The filter gradient of a narrow convolution: a product of [(tap, channel), pixel] and [pixel, output
// channel]. Each warp keeps a part of the result in registers, over all of its block's tiles.
#pragma once

#include "ops/conv/conv_problem.h"
#include "ops/conv/narrow_patches.cuh"

namespace yoke::narrow {

/// The chunks of (tap, channel) that one warp sums.
constexpr int warp_chunks = 6;
constexpr int filter_grad_warps = 6;

struct FilterGrad {
  Patch x, dy;
  Tiling tiling;
  int kernel_width;
  /// The chunks of one output channel's filter.
  int depth;
  /// The warps that cover a filter once. If that leaves some, they form `teams` that share a tile's lines.
  int team_warps, teams;

  FilterGrad(const ConvShape& s, int block_channels)
      : x(s.input(), static_cast<int>(s.in_channels), static_cast<int>(s.stride),
          -static_cast<int>(s.padding), -static_cast<int>(s.side_padding), static_cast<int>(s.kernel_height),
          static_cast<int>(s.kernel_width)),
        dy(s.output(), block_channels, 1, 0, 0, 1, 1),
        tiling(s.images, s.out_height(), s.out_width()),
        kernel_width(static_cast<int>(s.kernel_width)),
        depth(static_cast<int>(s.kernel_height * s.kernel_width * s.in_channels / chunk)),
        team_warps(static_cast<int>(ceil_div(depth, warp_chunks))),
        teams(filter_grad_warps / team_warps) {}

  YOKE_HD int buffer_elements() const { return x.elements() + dy.elements(); }
  int shared_bytes() const { return 2 * buffer_elements() * 2; }
};

/// Writes `partials`, which is [block, team] of whole filters.
template <class S, int Across>
__global__ void __launch_bounds__(filter_grad_warps * 32)
    filter_grad_kernel(const __grid_constant__ FilterGrad grad, const S* x, const S* dy, float* partials) {
  __shared__ int offsets[filter_grad_warps * warp_chunks];
  if (const auto k = static_cast<int>(threadIdx.x); k < grad.team_warps * warp_chunks) {
    const int tap = grad.x.chunks.divide(k);
    const int channel = (k - tap * grad.x.chunks.value) * chunk;
    offsets[k] =
        k < grad.depth ? grad.x.offset(tap / grad.kernel_width, tap % grad.kernel_width) + channel : 0;
  }
  S* buffers = reinterpret_cast<S*>(dynamic_shared_memory());
  const int warp = static_cast<int>(threadIdx.x) / 32;
  const int team = warp / grad.team_warps;
  const int first_chunk = warp % grad.team_warps * warp_chunks;
  const int first_channel = static_cast<int>(blockIdx.y) * Across * 8;
  float sums[warp_chunks / 2][Across][4] = {};
  grad.tiling.for_each(
      [&](const Tile& tile, int buffer) {
        S* to = buffers + buffer * grad.buffer_elements();
        grad.x.start_loading(x, tile, to);
        grad.dy.start_loading(dy + first_channel, tile, to + grad.x.elements());
      },
      [&](const Tile& /*tile*/, int buffer) {
        const S* inputs = buffers + buffer * grad.buffer_elements();
        const S* slopes = inputs + grad.x.elements();
#pragma unroll 2
        for (int line = team; line < tile_height; line += grad.teams) {
          multiply_tiles<S, true>(
              sums,
              [&](int pair, int half, int i) {
                return inputs + grad.x.window(line, i) + offsets[first_chunk + 2 * pair + half];
              },
              [&](int group, int half, int i) {
                return slopes + grad.dy.window(line, half * 8 + i) + group * chunk;
              });
        }
      });

  const int lane = static_cast<int>(threadIdx.x) % 32;
  const int filter_size = grad.depth * chunk;
  float* own = partials + (int64_t{blockIdx.x} * grad.teams + team) * grad.dy.map_channels * filter_size;
#pragma unroll
  for (int k = 0; k < warp_chunks; ++k) {
    if (first_chunk + k >= grad.depth) break;
#pragma unroll
    for (int j = 0; j < Across * 2; ++j) {
      const int channel = first_channel + j / 2 * 8 + lane % 4 * 2 + j % 2;
      own[channel * filter_size + (first_chunk + k) * chunk + lane / 4] =
          sums[k / 2][j / 2][k % 2 * 2 + j % 2];
    }
  }
}

}  // namespace yoke::narrow
