#pragma once

#include <span>
#include <vector>

namespace yoke {

/// A column that a row may be matched with.
struct Pairing {
  int column;
  /// Above zero.
  double gain;
};

/// The matching with the highest total gain: for each row its column, or -1. It finds shortest augmenting
/// paths, as the Hungarian method does. Only the given pairings are visited, so a crowd takes little more
/// time for each object than a few objects do.
std::vector<int> best_assignment(std::span<const std::vector<Pairing>> rows, int columns);

}  // namespace yoke
