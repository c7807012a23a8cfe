// Runs kernel bodies on the GPU. `LaunchBase` describes the interface.
#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "engine/cuda/context.h"
#include "engine/cuda/launch_kernel.cuh"
#include "engine/cuda/pack.cuh"
#include "engine/cuda/team.cuh"
#include "engine/launch_base.h"

namespace yoke {

constexpr auto kernel_owner = "cuda";
using ElementTypes = TypeList<float, __half, __nv_bfloat16>;
using RealTypes = TypeList<float>;
template <>
inline constexpr DType element_dtype<__half> = DType::f16;
template <>
inline constexpr DType element_dtype<__nv_bfloat16> = DType::bf16;

inline namespace on_gpu {

/// Two blocks for each multiprocessor of an H100. With fewer blocks, latency sets a kernel's time.
constexpr int64_t busy_blocks = 264;

/// A block is `groups` of lanes across by `rows` down, so that a warp touches adjacent memory. A thread
/// keeps its channels and strides down the rows, which lets it hold their constants in registers.
struct ChannelLayout {
  int64_t rows;
  int channels;

  template <int Width>
  dim3 block() const {
    const auto groups = static_cast<unsigned>(std::min(channels / Width, 64));
    return {groups, block_threads / groups};
  }
  /// A small tensor gets fewer rows for each thread, and so more blocks.
  template <int Width>
  dim3 grid(int64_t rows_per_thread, int64_t busy, int64_t most_blocks) const {
    const dim3 threads = block<Width>();
    const int64_t across = ceil_div(channels / Width, threads.x);
    rows_per_thread = static_cast<int64_t>(std::bit_floor<uint64_t>(
        std::clamp<int64_t>(rows * across / (threads.y * busy), 1, rows_per_thread)));
    const int64_t down = std::min(ceil_div(rows, threads.y * rows_per_thread), ceil_div(most_blocks, across));
    return {static_cast<unsigned>(down), static_cast<unsigned>(across)};
  }
  /// The most that any thread of the grid has.
  template <int Width>
  int rows_per_thread(dim3 grid) const {
    return static_cast<int>(ceil_div(rows, int64_t{grid.x} * block<Width>().y));
  }

  template <int Width>
  __device__ static Lanes<Width> own_lanes() {
    return {static_cast<int>(blockIdx.y * blockDim.x + threadIdx.x) * Width};
  }
};

/// How many tensors a `Staged` body fetches; none for any other body.
template <class Body>
constexpr int fetched_tensors = 0;
template <class Fetch, class Finish>
constexpr int fetched_tensors<Staged<Fetch, Finish>> = Fetch::tensors;

/// The rows of one thread: `count` of them, `step` apart.
struct OwnRows {
  int64_t first, step;
  int count;

  /// Blocks start in order, so with a run of rows for each block, a kernel sweeps its tensors upwards.
  __device__ static OwnRows run_of(int64_t rows, int per_thread) {
    const int64_t first = int64_t{blockIdx.x} * blockDim.y * per_thread + threadIdx.y;
    const int64_t left = std::clamp<int64_t>(rows - first, 0, int64_t{blockDim.y} * per_thread);
    return {first, blockDim.y, static_cast<int>((static_cast<unsigned>(left) + blockDim.y - 1) / blockDim.y)};
  }
  /// The whole grid sweeps downwards. It starts on what the kernel before it has left in the L2 cache, and
  /// leaves there what the next will start on.
  __device__ static OwnRows downwards(int64_t rows, int per_thread) {
    const int64_t step = int64_t{gridDim.x} * blockDim.y;
    const int64_t lowest = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
    const int count = per_thread - (lowest + (per_thread - 1) * step >= rows ? 1 : 0);
    return {lowest + (count - 1) * step, -step, count};
  }

  /// Calls `body(row, lanes, rest...)` for each row. A `Staged` body keeps four loads in flight.
  template <int Width, class Body, class... Rest>
  __device__ void for_each(const Body& body, Lanes<Width> lanes, Rest&... rest) const {
    int64_t row = first;
    int left = count;
    if constexpr (Width > 1 && fetched_tensors < Body >> 0) {
      constexpr int batch = 4 / fetched_tensors<Body>;
#pragma unroll 1
      for (; left >= batch; left -= batch, row += batch * step) {
        decltype(body.fetch(row, lanes)) fetched[batch];
#pragma unroll
        for (int i = 0; i < batch; ++i) fetched[i] = body.fetch(row + i * step, lanes);
#pragma unroll
        for (int i = 0; i < batch; ++i) body.finish(fetched[i], row + i * step, lanes, rest...);
      }
    }
#pragma unroll 1
    for (; left > 0; --left, row += step) body(row, lanes, rest...);
  }
};

template <class Body>
__global__ void for_each_kernel(int64_t count, const __grid_constant__ Body body) {
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (index < count) body(index);
}

template <class Body>
__global__ void __launch_bounds__(block_threads) for_each_team_kernel(const __grid_constant__ Body body) {
  body(int64_t{blockIdx.x}, Team{static_cast<int>(threadIdx.x), static_cast<int>(blockDim.x), 1, false});
}

/// A column is one group of lanes in one row. Adjacent threads take adjacent columns, and so the members of a
/// team lie a block's number of columns apart.
template <int Width, class Body>
__global__ void __launch_bounds__(block_threads)
    map_lines_kernel(ChannelLayout layout, int team_size, const __grid_constant__ Body body) {
  const int block_columns = block_threads / team_size;
  const int groups = layout.channels / Width;
  const int64_t columns = layout.rows * groups;
  const int64_t wanted = int64_t{blockIdx.x} * block_columns + threadIdx.x % block_columns;
  const int64_t column = wanted < columns ? wanted : columns - 1;
  body(column / groups, Lanes<Width>{static_cast<int>(column % groups) * Width},
       Team{static_cast<int>(threadIdx.x) / block_columns, team_size, block_columns, wanted >= columns});
}

template <int Width, class Prepare, class Body>
__global__ void __launch_bounds__(block_threads)
    map_channels_kernel(ChannelLayout layout, int per_thread, const __grid_constant__ Prepare prepare,
                        const __grid_constant__ Body body) {
  const auto lanes = ChannelLayout::own_lanes<Width>();
  if (lanes.first >= layout.channels) return;
  [[maybe_unused]] const auto prepared = prepare(lanes);
  const OwnRows own = OwnRows::run_of(layout.rows, per_thread);
  if constexpr (std::is_same_v<Prepare, NoConstants>) {
    own.for_each(body, lanes);
  } else {
    own.for_each(body, lanes, prepared);
  }
}

template <class Locate, class Body>
struct Located {
  Body body;
  Locate locate;

  template <class L>
  __device__ void operator()(int64_t row, L lanes) const {
    body(locate(row), lanes);
  }
};

/// Writes each block's sums to `partials`, which is [block, N, channel].
template <int Width, int N, class Prepare, class Term>
__global__ void __launch_bounds__(block_threads)
    partial_sums_kernel(ChannelLayout layout, int per_thread, const __grid_constant__ Prepare prepare,
                        const __grid_constant__ Term term, float* partials) {
  // A line for each row of threads, which is [N, column].
  __shared__ float shared[block_threads * N * Width];
  const auto lanes = ChannelLayout::own_lanes<Width>();
  std::array<Pack<Width>, N> sums;
  for (int i = 0; i < N; ++i) sums[i] = Pack<Width>(0);
  if (lanes.first < layout.channels) {
    const auto prepared = prepare(lanes);
    OwnRows::downwards(layout.rows, per_thread).for_each(term, lanes, prepared, sums);
  }
  const unsigned columns = blockDim.x * Width;
  const unsigned line = N * columns;
  for (int i = 0; i < N; ++i) {
    for (int lane = 0; lane < Width; ++lane)
      shared[threadIdx.y * line + i * columns + threadIdx.x * Width + lane] = sums[i].lane[lane];
  }
  __syncthreads();

  // With few channels there are many short lines, so all threads first fold them into a few.
  const unsigned threads = blockDim.x * blockDim.y;
  const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
  const unsigned folded = threads / line > 1 ? threads / line : blockDim.y;
  if (folded < blockDim.y) {
    if (thread < folded * line) {
      float total = 0;
#pragma unroll 8
      for (unsigned at = thread; at < blockDim.y * line; at += folded * line) total += shared[at];
      shared[thread] = total;
    }
    __syncthreads();
  }
  for (unsigned item = thread; item < line; item += threads) {
    const int64_t channel = int64_t{blockIdx.y} * columns + item % columns;
    float total = 0;
#pragma unroll 4
    for (unsigned row = 0; row < folded; ++row) total += shared[row * line + item];
    if (channel < layout.channels) {
      partials[(int64_t{blockIdx.x} * N + item / columns) * layout.channels + channel] = total;
    }
  }
}

constexpr int finish_channels = 8;
/// The rows of a finishing block's threads are merged in two rounds of this many.
constexpr int finish_fan_in = 8;
constexpr int finish_rows = finish_fan_in * finish_fan_in;

/// Adds up the partial sums of all blocks in a fixed order, and calls `finish` for each channel.
template <int N, class Finish>
__global__ void __launch_bounds__(finish_channels* finish_rows)
    finish_sums_kernel(int blocks, int channels, const float* partials,
                       const __grid_constant__ Finish finish) {
  __shared__ float shared[N][finish_rows][finish_channels];
  const int64_t channel = blockIdx.x * finish_channels + threadIdx.x;
  std::array<float, N> sums{};
  constexpr int batch = N <= 2 ? 8 : 2;
  for (int first = 0; first < blocks && channel < channels; first += batch * finish_rows) {
#pragma unroll
    for (int k = 0; k < batch; ++k) {
      const int64_t block = first + k * finish_rows + threadIdx.y;
      for (int i = 0; i < N; ++i)
        sums[i] += block < blocks ? partials[(block * N + i) * channels + channel] : 0;
    }
  }
  for (int i = 0; i < N; ++i) shared[i][threadIdx.y][threadIdx.x] = sums[i];
  __syncthreads();

  if (threadIdx.y < finish_fan_in) {
    for (int i = 0; i < N; ++i) {
      for (int k = 1; k < finish_fan_in; ++k)
        sums[i] += shared[i][k * finish_fan_in + threadIdx.y][threadIdx.x];
      shared[i][threadIdx.y][threadIdx.x] = sums[i];
    }
  }
  __syncthreads();

  if (threadIdx.y > 0 || channel >= channels) return;
  std::array<double, N> totals{};
  for (int row = 0; row < finish_fan_in; ++row) {
    for (int i = 0; i < N; ++i) totals[i] += shared[i][row][threadIdx.x];
  }
  finish(channel, totals);
}

class Launch : public LaunchBase {
 public:
  Launch(const Operands& operands, const Context& context) : LaunchBase(operands), context_(context) {
    for (const auto* views : {&operands.inputs, &operands.outputs}) {
      for (const TensorView& view : *views) note_layout(view.data, view.is_packed() ? 0 : view.pitch);
    }
  }

  const Context& context() const { return context_; }

  /// Declares that a body accesses `rows`, which start inside an operand, so that `is_wide` checks them too.
  template <class T>
  Launch touching(Rows<T> rows) const {
    Launch launch = *this;
    launch.note_layout(rows.data, rows.pitch);
    return launch;
  }

  /// Whether every operand is aligned for 16-byte accesses, as the maps of all the usual models are.
  template <class S>
  bool is_wide(int64_t channels) const {
    return address_bits_ % 16 == 0 && (pitch_bits_ | channels) % wide<S> == 0;
  }
  template <class S>
  static constexpr bool can_be_wide = true;
  template <class S>
  static constexpr bool can_be_narrow = true;

  /// Bodies with a small `grain` are slow and few, so small blocks spread them over more multiprocessors.
  template <class Body>
  void for_each(int64_t count, const Body& body, int64_t grain = 1024) const {
    const unsigned threads = grain < 1024 ? 32 : block_threads;
    if (count > 0) {
      start(for_each_kernel<Body>, static_cast<unsigned>(ceil_div(count, threads)), threads, count, body);
    }
  }

  template <class Body>
  void for_each_team(int64_t count, const Body& body, int threads = block_threads) const {
    if (count > 0) start(for_each_team_kernel<Body>, static_cast<unsigned>(count), threads, body);
  }

  template <class S, class Body>
  void map_lines(int64_t rows, int64_t channels, int64_t length, const Body& body) const {
    const ChannelLayout layout{rows, static_cast<int>(channels)};
    if (is_wide<S>(channels)) return map_in_teams<wide<S>>(layout, length, body);
    map_in_teams<1>(layout, length, body);
  }

  template <class S, Access Kind = Access::either, class Body>
  void map_channels(int64_t rows, int64_t channels, const Body& body) const {
    map_channels<S, Kind>(rows, channels, NoConstants{}, body);
  }

  template <class S, Access Kind = Access::either, class Prepare, class Body>
  void map_channels(int64_t rows, int64_t channels, const Prepare& prepare, const Body& body) const {
    const ChannelLayout layout{rows, static_cast<int>(channels)};
    if (is_wide<S>(channels)) return map<wide_width<S, Kind>>(layout, prepare, body);
    map<narrow_width<S, Kind>>(layout, prepare, body);
  }

  template <class S, class Locate, class Body>
  void map_rows(int64_t rows, int64_t channels, const Locate& locate, const Body& body) const {
    map_channels<S>(rows, channels, Located<Locate, Body>{body, locate});
  }

  template <class S, int N>
  static size_t sum_workspace_bytes(int64_t rows, int64_t channels) {
    const ChannelLayout layout{rows, static_cast<int>(channels)};
    const unsigned blocks = std::max(sum_grid<1>(layout, false).x,
                                     channels % wide<S> == 0 ? sum_grid<wide<S>>(layout, false).x : 0);
    return blocks * channels * N * sizeof(float);
  }

  template <class S, int N, Access Kind = Access::either, class Prepare, class Term, class Finish>
  void sum_channels(int64_t rows, int64_t channels, const Prepare& prepare, const Term& term,
                    const Finish& finish) const {
    const ChannelLayout layout{rows, static_cast<int>(channels)};
    const int blocks = is_wide<S>(channels) ? sum<wide_width<S, Kind>, N>(layout, prepare, term)
                                            : sum<narrow_width<S, Kind>, N>(layout, prepare, term);
    start(finish_sums_kernel<N, Finish>, static_cast<unsigned>(ceil_div(channels, finish_channels)),
          dim3(finish_channels, finish_rows), blocks, layout.channels, workspace<const float>(), finish);
  }

 private:
  /// The elements in one 16-byte access.
  template <class S>
  static constexpr int wide = 16 / sizeof(S);
  /// The two widths that a body is compiled for. They are the same if the kernel has chosen its access.
  template <class S, Access Kind>
  static constexpr int wide_width = Kind == Access::narrow ? 1 : wide<S>;
  template <class S, Access Kind>
  static constexpr int narrow_width = Kind == Access::wide ? wide<S> : 1;

  void note_layout(const void* data, int64_t pitch) {
    address_bits_ |= reinterpret_cast<uintptr_t>(data);
    pitch_bits_ |= pitch;
  }

  /// The grid depends on the shape alone, so that sums are the same on every card.
  template <int Width>
  static dim3 sum_grid(const ChannelLayout& layout, bool is_staged) {
    return layout.grid<Width>(8, busy_blocks, is_staged ? busy_blocks : 2 * busy_blocks);
  }

  template <class... Arguments>
  void start(void (*kernel)(Arguments...), dim3 grid, dim3 block, Arguments... arguments) const {
    launch_kernel(kernel, grid, block, context_.stream.get(), arguments...);
  }

  template <int Width, class Prepare, class Body>
  void map(const ChannelLayout& layout, const Prepare& prepare, const Body& body) const {
    // A body that is not staged has one load in flight at a time, so it needs more threads.
    const dim3 grid = fetched_tensors<Body> > 0 ? layout.grid<Width>(8, busy_blocks, INT32_MAX)
                                                : layout.grid<Width>(2, 4 * busy_blocks, INT32_MAX);
    start(map_channels_kernel<Width, Prepare, Body>, grid, layout.block<Width>(), layout,
          layout.rows_per_thread<Width>(grid), prepare, body);
  }

  /// Each member takes about four steps. At most 64 leave four columns to a block, which fill a cache sector.
  template <int Width, class Body>
  void map_in_teams(const ChannelLayout& layout, int64_t length, const Body& body) const {
    const auto team_size = static_cast<int>(std::bit_floor<uint64_t>(std::clamp<int64_t>(length / 4, 1, 64)));
    const int64_t blocks = ceil_div(layout.rows * (layout.channels / Width), block_threads / team_size);
    start(map_lines_kernel<Width, Body>, static_cast<unsigned>(blocks), block_threads, layout, team_size,
          body);
  }

  template <int Width, int N, class Prepare, class Term>
  int sum(const ChannelLayout& layout, const Prepare& prepare, const Term& term) const {
    const dim3 grid = sum_grid<Width>(layout, fetched_tensors<Term> > 0);
    start(partial_sums_kernel<Width, N, Prepare, Term>, grid, layout.block<Width>(), layout,
          layout.rows_per_thread<Width>(grid), prepare, term, workspace<float>());
    return static_cast<int>(grid.x);
  }

  const Context& context_;
  uintptr_t address_bits_ = 0;
  int64_t pitch_bits_ = 0;
};

}  // namespace on_gpu
}  // namespace yoke
