#include "report/scoring_report.h"

#include "report/reporter.h"

namespace yoke {

ScoringReport scoring_report(const ScoringOptions& options) {
  const bool draws = !options.skips_plots;
  const auto write = [options, draws](OutputFolder& folder, const Task& task, const ScoringSummary& summary,
                                      const Split& examples, const EvalResult& result) {
    const std::string status =
        fmt::format("{} on the {} split of {}, at {} pixels.", options.predictor.weights[0].string(),
                    options.split, options.data.string(), summary.image_size);
    Reporter(folder, task, summary.names, examples, draws).finish(status, "", result);
  };
  return {Reporter::file_names(draws, false), draws ? Reporter::memory_needed : 0, write};
}

}  // namespace yoke
