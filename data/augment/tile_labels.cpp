#include "data/augment/tile_labels.h"

#include "data/augment/scene.h"

namespace yoke {
namespace {

/// A smaller part of an object is left to the tiles that show more of it.
constexpr double least_part_in_tile = 0.2;
/// In the pixels of a reduced level. Smaller objects cannot be seen there, and could be very many.
constexpr double least_side_in_level = 4;

/// Maps fractions of the image to the tile's pixels.
LayerView view_through(const Tile& tile) {
  const cv::Matx33d to_tile(tile.level_width, 0, -tile.left, 0, tile.level_height, -tile.top, 0, 0, 1);
  return {{tile.example, to_tile, {0, 0, 1, 1}}, {tile.size, tile.size}};
}

Polygon in_tile_fractions(Polygon polygon, const Tile& tile) {
  for (auto& corner : polygon) {
    for (float& value : corner) value /= static_cast<float>(tile.size);
  }
  return polygon;
}

/// Adds label `index` of the image, if enough of it shows.
void add_to_tile(const Example& image, size_t index, const LayerView& view, bool keeps_angles,
                 Example& example) {
  const Tile& tile = example.tile.value();
  const Label& label = image.labels[index];
  const cv::Size2d sides(1.0 * label.width * tile.level_width, 1.0 * label.height * tile.level_height);
  const cv::Rect2d whole(1.0 * label.x * tile.level_width - sides.width / 2 - tile.left,
                         1.0 * label.y * tile.level_height - sides.height / 2 - tile.top, sides.width,
                         sides.height);
  cv::Rect2d shown = whole & cv::Rect2d(0, 0, tile.size, tile.size);
  if (shown.empty() || (tile.level > 0 && std::max(sides.width, sides.height) < least_side_in_level)) return;
  const bool has_polygon = !image.polygons.empty() && !image.polygons[index].empty();
  if (has_polygon) shown = view.box_around(image.polygons[index]);
  if (!(shown.area() >= least_part_in_tile * whole.area())) return;

  const auto fraction = [&](double pixels) { return static_cast<float>(pixels / tile.size); };
  example.labels.push_back({label.class_id, fraction(shown.x + shown.width / 2),
                            fraction(shown.y + shown.height / 2), fraction(shown.width),
                            fraction(shown.height)});
  if (!image.is_difficult.empty()) example.is_difficult.push_back(image.is_difficult[index]);
  if (!image.polygons.empty()) example.polygons.emplace_back();
  if (has_polygon) {
    const Polygon& polygon = image.polygons[index];
    example.polygons.back() = in_tile_fractions(
        keeps_angles ? view.shown_rectangle(polygon) : to_polygon(view.shown_part(polygon)), tile);
  }
  if (image.keypoints.empty()) return;
  std::vector<Keypoint>& points = example.keypoints.emplace_back();
  for (const Keypoint& point : image.keypoints[index]) {
    const std::optional<cv::Point2d> place = view.shown_point({point.x, point.y});
    points.push_back(place ? Keypoint{fraction(place->x), fraction(place->y), point.visibility} : Keypoint{});
  }
}

}  // namespace

Split cut_into_tiles(const Split& images, int size, bool keeps_angles) {
  Split tiles;
  tiles.keypoints = images.keypoints;
  for (int index = 0; index < std::ssize(images); ++index) {
    const Example& image = images[index];
    Example blank = image;
    blank.width = blank.height = size;
    blank.labels.clear();
    blank.polygons.clear();
    blank.keypoints.clear();
    blank.is_difficult.clear();
    blank.unlabelled.clear();
    for (Tile& tile : tiles_of(image.width, image.height, size)) {
      tile.example = index;
      Example& example = tiles.emplace_back(blank);
      example.tile = tile;
      const LayerView view = view_through(tile);
      for (size_t label = 0; label < image.labels.size(); ++label)
        add_to_tile(image, label, view, keeps_angles, example);
      for (const UnlabelledRegion& region : image.unlabelled) {
        const Contour shown = view.shown_part(region.outline);
        if (shown.size() >= 3)
          example.unlabelled.push_back(
              {region.cause, in_tile_fractions(to_polygon(shown), tile), region.classes});
      }
    }
  }
  return tiles;
}

}  // namespace yoke
