#pragma once

#include "api/json_report.h"
#include "data/dataset_file.h"

namespace yoke {

/// For `yoke check`: says what each source gives and what it leaves unlabelled, and counts the objects that
/// are neither object nor background. It says and adds nothing for a dataset that has none of those.
void report_sources(const DatasetFile& dataset, const Split& training, const Split& validation,
                    JsonReport& result);

}  // namespace yoke
