#pragma once

#include <fstream>
#include <optional>

#include "engine/io/output_folder.h"
#include "infer/frames.h"

namespace yoke {

/// Writes tracks/NAME.txt for each sequence, in the format of MOTChallenge. Each file is whole or absent.
class TrackFiles {
 public:
  static fs::path name_for(const std::string& sequence) { return "tracks/" + sequence + ".txt"; }

  /// The folder must outlive it.
  explicit TrackFiles(OutputFolder& folder) : folder_(folder) {}

  /// Takes the tracked frames in order.
  void add(const Frame& frame);
  /// Completes the last file.
  void finish();

 private:
  void require_written() const;

  OutputFolder& folder_;
  std::string sequence_;
  std::optional<OutputFolder::Draft> draft_;
  std::ofstream file_;
};

}  // namespace yoke
