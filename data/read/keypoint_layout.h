#pragma once

#include <vector>

namespace yoke {

class YamlFile;

/// The keypoints that each object of a pose dataset has.
struct KeypointLayout {
  static constexpr int max_count = 1000;

  /// The two numbers of `kpt_shape`. A third dimension is the visibility. `count` is zero without the key.
  int count = 0, dimensions = 3;
  /// `flip_idx`: the keypoint that takes each one's place in a mirrored image. Empty if it is not known.
  std::vector<int> mirrored{};
  /// How far each keypoint may stray, relative to its object's size. They are `kpt_oks_sigmas`, or else
  /// COCO's for a shape of [17, 3], or else 1 / `count`.
  std::vector<double> sigmas{};

  /// With the default sigmas.
  static KeypointLayout of_shape(int count, int dimensions);
  /// From the keys of a data.yaml or of a model file.
  static KeypointLayout read(const YamlFile& file);

  int numbers() const { return count * dimensions; }
};

}  // namespace yoke
