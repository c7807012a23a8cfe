// Reads a dataset from the disk.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "data/dataset_file.h"
#include "engine/threads.h"

namespace yoke {

/// Checks every image and reads every label of "train", "val" or "test". What is skipped is named in
/// `warnings`. A split is refused if too many of its images are skipped, or if it is left without boxes and
/// is not "test", whose labels are often withheld. A label that lacks what is `wanted` refuses it too.
Split scan_split(const DatasetFile& dataset, const std::string& split, const ThreadPool& threads,
                 std::vector<std::string>& warnings, LabelKind wanted = LabelKind::box);

/// How many of `most` threads can check large photos at once within a --memory-limit.
int scan_threads(std::optional<size_t> memory_limit, int most);

}  // namespace yoke
