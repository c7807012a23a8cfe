#pragma once

#include <fstream>
#include <string>

#include "engine/io/files.h"

namespace yoke {

/// A new TensorBoard event file. Each event is on disk, whole, when its call returns.
class EventFile {
 public:
  /// TensorBoard drops what the folder's earlier files say about `first_step` and later steps.
  EventFile(const fs::path& folder, int64_t first_step);

  void add_scalar(const std::string& tag, int64_t step, double value);
  /// `encoded` is a PNG or JPEG file in colour.
  void add_image(const std::string& tag, int64_t step, int width, int height, const std::string& encoded);

 private:
  /// `contents` is the value of the event's field `field`.
  void add_event(int64_t step, int field, const std::string& contents);
  void add_summary(int64_t step, const std::string& value);

  fs::path path_;
  std::ofstream file_;
};

}  // namespace yoke
