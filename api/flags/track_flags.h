// The flags that `yoke track` has beside those of `yoke detect`.
#pragma once

#include <CLI/App.hpp>

#include <optional>

#include "infer/sequences.h"

namespace yoke {

struct TrackFlags {
  std::string file = "bytetrack.yaml";
  /// These override the file's values.
  std::optional<double> high_score, low_score, new_track_score, highest_cost;
  std::optional<int> buffer;
  bool skips_fusing = false, persists = false;

  void add_to(CLI::App& command);
  /// After parsing. It reads the file.
  TrackingOptions options() const;
};

}  // namespace yoke
