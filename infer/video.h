// Video, through a module of its own: its libraries take longer to load than all the rest of yoke.
#pragma once

#include <opencv2/core/mat.hpp>

#include <memory>
#include <string>

namespace yoke {

/// An MP4 file, which is finished when this is destroyed. It does not tell when a write fails.
class VideoCopy {
 public:
  virtual ~VideoCopy() = default;
  virtual void write(const cv::Mat& frame) = 0;
};

class Video {
 public:
  virtual ~Video() = default;
  /// The next frame, upright and in BGR, after skipping `skipped`. Empty at the end.
  virtual cv::Mat read(int skipped) = 0;
  /// With those that were skipped.
  virtual int64_t frames_read() const = 0;
  /// Zero if unknown. For some formats it is only estimated from the duration.
  virtual int64_t frames_stated() const = 0;
  /// After `read` gave nothing: whether that was at damage, which more frames follow, rather than at the end.
  virtual bool has_frames_after_failure() = 0;
  /// For frames of this size, that plays `slowdown` times fewer a second than the source. Null if it cannot
  /// be written. May run beside `read`.
  virtual std::unique_ptr<VideoCopy> start_copy(const std::string& path, cv::Size size,
                                                int slowdown) const = 0;
};

}  // namespace yoke

/// The module's entry point. `source` is a file, an address, or a camera's number. Null if it cannot be
/// opened.
extern "C" [[gnu::visibility("default")]] yoke::Video* yoke_open_video(const char* source, bool is_camera);
