// YOLO's text labels number their classes, and every set starts from 0. Listing two such sets in one split
// mixes up their classes, and nothing in the labels shows it.
#pragma once

#include <set>

#include "data/dataset_file.h"

namespace yoke {

/// One of the folders or lists of a split.
struct ListedSet {
  fs::path place;
  /// Any of its images whose labels have class numbers.
  std::string image{};
  /// The numbers in those labels.
  std::set<int> ids{};
};

/// Looks for the data.yaml, classes.txt or obj.names that each set came with. Refuses a set whose numbers
/// mean other classes there than in the dataset, and warns where that is only likely.
void check_id_collisions(const DatasetFile& dataset, std::vector<ListedSet> sets,
                         std::vector<std::string>& warnings);

}  // namespace yoke
