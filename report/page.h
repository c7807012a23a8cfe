#pragma once

#include <opencv2/core/types.hpp>

#include "report/figure.h"
#include "tasks/detect/review.h"

namespace yoke {

/// An HTML page that needs no other file and has no script. All text given to it stays text.
class Page {
 public:
  /// Thumbnails are shown with their longer sides this long.
  static constexpr int thumbnail_side = 400;
  /// A click opens an image at its own size, up to this.
  static constexpr int largest_side = 1920;

  /// A box to draw over a picture.
  struct Outline {
    /// "right" is green, "wrong" is red, and "missed" is dashed yellow.
    std::string_view kind;
    ObjectGeometry geometry;
    std::string text;
    bool is_faint = false;

    std::string rectangle(double scale) const;
    /// The text shows under the pointer.
    std::string svg(float scale) const;
  };

  Page(const std::string& title, const std::string& subtitle);

  /// What is added from now on goes under this heading, side by side where there is room.
  void section(const std::string& heading, const std::string& explanation = "");
  void add_figure(const Figure& figure) { html_ += figure.svg(); }
  void add_jpeg(const std::string& jpeg, const std::string& description);
  void add_headline(const MetricValues& scores);
  void add_class_table(const Metrics& metrics, const std::vector<std::string>& names);
  /// An example's image, with what was found in it and what was missed.
  void add_mistakes(const ResultFormat& format, const Example& example, const std::string& jpeg,
                    const Instances& detections, const std::vector<std::string>& names);
  /// `jpeg` shows that `area` of an image, and the outlines are in the image's pixels. Earlier ones lie on
  /// top.
  void add_crop(const std::string& jpeg, const cv::Rect& area, std::vector<Outline> outlines,
                const std::string& heading, const std::vector<std::string>& lines);

  std::string finish() && { return std::move(html_) + "</div>\n</html>\n"; }

 private:
  std::string html_;
};

}  // namespace yoke
