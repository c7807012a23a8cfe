#include "tests/tracking/scenes.h"

#include <algorithm>
#include <map>

#include "data/rotated_box.h"
#include "engine/random.h"

namespace yoke {
namespace {

constexpr BoundingBox scene_area{0, 0, 1280, 720};

struct Mover {
  int64_t id;
  int class_id;
  RotatedBox box;
  double heading, speed, growth;
  /// Its score when nothing hides it.
  double clear_score;
};

bool holds(const BoundingBox& box, double x, double y) {
  return x >= box.left && x <= box.right && y >= box.top && y <= box.bottom;
}

class Scene {
 public:
  Scene(const SceneKind& kind, uint64_t seed) : kind_(kind), random_(seed, kind.name) {
    for (int i = 0; i < kind.objects; ++i) movers_.push_back(new_mover(false));
    for (BoundingBox& pillar : pillars_)
      pillar =
          BoundingBox::around(random_.uniform(200, 1080), 360, kind.width * random_.uniform(0.5, 1.5), 720);
  }

  Instances next_frame() {
    camera_.x = 0.9 * camera_.x + kind_.shaking * random_.normal();
    camera_.y = 0.9 * camera_.y + kind_.shaking * random_.normal();
    for (Mover& mover : movers_) move(mover);
    std::vector<Sighting> seen;
    for (const Mover& mover : movers_) detect(mover, seen);
    while (random_.chance(0.4)) {
      const Mover ghost = new_mover(false);
      seen.push_back({0, ghost.class_id, ghost.box, 0.1 + 0.4 * std::pow(random_.uniform(), 3)});
    }
    return after_nms(std::move(seen));
  }

 private:
  struct Sighting {
    int64_t id;
    int class_id;
    RotatedBox box;
    double score;
  };

  Mover new_mover(bool enters) {
    const bool goes_right = random_.chance(0.5);
    const double size = random_.uniform(0.7, 1.3);
    const double x = enters ? (goes_right ? 0 : scene_area.right) : random_.uniform(0, scene_area.right);
    const double y = random_.uniform(200, 520);
    const double heading = (goes_right ? 0 : std::numbers::pi) + 0.3 * random_.normal();
    return {++last_id_,
            random_.below(kind_.classes),
            {x, y, kind_.width * size * random_.uniform(0.85, 1.15), kind_.height * size},
            heading,
            kind_.speed * random_.uniform(0.3, 1.7),
            1 + 0.001 * random_.normal(),
            random_.uniform(0.55, 0.95)};
  }

  void move(Mover& mover) {
    RotatedBox& box = mover.box;
    if (!holds(scene_area, box.x, box.y)) mover = new_mover(true);
    mover.heading += kind_.turning * random_.normal();
    mover.speed *= 1 + kind_.turning / 2 * random_.normal();
    box = {box.x + mover.speed * std::cos(mover.heading), box.y + mover.speed * std::sin(mover.heading),
           box.width * mover.growth, box.height * mover.growth, kind_.is_rotated ? mover.heading : 0};
  }

  /// What is lower in the picture is nearer, and hides what is behind it. That lowers the score, and draws
  /// the box towards the part that shows.
  void detect(const Mover& mover, std::vector<Sighting>& seen) {
    const BoundingBox whole = mover.box.bounds();
    std::vector<BoundingBox> covers(pillars_.begin(), pillars_.end());
    for (const Mover& other : movers_) {
      const BoundingBox box = other.box.bounds();
      if (box.bottom > whole.bottom && iou(box, whole) > 0) covers.push_back(box);
    }
    constexpr int samples = 6;
    double visible = 0;
    Position shift{0, 0};
    for (int row = 0; row < samples; ++row) {
      for (int column = 0; column < samples; ++column) {
        const double x = whole.left + (column + 0.5) / samples * whole.width();
        const double y = whole.top + (row + 0.5) / samples * whole.height();
        if (std::ranges::any_of(covers, [&](const BoundingBox& cover) { return holds(cover, x, y); }))
          continue;
        visible += 1.0 / (samples * samples);
        shift = {shift.x + (x - mover.box.x) / (samples * samples),
                 shift.y + (y - mover.box.y) / (samples * samples)};
      }
    }
    const double score = std::min(0.99, mover.clear_score * visible + 0.06 * random_.normal());
    if (visible < 0.2 || score <= 0.1 || random_.chance(0.03)) return;
    const auto error = [&](double side) { return side * kind_.noise * (2 - visible) * random_.normal(); };
    RotatedBox box = mover.box;
    box = {box.x + camera_.x + shift.x + error(box.width) * 0.7,
           box.y + camera_.y + shift.y + error(box.height) * 0.7,
           std::max(2.0, box.width - 2 * std::abs(shift.x) + error(box.width) * 1.4),
           std::max(2.0, box.height - 2 * std::abs(shift.y) + error(box.height) * 1.4),
           kind_.is_rotated ? box.angle + error(2) : 0};
    seen.push_back(
        {mover.id, random_.chance(0.1) ? random_.below(kind_.classes) : mover.class_id, box, score});
  }

  Instances after_nms(std::vector<Sighting> seen) const {
    std::ranges::stable_sort(seen, std::greater<>(), &Sighting::score);
    Instances found;
    for (const Sighting& one : seen) {
      const RotatedBox box = kind_.is_rotated ? one.box.canonical() : one.box;
      const BoundingBox upright = BoundingBox::around(box.x, box.y, box.width, box.height);
      if (std::ranges::any_of(found.boxes, [&](const BoundingBox& kept) { return iou(kept, upright) > 0.7; }))
        continue;
      found.classes.push_back(one.class_id);
      found.boxes.push_back(upright);
      found.scores.push_back(static_cast<float>(one.score));
      found.ids.push_back(one.id);
      if (kind_.is_rotated) found.angles.push_back(static_cast<float>(box.angle));
    }
    return found;
  }

  const SceneKind& kind_;
  Random random_;
  std::vector<Mover> movers_;
  std::array<BoundingBox, 2> pillars_{};
  Position camera_{0, 0};
  int64_t last_id_ = 0;
};

}  // namespace

std::vector<Instances> generate_scene(const SceneKind& kind, uint64_t seed, int frames) {
  Scene scene(kind, seed);
  std::vector<Instances> all(frames);
  for (Instances& frame : all) frame = scene.next_frame();
  return all;
}

void IdentityScore::add(std::span<const Instances> scene, std::span<const std::vector<int64_t>> ids) {
  std::map<int64_t, int64_t> last_ids;
  for (size_t frame = 0; frame < scene.size(); ++frame) {
    for (size_t i = 0; i < scene[frame].size(); ++i) {
      const int64_t object = scene[frame].ids[i];
      const int64_t id = ids[frame][i];
      if (object == 0) continue;
      ++detections;
      if (id == 0) continue;
      ++tracked;
      const int64_t before = std::exchange(last_ids[object], id);
      if (before != 0 && before != id) ++switches;
    }
  }
}

}  // namespace yoke
