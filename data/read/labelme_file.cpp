#include "data/read/labelme_file.h"

#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include <algorithm>
#include <cmath>
#include <fstream>

#include "data/codecs/png_codec.h"
#include "data/read/drawn_shapes.h"
#include "data/read/text_lines.h"

namespace yoke {
namespace {

/// Where the text of the embedded image starts, or npos.
size_t find_image_data(std::string_view json) {
  constexpr std::string_view key = "\"imageData\"";
  const size_t at = json.find(key);
  const size_t quote =
      at == std::string_view::npos ? at : json.find_first_not_of(": \t\r\n", at + key.size());
  return quote != std::string_view::npos && json[quote] == '"' ? quote + 1 : std::string_view::npos;
}

/// LabelMe writes the shapes, then a copy of the image in Base64, and then the image's size. So the two ends
/// of a large file are all that has to come from the disk. Empty if the file is not of that form.
std::string read_around_image(const fs::path& path) {
  constexpr std::streamoff piece = 16 << 10, tail_bytes = 1 << 10;
  std::ifstream file;
  file.rdbuf()->pubsetbuf(nullptr, 0);
  file.open(path, std::ios::binary | std::ios::ate);
  const std::streamoff size = file.tellg();
  const auto read = [&](std::streamoff first, std::streamoff count) {
    std::string bytes(count, '\0');
    bytes.resize(file.seekg(first).read(bytes.data(), count).gcount());
    return bytes;
  };
  for (std::streamoff head_bytes = piece; head_bytes <= std::min(size / 2, 256 * piece); head_bytes *= 4) {
    const std::string head = read(0, head_bytes);
    const size_t start = find_image_data(head);
    if (start == std::string::npos) continue;
    const std::string tail = read(size - tail_bytes, tail_bytes);
    const size_t end = tail.find('"');
    const bool is_usual = head.find("\"shapes\"") < start && head.find('"', start) == std::string::npos &&
                          end != std::string::npos && tail.find_first_of(" ,:[]{}") > end;
    return is_usual ? head.substr(0, start) + tail.substr(end) : "";
  }
  return "";
}

std::string read_without_image(const fs::path& path) {
  std::string json = read_around_image(path);
  if (json.starts_with('{')) return json;
  json = read_text(path);
  if (const size_t start = find_image_data(json); start != std::string::npos)
    json.erase(start, json.find('"', start) - start);
  return json;
}

/// Collects the wanted fields from RapidJSON's parsing events. Numbers arrive as strings, which suits the
/// converters that quote coordinates, or name classes with numbers.
class LabelMeReader : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, LabelMeReader> {
 public:
  struct Shape {
    DrawnShape drawn;
    /// `mask` is a PNG file in Base64.
    std::string type{}, mask{};
  };

  std::vector<Shape> shapes;
  ImageSize size;
  bool has_shapes = false, has_image_path = false;

  bool StartObject() {
    Default();
    if (++depth_ == shape_depth && is_in_shapes()) {
      shapes.emplace_back();
      shape_key_.clear();
    }
    return true;
  }
  bool EndObject(unsigned /*members*/) {
    if (depth_-- == shape_depth) shape_key_.clear();
    return true;
  }
  bool StartArray() {
    ++depth_;
    has_shapes |= depth_ == shape_depth - 1 && is_in_shapes();
    numbers_.clear();
    return true;
  }
  bool EndArray(unsigned elements) {
    if (depth_ == point_depth && is_in_points()) {
      if (elements == 2 && numbers_.size() == 2) {
        shapes.back().drawn.points.push_back({numbers_[0], numbers_[1]});
      } else {
        Default();
      }
    }
    --depth_;
    return true;
  }
  bool Key(const char* text, unsigned length, bool /*copy*/) {
    if (depth_ == 1) file_key_.assign(text, length);
    if (depth_ == shape_depth && is_in_shapes()) shape_key_.assign(text, length);
    return true;
  }
  bool String(const char* letters, unsigned length, bool /*copy*/) {
    const std::string_view text(letters, length);
    if (depth_ == 1) {
      const auto side = [&] {
        return static_cast<int>(std::clamp(parse_number(text).value_or(0), 0.0, 1e9));
      };
      if (file_key_ == "imageWidth") size.width = side();
      if (file_key_ == "imageHeight") size.height = side();
      has_image_path |= file_key_ == "imagePath";
    } else if (depth_ == shape_depth) {
      if (shape_key_ == "label") shapes.back().drawn.label = text;
      if (shape_key_ == "shape_type") shapes.back().type = text;
      if (shape_key_ == "mask") shapes.back().mask = text;
      if (shape_key_ == "group_id") shapes.back().drawn.group = text;
    } else if (const std::optional<double> number = parse_number(text); number && depth_ == point_depth) {
      numbers_.push_back(*number);
    } else {
      Default();
    }
    return true;
  }
  /// Any other value.
  bool Default() {
    if (depth_ > shape_depth && is_in_points())
      shapes.back().drawn.fault = "each of its 'points' must be two numbers";
    return true;
  }

 private:
  /// A shape lies in the list "shapes" of the file's object, and a point in the shape's list "points".
  static constexpr int shape_depth = 3, point_depth = 5;

  bool is_in_shapes() const { return file_key_ == "shapes"; }
  bool is_in_points() const { return shape_key_ == "points"; }

  int depth_ = 0;
  /// The second is empty outside a shape.
  std::string file_key_, shape_key_;
  std::vector<double> numbers_;
};

std::string from_base64(std::string_view text) {
  constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  uint32_t bits = 0;
  int count = 0;
  for (const char letter : text) {
    const size_t digit = digits.find(letter);
    if (digit == std::string_view::npos) continue;
    bits = bits << 6 | digit;
    count += 6;
    if (count < 8) continue;
    count -= 8;
    bytes += static_cast<char>(bits >> count);
  }
  return bytes;
}

/// A picture of the mask's box, whose top left corner is `corner`. The object is whatever is not black.
Mask painted_mask(std::string_view base64, std::array<double, 2> corner) {
  constexpr int64_t most_pixels = 1 << 28;
  // LabelMe cuts off the corner's fractions.
  Mask mask{{0, 0, std::trunc(corner[0]), std::trunc(corner[1])}};
  read_png_bands(from_base64(base64), false, [&](const cv::Mat& band, int /*first_row*/) {
    mask.grid.columns = band.cols;
    require(int64_t{band.cols} * (mask.grid.rows + band.rows) <= most_pixels, "its mask is too large");
    for (int row = 0; row < band.rows; ++row, ++mask.grid.rows) {
      const auto is_object = [&](int column) { return band.ptr(row, column)[0] != 0; };
      for (int column = 0; column < band.cols; ++column) {
        if (!is_object(column)) continue;
        if (column == 0 || !is_object(column - 1)) mask.runs.push_back({mask.grid.rows, column, column});
        ++mask.runs.back().end;
      }
    }
  });
  return mask;
}

/// Gives the shape the points that its type implies.
void interpret_points(LabelMeReader::Shape& entry, LabelKind wanted) {
  const std::string_view type = entry.type;
  DrawnShape& shape = entry.drawn;
  // The first releases had only polygons, and no types.
  if (type.empty() || type == "polygon") return;
  shape.group.clear();
  if (type == "mask" && wanted == LabelKind::polygon && !shape.points.empty()) {
    shape.points = mask_outline(painted_mask(entry.mask, shape.points[0]));
  } else if (type == "rectangle" || type == "mask") {
    shape.is_outline = false;
    // A mask's points are its first and its last pixel.
    if (type == "mask" && shape.points.size() == 2)
      shape.points[1] = {shape.points[1][0] + 1, shape.points[1][1] + 1};
  } else if (type == "circle") {
    require(shape.points.size() == 2, "a circle needs its centre and one more point");
    const auto [x, y] = shape.points[0];
    const double radius = std::hypot(shape.points[1][0] - x, shape.points[1][1] - y);
    shape.points = ellipse_outline({x, y}, {radius, radius}, 0);
  } else {
    require(type == "rotation" || type == "oriented_rectangle" || type == "quadrilateral",
            "a {:?} is not a box or an outline", type.substr(0, 40));
  }
}

}  // namespace

std::optional<LabelFile> read_labelme_labels(const fs::path& path, const LabelScheme& scheme,
                                             ImageSize image) {
  const std::string json = read_without_image(path);
  require(json.size() <= max_label_file_bytes, "{}: without its image, it is larger than the limit of {}",
          path.string(), format_bytes(max_label_file_bytes));
  constexpr unsigned flags = rapidjson::kParseIterativeFlag | rapidjson::kParseNanAndInfFlag |
                             rapidjson::kParseTrailingCommasFlag | rapidjson::kParseNumbersAsStringsFlag;
  LabelMeReader contents;
  rapidjson::StringStream stream(json.c_str());
  if (const rapidjson::ParseResult result = rapidjson::Reader().Parse<flags>(stream, contents);
      result.IsError()) {
    const std::string_view before = std::string_view(json).substr(0, result.Offset());
    refuse("{}:{}: this is not valid JSON: {}", path.string(), std::ranges::count(before, '\n') + 1,
           before.size() == json.size() ? "it is cut off" : rapidjson::GetParseError_En(result.Code()));
  }
  if (!contents.has_shapes) {
    require(!contents.has_image_path, "{}: it has no list of 'shapes'", path.string());
    return std::nullopt;
  }
  std::vector<DrawnShape> shapes;
  int number = 0;
  for (LabelMeReader::Shape& entry : contents.shapes) {
    DrawnShape& shape = entry.drawn;
    shape.place = fmt::format("{}: shape {}", path.native(), ++number);
    // LabelMe's own examples mark regions without an object with these.
    const bool is_no_object = shape.label == "__ignore__" || shape.label == "_background_";
    if (is_no_object && !scheme.ids.contains(shape.label)) continue;
    try {
      interpret_points(entry, scheme.wanted);
    } catch (const InputError& error) {
      shape.fault = error.what();
    }
    shapes.push_back(std::move(shape));
  }
  return labels_of_shapes(std::move(shapes), path, scheme, contents.size, image);
}

}  // namespace yoke
