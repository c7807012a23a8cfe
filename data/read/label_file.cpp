#include "data/read/label_file.h"

#include <pugixml.hpp>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "data/read/dota_file.h"
#include "data/read/drawn_shapes.h"
#include "data/read/text_lines.h"

namespace yoke {
namespace {

/// How far past the image's edge a coordinate may lie and still be taken as a fraction of it.
constexpr double overshoot = 0.1;
/// The limits on the bad labels of one image.
constexpr size_t most_warnings = 20, most_skipped = 10000;

/// Spreadsheets quote fields, and in many languages write "0,5" between semicolons or tabs.
void parse_fields(std::string_view line, std::vector<double>& numbers) {
  const auto is_blank = [](char letter) { return letter == ' ' || letter == '\t' || letter == ';'; };
  const bool commas_separate = line.find('.') != std::string_view::npos ||
                               std::ranges::none_of(line, is_blank) ||
                               line.find(", ") != std::string_view::npos;
  const auto separates = [&](char letter) { return is_blank(letter) || (commas_separate && letter == ','); };
  numbers.clear();
  for (const char* at = line.begin(); (at = std::find_if_not(at, line.end(), separates)) != line.end();) {
    const bool is_quoted = *at == '"';
    const char* end = is_quoted ? std::find(++at, line.end(), '"') : std::find_if(at, line.end(), separates);
    const std::string_view field(at, end);
    const std::optional<double> number = parse_number(field);
    if (!number) refuse("{:?} is not a number", field.substr(0, 40));
    numbers.push_back(*number);
    at = end + (end != line.end() ? 1 : 0);
  }
}

/// Removes the score that a detector saved after the `expected` numbers.
void drop_score(std::vector<double>& numbers, size_t expected) {
  if (numbers.size() == expected + 1 && numbers.back() >= 0 && numbers.back() <= 1) numbers.pop_back();
}

/// Takes the keypoints off the end of a line that has more than a box.
std::vector<Keypoint> take_keypoints(std::vector<double>& numbers, const LabelScheme& scheme) {
  const KeypointLayout& layout = scheme.keypoints;
  const size_t expected = 5 + layout.numbers();
  drop_score(numbers, expected);
  if (numbers.size() != expected)
    scheme.refuse_kind(fmt::format("a line with {} numbers after its class and box", numbers.size() - 5));
  std::vector<Keypoint> points;
  points.reserve(layout.count);
  for (size_t i = 5; i < expected; i += layout.dimensions) {
    const double x = numbers[i];
    const double y = numbers[i + 1];
    const double visibility = layout.dimensions == 3 ? numbers[i + 2] : static_cast<double>(x >= 0 && y >= 0);
    require(visibility <= 0 || std::max(x, y) <= 2,
            "keypoints must be fractions of the image from 0 to 1, not pixels");
    points.push_back(labelled_keypoint(x, y, visibility));
  }
  numbers.resize(5);
  return points;
}

void add_line(std::vector<double>& numbers, const LabelScheme& scheme, LabelFile& file) {
  const bool is_rotated = scheme.wanted == LabelKind::rotated_box;
  if (is_rotated && numbers.size() == 6) scheme.refuse_kind("a box and one more number");
  drop_score(numbers, is_rotated ? 9 : 5);
  std::vector<Keypoint> points;
  if (numbers.size() > 5 && scheme.wanted == LabelKind::keypoints) {
    points = take_keypoints(numbers, scheme);
  } else if (numbers.size() > 5 && scheme.has_keypoints) {
    if (scheme.wanted != LabelKind::box) scheme.refuse_kind("a box with keypoints, as 'kpt_shape' says");
    numbers.resize(5);
  }
  require(numbers.size() >= 5 && numbers.size() % 2 == 1,
          "expected 'class x y width height' or a class and a polygon, but got {} numbers", numbers.size());
  require(numbers[0] >= 0 && numbers[0] == std::floor(numbers[0]), "{} is not a class id", numbers[0]);
  // Where the image's edge cuts an object, the corners of its rotated box can lie well outside.
  const double outside = is_rotated ? 1 : overshoot;
  require(std::all_of(numbers.begin() + 1, numbers.end(),
                      [=](double v) { return v >= -outside && v <= 1 + outside; }),
          "coordinates must be fractions of the image from 0 to 1, not pixels");
  const auto class_id = static_cast<int>(std::min(numbers[0], 1e9));
  if (numbers.size() == 5) {
    const auto around = [](double centre, double size) {
      return Extent{centre - size / 2, centre + size / 2};
    };
    return file.add(clipped_label(class_id, around(numbers[1], numbers[3]), around(numbers[2], numbers[4])),
                    {}, std::move(points));
  }
  Polygon polygon(numbers.size() / 2);
  for (size_t i = 1; i < numbers.size(); ++i)
    polygon[(i - 1) / 2][(i - 1) % 2] = static_cast<float>(numbers[i]);
  const Label label = clipped_label(class_id, extent_of(polygon, 0), extent_of(polygon, 1));
  file.add(label, std::move(polygon));
}

double voc_number(const pugi::xml_node& box, const char* name) {
  const std::optional<double> number = parse_number(box.child_value(name));
  if (!number) refuse("<{}> needs a number in <{}>", box.empty() ? "bndbox" : box.name(), name);
  return *number;
}

/// VOC counts pixels from 1, and includes the last.
Extent voc_extent(const pugi::xml_node& box, const char* low_name, const char* high_name, int size) {
  const double first = voc_number(box, low_name);
  const double second = voc_number(box, high_name);
  const auto [low, high] = std::minmax(first, second);
  require(high >= 1 || high == 0, "coordinates must be in pixels, not fractions of the image");
  return {(low - 1) / size, high / size};
}

/// roLabelImg gives a centre, two sides, and an angle in radians from the x axis towards the y axis.
DrawnPoints rolabelimg_corners(const pugi::xml_node& box) {
  const auto value = [&](const char* name) { return voc_number(box, name); };
  require(value("w") > 0 && value("h") > 0, "the box has no area");
  return rotated_corners({value("cx"), value("cy")}, {value("w") / 2, value("h") / 2},
                         value("angle") * 180 / std::numbers::pi);
}

/// The corners of an object that roLabelImg wrote, as far as they are needed. Its <type> marks an upright box
/// that was drawn among rotated ones.
DrawnPoints rotated_object(const pugi::xml_node& object, const LabelScheme& scheme) {
  if (const pugi::xml_node rotated = object.child("robndbox")) return rolabelimg_corners(rotated);
  if (scheme.wanted != LabelKind::rotated_box || !object.child("type")) return {};
  const auto [left, right] = voc_extent(object.child("bndbox"), "xmin", "xmax", 1);
  const auto [top, bottom] = voc_extent(object.child("bndbox"), "ymin", "ymax", 1);
  return {{left, top}, {right, top}, {right, bottom}, {left, bottom}};
}

}  // namespace

int LabelScheme::id_of(std::string_view name) const {
  const auto found = ids.find(trimmed(name));
  return found != ids.end() ? found->second : is_merged ? 0 : others;
}

void LabelScheme::refuse_name(const std::string& place, std::string_view name) {
  throw LabelMismatch(fmt::format("{}: the class {:?} {}", place, name.substr(0, 80),
                                  is_utf8(name) ? "is not among the dataset's 'names'; add it there"
                                                : "is not UTF-8; save the file as UTF-8"));
}

void LabelScheme::refuse_kind(std::string_view found) const {
  std::string need = "a segmentation model needs a polygon";
  if (wanted == LabelKind::rotated_box) need = "a model for rotated boxes needs the four corners of one";
  if (wanted == LabelKind::keypoints) {
    need =
        keypoints.count == 0
            ? "a pose model needs keypoints, and a 'kpt_shape' in data.yaml that counts them, such as [17, 3]"
            : fmt::format("a pose model needs a box and {} keypoints of {} numbers each, as 'kpt_shape' says",
                          keypoints.count, keypoints.dimensions);
  }
  throw LabelMismatch(fmt::format("this is {}, but {}", found, need));
}

Keypoint labelled_keypoint(double x, double y, double visibility) {
  if (visibility <= 0 || std::min(x, y) < -overshoot || std::max(x, y) > 1 + overshoot) return {0, 0, 0};
  return {static_cast<float>(x), static_cast<float>(y), static_cast<float>(std::min(visibility, 2.0))};
}

Extent extent_of(const Polygon& polygon, int axis) {
  const auto [low, high] = std::ranges::minmax(polygon, {}, [&](const auto& point) { return point[axis]; });
  return {low[axis], high[axis]};
}

Label clipped_label(int class_id, Extent across, Extent down) {
  require(across.low < across.high && down.low < down.high, "the box has no area");
  for (Extent* extent : {&across, &down}) *extent = {std::max(extent->low, 0.0), std::min(extent->high, 1.0)};
  const Label label{class_id, static_cast<float>((across.low + across.high) / 2),
                    static_cast<float>((down.low + down.high) / 2),
                    static_cast<float>(across.high - across.low), static_cast<float>(down.high - down.low)};
  require(label.width > 0 && label.height > 0, "the box lies outside the image");
  return label;
}

void LabelFile::add(const Label& label, Polygon polygon, std::vector<Keypoint> points) {
  uint64_t shape = 0;
  if (scheme_ != nullptr && !scheme_->keeps(label.class_id)) {
    // A box is enough for an object that is not trained on.
    if (scheme_->wanted == LabelKind::keypoints) points.resize(std::max(scheme_->keypoints.count, 1));
  } else if (scheme_ != nullptr && scheme_->wanted != LabelKind::box) {
    if (scheme_->wanted == LabelKind::keypoints ? points.empty() : polygon.empty())
      scheme_->refuse_kind(polygon.empty() ? "only a box" : "a polygon");
    shape = digest_of(std::as_bytes(std::span(points)), digest_of(std::as_bytes(std::span(polygon)), 0));
  }
  require(seen_.emplace(label, shape).second, "it repeats an earlier box");
  labels.push_back(label);
  if (!points.empty()) keypoints.push_back(std::move(points));
  if (!is_difficult.empty()) is_difficult.push_back(false);
  if (polygon.empty() && polygons.empty()) return;
  polygons.resize(labels.size());
  polygons.back() = std::move(polygon);
}

void LabelFile::mark_difficult() {
  is_difficult.resize(labels.size());
  is_difficult.back() = true;
}

void LabelFile::reject(const std::string& name, const std::string& place, std::string_view what,
                       const InputError& error) {
  if (dynamic_cast<const LabelMismatch*>(&error) != nullptr)
    throw LabelMismatch(fmt::format("{}: {}", place, error.what()));
  skip(name, fmt::format("{}: {} skipped: {}", place, what, error.what()));
}

void LabelFile::skip(const std::string& name, std::string warning) {
  if (++skipped_ > most_skipped)
    refuse("{} has over {} bad labels, so it is not read; the first is {}", name, most_skipped, warnings[0]);
  if (skipped_ > most_warnings)
    warning = fmt::format("{}: {} more labels skipped: they are bad too", name, skipped_ - most_warnings);
  warnings.resize(std::min(skipped_, most_warnings + 1));
  warnings.back() = std::move(warning);
}

LabelFile read_yolo_labels(const fs::path& path, const LabelScheme& scheme, ImageSize image) {
  const std::string text = read_text(path, max_label_file_bytes);
  if (image.width > 0 && is_dota_text(text)) return dota_labels(text, path, scheme, image);
  LabelFile file(scheme);
  file.has_ids = true;
  std::vector<double> numbers;
  int number = 0;
  for (std::string_view rest = text; !rest.empty();) {
    ++number;
    try {
      parse_fields(take_line(rest), numbers);
      if (numbers.empty()) continue;
      add_line(numbers, scheme, file);
    } catch (const InputError& error) {
      file.reject(path, fmt::format("{}:{}", path.string(), number), "line", error);
      continue;
    }
    if (const int id = file.labels.back().class_id; id >= scheme.classes && !scheme.is_merged) {
      throw LabelMismatch(
          fmt::format("{}:{}: class {} does not exist: the dataset's nc is {}, so ids end at {}",
                      path.string(), number, id, scheme.classes, scheme.classes - 1));
    }
  }
  return file;
}

LabelFile read_voc_labels(const fs::path& path, const LabelScheme& scheme, ImageSize image) {
  const std::string text = read_text(path, max_label_file_bytes);
  // Places are asked for in order, so the text is walked once.
  size_t counted = 0;
  int line = 1;
  const auto place = [&](size_t offset) {
    for (; counted < std::min(offset, text.size()); ++counted) {
      if (text[counted] == '\n' || (text[counted] == '\r' && text[counted + 1] != '\n')) ++line;
    }
    return fmt::format("{}:{}", path.string(), line);
  };
  LabelFile file(scheme);
  pugi::xml_document document;
  const pugi::xml_parse_result result =
      document.load_buffer(text.data(), text.size(), pugi::parse_default | pugi::parse_trim_pcdata);
  if (!result) refuse("{}: this is not valid XML ({})", place(result.offset), result.description());
  const pugi::xml_node root = document.child("annotation");
  if (!root) refuse("{}: this is not Pascal VOC, which starts with <annotation>", path.string());

  const pugi::xml_node size = root.child("size");
  const ImageSize stated{size.child("width").text().as_int(), size.child("height").text().as_int()};
  if (stated.width > 0 && stated.height > 0) image = file.stated_size = stated;
  for (const pugi::xml_node& object : root.children("object")) {
    const std::string_view name = object.child_value("name");
    const int id = scheme.id_of(name);
    if (id < 0 && !name.empty()) LabelScheme::refuse_name(place(object.offset_debug()), name);
    try {
      require(id >= 0, "it has no <name>");
      const bool is_difficult = object.child("difficult").text().as_bool();
      // A detection model takes the upright box of an object that has both.
      const pugi::xml_node box = object.child("bndbox");
      const bool takes_upright = !box.empty() && scheme.wanted == LabelKind::box;
      if (DrawnPoints corners = takes_upright ? DrawnPoints() : rotated_object(object, scheme);
          !corners.empty()) {
        add_shape({.label = std::string(name), .points = std::move(corners), .is_difficult = is_difficult},
                  id, image, file);
        continue;
      }
      const Extent across = voc_extent(box, "xmin", "xmax", image.width);
      file.add(clipped_label(id, across, voc_extent(box, "ymin", "ymax", image.height)));
      if (is_difficult) file.mark_difficult();
    } catch (const InputError& error) {
      file.reject(path, place(object.offset_debug()), "object", error);
    }
  }
  return file;
}

}  // namespace yoke
