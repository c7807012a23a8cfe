// Lines and dots on axes.
#pragma once

#include "report/figure.h"

namespace yoke {

struct Plot {
  struct Series {
    /// Without one, it is not in the legend.
    std::string name;
    /// Those that are not finite are left out.
    std::vector<Figure::Point> points;
    Colour colour;
    double width = 1.5;
    bool is_dots = false;
  };

  std::string title, across;
  std::vector<Series> series = {};
  /// Whether both axes run from 0 to 1, instead of around the data.
  bool is_unit_square = false;
  /// The width of a legend at the side. Without one, it goes beside the title.
  int legend_width = 0;
  /// Where the title does not say what is measured.
  std::string up = {};

  Figure draw(int width, int height) const;
};

}  // namespace yoke
