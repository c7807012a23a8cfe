#include "train/detect/detection.h"

#include <opencv2/imgcodecs.hpp>

#include <algorithm>
#include <future>
#include <set>

#include "engine/io/console.h"
#include "train/detect/frames.h"
#include "train/detect/label_files.h"
#include "train/interruption.h"
#include "train/report/pictures.h"

namespace yoke {
namespace {

using Frames = std::vector<Frame>;

void save_image(const fs::path& path, const cv::Mat& image) {
  ensure(cv::imwrite(path, image), "cannot write {}", path.string());
}

/// A class name as one folder's name.
std::string folder_name(const std::string& name) {
  std::string safe = shortened(name, 60);
  std::ranges::replace_if(
      safe, [](unsigned char letter) { return letter == '/' || letter == '\\' || letter < ' '; }, '_');
  return safe.find_first_not_of('.') == std::string::npos ? "_" + safe : safe;
}

/// Such as "2 person, 1 bus".
std::string describe(const std::vector<Detection>& detections, const std::vector<std::string>& names) {
  std::map<int, int> counts;
  for (const Detection& detection : detections) ++counts[detection.class_id];
  std::string text;
  for (const auto& [id, count] : counts)
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", count, names[id]);
  return text.empty() ? "nothing" : text;
}

std::vector<std::string> class_names(const DetectOptions& options, const Predictor& predictor) {
  const std::vector<std::string>& own = predictor.names();
  for (const int id : options.predictor.nms.classes) {
    require(id < std::ssize(own), "--classes: the weights have classes 0 to {}, and not {}", own.size() - 1,
            id);
  }
  if (options.data.empty()) return own;
  std::vector<std::string> names = DatasetFile(options.data).names();
  require(names.size() == own.size(), "--data: {} has {} classes, but the weights have {}",
          options.data.string(), names.size(), own.size());
  return names;
}

fs::path make_folder(const DetectOptions& options, const std::vector<Source>& sources) {
  if (options.skips_pictures && !options.saves_labels && !options.saves_crops) return {};
  fs::path folder = options.location.create();
  std::set<fs::path> origins;
  for (const Source& source : sources) {
    if (source.is_file()) origins.insert(fs::absolute(source.path).parent_path());
  }
  std::error_code error;
  require(
      options.skips_pictures ||
          std::ranges::none_of(origins, [&](const fs::path& one) { return equivalent(one, folder, error); }),
      "the pictures in {} would replace their sources; use another --name, or --nosave", folder.string());
  if (options.saves_labels) create_directories(folder / "labels");
  return folder;
}

/// What becomes of frames after the network.
struct Finisher {
  const DetectOptions& options;
  const Predictor& predictor;
  const std::function<void(const FrameResult&)>& use;
  std::vector<std::string> names;
  std::shared_future<std::vector<std::string>> drawn_names;
  DetectSummary summary;
  Stopwatch since_said = {};

  void save_crops(const Frame& frame, const std::string& stem) const {
    std::map<std::string, int> counts;
    for (const auto& [box, score, class_id] : frame.detections) {
      // Upstream's margin.
      const cv::Point2f margin(0.01F * (box.right - box.left) + 5, 0.01F * (box.bottom - box.top) + 5);
      const cv::Rect area(cv::Point2f(box.left, box.top) - margin,
                          cv::Point2f(box.right, box.bottom) + margin);
      const fs::path folder = summary.folder / "crops" / folder_name(names[class_id]);
      create_directories(folder);
      save_image(folder / fmt::format("{}_{}.jpg", stem, ++counts[folder]),
                 frame.image(area & cv::Rect({}, frame.image.size())));
    }
  }

  void save(Frame& frame) const {
    const Source& source = *frame.source;
    const std::string stem = frame.video ? fmt::format("{}_{}", source.stem, frame.number) : source.stem;
    if (options.saves_labels) {
      save_labels(summary.folder / "labels" / (stem + ".txt"), frame.detections, frame.image.cols,
                  frame.image.rows, options.saves_scores);
    }
    if (options.saves_crops) save_crops(frame, stem);
    if (options.skips_pictures) return;
    draw_boxes(frame.image, frame.detections, 1, drawn_names.get(), options.style);
    if (frame.video) return;
    const std::string name = stem + fs::path(source.path).extension().string();
    const bool keeps_format = cv::haveImageWriter(name) && !name.ends_with(".pgm");
    save_image(summary.folder / (keeps_format ? name : stem + ".jpg"), frame.image);
  }

  void report(const Frame& frame) {
    const Source& source = *frame.source;
    if (!frame.fault.empty()) {
      summary.skipped.push_back(source.name());
      return say("Warning: {}; it is skipped", frame.fault);
    }
    ++summary.frames;
    use({source, frame.number, frame.detections, names});
    if (!frame.video) return say("{}: {}", source.name(), describe(frame.detections, names));
    if (frame.number == 1 || since_said.seconds() > 1) {
      say("{}, frame {}: {}", source.name(), frame.number, describe(frame.detections, names));
      since_said = {};
    }
    if (options.skips_pictures) return;
    const fs::path copy = summary.folder / (source.stem + ".mp4");
    ensure(frame.number > 1 ||
               frame.video->start_copy(fs::absolute(copy), frame.image.size(), options.video_stride),
           "cannot write {}", copy.string());
    frame.video->write(frame.image);
  }

  void finish(Frames& frames, const ThreadPool& workers) {
    workers.run(std::ssize(frames), [&](int64_t index, int /*thread*/) {
      Frame& frame = frames[index];
      if (!frame.fault.empty()) return;
      frame.detections = predictor.suppress(frame.candidates);
      frame.place_detections();
      save(frame);
    });
    for (const Frame& frame : frames) report(frame);
  }
};

}  // namespace

DetectSummary detect(const DetectOptions& options, Device& device,
                     const std::function<void(const FrameResult&)>& use) {
  // The work is already parallel by frame.
  cv::setNumThreads(0);
  const std::vector<Source> sources = find_sources(options.sources);
  Predictor predictor(options.predictor, device);
  const std::vector<std::string> names = class_names(options, predictor);
  const auto [width, height] =
      options.image_size.value_or(ImageSize{predictor.image_size(), predictor.image_size()});
  const int rows = predictor.usable_size(height);
  FrameReader reader(sources, {width == height ? rows : predictor.usable_size(width), rows},
                     predictor.size_step(), options.video_stride);
  // Fonts load while the first image runs.
  auto drawn_names =
      std::async(options.skips_pictures ? std::launch::deferred : std::launch::async, drawable_names, names);
  Finisher finisher{options, predictor, use, names, drawn_names.share(), {make_folder(options, sources)}};

  const ThreadPool workers(std::max(options.workers, 1));
  catch_interruptions();
  std::future<void> finishing;
  for (Frames frames = reader.next(workers); !frames.empty();) {
    auto reading =
        std::async(std::launch::async, [&] { return was_interrupted() ? Frames() : reader.next(workers); });
    for (Frame& frame : frames) {
      const BatchShape shape{1, frame.input.rows, frame.input.cols};
      if (frame.fault.empty())
        frame.candidates = predictor.predict(shape, {frame.input.data, shape.bytes()})[0];
    }
    if (finishing.valid()) finishing.get();
    finishing = std::async(std::launch::async,
                           [&, done = std::move(frames)]() mutable { finisher.finish(done, workers); });
    frames = reading.get();
  }
  if (finishing.valid()) finishing.get();
  require(finisher.summary.frames > 0, "--source: {} could not be read",
          sources.size() == 1 ? sources[0].name() : "every one of its files");
  // A stream has no other end.
  ensure(!was_interrupted() || !sources.back().is_file(), "interrupted after {} frames",
         finisher.summary.frames);
  return finisher.summary;
}

}  // namespace yoke
