#include "infer/detection.h"

#include "infer/background_thread.h"
#include "infer/detector.h"

namespace yoke {
namespace {

/// A pipeline of three stages: one group of frames is read and another is postprocessed while the network
/// runs a third. Without the memory for that, the stages take turns.
void run_frames(Detector& detector, const std::function<void(const FrameResult&)>& use,
                const Session& session) {
  const auto read = [&] { return session.stop_requested() ? Frames() : detector.read(); };
  if (!detector.can_overlap()) {
    for (Frames frames = read(); !frames.empty(); frames = read()) {
      detector.run(frames);
      detector.finish(frames, use);
      frames.clear();
    }
    return;
  }
  BackgroundThread reader;
  BackgroundThread finisher;
  std::future<void> finishing;
  for (Frames frames = read(); !frames.empty();) {
    if (Detector::fills_memory(frames)) {
      if (finishing.valid()) finishing.get();
      detector.run(frames);
      detector.finish(frames, use);
      frames.clear();
      frames = read();
      continue;
    }
    std::future<Frames> reading = reader.start(read);
    detector.run(frames);
    if (finishing.valid()) finishing.get();
    finishing = finisher.start([&, held = std::move(frames)]() mutable {
      // The task itself lives as long as its future, and the frames need not.
      Frames done = std::move(held);
      detector.finish(done, use);
    });
    frames = reading.get();
  }
  if (finishing.valid()) finishing.get();
}

}  // namespace

DetectSummary detect(const DetectOptions& options, Session& session,
                     const std::function<void(const FrameResult&)>& use, FrameWriter* writer) {
  std::vector<Source> sources = find_sources(options.sources);
  if (options.tracking) put_frames_in_order(sources);
  Predictor predictor(options.predictor, session.device());
  Detector detector(options, sources, predictor, writer);
  session.begin_stoppable_work();
  run_frames(detector, use, session);
  DetectSummary summary = detector.close();
  require(summary.frames > 0 || session.stop_requested(), "--source: {} could not be read",
          sources.size() == 1 ? sources[0].name() : "every one of its files");
  // An interrupt is the normal end of a stream, and an error only for files.
  ensure(!session.stop_requested() || !sources.back().is_file(), "interrupted after {} frames",
         summary.frames);
  return summary;
}

}  // namespace yoke
