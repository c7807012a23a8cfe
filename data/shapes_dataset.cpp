#include "data/shapes_dataset.h"

#include <fmt/ranges.h>
#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <fstream>
#include <optional>

#include "data/codecs/encoding.h"
#include "engine/error.h"
#include "engine/random.h"

namespace yoke {
namespace {

cv::Scalar random_colour(Random& random, double darkest, double brightest) {
  return {random.uniform(darkest, brightest), random.uniform(darkest, brightest),
          random.uniform(darkest, brightest)};
}

/// `box` is square, with an odd side.
void draw_shape(cv::Mat& image, int class_id, const cv::Rect& box, const cv::Scalar& colour) {
  const int radius = box.width / 2;
  const cv::Point last = box.br() - cv::Point(1, 1);
  if (class_id == 0) {
    cv::circle(image, box.tl() + cv::Point(radius, radius), radius, colour, cv::FILLED);
  } else if (class_id == 1) {
    cv::rectangle(image, box, colour, cv::FILLED);
  } else {
    cv::fillConvexPoly(image, std::vector<cv::Point>{{box.x + radius, box.y}, {box.x, last.y}, last}, colour);
  }
}

/// Where one object goes, and how it looks.
struct ShapeSlot {
  int class_id;
  cv::Rect box;
  cv::Scalar colour;

  cv::Point2d centre() const { return {box.x + box.width / 2.0, box.y + box.height / 2.0}; }
};

/// Labels measure from the corner of the first pixel, and OpenCV draws from its centre.
cv::Point pixel_at(cv::Point2d point) {
  return {cvFloor(point.x), cvFloor(point.y)};
}

std::string point_text(cv::Point2d point, const cv::Mat& image) {
  return fmt::format(" {:.5f} {:.5f}", point.x / image.cols, point.y / image.rows);
}

/// A circle, a square or a triangle that reaches from -1 to 1 along both axes.
std::vector<cv::Point2d> unit_outline(int class_id) {
  if (class_id == 1) return {{-1, -1}, {1, -1}, {1, 1}, {-1, 1}};
  if (class_id == 2) return {{0, -1}, {1, 1}, {-1, 1}};
  constexpr int corners = 32;
  std::vector<cv::Point2d> circle(corners);
  for (int i = 0; i < corners; ++i)
    circle[i] = {std::cos(2 * CV_PI * i / corners), std::sin(2 * CV_PI * i / corners)};
  return circle;
}

// Each of these draws one object, and returns its line of the label file after the class.

std::string draw_boxed_shape(cv::Mat& image, const ShapeSlot& slot, Random& /*random*/) {
  draw_shape(image, slot.class_id, slot.box, slot.colour);
  return point_text(slot.centre(), image) + point_text(cv::Point2d(slot.box.width, slot.box.height), image);
}

std::string draw_outlined_shape(cv::Mat& image, const ShapeSlot& slot, Random& /*random*/) {
  draw_shape(image, slot.class_id, slot.box, slot.colour);
  std::string text;
  for (const cv::Point2d& corner : unit_outline(slot.class_id))
    text += point_text(slot.centre() + corner * (slot.box.width / 2.0), image);
  return text;
}

/// The shape is stretched, since a circle has no angle.
std::string draw_rotated_shape(cv::Mat& image, const ShapeSlot& slot, Random& random) {
  const double angle = random.uniform(0, 2 * CV_PI);
  const double aspect = random.uniform(0.35, 0.6);
  const cv::Point2d length =
      cv::Point2d(std::cos(angle), std::sin(angle)) * (slot.box.width / 2.0) / std::hypot(1, aspect);
  const auto place = [&](cv::Point2d point) {
    return slot.centre() + length * point.y + cv::Point2d(length.y, -length.x) * (aspect * point.x);
  };
  std::vector<cv::Point> outline;
  for (const cv::Point2d& corner : unit_outline(slot.class_id)) outline.push_back(pixel_at(place(corner)));
  cv::fillConvexPoly(image, outline, slot.colour);
  std::string text;
  for (const cv::Point2d& corner : unit_outline(1)) text += point_text(place(corner), image);
  return text;
}

/// A stick figure that faces us. Its keypoints are the head, the left and right hand, and the left and right
/// foot.
std::string draw_stick_figure(cv::Mat& image, const ShapeSlot& slot, Random& random) {
  const double size = slot.box.width;
  const auto at = [&](double x, double y) { return slot.centre() + cv::Point2d(x, y) * size; };
  const int thickness = std::max(1, slot.box.width / 16);
  const auto limb = [&](cv::Point2d from, cv::Point2d to) {
    cv::line(image, pixel_at(from), pixel_at(to), slot.colour, thickness);
    return to;
  };
  const cv::Point2d shoulders = at(0, -0.15);
  const cv::Point2d hips = limb(shoulders, at(0, 0.12));
  std::vector<cv::Point2d> keypoints{limb(shoulders, at(random.uniform(-0.08, 0.08), -0.35))};
  for (const auto& [joint, lowest, highest] : {std::tuple{shoulders, -0.35, 0.1}, {hips, 0.3, 0.45}}) {
    for (const int side : {1, -1}) {
      const double x = side * random.uniform(0.2, 0.45);
      keypoints.push_back(limb(joint, at(x, random.uniform(lowest, highest))));
    }
  }
  const double head_radius = size / 8;
  cv::circle(image, pixel_at(keypoints[0]), cvRound(head_radius), slot.colour, cv::FILLED);

  cv::Rect2d box(keypoints[0] - cv::Point2d(head_radius, head_radius), cv::Size2d(2, 2) * head_radius);
  std::string text;
  for (const cv::Point2d& point : keypoints) {
    box |= cv::Rect2d(point.x - thickness / 2.0, point.y - thickness / 2.0, thickness, thickness);
    text += point_text(point, image) + " 2";
  }
  return point_text((box.tl() + box.br()) / 2, image) + point_text({box.width, box.height}, image) + text;
}

/// The generated data of one task.
struct ShapesKind {
  std::string_view task;
  std::vector<std::string_view> names;
  std::string (*draw)(cv::Mat&, const ShapeSlot&, Random&);
  /// The smallest object's side is the image's divided by this.
  int smallest_divisor = 6;
  /// More lines of data.yaml.
  std::string_view keys = {};
  /// Whether each image shows one object, and lies in the folder of its class.
  bool has_class_folders = false;
};

const std::vector<ShapesKind>& shapes_kinds() {
  static const std::vector<std::string_view> plain{"circle", "square", "triangle"};
  static const std::vector<ShapesKind> kinds{
      {"detect", plain, draw_boxed_shape},
      {"segment", plain, draw_outlined_shape},
      {"pose", {"figure"}, draw_stick_figure, 4, "kpt_shape: [5, 3]\nflip_idx: [0, 2, 1, 4, 3]\n"},
      {"obb", {"ellipse", "rectangle", "triangle"}, draw_rotated_shape, 4},
      {"classify", plain, draw_boxed_shape, 2, "", true},
  };
  return kinds;
}

/// Returns the text of the label file. With `only_class`, the scene is one object of that class.
std::string draw_scene(const ShapesKind& kind, std::optional<int> only_class, cv::Mat& image,
                       Random& random) {
  const int side = image.cols;
  const cv::Scalar ground = random_colour(random, 20, 90);
  cv::RNG(random.bits())
      .fill(image, cv::RNG::UNIFORM, ground - cv::Scalar::all(20), ground + cv::Scalar::all(20));
  std::vector<cv::Rect> taken;
  std::string labels;
  for (int attempt = 0; attempt < (only_class ? 1 : 6); ++attempt) {
    const int size = (side / kind.smallest_divisor + random.below(side / 4)) | 1;
    const cv::Rect box{random.below(side - size), random.below(side - size), size, size};
    if (std::ranges::any_of(taken, [&](const cv::Rect& other) { return !(other & box).empty(); })) continue;
    taken.push_back(box);
    const int class_id = only_class.value_or(random.below(static_cast<int>(kind.names.size())));
    const ShapeSlot slot{class_id, box, random_colour(random, 120, 255)};
    labels += fmt::format("{}{}\n", class_id, kind.draw(image, slot, random));
  }
  return labels;
}

/// Not `write_file`, whose wait for the disk would take longer than the drawing.
void save(const fs::path& path, const std::string& contents) {
  create_directories(path.parent_path());
  std::ofstream file(path, std::ios::binary);
  file << contents;
  file.close();
  ensure(file.good(), "cannot write {}", path.string());
}

}  // namespace

std::vector<std::string> ShapesDataset::tasks() {
  std::vector<std::string> names;
  for (const ShapesKind& kind : shapes_kinds()) names.emplace_back(kind.task);
  return names;
}

fs::path ShapesDataset::write(const fs::path& folder) const {
  const auto kind = std::ranges::find(shapes_kinds(), task, &ShapesKind::task);
  require(kind != shapes_kinds().end(), "there are shapes for {}, but not for {}", fmt::join(tasks(), ", "),
          task);
  require(!exists(folder) || fs::is_empty(folder), "{} is not empty; choose a new folder", folder.string());
  for (const auto& [split, count] :
       {std::pair{"train", training_images}, std::pair{"val", validation_images}}) {
    for (int index = 0; index < count; ++index) {
      Random random(seed, split, 0, index);
      cv::Mat image(side, side, CV_8UC3);
      fs::path images = folder / "images" / split;
      if (kind->has_class_folders) {
        const int class_id = index % static_cast<int>(kind->names.size());
        draw_scene(*kind, class_id, image, random);
        images = folder / split / kind->names[class_id];
      } else {
        save(folder / "labels" / split / fmt::format("{:05}.txt", index),
             draw_scene(*kind, {}, image, random));
      }
      const std::string name = fmt::format("{:05}.png", index);
      save(images / name, encode_image(name, image));
    }
  }
  if (kind->has_class_folders) return folder;
  write_file(folder / "data.yaml", fmt::format("train: images/train\nval: images/val\nnames: [{}]\n{}",
                                               fmt::join(kind->names, ", "), kind->keys));
  return folder / "data.yaml";
}

}  // namespace yoke
