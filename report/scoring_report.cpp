#include "report/scoring_report.h"

#include "report/report_writer.h"
#include "report/score_tables.h"
#include "train/run_files.h"

namespace yoke {

ScoringReport scoring_report(const ScoringOptions& options) {
  const bool draws = !options.skips_plots;
  const auto write = [options, draws](OutputFolder& folder, const Task& task, const ScoringSummary& summary,
                                      const Split& examples, const EvalResult& result) {
    const std::string status =
        fmt::format("{} on the {} split of {}, at {} pixels.", options.predictor.weights[0].string(),
                    options.split, options.data.string(), summary.image_size);
    write_class_table(folder, result.metrics, summary.names);
    write_threshold_table(folder, result.metrics, summary.names);
    write_error_table(folder, task, examples, result, summary.names);
    if (draws) ReportWriter(folder, task, summary.names, examples).write_all(status, {}, result);
  };
  std::vector<std::string> files = evaluation_report_files(draws);
  files.insert(files.end(), {"thresholds.csv", "errors.csv"});
  return {files, draws ? ReportWriter::memory_needed : 0, write};
}

}  // namespace yoke
