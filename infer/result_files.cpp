#include "infer/result_files.h"

#include <opencv2/imgcodecs.hpp>

#include <algorithm>
#include <map>

#include "engine/session_context.h"
#include "infer/containers.h"
#include "infer/label_files.h"
#include "report/pictures.h"

namespace yoke {
namespace {

/// A class name as one folder's name.
std::string folder_name(const std::string& name) {
  std::string safe = shortened(name, 60);
  std::ranges::replace_if(
      safe, [](unsigned char letter) { return letter == '/' || letter == '\\' || letter < ' '; }, '_');
  return safe.find_first_not_of('.') == std::string::npos ? "_" + safe : safe;
}

/// Of the source's copy with its boxes.
std::string picture_name(const Source& source) {
  if (source.kind != Source::Kind::image) return source.stem + ".mp4";
  const std::string name = source.stem + fs::path(source.path).extension().string();
  return cv::haveImageWriter(name) && !name.ends_with(".pgm") ? name : source.stem + ".jpg";
}

}  // namespace

// Fonts load while the first image runs.
ResultFiles::ResultFiles(const DetectOptions& options, const std::vector<Source>& sources,
                         const std::vector<std::string>& names)
    : options_(options),
      names_(names),
      drawn_names_(async_in_session(options.skips_pictures ? std::launch::deferred : std::launch::async,
                                    drawable_names, names)),
      folder_(options.location.open()) {
  if (!options.location.reuse) return;
  for (const Source& source : sources) {
    if (source.is_file()) folder_->protect(source.path);
  }
  for (const Source& source : sources) {
    if (options.saves_labels)
      folder_->require_free(label_file_name(source.stem + (source.kind == Source::Kind::image ? "" : "_1")));
    if (!options.skips_pictures) folder_->require_free(picture_name(source));
  }
}

// OpenCV does not check the writes of most formats, so it only encodes.
void ResultFiles::save_image(const fs::path& name, const cv::Mat& image) const {
  std::vector<uint8_t> bytes;
  // Growing would hold the bytes twice. Room that is never used costs nothing.
  bytes.reserve(image.total() * 4 + 4096);
  ensure(cv::imencode(name.extension(), image, bytes), "cannot encode {}", (folder() / name).string());
  folder_->write(name, {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

void ResultFiles::save_crops(const Frame& frame, const std::string& stem) const {
  std::map<std::string, int> counts;
  for (const auto& [box, score, class_id] : frame.detections) {
    // Upstream's margin.
    const cv::Point2f margin(0.01F * (box.right - box.left) + 5, 0.01F * (box.bottom - box.top) + 5);
    const cv::Rect area(cv::Point2f(box.left, box.top) - margin, cv::Point2f(box.right, box.bottom) + margin);
    const std::string kind = folder_name(names_[class_id]);
    save_image(fmt::format("crops/{}/{}_{}.jpg", kind, stem, ++counts[kind]),
               frame.image(area & cv::Rect({}, frame.image.size())));
  }
}

void ResultFiles::save(Frame& frame) const {
  const Source& source = *frame.source;
  const std::string stem = frame.video ? fmt::format("{}_{}", source.stem, frame.number) : source.stem;
  if (options_.saves_labels)
    save_labels(*folder_, stem, frame.detections, frame.size.width, frame.size.height, options_.saves_scores);
  if (options_.saves_crops) save_crops(frame, stem);
  if (options_.skips_pictures) return;
  draw_boxes(frame.image, frame.detections, 1, drawn_names_.get(), options_.style);
  if (!frame.video) save_image(picture_name(source), frame.image);
}

void ResultFiles::add_to_video(const Frame& frame) {
  if (options_.skips_pictures) return;
  if (frame.number == 1) {
    finish_video();
    video_name_ = picture_name(*frame.source);
    video_draft_.emplace(folder_->draft(video_name_));
    video_ = frame.video->start_copy(fs::absolute(video_draft_->path()), frame.size, options_.video_stride);
    ensure(video_ != nullptr, "cannot write {}", (folder() / video_name_).string());
  }
  video_->write(frame.image);
}

void ResultFiles::finish_video() {
  if (!video_draft_) return;
  video_.reset();
  ensure(!is_cut_off(video_draft_->path()), "cannot write all of {}; the disk may be full",
         (folder() / video_name_).string());
  video_draft_->commit();
  video_draft_.reset();
}

}  // namespace yoke
