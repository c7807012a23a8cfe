#include "report/pictures.h"

#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "data/codecs/encoding.h"
#include "data/dataset_channels.h"
#include "data/images.h"
#include "data/stacks.h"
#include "engine/io/log.h"
#include "engine/portable.h"
#include "report/caption_places.h"
#include "report/text.h"

namespace yoke {
namespace {

constexpr int sheet_images = 16;
constexpr int sheet_cell = 384;
constexpr int sheet_side = sheet_cell - 4;
constexpr int longest_label = 40;
/// The bits after the point in OpenCV's fixed-point coordinates.
constexpr int fraction_bits = 4;
/// Of 255: how much of a tinted pixel's colour is that of its class.
constexpr int tint_strength = 115;
constexpr int veil_strength = 160;
const cv::Scalar white = cv::Scalar::all(255);

cv::Scalar ink_of(Colour colour) {
  return cv::Scalar_<Colour>(colour & 255, colour >> 8 & 255, colour >> 16);
}

cv::Size sheet_size(int images) {
  const int columns = static_cast<int>(std::ceil(std::sqrt(images)));
  return {columns * sheet_cell, static_cast<int>(ceil_div(images, columns)) * sheet_cell};
}

cv::Mat blank_sheet(int images) {
  return {sheet_size(images), CV_8UC3, white};
}

cv::Mat cell_of(const cv::Mat& sheet, int position, cv::Size size) {
  const int columns = sheet.cols / sheet_cell;
  return sheet(centred(size, {sheet_cell, sheet_cell}) +
               cv::Point(position % columns, position / columns) * sheet_cell);
}

cv::Mat scaled_to(const cv::Mat& image, cv::Size size) {
  cv::Mat scaled;
  cv::resize(image, scaled, size, 0, 0, size.width < image.cols ? cv::INTER_AREA : cv::INTER_LINEAR);
  return scaled;
}

/// In BGR, from RGB or a stack.
cv::Mat scaled_picture(const cv::Mat& pixels, cv::Size size) {
  if (is_stack(pixels)) return scaled_to(picture_of_stack(pixels), size);
  cv::Mat picture = scaled_to(pixels, size);
  cv::cvtColor(picture, picture, cv::COLOR_RGB2BGR);
  return picture;
}

float sheet_scale(const Example& example) {
  return sheet_side / static_cast<float>(std::max(example.width, example.height));
}

std::optional<float> score_if_any(const Instances& objects, size_t index) {
  return objects.scores.empty() ? std::nullopt : std::optional(objects.scores[index]);
}

/// For a sheet's small images, where captions and thick lines would hide the objects.
class CellCanvas : public ImageCanvas {
 public:
  CellCanvas(cv::Mat& cell, float scale, const std::vector<std::string>& names)
      : ImageCanvas(cell, scale, names, {}) {}

  void rectangle(const BoundingBox& box, int class_id) override {
    constexpr int least_side_for_thick_lines = 32;
    const cv::Rect area = pixels_of(box);
    objects_.emplace_back(area);
    if (std::min(area.width, area.height) >= least_side_for_thick_lines)
      return ImageCanvas::rectangle(box, class_id);
    cv::rectangle(image_, area - cv::Point(1, 1) + cv::Size(2, 2), ink_of(class_colour(class_id)));
  }
  void outline(const Polygon& polygon, int class_id) override {
    const cv::Rect2f bounds = cv::boundingRect(fine(polygon));
    objects_.emplace_back(bounds.tl() / (1 << fraction_bits), bounds.br() / (1 << fraction_bits));
    ImageCanvas::outline(polygon, class_id);
  }
  void caption(const BoundingBox& box, const Instances& objects, size_t index) override {
    captions_.push_back({pixels_of(box), objects.classes[index], score_if_any(objects, index)});
  }

  /// Greys out the regions that are neither object nor background, apart from whole images.
  void veil(const std::vector<UnlabelledRegion>& regions) {
    if (regions.empty()) return;
    cv::Mat mask = cv::Mat::zeros(image_.size(), CV_8U);
    for (const UnlabelledRegion& region : regions) {
      if (region.cause == UnlabelledRegion::Cause::source) continue;
      cv::fillPoly(mask, std::vector<std::vector<cv::Point>>{fine(region.outline)}, veil_strength, cv::LINE_8,
                   fraction_bits);
    }
    stamp(image_, mask, {}, cv::Scalar::all(padding_grey));
  }

  /// Draws the captions that there is room for. Tasks give the most important last.
  void finish() {
    CaptionPlaces places(image_.size(), objects_);
    // Each class is named once before any is named twice, so that the colours can be read. Only objects
    // that are larger than their captions are named again.
    std::reverse(captions_.begin(), captions_.end());
    std::set<int> named;
    for (const bool is_repeat : {false, true}) {
      for (Caption& one : captions_ | std::views::take(most_captions_tried)) {
        if (one.is_drawn || named.contains(one.class_id) != is_repeat) continue;
        const cv::Mat mask = caption_mask(one.class_id, one.score);
        const cv::Size size = mask.size() + cv::Size(2 * thickness_, 0);
        if (is_repeat && area_of_object_at(one.object) < static_cast<float>(size.area())) continue;
        const auto corner = places.take(one.object, size);
        if (!corner) continue;
        stamp_caption(mask, *corner, one.class_id);
        one.is_drawn = true;
        named.insert(one.class_id);
      }
    }
  }

 private:
  struct Caption {
    cv::Rect object;
    int class_id;
    std::optional<float> score;
    bool is_drawn = false;
  };
  static constexpr int most_captions_tried = 100;

  /// A rotated box gives its caption only a corner.
  float area_of_object_at(const cv::Rect2f& beside) const {
    if (!beside.empty() || objects_.empty()) return beside.area();
    const auto distance = [&](const cv::Rect2f& object) {
      return std::abs(object.y - beside.y) + std::max({object.x - beside.x, beside.x - object.br().x, 0.0F});
    };
    return std::ranges::min(objects_, {}, distance).area();
  }

  std::vector<cv::Rect2f> objects_;
  std::vector<Caption> captions_;
};

void draw_in_cell(const Task& task, const Instances& objects, cv::Mat& cell, float scale,
                  const std::vector<std::string>& names) {
  CellCanvas canvas(cell, scale, names);
  canvas.veil(objects.unlabelled);
  task.draw(objects, canvas);
  canvas.finish();
}

struct Painter {
  cv::Mat& image;
  double scale;

  static constexpr int shift = fraction_bits;
  cv::Point fine(Figure::Point point) const {
    return cv::Point2d(point.x * scale - 0.5, point.y * scale - 0.5) * (1 << shift);
  }
  cv::Point whole(Figure::Point point) const { return cv::Point2d(point.x, point.y) * scale; }

  void operator()(const Figure::Line& line) const {
    std::vector<cv::Point> points(line.points.size());
    std::ranges::transform(line.points, points.begin(), [&](Figure::Point point) { return fine(point); });
    const int width = std::max(1, static_cast<int>(line.width * scale) - 1);
    if (points.size() == 1) {
      cv::circle(image, points[0], width << shift, ink_of(line.colour), cv::FILLED, cv::LINE_AA, shift);
    } else {
      cv::polylines(image, points, false, ink_of(line.colour), width, cv::LINE_AA, shift);
    }
  }
  void operator()(const Figure::Patch& patch) const {
    const cv::Rect area(whole(patch.corner),
                        whole({patch.corner.x + patch.width, patch.corner.y + patch.height}));
    cv::rectangle(image, area, ink_of(patch.colour), cv::FILLED);
  }
  void operator()(const Figure::Text& text) const {
    cv::Mat mask = text_mask(text.text, text.size * scale);
    const int along = mask.cols * static_cast<int>(text.align) / 2;
    const cv::Point offset =
        text.is_turned ? cv::Point(mask.rows / 2, mask.cols - along) : cv::Point(along, mask.rows / 2);
    if (text.is_turned) cv::rotate(mask.clone(), mask, cv::ROTATE_90_COUNTERCLOCKWISE);
    stamp(image, mask, whole(text.at) - offset, ink_of(text.colour));
  }
};

}  // namespace

std::vector<std::string> drawable_names(std::vector<std::string> names) {
  bool warned = false;
  for (size_t id = 0; id < names.size(); ++id) {
    if (can_draw(names[id])) continue;
    if (!std::exchange(warned, true)) {
      say("Warning: no installed font can draw the class name '{}', so pictures show its number. Install "
          "one, "
          "such as from fonts-noto.",
          names[id]);
    }
    names[id] = fmt::format("class {}", id);
  }
  return names;
}

ImageCanvas::ImageCanvas(cv::Mat& image, float scale, const std::vector<std::string>& names,
                         const BoxStyle& style)
    : image_(image),
      scale_(scale),
      names_(names),
      style_(style),
      thickness_(style.thickness > 0 ? style.thickness : std::max(2, (image.cols + image.rows) / 800)),
      text_size_(style.thickness == 0 && image.cols <= sheet_side ? 11 : 4 + 5 * thickness_) {}

cv::Rect ImageCanvas::pixels_of(const BoundingBox& box) const {
  const auto [left, top, right, bottom] = box.as<float>();
  return {cv::Point(cv::Point2f(left, top) * scale_), cv::Point(cv::Point2f(right, bottom) * scale_)};
}

void ImageCanvas::rectangle(const BoundingBox& box, int class_id) {
  cv::rectangle(image_, pixels_of(box), ink_of(class_colour(class_id)), thickness_);
}

cv::Point ImageCanvas::fine(Position point) const {
  // An untrained model can put a point anywhere, and OpenCV's drawing overflows far from the image.
  const auto coordinate = [&](double value, int side) {
    const double reach = std::min(8.0 * side, 1e6);
    return cvRound(std::fmax(-reach, std::fmin(value * scale_ - 0.5, reach)) * (1 << fraction_bits));
  };
  return {coordinate(point.x, image_.cols), coordinate(point.y, image_.rows)};
}

std::vector<cv::Point> ImageCanvas::fine(const Polygon& polygon) const {
  std::vector<cv::Point> points;
  for (const auto& [x, y] : polygon) points.push_back(fine(Position{x, y}));
  return points;
}

void ImageCanvas::outline(const Polygon& polygon, int class_id) {
  if (polygon.empty()) return;
  // Smoothing makes a line look a pixel wider.
  cv::polylines(image_, fine(polygon), true, ink_of(class_colour(class_id)), std::max(1, thickness_ - 1),
                cv::LINE_AA, fraction_bits);
}

void ImageCanvas::tint(const Polygon& polygon, int class_id) {
  if (polygon.empty()) return;
  std::vector<cv::Point> points = fine(polygon);
  const cv::Rect bounds = cv::boundingRect(points);
  const cv::Rect area = cv::Rect(bounds.tl() / (1 << fraction_bits) - cv::Point(1, 1),
                                 bounds.br() / (1 << fraction_bits) + cv::Point(1, 1)) &
                        cv::Rect({}, image_.size());
  if (area.empty()) return;
  for (cv::Point& point : points) point -= area.tl() * (1 << fraction_bits);
  cv::Mat mask = cv::Mat::zeros(area.size(), CV_8U);
  cv::fillPoly(mask, std::vector{points}, tint_strength, cv::LINE_8, fraction_bits);
  stamp(image_, mask, area.tl(), ink_of(class_colour(class_id)));
}

void ImageCanvas::tint(const BoundingBox& area, std::span<const uint8_t> mask, int mask_width, int class_id) {
  const cv::Rect place = pixels_of(area);
  if (mask.empty() || place.empty()) return;
  const cv::Mat given(static_cast<int>(mask.size()) / mask_width, mask_width, CV_8U,
                      const_cast<uint8_t*>(mask.data()));
  cv::Mat strength = (given != 0) & tint_strength;
  if (strength.size() != place.size()) strength = scaled_to(strength, place.size());
  stamp(image_, strength, place.tl(), ink_of(class_colour(class_id)));
}

void ImageCanvas::dot(Position centre, int colour) {
  cv::circle(image_, fine(centre), (thickness_ + 1) << fraction_bits, ink_of(class_colour(colour)),
             cv::FILLED, cv::LINE_AA, fraction_bits);
}

void ImageCanvas::line(Position from, Position to, int colour) {
  cv::line(image_, fine(from), fine(to), ink_of(class_colour(colour)), std::max(1, thickness_ - 1),
           cv::LINE_AA, fraction_bits);
}

cv::Mat ImageCanvas::caption_mask(int class_id, std::optional<float> score, int64_t id) const {
  std::string text = (id > 0 ? fmt::format("id:{} ", id) : "") + shortened(names_[class_id], longest_label);
  if (score && style_.scores) text += fmt::format(" {:.2f}", *score);
  return text_mask(text, text_size_);
}

void ImageCanvas::stamp_caption(const cv::Mat& mask, cv::Point corner, int class_id) {
  cv::rectangle(image_, {corner, mask.size() + cv::Size(2 * thickness_, 0)}, ink_of(class_colour(class_id)),
                cv::FILLED);
  stamp(image_, mask, corner + cv::Point(thickness_, 0), white);
}

void ImageCanvas::caption(const BoundingBox& box, const Instances& objects, size_t index) {
  if (!style_.names) return;
  const int class_id = objects.classes[index];
  const cv::Mat mask =
      caption_mask(class_id, score_if_any(objects, index), objects.ids.empty() ? 0 : objects.ids[index]);
  const cv::Rect area = pixels_of(box);
  const int left = std::min(area.x - thickness_ / 2, image_.cols - mask.cols - 2 * thickness_);
  stamp_caption(mask, {std::max(0, left), std::max(0, area.y - mask.rows)}, class_id);
}

void ImageCanvas::corner_caption(int row, int class_id, std::optional<float> score) {
  if (!style_.names) return;
  const cv::Mat mask = caption_mask(class_id, score);
  stamp_caption(mask, {0, row * mask.rows}, class_id);
}

size_t batch_sheet_bytes(int images) {
  return size_t{3} * sheet_size(std::min(images, sheet_images)).area();
}

cv::Mat batch_sheet(const Task& task, const Batch& batch, const std::vector<std::string>& names) {
  const BatchShape& shape = batch.shape;
  const int count = std::min(shape.images, sheet_images);
  cv::Mat sheet = blank_sheet(count);
  for (int index = 0; index < count; ++index) {
    const Example sample{{}, shape.width, shape.height, {}};
    auto* pixels = const_cast<uint8_t*>(&batch.pixels[index * shape.image_bytes()]);
    const cv::Mat whole(shape.height, shape.width, pixel_type(shape.stack_channels), pixels);
    const cv::Mat image = scaled_picture(whole, fitted_size(sample, sheet_side));
    cv::Mat cell = cell_of(sheet, index, image.size());
    image.copyTo(cell);
    Instances labels = batch.labels[index];
    labels.transform([&](double x, double y) { return Position{x * shape.width, y * shape.height}; });
    draw_in_cell(task, labels, cell, sheet_scale(sample), names);
  }
  return sheet;
}

ExampleSheets example_sheets(const Task& task, const Split& examples,
                             const std::vector<Instances>& detections,
                             const std::vector<std::string>& names) {
  const int count = std::min(static_cast<int>(examples.size()), sheet_images);
  ExampleSheets sheets{blank_sheet(count), blank_sheet(count)};
  for (int position = 0; position < count; ++position) {
    const size_t index = position * (examples.size() / count);
    const cv::Mat image = thumbnail(examples[index], sheet_side);
    cv::Mat cell = cell_of(sheets.labels, position, image.size());
    image.copyTo(cell);
    draw_in_cell(task, ground_truth_of(examples[index]), cell, sheet_scale(examples[index]), names);
    cell = cell_of(sheets.predictions, position, image.size());
    image.copyTo(cell);
    draw_in_cell(task, detections[index], cell, sheet_scale(examples[index]), names);
  }
  return sheets;
}

cv::Mat thumbnail(const Example& example, int side) {
  const cv::Size size = fitted_size(example, side);
  try {
    if (example.channel_ranges) return scaled_picture(read_stack(example), size);
    return scaled_picture(read_image_part(example.image, example.pixel_range, {example.width, example.height},
                                          size, {0, 0, 1, 1}),
                          size);
  } catch (const InputError&) {
    // It went bad after the scan. The loader says so, and a picture must not end the run.
    return {size, CV_8UC3, cv::Scalar::all(padding_grey)};
  }
}

cv::Mat rasterize(const Figure& figure, double scale) {
  cv::Mat image(cv::Size2d(figure.width, figure.height) * scale, CV_8UC3, white);
  for (const Figure::Mark& mark : figure.marks) std::visit(Painter{image, scale}, mark);
  return image;
}

std::string encode_picture(const fs::path& name, const cv::Mat& image) {
  return encode_image(name, image, /*jpeg_quality=*/85);
}

void save_picture(const fs::path& path, const cv::Mat& image) {
  write_file(path, encode_picture(path, image));
}

}  // namespace yoke
