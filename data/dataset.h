#pragma once

#include <string>
#include <vector>

#include "data/dataset_file.h"
#include "data/labels.h"
#include "engine/threads.h"

namespace yoke {

struct Example {
  fs::path image;
  int width = 0, height = 0;
  std::vector<Label> labels;
  /// Empty, or one for each label, which is itself empty where the label is only a box.
  std::vector<Outline> outlines{};
  /// Equal for image files with the same bytes.
  uint64_t fingerprint = 0;

  /// The rest is empty unless the labels are COCO JSON. The id is JSON text: a number, or a quoted string.
  std::string coco_id{};
  /// For each label, its annotation's area in pixels.
  std::vector<float> areas{};
  /// The boxes marked `iscrowd`, which are not among the labels.
  std::vector<Label> crowds{};
};

struct Split : std::vector<Example> {
  using std::vector<Example>::vector;

  /// Empty unless the labels are COCO JSON: each class's category id, or -1 if the file does not have it.
  std::vector<int64_t> category_ids;
};

/// Checks every image and reads every label of "train", "val" or "test". What is skipped is named in
/// `warnings`. A split left without boxes is refused, unless it is "test", whose labels are often withheld.
Split scan_split(const DatasetFile& dataset, const std::string& split, const ThreadPool& threads,
                 std::vector<std::string>& warnings);

bool has_outlines(const Split& examples);
int64_t count_boxes(const Split& examples);
/// The most boxes that any `images` different examples have together.
int64_t most_boxes(const Split& examples, int images);

}  // namespace yoke
