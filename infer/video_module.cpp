#include <opencv2/core.hpp>
#include <opencv2/core/utils/logger.hpp>
#include <opencv2/videoio.hpp>

#include <algorithm>
#include <array>
#include <cmath>

#include "infer/video.h"

namespace yoke {
namespace {

class OpenCvCopy final : public VideoCopy {
 public:
  OpenCvCopy(const std::string& path, double rate, cv::Size size)
      : writer_(path, cv::CAP_FFMPEG, cv::VideoWriter::fourcc('m', 'p', '4', 'v'), rate, size) {}

  bool is_open() const { return writer_.isOpened(); }
  void write(const cv::Mat& frame) override { writer_.write(frame); }

 private:
  cv::VideoWriter writer_;
};

class OpenCvVideo final : public Video {
 public:
  OpenCvVideo(const std::string& source, bool is_camera)
      : capture_(is_camera ? cv::VideoCapture(std::stoi(source)) : cv::VideoCapture(source, cv::CAP_FFMPEG)) {
    const double rate = capture_.get(cv::CAP_PROP_FPS);
    // Streams state no rate, or that of their clock.
    if (rate > 0 && rate <= 1000) rate_ = rate;
    if (rate > 0 && rate < 1000)
      frames_stated_ = std::llround(std::clamp(capture_.get(cv::CAP_PROP_FRAME_COUNT), 0.0, 1e12));
    // OpenCV 4.6 gives the angle counterclockwise, and turns frames by it as if it were clockwise, as it is
    // in the other versions. Some of those do not turn frames unless asked. So yoke turns them itself.
    capture_.set(cv::CAP_PROP_ORIENTATION_AUTO, 0);
    const int sign = cv::getVersionMajor() == 4 && cv::getVersionMinor() == 6 ? -1 : 1;
    clockwise_degrees_ = (sign * cvRound(capture_.get(cv::CAP_PROP_ORIENTATION_META)) % 360 + 360) % 360;
  }

  bool is_open() const { return capture_.isOpened(); }
  int64_t frames_read() const override { return frames_read_; }
  int64_t frames_stated() const override { return frames_stated_; }

  bool has_frames_after_failure() override {
    // Each attempt passes over one damaged frame.
    const int64_t attempts = std::clamp<int64_t>(frames_stated_ - frames_read_, 0, 10000);
    for (int64_t attempt = 0; attempt < attempts; ++attempt) {
      if (capture_.grab()) return true;
    }
    return false;
  }

  cv::Mat read(int skipped) override {
    cv::Mat frame;
    for (int i = 0; i <= skipped; ++i, ++frames_read_) {
      if (!capture_.grab()) return frame;
    }
    if (!capture_.retrieve(frame) || clockwise_degrees_ == 0 || clockwise_degrees_ % 90 != 0) return frame;
    static constexpr std::array turns{cv::ROTATE_90_CLOCKWISE, cv::ROTATE_180,
                                      cv::ROTATE_90_COUNTERCLOCKWISE};
    cv::Mat upright;
    cv::rotate(frame, upright, turns.at(clockwise_degrees_ / 90 - 1));
    return upright;
  }

  std::unique_ptr<VideoCopy> start_copy(const std::string& path, cv::Size size, int slowdown) const override {
    auto copy = std::make_unique<OpenCvCopy>(path, rate_ / slowdown, size);
    return copy->is_open() ? std::move(copy) : nullptr;
  }

 private:
  cv::VideoCapture capture_;
  double rate_ = 30;
  int clockwise_degrees_ = 0;
  int64_t frames_read_ = 0, frames_stated_ = 0;
};

}  // namespace
}  // namespace yoke

yoke::Video* yoke_open_video(const char* source, bool is_camera) {
  cv::utils::logging::setLogLevel(cv::utils::logging::LOG_LEVEL_SILENT);
  auto video = std::make_unique<yoke::OpenCvVideo>(source, is_camera);
  return video->is_open() ? video.release() : nullptr;
}
