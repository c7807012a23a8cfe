// Line and scatter plots, with axes, a grid and a legend.
//
//   Plot plot{"Loss", "epoch"};
//   plot.series.push_back({"train", {{0, 0.9}, {1, 0.6}, {2, 0.5}}, class_colour(0)});
//   const Figure figure = plot.draw(400, 300);
#pragma once

#include "report/figure.h"

namespace yoke {

struct Plot {
  struct Series {
    /// A series without a name is left out of the legend.
    std::string name;
    /// Points that are not finite are left out.
    std::vector<Figure::Point> points;
    Colour colour;
    /// The width of the line, or the radius of the dots.
    double width = 1.5;
    bool is_scatter = false;
  };

  std::string title, x_label;
  std::vector<Series> series = {};
  /// Whether both axes run from 0 to 1, instead of around the data.
  bool is_unit_square = false;
  /// The room for a legend to the right of the axes. With none, the legend goes beside the title.
  int legend_width = 0;
  /// May be empty if the title says what is measured.
  std::string y_label = {};

  Figure draw(int width, int height) const;
};

}  // namespace yoke
