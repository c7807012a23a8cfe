// The part of `yoke check` that looks at augmented samples.
#pragma once

#include "api/json_report.h"
#include "data/loader.h"
#include "train/job.h"

namespace yoke {

/// Loads at least `count` samples as training would. Logs their boxes and colours, and the loader's speed.
JsonReport measure_samples(const Split& training, const Job& job, const ThreadPool& workers, int count);

/// Calls `use` with the first batch that training would see.
void with_first_batch(const Split& training, const Job& job, const ThreadPool& workers,
                      const std::function<void(const Batch&)>& use);

}  // namespace yoke
