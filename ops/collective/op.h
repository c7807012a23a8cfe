#pragma once
// Ops that all ranks run together. They are effects, so no pass repeats, drops or reorders them.

#include "engine/graph.h"

namespace yoke {

/// One rank's share of a batch that is divided among several. By default, a graph has the whole batch.
struct BatchShare {
  /// A rank that is left without an image runs a blank one, which counts for nothing.
  int own_images = 0, all_images = 0;
  /// Whether batch norm and the loss normalise over all ranks' images.
  bool is_synchronized = false;

  bool is_blank() const { return all_images > 0 && own_images == 0; }
  double fraction() const { return static_cast<double>(own_images) / all_images; }
};

/// (state): starts to replace it by its sum over the ranks, while later nodes run.
struct AllReduceStart {
  static constexpr auto name = "all_reduce_start";
  static constexpr OpTraits traits{.is_effect = true};

  Types infer(const Types& inputs) const;
};

/// (state): waits for every all-reduce that was started.
struct AllReduceWait {
  static constexpr auto name = "all_reduce_wait";
  static constexpr OpTraits traits{.is_effect = true};

  Types infer(const Types& inputs) const { return AllReduceStart{}.infer(inputs); }
};

/// (a[, b]) -> each small vector summed over the ranks, in one exchange.
struct AllReduce {
  static constexpr auto name = "all_reduce";
  static constexpr OpTraits traits{.is_effect = true, .stops_gradient = true};

  Types infer(const Types& inputs) const;
};

/// (mean, biased variance) -> those of all ranks' values together.
struct MergeMoments {
  static constexpr auto name = "merge_moments";
  static constexpr OpTraits traits{.is_effect = true, .stops_gradient = true};
  /// This rank's fraction of the values.
  double fraction = 1;

  Types infer(const Types& inputs) const;
};

}  // namespace yoke
