// The forward pass and the input gradient of a narrow convolution. In both, each pixel of the result gathers
// from some taps: a product of [pixel, (tap, channel)] and [(tap, channel), result channel].
#pragma once

#include "ops/conv/conv_problem.h"
#include "ops/conv/narrow_patches.cuh"

namespace yoke::narrow {

constexpr int most_taps = 36;
constexpr int gather_threads = 128;
/// The lines of a tile that one warp computes.
constexpr int warp_lines = tile_height / (gather_threads / 32);

/// The input gradient at stride 2 has four phases: the even and odd lines and columns of the result each have
/// taps of their own. Every other pass has one phase.
struct Gather {
  struct Tap {
    int filter_tap, patch_offset;
  };

  Patch patch;
  Tiling tiling;
  int result_height, result_width, result_channels;
  /// The phases along each axis.
  int phases;
  /// The result's channels that one block computes.
  int block_channels;
  int is_input_grad, adds;
  int tap_count = 0;
  /// The taps of phase p end where those of the next begin.
  std::array<int, 5> first_taps{};
  std::array<Tap, most_taps> taps{};

  /// The chunks that are summed over. A tensor core takes two at a time, so there may be one more, of zeros.
  YOKE_HD int depth() const { return (tap_count * patch.chunks.value + 1) & ~1; }
  YOKE_HD int filter_pitch() const { return (depth() + 1) * chunk; }
  /// Two patches, the filter, and each chunk's offset in a patch.
  int shared_bytes() const {
    return (2 * patch.elements() + block_channels * filter_pitch()) * 2 + depth() * 4;
  }
};

/// Of all the source positions that the positions of one tile's pixel read, the lowest and their number.
struct Reach {
  int first, size;
};

inline Gather plan_gather(const ConvProblem& problem, int block_channels) {
  const ConvShape& s = problem.shape;
  const bool is_input_grad = problem.pass == ConvPass::input_grad;
  const Shape source = is_input_grad ? s.output() : s.input();
  const Shape result = is_input_grad ? s.input() : s.output();
  const auto stride = static_cast<int>(s.stride);
  const int phases = is_input_grad ? stride : 1;
  // The source position that a tap reads, from the start of the tile's pixel. Nothing if the phase skips the
  // tap.
  const auto position = [&](int phase, int tap, int64_t padding) -> std::optional<int> {
    if (!is_input_grad) return tap - static_cast<int>(padding);
    const int scaled = phase + static_cast<int>(padding) - tap;
    return scaled % stride == 0 ? std::optional(scaled / stride) : std::nullopt;
  };
  const auto reach = [&](int64_t size, int64_t padding) {
    std::vector<int> read;
    for (int i = 0; i < phases * size; ++i) {
      if (const auto at = position(i % phases, i / phases, padding)) read.push_back(*at);
    }
    const auto [lowest, highest] = std::ranges::minmax(read);
    return Reach{lowest, highest - lowest + 1};
  };
  const Reach down = reach(s.kernel_height, s.padding);
  const Reach across = reach(s.kernel_width, s.side_padding);
  Gather gather{.patch = {source, static_cast<int>(source[3]), stride / phases, down.first, across.first,
                          down.size, across.size},
                .tiling = {s.images, ceil_div(result[1], phases), ceil_div(result[2], phases)},
                .result_height = static_cast<int>(result[1]),
                .result_width = static_cast<int>(result[2]),
                .result_channels = static_cast<int>(result[3]),
                .phases = phases,
                .block_channels = block_channels,
                .is_input_grad = is_input_grad,
                .adds = problem.add};
  const auto width = static_cast<int>(s.kernel_width);
  for (int phase = 0; phase < phases * phases; ++phase) {
    for (int tap = 0; tap < s.kernel_height * width; ++tap) {
      const auto line = position(phase / phases, tap / width, s.padding);
      const auto column = position(phase % phases, tap % width, s.side_padding);
      if (!line || !column) continue;
      gather.taps.at(gather.tap_count++) = {tap,
                                            gather.patch.offset(*line - down.first, *column - across.first)};
    }
    gather.first_taps.at(phase + 1) = gather.tap_count;
  }
  return gather;
}

/// Copies the block's part of the filter to `to`, which is [result channel, (tap, channel)]. The rows are
/// ordered so that the sums which a tensor core leaves with one lane are adjacent channels.
template <class S, int Across>
__device__ void load_filter(const Gather& gather, const S* filter, S* to) {
  const auto row_of = [&](int channel) {
    const int within = channel % (2 * Across);
    return to + (within / 2 * 8 + channel / (2 * Across) * 2 + within % 2) * gather.filter_pitch();
  };
  const int channels = gather.patch.map_channels;
  const int depth = gather.tap_count * channels;
  const int first_channel = static_cast<int>(blockIdx.y) * Across * 8;
  const auto thread = static_cast<int>(threadIdx.x);
  if (!gather.is_input_grad) {
    for (int row = thread / 32; row < Across * 8; row += gather_threads / 32) {
      for (int k = thread % 32 * chunk; k < depth; k += 32 * chunk)
        start_copy(row_of(row) + k, filter + (first_channel + row) * depth + k, true);
    }
  } else {
    // Here the result's channels are the filter's last axis, so it is transposed on the way.
#pragma unroll 2
    for (int k = thread; k < depth; k += gather_threads) {
      const int tap = gather.patch.chunks.divide(k / chunk);
      const S* from = filter + ((k - tap * channels) * gather.tap_count + gather.taps[tap].filter_tap) *
                                   gather.result_channels;
      const auto weights = Lanes<Across * 8>{first_channel}.load(from);
#pragma unroll
      for (int row = 0; row < Across * 8; ++row) row_of(row)[k] = static_cast<S>(weights.lane[row]);
    }
  }
  // The chunk of zeros, or else the rows' padding.
  if (thread < Across * 8) *reinterpret_cast<uint4*>(row_of(thread) + depth) = uint4{};
}

template <class S, int Across>
__global__ void __launch_bounds__(gather_threads)
    gather_kernel(const __grid_constant__ Gather gather, const S* source, const S* filter, S* result) {
  const Patch& patch = gather.patch;
  S* patches = reinterpret_cast<S*>(dynamic_shared_memory());
  S* weights = patches + 2 * patch.elements();
  int* offsets = reinterpret_cast<int*>(weights + Across * 8 * gather.filter_pitch());
  load_filter<S, Across>(gather, filter, weights);
  for (int k = static_cast<int>(threadIdx.x); k < gather.depth(); k += gather_threads) {
    const int tap = patch.chunks.divide(k);
    offsets[k] =
        tap < gather.tap_count ? gather.taps[tap].patch_offset + (k - tap * patch.chunks.value) * chunk : 0;
  }

  const int first_line = static_cast<int>(threadIdx.x) / 32 * warp_lines;
  const int lane = static_cast<int>(threadIdx.x) % 32;
  const Lanes<2 * Across> own{static_cast<int>(blockIdx.y) * Across * 8 + lane % 4 * 2 * Across};
  const auto compute = [&](const Tile& tile, const S* pixels, int phase_y, int phase_x) {
    const int phase = phase_y * gather.phases + phase_x;
    const int end = gather.first_taps[phase + 1] * patch.chunks.value;
    float sums[warp_lines][Across][4] = {};
#pragma unroll 3
    for (int k = gather.first_taps[phase] * patch.chunks.value; k < end; k += 2) {
      multiply_tiles<S, false>(
          sums,
          [&](int line, int half, int i) {
            return pixels + patch.window(first_line + line, i) + offsets[k + half];
          },
          [&](int group, int half, int i) {
            return weights + (group * 8 + i) * gather.filter_pitch() + (k + half) * chunk;
          });
    }
    S* image =
        result + int64_t{tile.image} * gather.result_height * gather.result_width * gather.result_channels;
#pragma unroll
    for (int i = 0; i < warp_lines * 2; ++i) {
      const int y = (tile.top + first_line + i / 2) * gather.phases + phase_y;
      const int x = (tile.left + lane / 4 + i % 2 * 8) * gather.phases + phase_x;
      if (y >= gather.result_height || x >= gather.result_width) continue;
      S* pixel = image + (y * gather.result_width + x) * gather.result_channels;
      const auto values =
          Pack<2 * Across>::make([&](int c) { return sums[i / 2][c / 2][i % 2 * 2 + c % 2]; });
      own.store(pixel, gather.adds ? values + own.load(pixel) : values);
    }
  };
  gather.tiling.for_each(
      [&](const Tile& tile, int buffer) {
        patch.start_loading(source, tile, patches + buffer * patch.elements());
      },
      [&](const Tile& tile, int buffer) {
        for (int y = 0; y < gather.phases; ++y) {
          for (int x = 0; x < gather.phases; ++x) compute(tile, patches + buffer * patch.elements(), y, x);
        }
      });
}

}  // namespace yoke::narrow
