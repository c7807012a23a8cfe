// Generated scenes whose objects cross, hide each other and pass behind pillars, as a detector would see
// them.
#pragma once

#include <array>
#include <string_view>

#include "data/instances.h"

namespace yoke {

struct SceneKind {
  std::string_view name;
  /// How many objects are in the scene, which is 1280 by 720 pixels.
  int objects;
  /// An object's usual sides and speed, in pixels and frames.
  double width, height, speed;
  /// The standard deviations of its change of heading in radians, and of the camera's jolt in pixels.
  double turning = 0.01, shaking = 0;
  /// That of each edge of a detection, as a fraction of the side.
  double noise = 0.03;
  int classes = 1;
  /// Whether boxes point along their heading.
  bool is_rotated = false;
};

inline constexpr std::array scene_kinds{
    SceneKind{.name = "street", .objects = 15, .width = 45, .height = 120, .speed = 3},
    SceneKind{.name = "crowd", .objects = 70, .width = 35, .height = 90, .speed = 2, .turning = 0.03},
    SceneKind{.name = "traffic", .objects = 15, .width = 120, .height = 60, .speed = 10, .classes = 3},
    SceneKind{.name = "sport", .objects = 14, .width = 40, .height = 90, .speed = 6, .turning = 0.15},
    SceneKind{.name = "handheld", .objects = 15, .width = 45, .height = 120, .speed = 3, .shaking = 3},
    SceneKind{.name = "distant", .objects = 40, .width = 14, .height = 22, .speed = 1.5, .noise = 0.08},
    SceneKind{.name = "aerial",
              .objects = 25,
              .width = 70,
              .height = 30,
              .speed = 4,
              .turning = 0.03,
              .classes = 2,
              .is_rotated = true},
};

/// Each frame's detections, best first. Their `ids` are those of the true objects, and 0 for a false one.
std::vector<Instances> generate_scene(const SceneKind& kind, uint64_t seed, int frames);

struct IdentityScore {
  /// How often an object has another id than the last that it had, as CLEAR MOT counts.
  int switches = 0;
  /// Of the true detections: how many there are, and how many got an id.
  int detections = 0, tracked = 0;

  /// `ids` are a tracker's, for each detection of each frame, with 0 for none.
  void add(std::span<const Instances> scene, std::span<const std::vector<int64_t>> ids);
};

}  // namespace yoke
