#include "data/augment/mixing.h"

#include <algorithm>
#include <cmath>

namespace yoke {
namespace {

constexpr int cutmix_tries = 3;

cv::Rect2d to_rectangle(const BoundingBox& box) {
  return {box.left, box.top, box.width(), box.height()};
}

std::vector<cv::Rect2d> rectangles_of(const Instances& labels) {
  std::vector<cv::Rect2d> rectangles(labels.size());
  std::ranges::transform(labels.boxes, rectangles.begin(), to_rectangle);
  return rectangles;
}

/// It has the frame's proportions and a uniform share of its area, before it is cut to the frame.
cv::Rect random_cut_area(cv::Size frame, Random& random) {
  const double half_side = std::sqrt(random.uniform()) / 2;
  const cv::Point reach(static_cast<int>(frame.width * half_side),
                        static_cast<int>(frame.height * half_side));
  const int x = random.below(frame.width);
  const cv::Point centre(x, random.below(frame.height));
  return cv::Rect(centre - reach, centre + reach) & cv::Rect({}, frame);
}

/// Cuts the objects to the area, and drops those of which too little is left.
void cut_to_area(Instances& objects, const cv::Rect2d& area, cv::Size frame, bool keeps_angles) {
  const auto has_polygon = [&](size_t i) {
    return !objects.polygons.empty() && !objects.polygons[i].empty();
  };
  objects.keep([&](size_t i) {
    const cv::Rect2d box = to_rectangle(objects.boxes[i]);
    if (!has_polygon(i)) return (box & area).area() >= 0.1 * box.area();
    // A box can reach into the area while its polygon does not.
    return (box & area).area() >= 0.01 * box.area() &&
           area_of(clipped(to_contour(objects.polygons[i]), half_planes_of(area))) >= 1;
  });
  Instances whole = objects;
  objects.transform([&](double x, double y) { return Position{x - area.x, y - area.y}; });
  objects.clip(area.width, area.height);
  objects.transform([&](double x, double y) { return Position{x + area.x, y + area.y}; });

  // The picture as an image of its own, of which only the area shows.
  const double width = frame.width;
  const double height = frame.height;
  const LayerView view(
      {.example = 0,
       .to_frame = cv::Matx33d::diag({width, height, 1}),
       .window = {area.x / width, area.y / height, area.width / width, area.height / height}},
      frame);
  whole.normalize(width, height);
  for (size_t i = 0; i < objects.size(); ++i) {
    if (!has_polygon(i)) continue;
    objects.boxes[i] = to_box(bounds_of(to_contour(objects.polygons[i])));
    if (keeps_angles) objects.polygons[i] = view.shown_rectangle(whole.polygons[i]);
  }
}

}  // namespace

void paste_objects(const Picture& source, double fraction, Picture& picture) {
  std::vector<cv::Rect2d> places = rectangles_of(source.labels);
  for (size_t i = 0; i < places.size(); ++i) {
    if (source.origins[i].polygon == nullptr) places[i] = {};
  }
  std::vector<bool> is_chosen(places.size());
  for (const size_t index : least_hiding(places, rectangles_of(picture.labels), fraction))
    is_chosen[index] = true;

  // Each layer of the source is drawn once, through the polygons of all its chosen objects.
  std::map<size_t, size_t> copied_layers;
  for (size_t i = 0; i < places.size(); ++i) {
    if (!is_chosen[i]) continue;
    const auto [layer, polygon] = source.origins[i];
    const auto [copy, is_new] = copied_layers.emplace(layer, picture.layers.size());
    if (is_new) picture.layers.push_back(source.layers[layer]);
    picture.layers[copy->second].masks.push_back(polygon);
    picture.origins.push_back({copy->second, polygon});
  }
  Instances pasted = source.labels;
  pasted.keep([&](size_t i) { return is_chosen[i]; });
  picture.labels.append(pasted);
}

cv::Rect cut_mix(Instances other, cv::Size frame, bool keeps_angles, Random& random, Instances& labels) {
  for (int attempt = 0; attempt < cutmix_tries; ++attempt) {
    const cv::Rect area = random_cut_area(frame, random);
    const auto is_touched = [&](const BoundingBox& box) {
      return !(to_rectangle(box) & cv::Rect2d(area)).empty();
    };
    if (std::ranges::any_of(labels.boxes, is_touched)) continue;
    cut_to_area(other, area, frame, keeps_angles);
    labels.append(other);
    return other.empty() ? cv::Rect() : area;
  }
  return {};
}

}  // namespace yoke
