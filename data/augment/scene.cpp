#include "data/augment/scene.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "data/images.h"

namespace yoke {
namespace {

cv::Rect2d area_of(const Label& label) {
  return {label.x - label.width / 2.0, label.y - label.height / 2.0, label.width, label.height};
}

struct Warp {
  cv::Matx33d matrix;
  double zoom;
};

/// A random perspective transform about the centre of the canvas, which lands near the centre of the frame.
Warp random_warp(cv::Size2d canvas, cv::Size frame, double frame_scale, const Augmentation& a,
                 Random& random) {
  const auto within = [&](double limit) { return random.uniform(-limit, limit); };
  constexpr double radians = std::numbers::pi / 180;
  const cv::Matx33d centre{1, 0, -canvas.width / 2, 0, 1, -canvas.height / 2, 0, 0, 1};
  const cv::Matx33d tilt{1, 0, 0, 0, 1, 0, within(a.perspective), within(a.perspective), 1};
  const double angle = within(a.degrees) * radians;
  const auto [least_zoom, most_zoom] =
      a.zoom_range.value_or(std::pair(1 - a.scale, 1 + a.scale + a.extra_zoom));
  const double zoom = random.uniform(least_zoom, most_zoom) * frame_scale;
  const double cosine = zoom * std::cos(angle);
  const double sine = zoom * std::sin(angle);
  const cv::Matx33d turn{cosine, sine, 0, -sine, cosine, 0, 0, 0, 1};
  const cv::Matx33d shear{
      1, std::tan(within(a.shear) * radians), 0, std::tan(within(a.shear) * radians), 1, 0, 0, 0, 1};
  const cv::Matx33d move{1, 0, (0.5 + within(a.translate)) * frame.width,
                         0, 1, (0.5 + within(a.translate)) * frame.height,
                         0, 0, 1};
  return {move * shear * turn * tilt * centre, zoom};
}

/// In the frame's pixels. Those that do not show are hidden.
std::vector<Keypoint> shown_keypoints(std::span<const Keypoint> points, const LayerView& view) {
  std::vector<Keypoint> shown(points.size());
  for (size_t i = 0; i < points.size(); ++i) {
    if (const auto place = view.shown_point({points[i].x, points[i].y}))
      shown[i] = {static_cast<float>(place->x), static_cast<float>(place->y), points[i].visibility};
  }
  return shown;
}

}  // namespace

bool hides(const cv::Rect2d& area, const cv::Rect2d& other) {
  return (area & other).area() >= 0.3 * other.area();
}

std::vector<size_t> least_hiding(std::span<const cv::Rect2d> candidates, std::span<const cv::Rect2d> objects,
                                 double fraction) {
  std::vector<std::pair<double, size_t>> ranked;
  for (size_t index = 0; index < candidates.size(); ++index) {
    const cv::Rect2d& place = candidates[index];
    if (place.empty() ||
        std::ranges::any_of(objects, [&](const cv::Rect2d& other) { return hides(place, other); }))
      continue;
    double covered = 0;
    for (const cv::Rect2d& other : objects)
      covered = std::max(covered, (place & other).area() / other.area());
    ranked.emplace_back(covered, index);
  }
  std::ranges::sort(ranked);
  std::vector<size_t> chosen(std::lrint(fraction * static_cast<double>(ranked.size())));
  for (size_t i = 0; i < chosen.size(); ++i) chosen[i] = ranked[i].second;
  return chosen;
}

Scene::Scene(const Split& examples, int side, cv::Size frame)
    : examples_(examples),
      side_(side),
      frame_(frame),
      frame_scale_(static_cast<double>(std::max(frame.width, frame.height)) / side),
      canvas_(cv::Size2d(frame) * (2 / frame_scale_)) {}

void Scene::place(int example, const cv::Rect2d& area) {
  const cv::Rect2d shown = area & cv::Rect2d({}, canvas_);
  if (shown.empty()) return;
  layers_.push_back({example,
                     {area.width, 0, area.x, 0, area.height, area.y, 0, 0, 1},
                     {(shown.x - area.x) / area.width, (shown.y - area.y) / area.height,
                      shown.width / area.width, shown.height / area.height}});
  const Example& source = examples_[example];
  for (size_t i = 0; i < source.labels.size(); ++i) {
    const cv::Rect2d box = area_of(source.labels[i]);
    const cv::Rect2d placed = shown & cv::Rect2d(area.x + box.x * area.width, area.y + box.y * area.height,
                                                 box.width * area.width, box.height * area.height);
    const bool has_polygon = !source.polygons.empty() && !source.polygons[i].empty();
    if (!placed.empty() && source.is_trained(i)) {
      objects_.push_back(
          {layers_.size() - 1, source.labels[i], has_polygon ? &source.polygons[i] : nullptr, placed});
      if (!source.keypoints.empty()) objects_.back().keypoints = source.keypoints[i];
    }
  }
}

void Scene::place_one(int example) {
  const cv::Size2d size = fitted_size(examples_[example], side_);
  is_mosaic_ = false;
  canvas_ = size * (std::min(frame_.width / size.width, frame_.height / size.height) / frame_scale_);
  place(example, {{}, canvas_});
}

void Scene::place_mosaic_of_4(std::span<const int> examples, Random& random) {
  const double x = std::floor(random.uniform(0.25, 0.75) * canvas_.width);
  const double y = std::floor(random.uniform(0.25, 0.75) * canvas_.height);
  // The first image is the slot's own example, which must not always get the same corner.
  const int first_corner = random.below(4);
  for (int corner = 0; corner < 4; ++corner) {
    const int example = examples[corner ^ first_corner];
    const cv::Size2d size = fitted_size(examples_[example], side_);
    place(example, {{corner % 2 == 0 ? x - size.width : x, corner < 2 ? y - size.height : y}, size});
  }
}

void Scene::place_mosaic_of_9(std::span<const int> examples, Random& random) {
  std::array<cv::Rect2d, 9> tiles;
  for (size_t i = 0; i < tiles.size(); ++i)
    tiles.at(i) = {{}, cv::Size2d(fitted_size(examples_[examples[i]], side_))};
  auto& [middle, north, north_east, east, south_east, south, south_west, west, north_west] = tiles;
  const auto move_to = [](cv::Rect2d& tile, double x, double y) { tile += cv::Point2d(x, y); };
  const double x = std::ceil(random.uniform(0, 0.5) * canvas_.width);
  move_to(middle, x, std::ceil(random.uniform(0, 0.5) * canvas_.height));
  // The others wind clockwise around it, each against the one before.
  move_to(north, middle.x, middle.y - north.height);
  move_to(north_east, north.br().x, middle.y - north_east.height);
  move_to(east, middle.br().x, middle.y);
  move_to(south_east, east.x, east.br().y);
  move_to(south, middle.br().x - south.width, middle.br().y);
  move_to(south_west, south.x - south_west.width, middle.br().y);
  move_to(west, middle.x - west.width, middle.br().y - west.height);
  move_to(north_west, middle.x - north_west.width, west.y - north_west.height);
  for (size_t i = 0; i < tiles.size(); ++i) place(examples[i], tiles.at(i));
}

cv::Rect2d Scene::mirrored_area(const Object& object) const {
  return {{canvas_.width - object.area.br().x, object.area.y}, object.area.size()};
}

void Scene::paste_mirrored(Object copy, std::map<size_t, size_t>& mirrored_layers) {
  copy.area = mirrored_area(copy);
  const auto [mirrored, is_new] = mirrored_layers.emplace(copy.layer, layers_.size());
  if (is_new) {
    ImageLayer layer = layers_[copy.layer];
    layer.to_frame = cv::Matx33d(-1, 0, canvas_.width, 0, 1, 0, 0, 0, 1) * layer.to_frame;
    layers_.push_back(std::move(layer));
  }
  copy.layer = mirrored->second;
  layers_[copy.layer].masks.push_back(copy.polygon);
  objects_.push_back(copy);
}

void Scene::copy_paste(const Augmentation& augmentation, Random& random) {
  const double fraction = augmentation.copy_paste;
  if (fraction == 0) return;
  // An object with keypoints is not copied, since its mirror image would need its sides swapped.
  std::vector<Object> copyable;
  std::ranges::copy_if(objects_, std::back_inserter(copyable),
                       [](const Object& object) { return object.polygon && object.keypoints.empty(); });
  std::map<size_t, size_t> mirrored_layers;
  if (augmentation.copy_paste_mode == CopyPasteMode::flip) {
    std::vector<cv::Rect2d> places(copyable.size());
    std::ranges::transform(copyable, places.begin(), [&](const Object& one) { return mirrored_area(one); });
    std::vector<cv::Rect2d> areas(objects_.size());
    std::ranges::transform(objects_, areas.begin(), &Object::area);
    for (const size_t index : least_hiding(places, areas, fraction))
      paste_mirrored(copyable[index], mirrored_layers);
  } else if (augmentation.copy_paste_mode == CopyPasteMode::mosaic && is_mosaic_) {
    std::vector<int> chosen = random.permutation(static_cast<int>(copyable.size()));
    chosen.resize(std::lrint(fraction * static_cast<double>(chosen.size())));
    for (const int index : chosen) {
      const cv::Rect2d place = mirrored_area(copyable[index]);
      if (std::ranges::none_of(objects_, [&](const Object& other) { return hides(place, other.area); }))
        paste_mirrored(copyable[index], mirrored_layers);
    }
  }
}

Picture Scene::warp(const Augmentation& augmentation, Random& random) const {
  const Warp warp = random_warp(canvas_, frame_, frame_scale_, augmentation, random);
  Picture picture{layers_};
  Instances& labels = picture.labels;
  std::vector<LayerView> views;
  for (ImageLayer& layer : picture.layers) {
    layer.to_frame = warp.matrix * layer.to_frame;
    views.emplace_back(layer, frame_);
  }
  for (const Object& object : objects_) {
    const cv::Rect2f box = area_of(object.label);
    const std::array<std::array<float, 2>, 4> corners{
        {{box.x, box.y}, {box.br().x, box.y}, {box.br().x, box.br().y}, {box.x, box.br().y}}};
    const LayerView& view = views[object.layer];
    const cv::Rect2d area =
        object.polygon != nullptr ? view.box_around(*object.polygon) : view.box_around(corners);
    const double shorter = std::min(area.width, area.height);
    const double longer = std::max(area.width, area.height);
    const double least_shown = object.polygon != nullptr && is_mosaic_ ? 0.01 : 0.1;
    const bool is_kept = shorter > 2 * frame_scale_ && longer < augmentation.max_box_aspect * shorter &&
                         area.area() > least_shown * object.area.area() * warp.zoom * warp.zoom;
    if (!is_kept) continue;
    picture.origins.push_back({object.layer, object.polygon});
    Polygon polygon;
    if (augmentation.keeps_polygons && object.polygon != nullptr) {
      polygon = augmentation.keeps_angles ? view.shown_rectangle(*object.polygon)
                                          : to_polygon(view.shown_part(*object.polygon));
    }
    labels.add(object.label.class_id, to_box(area), std::move(polygon));
    if (object.keypoints.empty()) continue;
    labels.keypoints.resize(labels.size());
    labels.keypoints.back() = shown_keypoints(object.keypoints, view);
  }
  return picture;
}

}  // namespace yoke
