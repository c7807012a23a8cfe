#include "report/result_files.h"

#include <algorithm>
#include <map>
#include <set>

#include "data/codecs/encoding.h"
#include "engine/session_context.h"
#include "infer/containers.h"
#include "infer/frames.h"
#include "infer/label_files.h"
#include "report/crops.h"
#include "report/csv_cell.h"
#include "report/partial_canvas.h"
#include "report/report_writer.h"

namespace yoke {
namespace {

constexpr auto prediction_table = "predictions.csv";

/// YOLOv5's --save-format 1: left, top, right and bottom, in fractions of the image.
struct CornerFormat : ResultFormat {
  const ResultFormat& own;

  explicit CornerFormat(const ResultFormat& task) : own(task) {}
  std::vector<double> label_values(const Instances& objects, size_t index, ImageSides image) const override {
    const BoundingBox box = own.geometry(objects, index).box;
    return {box.left / image.width, box.top / image.height, box.right / image.width,
            box.bottom / image.height};
  }
};

std::string frame_picture_name(const Source& source, int64_t frame) {
  return fmt::format("{0}_frames/{0}_{1}.jpg", source.stem, frame);
}

/// Of the source's copy with its boxes.
std::string picture_name(const Source& source) {
  if (source.kind != Source::Kind::image) return source.stem + ".mp4";
  const std::string name = source.stem + fs::path(source.path).extension().string();
  return can_encode_image(name) ? name : source.stem + ".jpg";
}

}  // namespace

std::unique_ptr<ResultFiles> ResultFiles::if_any(const Options& options) {
  const bool saves_any = !options.skips_pictures || options.saves_crops || options.saves_labels ||
                         options.saves_table || options.saves_tracks;
  return saves_any ? std::make_unique<ResultFiles>(options) : nullptr;
}

size_t ResultFiles::drawing_bytes() const {
  return options_.skips_pictures ? 0 : ReportWriter::memory_needed;
}

void ResultFiles::start(const std::vector<Source>& sources, const Task& task,
                        const std::vector<std::string>& names) {
  require(!options_.saves_crops || task.locates_objects(),
          "--save-crop: this model classifies whole images, so it has no boxes to crop");
  require(!options_.saves_corners || task.locates_objects(),
          "--save-format: this model classifies whole images, so it has no boxes to save");
  task_ = &task;
  names_ = names;
  // Fonts load while the first image runs.
  drawn_names_ = async_in_session(options_.skips_pictures ? std::launch::deferred : std::launch::async,
                                  drawable_names, names);
  folder_ = options_.location.open();
  if (options_.location.reuse) require_free_names(sources);
  if (options_.saves_tracks) tracks_.emplace(*folder_);
  if (!options_.saves_table) return;
  table_draft_.emplace(folder_->draft(prediction_table));
  table_.open(table_draft_->path(), std::ios::binary);
  table_ << "Image Name,Prediction,Confidence\n";
}

void ResultFiles::require_free_names(const std::vector<Source>& sources) {
  for (const Source& source : sources) {
    if (source.is_file()) folder_->protect(source.path);
  }
  for (const Source& source : sources) {
    if (options_.saves_labels)
      folder_->require_free(label_file_name(source.stem + (source.kind == Source::Kind::image ? "" : "_1")));
    if (!options_.skips_pictures) folder_->require_free(picture_name(source));
    if (options_.saves_frames && source.kind != Source::Kind::image)
      folder_->require_free(frame_picture_name(source, 1));
  }
  if (!options_.saves_tracks) return;
  const std::vector<std::string> names = sequence_names(sources);
  for (const std::string& name : std::set(names.begin(), names.end()))
    folder_->require_free(TrackFiles::name_for(name));
}

void ResultFiles::save_image(const fs::path& name, const cv::Mat& image) const {
  if (!is_written_in_pieces(name, image.size())) return folder_->write(name, encode_image(name, image));
  OutputFolder::Draft draft = folder_->draft(name);
  write_large_image(draft.path(), image);
  draft.commit();
}

void ResultFiles::save_crops(const Frame& frame, const std::string& stem) const {
  std::map<std::string, int> counts;
  for (size_t i = 0; i < frame.detections.size(); ++i) {
    const std::string kind = crop_folder_name(names_[frame.detections.classes[i]]);
    save_image(fmt::format("crops/{}/{}_{}.jpg", kind, stem, ++counts[kind]),
               crop_of(frame.image, task_->geometry(frame.detections, i)));
  }
}

void ResultFiles::save(Frame& frame) const {
  const Source& source = *frame.source;
  const std::string stem = frame.video ? fmt::format("{}_{}", source.stem, frame.number) : source.stem;
  const cv::Size size = frame.letterbox.image_size();
  if (options_.saves_labels) {
    const CornerFormat corners(*task_);
    const ResultFormat& own = *task_;
    save_labels(*folder_, stem, options_.saves_corners ? corners : own, frame.detections,
                {{size.width, size.height}, options_.saves_scores, names_});
  }
  if (options_.saves_crops) save_crops(frame, stem);
  if (options_.skips_pictures) return;
  draw(frame);
  if (!frame.video) save_image(picture_name(source), frame.image);
  if (frame.video && options_.saves_frames) save_image(frame_picture_name(source, frame.number), frame.image);
}

void ResultFiles::draw(Frame& frame) const {
  BoxStyle style = options_.style;
  // Lines that grew with a huge image would hide the small objects that its tiles show.
  if (style.thickness == 0 && frame.tile_size > 0) style.thickness = std::max(2, frame.tile_size / 400);
  PartialCanvas canvas(frame.image, drawn_names_.get(), style, {.boxes = !options_.hides_boxes});
  task_->draw(frame.detections, canvas);
}

void ResultFiles::add_to_table(const FrameResult& result) {
  if (!options_.saves_table) return;
  const Source& source = result.source;
  // As in the names of the other files, the stem tells apart sources of one name, and frames.
  const std::string name = result.frame > 0 ? fmt::format("{}_{}", source.stem, result.frame)
                                            : source.stem + fs::path(source.path).extension().string();
  const Instances& found = result.detections;
  for (size_t i = 0; i < found.size(); ++i)
    table_ << fmt::format("{},{},{:.2f}\n", csv_cell(name), csv_cell(names_[found.classes[i]]),
                          found.scores[i]);
  ensure(table_.good(), "cannot write {}; the disk may be full", (folder() / prediction_table).string());
}

void ResultFiles::add_to_video(const Frame& frame, int video_stride) {
  if (options_.skips_pictures) return;
  if (frame.number == 1) {
    finish_video();
    video_name_ = picture_name(*frame.source);
    video_draft_.emplace(folder_->draft(video_name_));
    video_ = frame.video->start_copy(fs::absolute(video_draft_->path()), frame.image.size(), video_stride);
    ensure(video_ != nullptr, "cannot write {}", (folder() / video_name_).string());
  }
  video_->write(frame.image);
}

void ResultFiles::add_to_tracks(const Frame& frame) {
  if (tracks_) tracks_->add(frame);
}

fs::path ResultFiles::finish() {
  if (tracks_) tracks_->finish();
  finish_video();
  if (table_draft_) {
    table_.close();
    ensure(table_.good(), "cannot write {}; the disk may be full", (folder() / prediction_table).string());
    table_draft_->commit();
  }
  return folder();
}

void ResultFiles::finish_video() {
  if (!video_draft_) return;
  video_.reset();
  ensure(inspect_container(video_draft_->path()) != ContainerState::cut_off,
         "cannot write all of {}; the disk may be full", (folder() / video_name_).string());
  video_draft_->commit();
  video_draft_.reset();
}

}  // namespace yoke
