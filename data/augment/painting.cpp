#include "data/augment/painting.h"

#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <cmath>

#include "data/augment/stack_rows.h"
#include "data/stacks.h"

namespace yoke {
namespace {

using Row = std::vector<uint32_t>;
using StackRow = std::vector<uint16_t>;

/// A layer's decoded pixels, and the map that finds each pixel of the frame among them.
class WarpedSource {
 public:
  WarpedSource(const ImageLayer& layer, const LayerView& view, const ImageStore& images, cv::Size frame) {
    const Contour seen = view.project(view.visible());
    const cv::Rect2d reach = bounds_of(seen);
    area_ = cv::Rect(cv::Point(cvFloor(reach.x), cvFloor(reach.y)),
                     cv::Point(cvCeil(reach.br().x), cvCeil(reach.br().y))) &
            cv::Rect({}, frame);
    const bool shrinks_to_half =
        4 * area_of(seen) <= area_of(view.visible()) * images.stored_size(layer.example).area();
    patch_ = images.patch(layer.example, shrinks_to_half, bounds_of(view.visible()));

    // Sampling puts whole coordinates at the centres of pixels. Layers put them at the corners.
    const cv::Matx33d to_image = layer.to_frame.inv() * cv::Matx33d(1, 0, 0.5, 0, 1, 0.5, 0, 0, 1);
    to_source_ = cv::Matx33d(patch_.whole.width, 0, -0.5, 0, patch_.whole.height, -0.5, 0, 0, 1) * to_image;
    const cv::Rect2d& window = layer.window;
    limits_ =
        cv::Matx43d(1, 0, -window.x, -1, 0, window.br().x, 0, 1, -window.y, 0, -1, window.br().y) * to_image;
    const auto three_rows_on = [&](int axis) {
      return cvRound(std::clamp(3 * to_source_(axis, 1), -64.0, 64.0));
    };
    bytes_ahead_ = 3 * (three_rows_on(0) + patch_.pixels.cols * three_rows_on(1));
    if (!layer.masks.empty()) draw_masks(layer, view);
  }

  void draw(int y, Row& row, Row& scratch) const {
    const cv::Range span = span_at(y);
    if (span.start >= span.end) return;
    sample_row(source(), path_at(y), span.start, span.end, mask_.empty() ? row.data() : scratch.data());
    if (mask_.empty()) return;
    const uint8_t* shows = mask_.ptr(y - area_.y);
    for (int x = span.start; x < span.end; ++x) row[x] = shows[x - area_.x] != 0 ? scratch[x] : row[x];
  }

  void draw(int y, StackRow& row, StackRow& scratch) const {
    const cv::Range span = span_at(y);
    if (span.start >= span.end) return;
    const int channels = patch_.pixels.channels();
    sample_stack_row(source(), channels, path_at(y), span.start, span.end, scratch.data());
    const auto copy = [&](size_t x, size_t count) {
      std::copy_n(&scratch[x * channels], count * channels, &row[x * channels]);
    };
    if (mask_.empty()) return copy(span.start, span.size());
    const uint8_t* shows = mask_.ptr(y - area_.y);
    for (int x = span.start; x < span.end; ++x) {
      if (shows[x - area_.x] != 0) copy(x, 1);
    }
  }

 private:
  RowSource source() const {
    const cv::Rect held(patch_.origin, patch_.pixels.size());
    return {patch_.pixels.data, static_cast<int>(patch_.pixels.step), held.x, held.y, held.br().x - 1,
            held.br().y - 1};
  }

  RowPath path_at(int y) const {
    RowPath path{{}, {}, bytes_ahead_};
    for (int i = 0; i < 3; ++i) {
      path.start[i] = static_cast<float>(to_source_(i, 1) * y + to_source_(i, 2));
      path.step[i] = static_cast<float>(to_source_(i, 0));
    }
    return path;
  }

  /// The pixels of row `y` whose centres lie in the layer's window.
  cv::Range span_at(int y) const {
    if (y < area_.y || y >= area_.br().y) return {0, 0};
    double first = area_.x;
    double last = area_.br().x - 1;
    for (int i = 0; i < 4; ++i) {
      const double slope = limits_(i, 0);
      // The margin leaves no gap between tiles that meet exactly on a centre.
      const double at_zero = limits_(i, 1) * y + limits_(i, 2) + 1e-9;
      if (slope > 0) first = std::max(first, -at_zero / slope);
      if (slope < 0) last = std::min(last, -at_zero / slope);
      if (slope == 0 && at_zero < 0) return {0, 0};
    }
    return first > last ? cv::Range(0, 0) : cv::Range(cvCeil(first), cvFloor(last) + 1);
  }

  void draw_masks(const ImageLayer& layer, const LayerView& view) {
    constexpr int fraction_bits = 4;
    mask_ = cv::Mat::zeros(area_.size(), CV_8U);
    for (const Polygon* polygon : layer.masks) {
      std::vector<cv::Point> corners;
      for (const cv::Point2d& point : view.shown_part(*polygon)) {
        corners.emplace_back((point - cv::Point2d(area_.x + 0.5, area_.y + 0.5)) * (1 << fraction_bits));
      }
      if (!corners.empty())
        cv::fillPoly(mask_, std::vector<std::vector<cv::Point>>{corners}, 1, cv::LINE_8, fraction_bits);
    }
  }

  cv::Rect area_;
  ImagePatch patch_;
  cv::Matx33d to_source_;
  cv::Matx43d limits_;
  cv::Mat mask_;
  int bytes_ahead_ = 0;
};

/// `grey` is a row of padding, in the form that `image` is painted in.
template <class AnyRow>
void paint_rows(const Painting& painting, const ImageStore& images, const AnyRow& grey, cv::Mat& image) {
  constexpr bool is_rgb = std::is_same_v<AnyRow, Row>;
  const auto sources_of = [&](const std::vector<ImageLayer>& all) {
    std::vector<WarpedSource> sources;
    for (const ImageLayer& layer : all) {
      const LayerView view(layer, image.size());
      if (!view.visible().empty()) sources.emplace_back(layer, view, images, image.size());
    }
    return sources;
  };
  const std::vector<WarpedSource> main_sources = sources_of(painting.layers);
  const std::vector<WarpedSource> mixed_sources = sources_of(painting.mixed);
  const std::vector<WarpedSource> cut_sources = sources_of(painting.cut);
  const std::vector<WarpedSource> pasted_sources = sources_of(painting.pasted);

  const int per_pixel = is_rgb ? 1 : image.channels();
  const cv::Rect& cut = painting.cut_area;
  AnyRow row = grey;
  AnyRow other = grey;
  AnyRow scratch = grey;
  for (int y = 0; y < image.rows; ++y) {
    row = grey;
    for (const WarpedSource& source : main_sources) source.draw(y, row, scratch);
    if (!painting.mixed.empty()) {
      other = grey;
      for (const WarpedSource& source : mixed_sources) source.draw(y, other, scratch);
      if constexpr (is_rgb) {
        blend_rows(row.data(), other.data(), image.cols, cvRound(256 * painting.mixed_weight));
      } else {
        blend_stack_rows(row.data(), other.data(), image.cols * per_pixel, painting.mixed_weight);
      }
    }
    if (y >= cut.y && y < cut.br().y) {
      other = grey;
      for (const WarpedSource& source : cut_sources) source.draw(y, other, scratch);
      std::copy_n(&other[cut.x * per_pixel], cut.width * per_pixel, &row[cut.x * per_pixel]);
    }
    if constexpr (is_rgb) {
      if (painting.gains) shift_colours(row.data(), image.cols, *painting.gains);
    }
    for (const WarpedSource& source : pasted_sources) source.draw(y, row, scratch);
    if constexpr (is_rgb) {
      pack_row(row.data(), image.cols, image.ptr(y));
    } else {
      std::copy_n(row.data(), image.cols * per_pixel, image.ptr<uint16_t>(y));
    }
  }
}

}  // namespace

void Painting::paint(const ImageStore& images, cv::Mat& image) const {
  if (is_stack(image))
    return paint_rows(*this, images,
                      StackRow(image.cols * image.channels() + row_slack, stack_level(padding_grey)), image);
  paint_rows(*this, images, Row(image.cols + row_slack, padding_grey * 0x010101), image);
  if (swaps_red_and_blue) cv::cvtColor(image, image, cv::COLOR_RGB2BGR);
}

}  // namespace yoke
