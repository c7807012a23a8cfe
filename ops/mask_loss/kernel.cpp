#include "engine/kernel.h"

#include <cmath>

#include "ops/activation/logistic.h"
#include "ops/detection/views.h"
#include "ops/mask_loss/op.h"
#include "ops/mask_loss/vectors.h"
#include "ops/teams.h"

namespace yoke {
namespace {

/// A cell that is assigned to a target.
template <class T>
struct MaskMatch {
  /// The prototypes' pixels in the target's box.
  int left, top, right, bottom;
  int target, image, level;
  /// Its row in its level's head.
  int row;
  T inverse_area;
};

/// Adjacent pixels of one row, no more than fill a register.
struct MaskStrip {
  int y, x, count;
};

/// The workspace of the loss or of its gradient, for any element type.
///
/// A point is a cell numbered within its image, so each image's points are adjacent. A band is `band_side`
/// rows or columns of an image's prototypes, and has a bit for each point whose box reaches into it. Two
/// bands together thus tell which matches a pixel belongs to.
struct MaskWorkspace {
  static constexpr int band_side = 16;
  /// The list is dealt out into this many runs, so that a CPU's threads share its filled part evenly.
  static constexpr int deals = 64;
  static constexpr int chunk_points = 1024;

  int cells, points, words, row_bands, bands, list_size;

  MaskWorkspace(const MaskLoss& op, const TensorType& targets, const TensorType& prototypes)
      : cells(op.grid.cells()),
        points(cells / op.grid.images),
        words(static_cast<int>(ceil_div(points, MaskLoss::word_bits))),
        row_bands(static_cast<int>(ceil_div(prototypes.shape[1], band_side))),
        bands(row_bands + static_cast<int>(ceil_div(prototypes.shape[2], band_side))),
        list_size(static_cast<int>(
            round_up(std::min<int64_t>(cells, targets.rows() * op.matches_per_target), deals))) {}

  int chunks() const { return static_cast<int>(ceil_div(cells, chunk_points)); }
  /// The number of matches, and then the bits of all bands.
  int counters() const { return 1 + cells / points * bands * words; }

  // Offsets in bytes. The partial sums come first.
  size_t losses_at() const { return chunks() * sizeof(Totals<2>); }
  size_t matches_at() const { return losses_at() + cells * sizeof(double); }
  size_t list_at() const { return matches_at() + cells * sizeof(MaskMatch<double>); }
  size_t counters_at() const { return list_at() + list_size * sizeof(int); }
  size_t bytes() const { return counters_at() + counters() * sizeof(int); }
};

template <class S>
struct MaskTerms {
  using T = Real<S>;
  using V = MaskPack<T>;
  using Block = ChannelBlock<T>;
  using In = MaskLoss::In;
  static constexpr int strip_width = mask_lanes<T>;
  using StripValues = std::array<T, strip_width>;

  MaskWorkspace space;
  Labels<T> labels;
  Heads<const S> coefficients;
  const int* assigned_gt;
  Rows<const int> masks;
  Rows<const S> prototypes;
  PixelGrid pixels;
  int channels;
  bool is_separate;
  /// By image and point; only those of matches are written.
  MaskMatch<T>* matches;
  /// Where in `matches` the `*count` of them are, in no particular order.
  int *list, *count;
  unsigned* band_bits;

  MaskTerms(const Launch& launch, const MaskLoss& op)
      : space(op, launch.input(In::targets).type, launch.input(In::prototypes).type),
        labels(launch, op.grid),
        coefficients(input_heads<S>(launch, op.grid, In::first_head)),
        assigned_gt(launch.in<int>(In::assigned_gt).data),
        masks(launch.in<int>(In::masks)),
        prototypes(launch.in<S>(In::prototypes)),
        pixels(pixels_of(launch.input(In::prototypes).type)),
        channels(static_cast<int>(launch.input(In::prototypes).type.channels())),
        is_separate(op.is_separate),
        matches(launch.workspace<MaskMatch<T>>(space.matches_at())),
        list(launch.workspace<int>(space.list_at())),
        count(launch.workspace<int>(space.counters_at())),
        band_bits(launch.workspace<unsigned>(space.counters_at()) + 1) {}

  YOKE_HD unsigned* band(int image, int index) const {
    return band_bits + (int64_t{image} * space.bands + index) * space.words;
  }
  YOKE_HD int place_of(int cell) const {
    return static_cast<int>(labels.grid.prediction_row(labels.grid.locate(cell)));
  }
  /// The place of the match that a team works on, or -1.
  YOKE_HD int listed(int64_t team) const {
    const int per_deal = space.list_size / MaskWorkspace::deals;
    const auto index = static_cast<int>(team % per_deal * MaskWorkspace::deals + team / per_deal);
    return index < *count ? list[index] : -1;
  }

  YOKE_HD void enter(int index, bool marks_bands) const {
    YOKE_COUNT_VISIT();
    const int target = assigned_gt[index];
    if (target < 0) return;
    const AnchorGrid::Cell cell = labels.grid.locate(index);
    // An edge often lies on a pixel. In double, every precision rounds it to the same side.
    const T* unit = labels.targets[target] + 2;
    const Box<double> box{1.0 * unit[0] * pixels.width, 1.0 * unit[1] * pixels.height,
                          1.0 * unit[2] * pixels.width, 1.0 * unit[3] * pixels.height};
    const auto first_at = [](double edge, int size) {
      return static_cast<int>(std::min(std::max(std::ceil(edge), 0.0), 1.0 * size));
    };
    const int place = place_of(index);
    const auto area = static_cast<T>(box.width * box.height);
    const MaskMatch<T> match = matches[place] = {first_at(box.left(), pixels.width),
                                                 first_at(box.top(), pixels.height),
                                                 first_at(box.right(), pixels.width),
                                                 first_at(box.bottom(), pixels.height),
                                                 target,
                                                 cell.image,
                                                 cell.level,
                                                 labels.grid.pixel(cell),
                                                 area > 0 ? 1 / area : 0};
    list[atomic_add(*count, 1)] = place;
    if (!marks_bands) return;
    const int point = place - cell.image * space.points;
    const auto mark = [&](int first_band, int begin, int end) {
      for (int i = begin / MaskWorkspace::band_side; i * MaskWorkspace::band_side < end; ++i)
        atomic_or(band(cell.image, first_band + i)[point / MaskLoss::word_bits],
                  1U << point % MaskLoss::word_bits);
    };
    mark(0, match.top, match.bottom);
    mark(space.row_bands, match.left, match.right);
  }

  /// Has a team go through the strips of a match's box.
  template <class Visit>
  YOKE_KERNEL void for_each_strip(const MaskMatch<T>& match, const Team& team, const Visit& visit) const {
    const auto across = static_cast<int>(ceil_div(match.right - match.left, strip_width));
    team.for_each(across * (match.bottom - match.top), [&](int index) {
      YOKE_COUNT_VISIT();
      const int x = match.left + index % across * strip_width;
      visit(MaskStrip{match.top + index / across, x, std::min(+strip_width, match.right - x)});
    });
  }

  YOKE_KERNEL Block coefficients_of(const MaskMatch<T>& match, int first) const {
    return Block::load(coefficients.levels[match.level][match.row] + first, channels - first);
  }
  /// Calls `visit(i, block)` with the prototypes of each pixel of a strip, from channel `first` on.
  template <class Visit>
  YOKE_KERNEL void for_each_pixel(int image, const MaskStrip& strip, int first, const Visit& visit) const {
    const Rows<const S> from{prototypes[pixels.row(image, strip.y, strip.x)] + first, prototypes.pitch};
    // A whole block has a loop of its own, whose loads need no masks.
    if (channels - first >= Block::width) {
      for (int i = 0; i < strip.count; ++i) visit(i, Block::load(from[i], Block::width));
    } else {
      for (int i = 0; i < strip.count; ++i) visit(i, Block::load(from[i], channels - first));
    }
  }

  YOKE_KERNEL V logits(const MaskMatch<T>& match, const MaskStrip& strip) const {
    StripValues sums{};
    for (int first = 0; first < channels; first += Block::width) {
      const Block own = coefficients_of(match, first);
      for_each_pixel(match.image, strip, first,
                     [&](int i, const Block& block) { sums[i] += own.dot(block); });
    }
    return load_lanes<T>(sums.data(), strip_width);
  }

  /// 1 on the target's mask, and 0 elsewhere.
  YOKE_KERNEL V truth(const MaskMatch<T>& match, const MaskStrip& strip) const {
    StripValues values{};
    const int* row = masks[int64_t{is_separate ? match.target : match.image} * pixels.height + strip.y];
    const int mark = match.target - labels.starts[match.image] + 1;
    for (int i = 0; i < strip.count; ++i) {
      const auto x = static_cast<unsigned>(strip.x + i);
      values[i] = static_cast<T>(is_separate ? row[x / MaskLoss::word_bits] >> x % MaskLoss::word_bits & 1
                                             : row[x] == mark);
    }
    return load_lanes<T>(values.data(), strip_width);
  }

  YOKE_KERNEL T cross_entropy(const MaskMatch<T>& match, const MaskStrip& strip) const {
    const V x = logits(match, strip);
    StripValues terms;
    store_lanes(select(x > V(0), x, V(0)) - x * truth(match, strip) + log1p(exp(-abs(x))), terms.data(),
                strip_width);
    return sum_of_lanes(load_lanes<T>(terms.data(), strip.count));
  }

  /// The gradient of each logit of a strip, if that of the sum is `scale`.
  YOKE_KERNEL StripValues slopes(const MaskMatch<T>& match, const MaskStrip& strip, T scale) const {
    StripValues values;
    store_lanes((logistic(logits(match, strip)) - truth(match, strip)) * V(scale * match.inverse_area),
                values.data(), strip_width);
    return values;
  }

  /// Calls `visit(match, part)` for each match whose box has a part of the strip, in a fixed order. The strip
  /// must lie within one band of columns.
  template <class Visit>
  YOKE_KERNEL void for_each_match(int image, const MaskStrip& strip, const Visit& visit) const {
    const unsigned* in_rows = band(image, strip.y / MaskWorkspace::band_side);
    const unsigned* in_columns = band(image, space.row_bands + strip.x / MaskWorkspace::band_side);
    for (int word = 0; word < space.words; ++word) {
      for (unsigned bits = in_rows[word] & in_columns[word]; bits != 0; bits &= bits - 1) {
        const MaskMatch<T> match =
            matches[image * space.points + word * MaskLoss::word_bits + lowest_bit(bits)];
        const int left = std::max(strip.x, match.left);
        const int right = std::min(strip.x + strip.count, match.right);
        if (strip.y < match.top || strip.y >= match.bottom || left >= right) continue;
        YOKE_COUNT_VISIT();
        visit(match, MaskStrip{strip.y, left, right - left});
      }
    }
  }
};

template <class S>
void list_mask_matches(const Launch& launch, const MaskTerms<S> terms, bool marks_bands) {
  launch.for_each(marks_bands ? terms.space.counters() : 1,
                  [=] YOKE_KERNEL(int64_t i) { terms.count[i] = 0; });
  launch.for_each(terms.space.cells,
                  [=] YOKE_KERNEL(int64_t cell) { terms.enter(static_cast<int>(cell), marks_bands); });
}

size_t mask_workspace_bytes(const MaskLoss& op, const Node& node) {
  return MaskWorkspace(op, node.input_types[MaskLoss::In::targets],
                       node.input_types[MaskLoss::In::prototypes])
      .bytes();
}

template <class S>
struct MaskLossKernel {
  using T = Real<S>;
  MaskLoss op;

  struct AddMatch {
    MaskTerms<S> terms;
    const double* losses;

    YOKE_KERNEL void operator()(int cell, Totals<2>& sums) const {
      if (terms.assigned_gt[cell] < 0) return;
      sums[MaskLoss::Out::sum] += losses[terms.place_of(cell)];
      sums[MaskLoss::Out::matches] += 1;
    }
  };

  size_t workspace_bytes(const Node& node) const { return mask_workspace_bytes(op, node); }

  void run(const Launch& launch) const {
    const MaskTerms<S> terms(launch, op);
    list_mask_matches(launch, terms, false);
    auto* losses = launch.workspace<double>(terms.space.losses_at());
    launch.for_each_team(terms.space.list_size, [=] YOKE_KERNEL(int64_t index, const Team& team) {
      const int place = terms.listed(index);
      if (place < 0) return;
      const MaskMatch<T> match = terms.matches[place];
      T sum = 0;
      terms.for_each_strip(match, team,
                           [&](const MaskStrip& strip) { sum += terms.cross_entropy(match, strip); });
      sum = team_sum(team, sum);
      if (team.is_leader()) losses[place] = sum * match.inverse_area;
    });

    // The list's order varies, so the losses are added up in the order of the cells.
    auto* partials = launch.workspace<Totals<2>>();
    const int chunks = terms.space.chunks();
    launch.for_each_team(
        chunks,
        SumChunk<2, AddMatch>{terms.space.cells, MaskWorkspace::chunk_points, partials, {terms, losses}});
    T* sum = launch.out<T>(MaskLoss::Out::sum).data;
    T* matches = launch.out<T>(MaskLoss::Out::matches).data;
    launch.for_each_team(1, [=] YOKE_KERNEL(int64_t /*index*/, const Team& team) {
      Totals<2> sums = sum_partials(team, partials, chunks);
      if (!team.is_leader()) return;
      *sum = static_cast<T>(sums[MaskLoss::Out::sum]);
      *matches = static_cast<T>(sums[MaskLoss::Out::matches]);
    });
  }
};

/// Each gradient has one writer, so no atomic sum is needed: a team for the coefficients of a match, and a
/// thread for the prototypes of a strip.
template <class S>
struct MaskLossGradKernel {
  using T = Real<S>;
  using Block = ChannelBlock<T>;
  static constexpr int strip_width = MaskTerms<S>::strip_width;
  static_assert(MaskWorkspace::band_side % strip_width == 0);
  MaskLossGrad op;

  size_t workspace_bytes(const Node& node) const { return mask_workspace_bytes(op.loss, node); }

  static void write_coefficient_gradients(const Launch& launch, const MaskTerms<S> terms, const T* dsum) {
    const Heads<S> dheads = zeroed_output_heads<S>(launch, terms.labels.grid, 0);
    launch.for_each_team(terms.space.list_size, [=] YOKE_KERNEL(int64_t index, const Team& team) {
      const int place = terms.listed(index);
      if (place < 0) return;
      const MaskMatch<T> match = terms.matches[place];
      for (int first = 0; first < terms.channels; first += Block::width) {
        Block sum = Block::zeros();
        terms.for_each_strip(match, team, [&](const MaskStrip& strip) {
          const auto slopes = terms.slopes(match, strip, *dsum);
          terms.for_each_pixel(match.image, strip, first,
                               [&](int i, const Block& block) { sum = sum + block * slopes[i]; });
        });
        sum = team_sum(team, sum);
        if (team.is_leader())
          sum.store(dheads.levels[match.level][match.row] + first, terms.channels - first);
      }
    });
  }

  static void write_prototype_gradients(const Launch& launch, const MaskTerms<S> terms, const T* dsum) {
    const Rows<S> dprototypes = launch.out<S>(terms.labels.grid.level_count);
    const PixelGrid strips{terms.pixels.height, static_cast<int>(ceil_div(terms.pixels.width, strip_width))};
    const auto write_strip = [=] YOKE_KERNEL(int64_t index) {
      const PixelGrid::Pixel at = strips.locate(index);
      const auto image = static_cast<int>(at.image);
      const MaskStrip strip{at.y, at.x * strip_width,
                            std::min(+strip_width, terms.pixels.width - at.x * strip_width)};
      for (int first = 0; first < terms.channels; first += Block::width) {
        std::array<Block, strip_width> sums;
        for (Block& sum : sums) sum = Block::zeros();
        terms.for_each_match(image, strip, [&](const MaskMatch<T>& match, const MaskStrip& part) {
          const auto slopes = terms.slopes(match, part, *dsum);
          const Block own = terms.coefficients_of(match, first);
          // With a constant index, a GPU keeps its one sum in registers.
          Block* shifted = &sums[strip_width == 1 ? 0 : part.x - strip.x];
          for (int i = 0; i < std::min(+strip_width, part.count); ++i)
            shifted[i] = shifted[i] + own * slopes[i];
        });
        for (int i = 0; i < std::min(+strip_width, strip.count); ++i)
          sums[i].store(dprototypes[terms.pixels.row(image, strip.y, strip.x + i)] + first,
                        terms.channels - first);
      }
    };
    launch.for_each(strips.row(terms.labels.grid.images, 0, 0), write_strip, 64);
  }

  void run(const Launch& launch) const {
    const MaskTerms<S> terms(launch, op.loss);
    const T* dsum = launch.in<T>(launch.input_count() - 1).data;
    list_mask_matches(launch, terms, op.has_prototypes);
    write_coefficient_gradients(launch, terms, dsum);
    if (op.has_prototypes) write_prototype_gradients(launch, terms, dsum);
  }
};

const RegisterKernels<MaskLossKernel, MaskLossGradKernel> mask_loss_kernels;

}  // namespace
}  // namespace yoke
