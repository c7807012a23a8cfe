// A drawing as a list of marks. It becomes SVG for the HTML report, or pixels through `rasterize`.
//
//   Figure figure{200, 100};
//   figure.marks.emplace_back(Figure::Line{{{10, 90}, {190, 10}}, class_colour(0)});
//   figure.marks.emplace_back(Figure::Text{{10, 10}, "rising"});
//   write_file("figure.svg", figure.svg_file());
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace yoke {

/// 0xRRGGBB
using Colour = uint32_t;

/// One of ten colours, each dark enough to put white text on.
Colour class_colour(size_t index);

/// Coordinates are pixels from the top left corner. Later marks cover earlier ones.
struct Figure {
  struct Point {
    double x, y;
  };
  /// Joins its points. With only one point it is a dot, whose radius is `width`.
  struct Line {
    std::vector<Point> points;
    Colour colour;
    double width = 1;
  };
  /// A filled rectangle.
  struct Patch {
    Point corner;
    double width, height;
    Colour colour;
  };
  enum class Align { start, middle, end };
  struct Text {
    /// Where the text starts, is centred or ends, at half the height of its letters.
    Point at;
    std::string text;
    Align align = Align::start;
    double size = 12;
    Colour colour = 0x333333;
    /// Whether it is turned by a quarter, to be read from bottom to top.
    bool is_turned = false;
  };
  using Mark = std::variant<Line, Patch, Text>;

  int width, height;
  std::vector<Mark> marks = {};

  /// An <svg> element to put into an HTML page. Text stays text, and is escaped.
  std::string svg() const;
  /// The same as a file of its own.
  std::string svg_file() const;
};

/// Arranges figures of equal size in a grid.
Figure tiled(const std::vector<Figure>& figures, int columns);

/// Cuts UTF-8 text after this many letters, and marks the cut with an ellipsis. Wide (CJK) letters count
/// twice.
std::string shortened(const std::string& text, int letters);

}  // namespace yoke
