#pragma once

#include <future>
#include <optional>

#include "infer/detection.h"
#include "infer/frames.h"

namespace yoke {

/// The pictures, videos, label files and crops of `detect`. Each is whole or absent.
class ResultFiles {
 public:
  /// Refuses, before anything is written, if a result would replace a source or a file that is not yoke's.
  ResultFiles(const DetectOptions& options, const std::vector<Source>& sources,
              const std::vector<std::string>& names);

  const fs::path& folder() const { return folder_->path(); }
  /// Draws on the frame. Threads may call it at once.
  void save(Frame& frame) const;
  /// After `save`, for the frames of a video, in order.
  void add_to_video(const Frame& frame);
  void finish_video();

 private:
  void save_image(const fs::path& name, const cv::Mat& image) const;
  void save_crops(const Frame& frame, const std::string& stem) const;

  const DetectOptions& options_;
  const std::vector<std::string>& names_;
  std::shared_future<std::vector<std::string>> drawn_names_;
  std::unique_ptr<OutputFolder> folder_;
  fs::path video_name_;
  std::optional<OutputFolder::Draft> video_draft_;
  std::unique_ptr<VideoCopy> video_;
};

}  // namespace yoke
