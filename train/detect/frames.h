#pragma once

#include <memory>

#include "engine/threads.h"
#include "train/detect/predictor.h"
#include "train/detect/sources.h"
#include "train/detect/video.h"

namespace yoke {

/// An image, or a frame of a video, on its way through `detect`.
struct Frame {
  const Source* source;
  /// Null for an image. Its annotated copy is finished when the last frame lets go of it.
  std::shared_ptr<Video> video = {};
  /// From 1 in a video.
  int64_t number = 0;
  /// Why it could not be read, if so.
  std::string fault = {};
  /// As read, in BGR, and as the network takes it, in RGB.
  cv::Mat image = {}, input = {};
  Candidates candidates = {};
  std::vector<Detection> detections = {};

  /// Moves the detections from the input's pixels to the image's.
  void place_detections();
};

/// Reads the sources in order, and fits each frame into `limit` with the least padding that `size_step`
/// allows.
class FrameReader {
 public:
  FrameReader(const std::vector<Source>& sources, cv::Size limit, int size_step, int video_stride)
      : sources_(sources), limit_(limit), size_step_(size_step), video_stride_(video_stride) {}

  /// As many as there are workers, or fewer; none at the end.
  std::vector<Frame> next(const ThreadPool& workers);

 private:
  /// Adds nothing at the end of a video.
  void add_video_frame(std::vector<Frame>& frames);
  cv::Mat letterboxed(const cv::Mat& image) const;

  const std::vector<Source>& sources_;
  cv::Size limit_;
  int size_step_, video_stride_;
  size_t position_ = 0;
  std::shared_ptr<Video> video_;
  int64_t frame_number_ = 0;
};

}  // namespace yoke
