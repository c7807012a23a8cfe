#include "api/detection.h"

#include "api/precision.h"
#include "engine/io/log.h"

namespace yoke {

DetectSummary run_detection(const DetectOptions& options, const ResultFiles::Options& files, Session& session,
                            const std::function<void(const FrameResult&)>& use) {
  const SessionScope scope(session.context());
  const Stopwatch stopwatch;
  DetectOptions checked = options;
  checked.predictor = with_checked_precision(options.predictor, session.device());
  const std::unique_ptr<ResultFiles> writer = ResultFiles::if_any(files);
  const auto take = [&](const FrameResult& result) {
    if (writer) writer->add_to_table(result);
    use(result);
  };
  DetectSummary summary = detect(checked, session, take, writer.get());
  std::string line =
      fmt::format("{} image{} in {:.2f} s on {}", summary.frames, summary.frames == 1 ? "" : "s",
                  stopwatch.seconds(), session.device().name());
  if (!summary.skipped.empty()) line += fmt::format("; {} could not be read", summary.skipped.size());
  if (!summary.cut_off.empty()) line += fmt::format("; {} of the videos ended early", summary.cut_off.size());
  line += ".";
  if (!summary.folder.empty()) line += " Results: " + summary.folder.string();
  say_line(line);
  return summary;
}

}  // namespace yoke
