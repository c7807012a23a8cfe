#include "infer/detection.h"

#include <algorithm>
#include <future>

#include "data/dataset_file.h"
#include "engine/io/log.h"
#include "infer/class_names.h"
#include "infer/frames.h"
#include "infer/memory.h"

namespace yoke {
namespace {

using Frames = std::vector<Frame>;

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

/// Takes frames from the network: postprocesses them, saves them, and reports them in order.
struct FrameConsumer {
  const Predictor& predictor;
  const std::function<void(const FrameResult&)>& use;
  const std::vector<std::string>& names;
  FrameWriter* writer;
  int video_stride;
  DetectSummary summary = {};
  Stopwatch since_said = {};

  void report(const Frame& frame) {
    const Source& source = *frame.source;
    if (!frame.fault.empty() && frame.number > 0) {
      summary.cut_off.emplace_back(source.name(), frame.number);
      return say("Warning: {}", frame.fault);
    }
    if (!frame.fault.empty()) {
      summary.skipped.push_back(source.name());
      return say("Warning: {}; it is skipped", frame.fault);
    }
    ++summary.frames;
    use({source, frame.number, frame.detections, names, predictor.task()});
    if (!frame.video) return say("{}: {}", source.name(), predictor.task().summary(frame.detections, names));
    if (frame.number == 1 || since_said.seconds() > 1) {
      say("{}, frame {}: {}", source.name(), frame.number, predictor.task().summary(frame.detections, names));
      since_said = {};
    }
    if (writer != nullptr) writer->add_to_video(frame, video_stride);
  }

  void finish(Frames& frames, const ThreadPool& workers) {
    workers.run(std::ssize(frames), [&](int64_t index, int /*thread*/) {
      Frame& frame = frames[index];
      if (!frame.fault.empty()) return;
      frame.detections = predictor.postprocess(frame.candidates, frame.letterbox);
      if (writer != nullptr) writer->save(frame);
    });
    for (const Frame& frame : frames) report(frame);
  }
};

/// A pipeline of three stages: one group of frames is read and another is postprocessed while the network
/// runs a third. If `most_frames` is below three, the stages take turns.
void run_frames(FrameReader& reader, Predictor& predictor, FrameConsumer& consumer, int most_frames,
                const ThreadPool& workers, const Session& session) {
  const bool overlaps = most_frames >= 3;
  const auto read = [&] {
    return session.stop_requested() ? Frames()
                                    : reader.next(overlaps ? most_frames / 3 : most_frames, workers);
  };
  const std::launch policy = overlaps ? std::launch::async : std::launch::deferred;
  std::future<void> finishing;
  for (Frames frames = read(); !frames.empty();) {
    std::future<Frames> reading = async_in_session(policy, read);
    for (Frame& frame : frames) {
      const BatchShape shape{1, frame.input.rows, frame.input.cols};
      if (frame.fault.empty())
        frame.candidates = std::move(predictor.run(shape, {frame.input.data, shape.bytes()})[0]);
    }
    if (finishing.valid()) finishing.get();
    finishing =
        async_in_session(policy, [&, done = std::move(frames)]() mutable { consumer.finish(done, workers); });
    if (!overlaps) finishing.get();
    frames = reading.get();
  }
  if (finishing.valid()) finishing.get();
}

}  // namespace

DetectSummary detect(const DetectOptions& options, Session& session,
                     const std::function<void(const FrameResult&)>& use, FrameWriter* writer) {
  const std::vector<Source> sources = find_sources(options.sources);
  Predictor predictor(options.predictor, session.device());
  const std::vector<std::string> names = class_names(options, predictor);
  if (!options.classes.empty())
    predictor.renumber(only_classes(class_numbers(options.classes, names), names.size()));
  const cv::Size limit = predictor.input_limit(options.image_size);
  FrameReader reader(
      sources, {.limit = limit,
                .size_step = options.fills_size ? std::max(limit.width, limit.height) : predictor.size_step(),
                .video_stride = options.video_stride,
                .pixel_range = predictor.pixel_range(),
                .keeps_images = writer != nullptr && writer->needs_images(),
                .framing = predictor.protocol().framing(predictor.task().framing())});
  const ThreadPool workers(std::max(options.workers, 1));
  int most_frames = 3 * workers.size();
  if (predictor.limits_host())
    most_frames = frames_that_fit(sources, {1, limit.height, limit.width}, writer, most_frames, predictor);
  if (writer != nullptr) writer->start(sources, predictor.task(), names);
  FrameConsumer consumer{predictor, use, names, writer, options.video_stride};

  session.begin_stoppable_work();
  run_frames(reader, predictor, consumer, most_frames, workers, session);
  if (writer != nullptr) consumer.summary.folder = writer->finish();
  require(consumer.summary.frames > 0 || session.stop_requested(), "--source: {} could not be read",
          sources.size() == 1 ? sources[0].name() : "every one of its files");
  // An interrupt is the normal end of a stream, and an error only for files.
  ensure(!session.stop_requested() || !sources.back().is_file(), "interrupted after {} frames",
         consumer.summary.frames);
  return consumer.summary;
}

}  // namespace yoke
