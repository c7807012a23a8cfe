#include <algorithm>

#include "api/yolo/loaded_model.h"
#include "infer/background_thread.h"
#include "infer/detector.h"

namespace yoke::api {
namespace {

/// How long `next` waits for a frame before it lets the caller look for an interrupt.
constexpr std::chrono::milliseconds longest_wait_for_frames{100};

Keywords prediction_keywords(const LoadedModel& model, const std::string& mode, const Arguments& arguments) {
  Keywords keywords = model.keywords_for(mode, arguments);
  require(keywords.find("source") == nullptr, "source: give it as the input, and not as a keyword");
  // The flags require a source, though the inputs take its place.
  keywords.add({"source", {"inputs"}});
  if (keywords.text("save").empty()) keywords.add({"save", {"False"}});
  return keywords;
}

}  // namespace

class ResultStream::Implementation {
 public:
  Implementation(std::shared_ptr<LoadedModel> model, const Monitor& monitor)
      : model_(std::move(model)), context_(logger_of(monitor)) {}

  ~Implementation() {
    reader_.reset();
    detector_.reset();
    writer_.reset();
    if (kit_) model_->give_back(std::move(kit_));
  }

  /// Every public function works through this.
  template <class Work>
  auto call(const Work& work) {
    const SessionScope scope(&context_);
    return with_public_errors(work);
  }

  void open(const std::string& mode, const std::vector<Input>& inputs, const Arguments& arguments) {
    const Keywords keywords = prediction_keywords(*model_, mode, arguments);
    std::vector<Source> sources = sources_of(inputs, mode == "track");
    kit_ = model_->take_kit(keywords);
    if (sources.empty()) return;
    kit_->flags.options.keeps_originals = true;
    if (auto& tracking = kit_->flags.options.tracking) tracking->tracker = model_->tracker_for(*tracking);
    writer_ = ResultFiles::if_any(files_for(sources, keywords));
    detector_.emplace(kit_->flags.options, std::move(sources), *kit_->predictor, writer_.get());
    if (gains_by_reading_ahead()) reader_.emplace();
    if (!writer_) return;
    folder_ = writer_->folder();
    kit_->flags.files.location = {fs::absolute(folder_), "", true};
  }

  bool is_done() const { return !detector_; }
  const fs::path& folder() const { return folder_; }

  std::vector<Result> next() {
    if (!detector_) return {};
    if (!reading_.valid() && reader_) start_reading();
    if (reading_.valid() && reading_.wait_for(longest_wait_for_frames) == std::future_status::timeout)
      return {};
    Frames frames = reading_.valid() ? reading_.get() : detector_->read();
    if (frames.empty()) return finish(), std::vector<Result>();
    if (reader_ && detector_->can_overlap() && !Detector::fills_memory(frames)) start_reading();
    std::vector<Result> results = results_of(frames);
    if (!reader_ && frames.back().source == &detector_->sources().back()) finish();
    return results;
  }

  DetectSummary close() {
    if (!detector_) return {};
    reader_.reset();
    reading_ = {};
    const DetectSummary summary = detector_->close();
    detector_.reset();
    writer_.reset();
    model_->give_back(std::move(kit_));
    if (!folder_.empty()) say("Results: {}", folder_.string());
    return summary;
  }

 private:
  struct Origin {
    size_t input;
    /// Whether the input is this very file, and not a folder or a list that has it.
    bool is_named;
  };

  std::vector<Source> sources_of(const std::vector<Input>& inputs, bool are_frames) {
    std::vector<Source> sources;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto& [path, image] = inputs[i];
      require(path.find('\0') == std::string::npos, "source: the path has a null character");
      if (image) {
        sources.push_back({path.empty() ? fmt::format("image{}.jpg", i) : path, Source::Kind::image, "",
                           bgr_pixels(*image)});
      } else {
        add_sources(path, sources);
        if (are_frames) put_frames_in_order(std::span(sources).subspan(origins_.size()));
      }
      origins_.resize(sources.size(), {i, image || sources.back().path == path});
    }
    give_distinct_stems(sources);
    return sources;
  }

  /// An array that is tracked with `persist` is one frame of many, so its MOT file would replace the last's.
  ResultFiles::Options files_for(const std::vector<Source>& sources, const Keywords& keywords) const {
    ResultFiles::Options files = kit_->flags.files;
    const auto& tracking = kit_->flags.options.tracking;
    if (!tracking || !tracking->persists || sources.front().pixels.empty()) return files;
    require(keywords.text("save_mot") != "True",
            "save_mot: with persist=True, each call has only a part of the sequence; track a video, a folder "
            "or a list of all frames without it");
    files.saves_tracks = false;
    return files;
  }

  const Origin& origin_of(const Frame& frame) const {
    return origins_[frame.source - detector_->sources().data()];
  }

  /// Images in memory have no decoding to hide, and a single group has nothing to hide it behind.
  bool gains_by_reading_ahead() const {
    const std::vector<Source>& sources = detector_->sources();
    const bool is_long = std::ssize(sources) > detector_->group_size();
    return std::ranges::any_of(sources, [&](const Source& source) {
      return source.kind != Source::Kind::image || (is_long && source.pixels.empty());
    });
  }

  void start_reading() {
    reading_ = reader_->start([this] { return detector_->read(); });
  }

  std::vector<Result> results_of(Frames& frames) {
    // The caller pairs the results with the files that it named, so none of those may be skipped.
    for (const Frame& frame : frames)
      require(frame.fault.empty() || frame.number > 0 || !origin_of(frame).is_named, "{}", frame.fault);
    kit_->device->make_current();
    detector_->run(frames);
    detector_->finish(frames, [&](const FrameResult& result) {
      if (writer_) writer_->add_to_table(result);
    });
    std::vector<Result> results;
    for (const Frame& frame : frames) {
      if (!frame.fault.empty()) continue;
      results.push_back({.path = frame.source->name(),
                         .frame = frame.number,
                         .image = frame.original.empty() ? Array<uint8_t>() : image_array(frame.original),
                         .input = origin_of(frame).input,
                         .objects = model_->layout().objects_of(frame.detections, frame.candidates),
                         .preprocess_seconds = frame.seconds.input,
                         .inference_seconds = frame.seconds.network,
                         .postprocess_seconds = frame.seconds.output});
    }
    return results;
  }

  void finish() {
    const DetectSummary summary = close();
    require(summary.frames > 0, "--source: every one of its files could not be read");
    for (const auto& [path, frames] : summary.cut_off)
      refuse("{} is cut off or damaged after {} frames, so its results are incomplete", path, frames);
  }

  std::shared_ptr<LoadedModel> model_;
  SessionContext context_;
  std::unique_ptr<PredictionKit> kit_;
  std::unique_ptr<ResultFiles> writer_;
  /// Empty when all is done.
  std::optional<Detector> detector_;
  /// For each of the detector's sources.
  std::vector<Origin> origins_;
  fs::path folder_;
  /// The next group of frames.
  std::future<Frames> reading_;
  std::optional<BackgroundThread> reader_;
};

ResultStream::ResultStream(std::unique_ptr<Implementation> implementation)
    : implementation_(std::move(implementation)) {}
ResultStream::ResultStream(ResultStream&& other) noexcept = default;
ResultStream::~ResultStream() = default;

bool ResultStream::is_done() const {
  return implementation_->is_done();
}

std::vector<Result> ResultStream::next() {
  return implementation_->call([&] { return implementation_->next(); });
}

void ResultStream::close() {
  implementation_->call([&] { implementation_->close(); });
}

const fs::path& ResultStream::folder() const {
  return implementation_->folder();
}

ResultStream Yolo::predict(const std::vector<Input>& inputs, const Arguments& arguments,
                           const Monitor& monitor) const {
  auto stream = std::make_unique<ResultStream::Implementation>(implementation_, monitor);
  stream->call([&] { stream->open("predict", inputs, arguments); });
  return ResultStream(std::move(stream));
}

ResultStream Yolo::track(const std::vector<Input>& inputs, const Arguments& arguments,
                         const Monitor& monitor) const {
  auto stream = std::make_unique<ResultStream::Implementation>(implementation_, monitor);
  stream->call([&] { stream->open("track", inputs, arguments); });
  return ResultStream(std::move(stream));
}

}  // namespace yoke::api
