#include "tasks/pose/drawing.h"

#include <array>

namespace yoke {
namespace {

constexpr float least_drawn_confidence = 0.5F;

/// COCO's keypoints are the nose, and then the left and the right eye, ear, shoulder, elbow, wrist, hip, knee
/// and ankle.
constexpr size_t coco_keypoint_count = 17;
constexpr std::array<std::array<int, 2>, 19> coco_skeleton{{{0, 1},
                                                            {0, 2},
                                                            {1, 2},
                                                            {1, 3},
                                                            {2, 4},
                                                            {3, 5},
                                                            {4, 6},
                                                            {5, 6},
                                                            {5, 7},
                                                            {6, 8},
                                                            {7, 9},
                                                            {8, 10},
                                                            {5, 11},
                                                            {6, 12},
                                                            {11, 12},
                                                            {11, 13},
                                                            {12, 14},
                                                            {13, 15},
                                                            {14, 16}}};

/// One for the middle, one for the left side and one for the right. The first class's is kept for its boxes.
constexpr int middle_colour = 1;
int side_colour(int keypoint) {
  return keypoint == 0 ? middle_colour : middle_colour + 2 - keypoint % 2;
}

}  // namespace

void draw_keypoints(std::span<const Keypoint> points, Canvas& canvas) {
  const auto is_drawn = [&](int k) { return points[k].visibility >= least_drawn_confidence; };
  const auto place = [&](int k) { return Position{points[k].x, points[k].y}; };
  const bool is_person = points.size() == coco_keypoint_count;
  for (const auto& [from, to] : coco_skeleton) {
    if (!is_person || !is_drawn(from) || !is_drawn(to)) continue;
    canvas.line(place(from), place(to),
                side_colour(from) == side_colour(to) ? side_colour(to) : middle_colour);
  }
  for (int k = 0; k < std::ssize(points); ++k) {
    if (is_drawn(k)) canvas.dot(place(k), is_person ? side_colour(k) : k + 1);
  }
}

}  // namespace yoke
