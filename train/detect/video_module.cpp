#include <opencv2/core/utils/logger.hpp>
#include <opencv2/videoio.hpp>

#include "train/detect/video.h"

namespace yoke {
namespace {

class OpenCvVideo final : public Video {
 public:
  OpenCvVideo(const std::string& source, bool is_camera)
      : capture_(is_camera ? cv::VideoCapture(std::stoi(source)) : cv::VideoCapture(source, cv::CAP_FFMPEG)) {
    const double stated = capture_.get(cv::CAP_PROP_FPS);
    // Streams state no rate, or that of their clock.
    if (stated > 0 && stated <= 1000) rate_ = stated;
  }

  bool is_open() const { return capture_.isOpened(); }

  cv::Mat read(int skipped) override {
    for (int i = 0; i < skipped && capture_.grab();) ++i;
    cv::Mat frame;
    capture_.read(frame);
    return frame;
  }

  bool start_copy(const std::string& path, cv::Size size, int slowdown) override {
    return copy_.open(path, cv::CAP_FFMPEG, cv::VideoWriter::fourcc('m', 'p', '4', 'v'), rate_ / slowdown,
                      size);
  }

  void write(const cv::Mat& frame) override { copy_.write(frame); }

 private:
  cv::VideoCapture capture_;
  cv::VideoWriter copy_;
  double rate_ = 30;
};

}  // namespace
}  // namespace yoke

yoke::Video* yoke_open_video(const char* source, bool is_camera) {
  cv::utils::logging::setLogLevel(cv::utils::logging::LOG_LEVEL_SILENT);
  auto video = std::make_unique<yoke::OpenCvVideo>(source, is_camera);
  return video->is_open() ? video.release() : nullptr;
}
