// A drawing that can become SVG, for the report, or pixels.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace yoke {

/// 0xRRGGBB
using Colour = uint32_t;

/// Dark enough for white text.
Colour class_colour(size_t index);

struct Figure {
  struct Point {
    double x, y;
  };
  /// A single point is a dot.
  struct Line {
    std::vector<Point> points;
    Colour colour;
    double width = 1;
  };
  struct Patch {
    Point corner;
    double width, height;
    Colour colour;
  };
  enum class Align { start, middle, end };
  struct Text {
    /// Halfway up the letters.
    Point at;
    std::string text;
    Align align = Align::start;
    double size = 12;
    Colour colour = 0x333333;
    /// Reads upwards.
    bool is_turned = false;
  };
  using Mark = std::variant<Line, Patch, Text>;

  int width, height;
  std::vector<Mark> marks = {};

  /// For within a page.
  std::string svg() const;
  std::string svg_file() const;
};

/// Figures of one size, side by side in rows.
Figure tiled(const std::vector<Figure>& figures, int columns);

/// With an ellipsis if it has more than this many letters. Wide letters count twice.
std::string shortened(const std::string& text, int letters);

}  // namespace yoke
