#include "data/samples.h"

#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <array>
#include <numbers>
#include <span>

#include "engine/random.h"

namespace yoke {
namespace {

const cv::Scalar grey = cv::Scalar::all(padding_grey);

struct PixelBox {
  int class_id;
  cv::Rect2d area;
};

/// Images laid out on grey, before the random warp.
struct Scene {
  cv::Mat canvas;
  std::vector<PixelBox> boxes;

  void place(const cv::Mat& image, const std::vector<Label>& labels, cv::Point corner) {
    const cv::Rect whole({}, canvas.size());
    const cv::Rect visible = cv::Rect(corner, image.size()) & whole;
    if (!visible.empty()) image(visible - corner).copyTo(canvas(visible));
    for (const Label& label : labels) {
      const cv::Rect2d area(corner.x + (label.x - label.width / 2.0) * image.cols,
                            corner.y + (label.y - label.height / 2.0) * image.rows,
                            double{label.width} * image.cols, double{label.height} * image.rows);
      if (const cv::Rect2d shown = area & cv::Rect2d(whole); !shown.empty()) {
        boxes.push_back({label.class_id, shown});
      }
    }
  }
};

Label to_label(const PixelBox& box, cv::Size frame) {
  const cv::Rect2d& area = box.area;
  return {box.class_id, static_cast<float>((area.x + area.width / 2) / frame.width),
          static_cast<float>((area.y + area.height / 2) / frame.height),
          static_cast<float>(area.width / frame.width), static_cast<float>(area.height / frame.height)};
}

/// Four images that meet at a random point of a canvas twice their size.
Scene mosaic_scene(const ImageStore& images, std::span<const int, 4> examples, Random& random) {
  const int side = images.side();
  Scene scene{cv::Mat(2 * side, 2 * side, CV_8UC3, grey), {}};
  const int x = side / 2 + random.below(side);
  const int y = side / 2 + random.below(side);
  for (int i = 0; i < 4; ++i) {
    const cv::Mat image = images[examples[i]];
    scene.place(image, images.examples()[examples[i]].labels,
                {i % 2 == 0 ? x - image.cols : x, i < 2 ? y - image.rows : y});
  }
  return scene;
}

Scene single_scene(const ImageStore& images, int example) {
  const cv::Mat image = images[example];
  Scene scene{cv::Mat(image.size(), CV_8UC3), {}};
  scene.place(image, images.examples()[example].labels, {});
  return scene;
}

struct Warp {
  cv::Matx33d matrix;
  double zoom;
};

/// Tilts, turns, zooms and shears about the scene's centre, and moves that near the frame's.
Warp random_warp(cv::Size scene, cv::Size frame, double frame_scale, const Augmentation& a, Random& random) {
  const auto within = [&](double limit) { return random.uniform(-limit, limit); };
  constexpr double radians = std::numbers::pi / 180;
  const cv::Matx33d centre{1, 0, -scene.width / 2.0, 0, 1, -scene.height / 2.0, 0, 0, 1};
  const cv::Matx33d tilt{1, 0, 0, 0, 1, 0, within(a.perspective), within(a.perspective), 1};
  const double angle = within(a.degrees) * radians;
  const double zoom = random.uniform(1 - a.scale, 1 + a.scale + a.extra_zoom) * frame_scale;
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

cv::Rect2d warped_bounds(const cv::Rect2d& area, const cv::Matx33d& matrix) {
  std::array<double, 4> xs{};
  std::array<double, 4> ys{};
  for (int corner = 0; corner < 4; ++corner) {
    const cv::Vec3d point =
        matrix * cv::Vec3d(corner % 2 == 0 ? area.x : area.br().x, corner < 2 ? area.y : area.br().y, 1);
    xs[corner] = point[0] / point[2];
    ys[corner] = point[1] / point[2];
  }
  return {cv::Point2d(std::ranges::min(xs), std::ranges::min(ys)),
          cv::Point2d(std::ranges::max(xs), std::ranges::max(ys))};
}

/// Draws the scene into `image`, and adds the boxes of which enough is still in view.
void draw_warped(const Scene& scene, int side, const Augmentation& a, Random& random, cv::Mat& image,
                 std::vector<Label>& labels) {
  const double frame_scale = static_cast<double>(std::max(image.cols, image.rows)) / side;
  const Warp warp = random_warp(scene.canvas.size(), image.size(), frame_scale, a, random);
  // Boxes measure from pixels' corners, and OpenCV from their centres.
  const cv::Matx33d pixels =
      cv::Matx33d(1, 0, -0.5, 0, 1, -0.5, 0, 0, 1) * warp.matrix * cv::Matx33d(1, 0, 0.5, 0, 1, 0.5, 0, 0, 1);
  if (a.perspective > 0) {
    cv::warpPerspective(scene.canvas, image, pixels, image.size(), cv::INTER_LINEAR, cv::BORDER_CONSTANT,
                        grey);
  } else {
    cv::warpAffine(scene.canvas, image, pixels.get_minor<2, 3>(0, 0), image.size(), cv::INTER_LINEAR,
                   cv::BORDER_CONSTANT, grey);
  }
  for (const PixelBox& box : scene.boxes) {
    const cv::Rect2d area = warped_bounds(box.area, warp.matrix) & cv::Rect2d(0, 0, image.cols, image.rows);
    const double thin = std::min(area.width, area.height);
    if (thin > 2 * frame_scale && std::max(area.width, area.height) < a.max_box_aspect * thin &&
        area.area() > 0.1 * box.area.area() * warp.zoom * warp.zoom) {
      labels.push_back(to_label({box.class_id, area}, image.size()));
    }
  }
}

void shift_colours(const Augmentation& a, Random& random, cv::Mat& image) {
  if (a.hue == 0 && a.saturation == 0 && a.value == 0) return;
  const std::array gains{1 + random.uniform(-a.hue, a.hue), 1 + random.uniform(-a.saturation, a.saturation),
                         1 + random.uniform(-a.value, a.value)};
  cv::Mat_<cv::Vec3b> table(1, 256);
  for (int level = 0; level < 256; ++level) {
    table(level) = {static_cast<uint8_t>(std::fmod(level * gains[0], 180)),
                    static_cast<uint8_t>(std::min(level * gains[1], 255.0)),
                    static_cast<uint8_t>(std::min(level * gains[2], 255.0))};
  }
  cv::Mat hsv;
  cv::cvtColor(image, hsv, cv::COLOR_RGB2HSV);
  cv::LUT(hsv, table, hsv);
  cv::cvtColor(hsv, image, cv::COLOR_HSV2RGB);
}

}  // namespace

TrainingSamples::TrainingSamples(const ImageStore& images, const Augmentation& augmentation, uint64_t seed,
                                 int epoch, std::vector<int> draws)
    : images_(images), augmentation_(augmentation), seed_(seed), epoch_(epoch), draws_(std::move(draws)) {
  for (int source = 1; source < augmentation.sources(); ++source) {
    partners_.push_back(
        Random(seed, "partners", epoch, source).permutation(static_cast<int>(images.examples().size())));
  }
}

std::vector<Label> TrainingSamples::render(int slot, cv::Mat& image) const {
  const Augmentation& a = augmentation_;
  Random random(seed_, "sample", epoch_, slot);
  std::array<int, 8> sources{slot};
  for (size_t i = 0; i < partners_.size(); ++i) sources.at(i + 1) = partners_[i][slot];
  for (int& source : sources) source = draws_.empty() ? source : draws_[source];

  std::vector<Label> labels;
  if (random.chance(a.mosaic)) {
    // The example takes a random corner.
    std::swap(sources[0], sources.at(random.below(4)));
    draw_warped(mosaic_scene(images_, std::span(sources).first<4>(), random), images_.side(), a, random,
                image, labels);
    if (random.chance(a.mixup)) {
      cv::Mat second(image.size(), image.type());
      draw_warped(mosaic_scene(images_, std::span(sources).last<4>(), random), images_.side(), a, random,
                  second, labels);
      const double share = random.symmetric_beta(a.mixup_shape);
      cv::addWeighted(image, share, second, 1 - share, 0, image);
    }
  } else {
    draw_warped(single_scene(images_, sources[0]), images_.side(), a, random, image, labels);
  }

  shift_colours(a, random, image);
  if (random.chance(a.flip_down)) {
    cv::flip(image, image, 0);
    for (Label& label : labels) label.y = 1 - label.y;
  }
  if (random.chance(a.flip_across)) {
    cv::flip(image, image, 1);
    for (Label& label : labels) label.x = 1 - label.x;
  }
  return labels;
}

cv::Rect centred(cv::Size size, cv::Size frame) {
  return {cv::Point((frame.width - size.width) / 2, (frame.height - size.height) / 2), size};
}

std::vector<Label> render_plain(const ImageStore& images, int example, cv::Mat& image) {
  const cv::Mat source = images[example];
  Scene scene{image.setTo(grey), {}};
  scene.place(source, images.examples()[example].labels, centred(source.size(), image.size()).tl());
  std::vector<Label> labels;
  labels.reserve(scene.boxes.size());
  for (const PixelBox& box : scene.boxes) labels.push_back(to_label(box, image.size()));
  return labels;
}

}  // namespace yoke
