// Tables of one evaluation, for a spreadsheet or a script.
#pragma once

#include "data/dataset.h"
#include "engine/io/output_folder.h"
#include "tasks/eval_result.h"
#include "tasks/result_format.h"

namespace yoke {

/// Relative to the working folder if it lies within that, so that a table still holds when a project moves.
std::string shown_path(const fs::path& image, const fs::path& working_folder);

/// thresholds.csv: the confidence with the best F1, for all classes together and for each. A model that finds
/// nothing has none.
void write_threshold_table(OutputFolder& folder, const Metrics& metrics,
                           const std::vector<std::string>& names);

/// errors.csv: a row for each image that was scored, beginning with those that have the most mistakes.
void write_error_table(OutputFolder& folder, const ResultFormat& format, const Split& examples,
                       const EvalResult& result, const std::vector<std::string>& names);

}  // namespace yoke
