// Makes one split of those of a dataset's `sources`.
#pragma once

#include <functional>

#include "data/dataset_file.h"

namespace yoke {

/// A split of one data.yaml, with the class ids of the dataset that it is part of.
struct ScannedPart {
  Split examples;
  /// For each entry of its `ClassMapping`, whether the label files have an object of it.
  std::vector<bool> is_seen{};
};

using ScanPart = std::function<ScannedPart(const DatasetFile& part, const std::string& split)>;

/// "train", "val" or "test" of any dataset. A source without `val` holds out a share of its own `train`, so
/// that its classes are scored too.
Split join_split(const DatasetFile& dataset, const std::string& split, LabelKind wanted, const ScanPart& scan,
                 std::vector<std::string>& warnings);

/// For --single-cls: makes class 0 of all the labels, and of the regions that hide any of the `chosen`
/// classes. Without any, all are chosen. Refuses an image whose source does not label them all.
void merge_classes(Split& examples, const std::vector<int>& chosen, const DatasetFile& dataset);

/// Such as "RBC, WBC and 12 more".
std::string some_names(std::span<const int> ids, const std::vector<std::string>& names);

}  // namespace yoke
