// Video, through a module of its own: its libraries take longer to load than all the rest of yoke.
#pragma once

#include <opencv2/core/mat.hpp>

#include <memory>
#include <string>

namespace yoke {

class Video {
 public:
  virtual ~Video() = default;
  /// The next frame, in BGR, after skipping `skipped`. Empty at the end.
  virtual cv::Mat read(int skipped) = 0;
  /// Starts an MP4 file for frames of this size, that plays `slowdown` times fewer a second than the source.
  virtual bool start_copy(const std::string& path, cv::Size size, int slowdown) = 0;
  /// May run beside `read`.
  virtual void write(const cv::Mat& frame) = 0;
};

}  // namespace yoke

/// The module's entry point. `source` is a file, an address, or a camera's number. Null if it cannot be
/// opened.
extern "C" [[gnu::visibility("default")]] yoke::Video* yoke_open_video(const char* source, bool is_camera);
