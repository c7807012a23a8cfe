#pragma once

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

  std::string finish() && { return std::move(html_) + "</div>\n</html>\n"; }

 private:
  std::string html_;
};

}  // namespace yoke
