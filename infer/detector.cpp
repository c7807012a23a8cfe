#include "infer/detector.h"

#include <algorithm>

#include "data/dataset_file.h"
#include "infer/class_names.h"
#include "infer/memory.h"
#include "infer/tiled_prediction.h"

namespace yoke {
namespace {

std::vector<std::string> class_names(const DetectOptions& options, const Predictor& predictor) {
  const std::vector<std::string>& own = predictor.names();
  if (options.data.empty()) return own;
  std::vector<std::string> names = DatasetFile(options.data).names();
  require(names.size() == own.size(), "--data: {} has {} classes, but the weights have {}",
          options.data.string(), names.size(), own.size());
  // A name that has moved could mean that the file numbers the classes differently, or that it corrects them.
  const ClassMatch match(own, names);
  for (int id = 0; id < std::ssize(own); ++id) {
    require(
        match.ids[id] == id || match.ids[id] < 0,
        "--data: {:?} is class {} in {}, but class {} in the weights; leave --data out to keep their names",
        own[id], match.ids[id], options.data.string(), id);
  }
  return names;
}

/// For `Predictor::renumber`: these classes keep their numbers, and the others are dropped.
std::vector<int> only_classes(const std::vector<int>& kept, size_t count) {
  return kept_ids(static_cast<int>(count), {.classes = kept});
}

}  // namespace

Detector::Detector(const DetectOptions& options, std::vector<Source> sources, Predictor& predictor,
                   FrameWriter* writer)
    : options_(options),
      sources_(std::move(sources)),
      predictor_(predictor),
      writer_(writer),
      names_(class_names(options, predictor)),
      tiling_(predictor.tiling(options.image_size)),
      limit_(predictor.input_limit(options.image_size)),
      reader_(sources_, {.limit = limit_,
                         .size_step = options.fills_size ? std::max(limit_.width, limit_.height)
                                                         : predictor.size_step(),
                         .video_stride = options.video_stride,
                         .pixel_range = predictor.pixel_range(),
                         .keeps_images = writer != nullptr && writer->needs_images(),
                         .framing = predictor.protocol().framing(predictor.task().framing()),
                         .keeps_originals = options.keeps_originals,
                         .channel_ranges = predictor.channel_ranges(),
                         .tile_size = tiling_.size}),
      workers_(std::max(options.workers, 1)),
      most_frames_(3 * workers_.size()) {
  if (!options.classes.empty())
    predictor.renumber(only_classes(class_numbers(options.classes, names_), names_.size()));
  if (options.tracking) {
    require(predictor.task().locates_objects(),
            "this model classifies whole images, so it has no boxes to track");
    tracker_.emplace(*options.tracking, sources_);
  }
  if (predictor.limits_host())
    most_frames_ =
        frames_that_fit(sources_, predictor.input_shape(1, limit_), writer, most_frames_, predictor, tiling_);
  if (tiling_)
    say("Predicting in {}{}.", tiling_.describe(),
        options.predictor.tile ? "" : ", as the weights were trained");
  if (writer != nullptr) writer->start(sources_, predictor.task(), names_);
}

Frames Detector::read() {
  return reader_.next(group_size(), workers_);
}

void Detector::run_batch(std::span<Frame> frames) {
  const Stopwatch clock;
  cv::Mat pixels = frames[0].input;
  const BatchShape shape = predictor_.input_shape(static_cast<int>(frames.size()), pixels.size());
  for (const Frame& frame : frames.subspan(1)) pixels.push_back(frame.input);
  std::vector<Candidates> found = predictor_.run(shape, {pixels.data, shape.bytes()});
  for (size_t i = 0; i < frames.size(); ++i) {
    frames[i].candidates = std::move(found[i]);
    frames[i].seconds.network = clock.seconds() / shape.images;
  }
}

bool Detector::fills_memory(const Frames& frames) {
  constexpr int64_t most_pixels = 1 << 26;
  return std::ranges::any_of(frames, [](const Frame& frame) {
    return frame.tile_size > 0 && frame.letterbox.image_size().area() > most_pixels;
  });
}

void Detector::run_tiles(Frame& frame) {
  const Stopwatch clock;
  frame.detections = predict_in_tiles(predictor_, frame.input, ChannelOrder::bgr, tiling_, workers_);
  frame.input.release();
  frame.seconds.network = clock.seconds();
}

void Detector::suggest_tiles(const Frame& frame) {
  constexpr int least_side = 2000;
  constexpr double least_shrinking = 4;
  const cv::Size size = frame.letterbox.image_size();
  const double shrinking = std::max(1.0 * size.width / limit_.width, 1.0 * size.height / limit_.height);
  if (tiling_ || options_.predictor.tile || !predictor_.task().locates_objects() ||
      shrinking < least_shrinking || std::max(size.width, size.height) < least_side ||
      std::exchange(has_suggested_tiles_, true))
    return;
  say("This {}x{} image is shrunk {:.0f} times, so an object of {:.0f} pixels has only 8 left. To find small "
      "objects, add --tile {}.",
      size.width, size.height, shrinking, 8 * shrinking, std::max(limit_.width, limit_.height));
}

void Detector::run(Frames& frames) {
  if (tiling_) {
    for (Frame& frame : frames) {
      if (frame.fault.empty()) run_tiles(frame);
    }
    return;
  }
  // One image at a time keeps its maps in a CPU's cache. A GPU needs several to be busy, unless it would wait
  // for them to be decoded anyway.
  const auto is_batched = [&](const Frame& frame) {
    return !predictor_.device().is_host() && !frame.source->pixels.empty() && frame.fault.empty();
  };
  for (auto first = frames.begin(); first != frames.end();) {
    const auto end = std::find_if_not(first + 1, frames.end(), [&](const Frame& frame) {
      return is_batched(*first) && is_batched(frame) && frame.input.size() == first->input.size();
    });
    if (first->fault.empty()) run_batch({first, end});
    first = end;
  }
}

void Detector::report(const Frame& frame, const std::function<void(const FrameResult&)>& use) {
  const Source& source = *frame.source;
  if (!frame.fault.empty() && frame.number > 0) {
    summary_.cut_off.emplace_back(source.name(), frame.number);
    return say("Warning: {}", frame.fault);
  }
  if (!frame.fault.empty()) {
    summary_.skipped.push_back(source.name());
    return say("Warning: {}; it is skipped", frame.fault);
  }
  if (!frame.warning.empty() && frame.number <= 1) say("Warning: {}", frame.warning);
  suggest_tiles(frame);
  ++summary_.frames;
  const Task& task = predictor_.task();
  use({source, frame.number, frame.detections, names_, task});
  if (writer_ != nullptr && tracker_) writer_->add_to_tracks(frame);
  if (!frame.video) return say("{}: {}", source.name(), task.summary(frame.detections, names_));
  if (frame.number == 1 || since_said_.seconds() > 1) {
    say("{}, frame {}: {}", source.name(), frame.number, task.summary(frame.detections, names_));
    since_said_ = {};
  }
  if (writer_ != nullptr) writer_->add_to_video(frame, options_.video_stride);
}

void Detector::finish(Frames& frames, const std::function<void(const FrameResult&)>& use) {
  const auto in_parallel = [&](const std::function<void(Frame&)>& work) {
    workers_.run(std::ssize(frames), [&](int64_t index, int /*thread*/) {
      if (frames[index].fault.empty()) work(frames[index]);
    });
  };
  in_parallel([&](Frame& frame) {
    if (tiling_) return;
    const Stopwatch clock;
    frame.detections = predictor_.postprocess(frame.candidates, frame.letterbox);
    frame.seconds.output = clock.seconds();
  });
  for (Frame& frame : frames) {
    if (tracker_) tracker_->update(frame);
  }
  if (writer_ != nullptr) in_parallel([&](Frame& frame) { writer_->save(frame); });
  for (const Frame& frame : frames) report(frame, use);
}

DetectSummary Detector::close() {
  if (writer_ != nullptr) summary_.folder = writer_->finish();
  return summary_;
}

}  // namespace yoke
