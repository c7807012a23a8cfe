#include "data/read/dota_file.h"

#include <algorithm>

#include "data/read/drawn_shapes.h"
#include "data/read/text_lines.h"

namespace yoke {
namespace {

constexpr std::string_view dota_blanks = " \t";

bool is_dota_header(std::string_view line) {
  return line.starts_with("imagesource:") || line.starts_with("gsd:") ||
         line.starts_with("acquisition dates:");
}

/// Removes the corners from the start of a line. The result is empty if it does not start with eight numbers.
DrawnPoints take_corners(std::string_view& line) {
  DrawnPoints corners(4);
  for (size_t i = 0; i < 8; ++i) {
    const std::string_view field = line.substr(0, line.find_first_of(dota_blanks));
    const std::optional<double> number = parse_number(field);
    if (!number) return {};
    corners[i / 2].at(i % 2) = *number;
    line = trimmed(line.substr(field.size()));
  }
  return corners;
}

/// Whether the text is a name and then a digit. DOTA has 0 and 1, and its tiling tools add 2 for a cut
/// object.
bool ends_with_difficulty(std::string_view text) {
  return text.size() > 2 && text.back() >= '0' && text.back() <= '2' &&
         dota_blanks.find(text[text.size() - 2]) != std::string_view::npos;
}

DrawnShape dota_shape(std::string_view line, std::string place, const LabelScheme& scheme) {
  DrawnShape shape{.place = std::move(place), .points = take_corners(line)};
  if (shape.points.empty() || line.empty()) {
    shape.fault = "expected DOTA's four corners and then a class";
    return shape;
  }
  if (ends_with_difficulty(line) && !scheme.ids.contains(line)) {
    shape.is_difficult = line.back() != '0';
    line = trimmed(line.substr(0, line.size() - 1));
  }
  // The format has hyphens for the spaces in names, so "small-vehicle" is also "small vehicle".
  std::string spaced(line);
  std::ranges::replace(spaced, '-', ' ');
  shape.label = !scheme.ids.contains(line) && scheme.ids.contains(spaced) ? spaced : std::string(line);
  return shape;
}

}  // namespace

bool is_dota_text(std::string_view text) {
  std::string_view line;
  while (line.empty() && !text.empty()) line = take_line(text);
  if (is_dota_header(line)) return true;
  const DrawnPoints corners = take_corners(line);
  if (corners.empty() || line.empty()) return false;
  const std::string_view name = line.substr(0, line.find_first_of(dota_blanks));
  if (!parse_number(name)) return true;
  // A class may be named by a number. YOLO's lines have no pixels after their first field.
  return ends_with_difficulty(line) && trimmed(line.substr(name.size())).size() == 1 &&
         std::ranges::any_of(corners, [](const auto& corner) { return corner[1] > 2; });
}

LabelFile dota_labels(std::string_view text, const std::string& file, const LabelScheme& scheme,
                      ImageSize image) {
  LabelFile labels(scheme);
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = take_line(text);
    if (line.empty() || is_dota_header(line)) continue;
    add_drawn_shape(dota_shape(line, fmt::format("{}:{}", file, number), scheme), file, scheme, image,
                    labels);
  }
  return labels;
}

}  // namespace yoke
