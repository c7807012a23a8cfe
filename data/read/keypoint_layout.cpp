#include "data/read/keypoint_layout.h"

#include "engine/io/yaml_file.h"

namespace yoke {
namespace {

/// The list under `key`, which has an item for each keypoint. It is empty if the key is absent.
YAML::Node list_for_keypoints(const YamlFile& file, const std::string& key, int count) {
  if (!file.has(key)) return YAML::Node(YAML::NodeType::Sequence);
  const YAML::Node list = file.at(key);
  require(list.IsSequence() && (list.size() == 0 || std::ssize(list) == count),
          "{}: '{}' must be a list of {} numbers, one for each keypoint of 'kpt_shape'", file.where(list),
          key, count);
  return list;
}

}  // namespace

KeypointLayout KeypointLayout::of_shape(int count, int dimensions) {
  KeypointLayout layout{count, dimensions, {}, std::vector<double>(count, 1.0 / count)};
  if (count == 17 && dimensions == 3) {
    layout.sigmas = {0.026, 0.025, 0.025, 0.035, 0.035, 0.079, 0.079, 0.072, 0.072,
                     0.062, 0.062, 0.107, 0.107, 0.087, 0.087, 0.089, 0.089};
  }
  return layout;
}

KeypointLayout KeypointLayout::read(const YamlFile& file) {
  if (!file.has("kpt_shape")) return {};
  const YAML::Node shape = file.at("kpt_shape");
  require(shape.IsSequence() && shape.size() == 2,
          "{}: 'kpt_shape' must be [keypoints, 2] for x and y, or [keypoints, 3] with a visibility",
          file.where(shape));
  const int count = file.integer(shape[0], "the number of keypoints", 1, max_count);
  KeypointLayout layout = of_shape(count, file.integer(shape[1], "the second number of 'kpt_shape'", 2, 3));

  std::vector<bool> is_listed(count);
  for (const YAML::Node& item : list_for_keypoints(file, "flip_idx", count)) {
    const int keypoint = file.integer(item, "an item of 'flip_idx'", 0, count - 1);
    require(!is_listed[keypoint], "{}: 'flip_idx' lists keypoint {} twice", file.where(item), keypoint);
    is_listed[keypoint] = true;
    layout.mirrored.push_back(keypoint);
  }
  auto sigma = layout.sigmas.begin();
  for (const YAML::Node& item : list_for_keypoints(file, "kpt_oks_sigmas", count))
    *sigma++ = file.number(item, "an item of 'kpt_oks_sigmas'", 0.0001, 100);
  return layout;
}

}  // namespace yoke
