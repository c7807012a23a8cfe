#include "report/figure.h"

#include <fmt/core.h>
#include <glib.h>

#include <array>

#include "engine/io/quoting.h"

namespace yoke {
namespace {

std::string svg_element(const Figure::Line& line) {
  if (line.points.size() == 1) {
    return fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="{}" fill="#{:06x}"/>)", line.points[0].x,
                       line.points[0].y, line.width, line.colour);
  }
  std::string points;
  for (const Figure::Point& point : line.points) points += fmt::format("{:.1f},{:.1f} ", point.x, point.y);
  return fmt::format(R"(<polyline points="{}" fill="none" stroke="#{:06x}" stroke-width="{}"/>)", points,
                     line.colour, line.width);
}

std::string svg_element(const Figure::Patch& patch) {
  return fmt::format(R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" fill="#{:06x}"/>)",
                     patch.corner.x, patch.corner.y, patch.width, patch.height, patch.colour);
}

std::string svg_element(const Figure::Text& text) {
  static constexpr std::array alignments{"start", "middle", "end"};
  return fmt::format(
      R"svg(<text transform="translate({:.1f} {:.1f}){}" dy=".35em" text-anchor="{}" font-size="{:.3g}" )svg"
      R"(fill="#{:06x}">{}</text>)",
      text.at.x, text.at.y, text.is_turned ? " rotate(-90)" : "",
      alignments.at(static_cast<size_t>(text.align)), text.size, text.colour, markup_text(text.text));
}

}  // namespace

Colour class_colour(size_t index) {
  static constexpr std::array<Colour, 10> palette{0x1f77b4, 0xe66e0e, 0x2c962c, 0xd62728, 0x9467bd,
                                                  0x8c564b, 0xc850aa, 0x1496a0, 0x8a8a10, 0x50607a};
  return palette.at(index % palette.size());
}

std::string Figure::svg() const {
  std::string text = fmt::format(R"(<svg viewBox="0 0 {0} {1}" width="{0}">)", width, height);
  for (const Mark& mark : marks) text += std::visit([](const auto& one) { return svg_element(one); }, mark);
  return text + "</svg>\n";
}

std::string Figure::svg_file() const {
  return svg().insert(
      std::string_view("<svg").size(),
      R"( xmlns="http://www.w3.org/2000/svg" font-family="sans-serif" style="background: white")");
}

Figure tiled(const std::vector<Figure>& figures, int columns) {
  const int count = static_cast<int>(figures.size());
  const int width = figures.at(0).width;
  const int height = figures[0].height;
  const int rows = (count + columns - 1) / columns;
  Figure sheet{columns * width, rows * height};
  for (int index = 0; index < count; ++index) {
    const int left = index % columns * width;
    const int top = index / columns * height;
    const auto move = [&](Figure::Point& point) { point = {point.x + left, point.y + top}; };
    for (Figure::Mark mark : figures[index].marks) {
      if (auto* line = std::get_if<Figure::Line>(&mark)) {
        for (Figure::Point& point : line->points) move(point);
      } else if (auto* patch = std::get_if<Figure::Patch>(&mark)) {
        move(patch->corner);
      } else {
        move(std::get<Figure::Text>(mark).at);
      }
      sheet.marks.push_back(std::move(mark));
    }
  }
  return sheet;
}

std::string shortened(const std::string& text, int letters) {
  const char* end = text.c_str() + text.size();
  for (const char* at = text.c_str(); at < end; at = g_utf8_next_char(at)) {
    const gunichar letter = g_utf8_get_char_validated(at, end - at);
    if (g_unichar_iswide(letter)) {
      letters -= 2;
    } else if (!g_unichar_iszerowidth(letter)) {
      letters -= 1;
    }
    if (letters < 0) return std::string(text.c_str(), at) + "…";
  }
  return text;
}

}  // namespace yoke
