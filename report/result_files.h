#pragma once

#include <fstream>
#include <future>
#include <optional>

#include "infer/detection.h"
#include "infer/run_folder.h"
#include "infer/video.h"
#include "report/box_style.h"
#include "report/track_files.h"

namespace yoke {

/// The pictures, videos, label files, crops and table of `detect`. Each is whole or absent.
class ResultFiles : public FrameWriter {
 public:
  struct Options {
    RunLocation location{"runs/detect"};
    bool skips_pictures = false, saves_labels = false, saves_scores = false, saves_crops = false;
    /// Each annotated frame of a video, as an image; and predictions.csv.
    bool saves_frames = false, saves_table = false;
    /// Whether a label file has the corners of each box, instead of the task's own values.
    bool saves_corners = false;
    /// Leaves out the boxes and their captions, but not masks or keypoints.
    bool hides_boxes = false;
    BoxStyle style;
    /// The files of MOTChallenge, for frames that are tracked.
    bool saves_tracks = false;
  };

  /// Null if the options ask for no file.
  static std::unique_ptr<ResultFiles> if_any(const Options& options);
  explicit ResultFiles(Options options) : options_(std::move(options)) {}

  bool needs_images() const override { return !options_.skips_pictures || options_.saves_crops; }
  size_t drawing_bytes() const override;
  /// Refuses, before anything is written, if a result would replace a source or a file that is not yoke's.
  void start(const std::vector<Source>& sources, const Task& task,
             const std::vector<std::string>& names) override;
  void save(Frame& frame) const override;
  void add_to_video(const Frame& frame, int video_stride) override;
  void add_to_tracks(const Frame& frame) override;
  fs::path finish() override;
  /// Call it for each image and frame, in order.
  void add_to_table(const FrameResult& result);
  /// From `start` on.
  const fs::path& folder() const { return folder_->path(); }

 private:
  void require_free_names(const std::vector<Source>& sources);
  void finish_video();
  void draw(Frame& frame) const;
  void save_image(const fs::path& name, const cv::Mat& image) const;
  void save_crops(const Frame& frame, const std::string& stem) const;

  Options options_;
  const Task* task_ = nullptr;
  std::vector<std::string> names_;
  std::shared_future<std::vector<std::string>> drawn_names_;
  std::unique_ptr<OutputFolder> folder_;
  fs::path video_name_;
  std::optional<OutputFolder::Draft> video_draft_;
  std::unique_ptr<VideoCopy> video_;
  std::optional<OutputFolder::Draft> table_draft_;
  std::ofstream table_;
  std::optional<TrackFiles> tracks_;
};

}  // namespace yoke
