// Attention on the CPU, for one tile of queries at a time, so that the scores never leave the cache.
//
// A tile's scores are [key, query]. The queries lie across the vector lanes, which makes the softmax a loop
// down the keys with no sums across lanes. Every product is a GEMM on the convolutions' micro-kernel.
#include "engine/kernel.h"
#include "ops/attention/op.h"
#include "ops/conv/cpu_micro_kernel.h"

namespace yoke {
namespace {

/// One head on one run of pixels. Its matrices are copies in a thread's slab, padded to whole blocks.
template <class T>
class AttentionHead {
 public:
  using V = Pack<T>;
  static constexpr int vectors = 2;
  using Block = RegisterBlock<T, vectors, has_32_registers ? 8 : 4>;
  /// The queries in a tile.
  static constexpr int64_t tile = Block::width;

  /// With a null `slab`, it only counts its `elements`.
  AttentionHead(const SelfAttention& op, const SelfAttention::Sizes& sizes, bool has_gradient, T* slab)
      : length_(sizes.length),
        key_width_(op.key_width),
        value_width_(sizes.value_width),
        scale_(static_cast<T>(op.scale())) {
    const auto matrix = [&](int64_t rows, int64_t columns) {
      const Rows<T> result{slab != nullptr ? slab + elements_ : nullptr, round_up(columns, tile)};
      elements_ += round_up(rows, Block::rows) * result.pitch;
      return result;
    };
    keys_ = matrix(length_, key_width_);
    values_ = matrix(length_, value_width_);
    weights_ = matrix(length_, tile);
    by_query_ = matrix(tile, std::max(key_width_, value_width_));
    by_channel_ = matrix(std::max(key_width_, value_width_), tile);
    if (!has_gradient) return;
    key_grads_ = matrix(length_, key_width_);
    value_grads_ = matrix(length_, value_width_);
    score_grads_ = matrix(length_, tile);
  }

  int64_t elements() const { return elements_; }

  /// `x` starts at the head's first channel in the run's first pixel, and so does `y`.
  void forward(Rows<const T> x, Rows<T> y, int64_t first_query, int64_t end) const {
    take_keys_and_values(x);
    for (int64_t first = first_query; first < end; first += tile) {
      const int64_t count = std::min(tile, end - first);
      const Sums reciprocals = weigh_keys({x[first], x.pitch}, count);
      multiply<true, false>(values_, weights_, by_channel_, value_width_, tile, length_);
      for_each_vector(value_width_, [&](int64_t channel, int vector) {
        T* results = by_channel_[channel] + vector * V::width;
        (V::load(results) * reciprocals[vector]).store(results);
      });
      transpose_into({y[first], y.pitch}, count, value_width_, by_channel_, 1);
    }
  }

  void backward(Rows<const T> x, Rows<const T> dy, Rows<T> dx) const {
    take_keys_and_values(x);
    for (const Rows<T>& grads : {key_grads_, value_grads_})
      std::fill_n(grads.data, round_up(length_, Block::rows) * grads.pitch, T{0});
    for (int64_t first = 0; first < length_; first += tile) {
      const int64_t count = std::min(tile, length_ - first);
      const Rows<const T> queries{x[first], x.pitch};
      const Rows<const T> slopes{dy[first], dy.pitch};
      const Sums reciprocals = weigh_keys(queries, count);
      take_by_channel(slopes, count, value_width_, 1);
      multiply<false, false>(values_, by_channel_, score_grads_, length_, tile, value_width_);
      differentiate_softmax(reciprocals);
      copy_padded(slopes, count, value_width_, by_query_, count);
      multiply<false, true>(weights_, by_query_, value_grads_, length_, value_width_, count);
      copy_padded(queries, count, key_width_, by_query_, count);
      multiply<false, true>(score_grads_, by_query_, key_grads_, length_, key_width_, count);
      multiply<true, false>(keys_, score_grads_, by_channel_, key_width_, tile, length_);
      transpose_into({dx[first], dx.pitch}, count, key_width_, by_channel_, 1);
    }
    for (int64_t key = 0; key < length_; ++key) {
      std::copy_n(key_grads_[key], key_width_, dx[key] + key_width_);
      std::copy_n(value_grads_[key], value_width_, dx[key] + 2 * key_width_);
    }
  }

 private:
  /// A number for each query of the tile.
  using Sums = std::array<V, vectors>;

  /// c = a * b, or with `Adds`, c += a * b. With `Transposed`, `a` holds the first factor's transpose.
  template <bool Transposed, bool Adds>
  [[gnu::noinline]] static void multiply(Rows<T> a, Rows<T> b, Rows<T> c, int64_t rows, int64_t columns,
                                         int64_t depth) {
    for (int64_t row = 0; row < rows; row += Block::rows) {
      for (int64_t column = 0; column < columns; column += Block::width) {
        Block block;
        for (int64_t k = 0; k < depth; ++k)
          block.add_product([&](int i) { return Transposed ? a[k][row + i] : a[row + i][k]; }, b[k] + column);
        block.store([&](int i) { return c[row + i] + column; }, Adds);
      }
    }
  }

  template <class Visit>
  [[gnu::always_inline]] static void for_each_vector(int64_t rows, const Visit& visit) {
    for (int64_t row = 0; row < rows; ++row) {
      YOKE_UNROLL
      for (int vector = 0; vector < vectors; ++vector) visit(row, vector);
    }
  }

  /// The padding is zero, since stale numbers there could be subnormal, and so slow.
  static void copy_padded(Rows<const T> from, int64_t rows, int64_t columns, Rows<T> to,
                          int64_t padded_rows) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < to.pitch; i += V::width)
        V::load(from[row] + i, static_cast<int>(std::clamp<int64_t>(columns - i, 0, V::width)))
            .store(to[row] + i);
    }
    std::fill(to[rows], to[padded_rows], T{0});
  }

  template <class From>
  static void transpose_into(Rows<T> to, int64_t rows, int64_t columns, Rows<From> from, T factor) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) to[row][column] = from[column][row] * factor;
    }
  }

  void take_keys_and_values(Rows<const T> x) const {
    const int64_t rows = round_up(length_, Block::rows);
    copy_padded({x.data + key_width_, x.pitch}, length_, key_width_, keys_, rows);
    copy_padded({x.data + 2 * key_width_, x.pitch}, length_, value_width_, values_, rows);
  }

  void take_by_channel(Rows<const T> pixels, int64_t count, int64_t channels, T factor) const {
    if (count < tile) std::fill_n(by_channel_.data, channels * tile, T{0});
    transpose_into(by_channel_, channels, count, pixels, factor);
  }

  /// Leaves exp(score - the query's best score) in `weights_`, and returns one over their sums.
  Sums weigh_keys(Rows<const T> queries, int64_t count) const {
    take_by_channel(queries, count, key_width_, scale_);
    multiply<false, false>(keys_, by_channel_, weights_, length_, tile, key_width_);
    T* const weights = weights_.data;
    Sums best{V::load(weights), V::load(weights + V::width)};
    for_each_vector(length_, [&](int64_t key, int vector) {
      best[vector] = V(hn::Max(best[vector].raw, V::load(weights + key * tile + vector * V::width).raw));
    });
    Sums sums{V(0), V(0)};
    for_each_vector(length_, [&](int64_t key, int vector) {
      T* score = weights + key * tile + vector * V::width;
      const V weight = exp(V::load(score) - best[vector]);
      weight.store(score);
      sums[vector] = sums[vector] + weight;
    });
    return {V(1) / sums[0], V(1) / sums[1]};
  }

  /// Normalises `weights_`, and turns their gradient in `score_grads_` into that of the unscaled scores.
  void differentiate_softmax(const Sums& reciprocals) const {
    T* const weights = weights_.data;
    T* const grads = score_grads_.data;
    Sums means{V(0), V(0)};
    for_each_vector(length_, [&](int64_t key, int vector) {
      const int64_t at = key * tile + vector * V::width;
      means[vector] = multiply_add(V::load(weights + at), V::load(grads + at), means[vector]);
    });
    const Sums factors = reciprocals;
    const V scale(scale_);
    for_each_vector(length_, [&](int64_t key, int vector) {
      const int64_t at = key * tile + vector * V::width;
      const V weight = V::load(weights + at) * factors[vector];
      weight.store(weights + at);
      ((V::load(grads + at) - means[vector] * factors[vector]) * weight * scale).store(grads + at);
    });
  }

  int64_t length_, key_width_, value_width_;
  T scale_;
  int64_t elements_ = 0;
  /// [key, channel]
  Rows<T> keys_, values_, key_grads_ = {}, value_grads_ = {};
  /// [key, query]
  Rows<T> weights_, score_grads_ = {};
  /// Room for the tile's queries, results or gradients, as [query, channel] and as [channel, query].
  Rows<T> by_query_, by_channel_;
};

template <class Operation>
struct AttentionOnCpu {
  static constexpr bool has_gradient = std::is_same_v<Operation, SelfAttentionGrad>;

  template <class T>
  class Kernel {
   public:
    Operation op;
    static constexpr KernelTraits traits{.workspace_is_slabs = true};
    bool accepts_slices = true;

    Kernel(const Node& node, const Context& context)
        : op(node.op.as<Operation>()),
          sizes_(attention().sizes(node.input_types[0])),
          threads_(context.threads.size()) {}

    size_t workspace_bytes(const Node& /*node*/) const {
      return Launch::slabs_bytes(Head(attention(), sizes_, has_gradient, nullptr).elements() * sizeof(T),
                                 threads_);
    }

    void run(const Launch& launch) const {
      const int heads = attention().heads;
      const int64_t tiles = ceil_div(sizes_.length, Head::tile);
      // The keys' gradients are sums over all queries, so only the forward pass shares a head among threads.
      const int64_t bands =
          has_gradient ? 1 : std::min(tiles, ceil_div(2 * threads_ - 1, sizes_.runs * heads));
      launch.threads().run(sizes_.runs * heads * bands, [&](int64_t task, int thread) {
        const int64_t first_pixel = task / bands / heads * sizes_.length;
        const auto of_head = [&](auto map, int64_t width) {
          return decltype(map){map[first_pixel] + task / bands % heads * width, map.pitch};
        };
        const Head head(attention(), sizes_, has_gradient, launch.slab<T>(thread));
        const Rows<const T> x = of_head(launch.in<T>(0), sizes_.head_width);
        if constexpr (has_gradient) {
          head.backward(x, of_head(launch.in<T>(1), sizes_.value_width),
                        of_head(launch.out<T>(), sizes_.head_width));
        } else {
          const auto start = [&](int64_t band) {
            return std::min(sizes_.length, tiles * band / bands * Head::tile);
          };
          head.forward(x, of_head(launch.out<T>(), sizes_.value_width), start(task % bands),
                       start(task % bands + 1));
        }
      });
    }

   private:
    using Head = AttentionHead<T>;

    const SelfAttention& attention() const {
      if constexpr (has_gradient) {
        return op.attention;
      } else {
        return op;
      }
    }

    SelfAttention::Sizes sizes_;
    int threads_;
  };
};

const RegisterKernels<AttentionOnCpu<SelfAttention>::Kernel, AttentionOnCpu<SelfAttentionGrad>::Kernel>
    self_attention_cpu_kernels;

}  // namespace
}  // namespace yoke
