#include "data/read/cvat_file.h"

#include <pugixml.hpp>

#include <algorithm>
#include <cmath>
#include <set>

#include "data/read/drawn_shapes.h"
#include "data/read/text_lines.h"

namespace yoke {
namespace {

/// Over 18 hours of video at 30 frames a second, and as many shapes between key frames as fit in memory.
constexpr int most_frames = 2'000'000;
constexpr int64_t most_tracked_shapes = 20'000'000;

double number_in(const pugi::xml_node& node, const char* name, std::optional<double> fallback = {}) {
  const pugi::xml_attribute attribute = node.attribute(name);
  const std::optional<double> number =
      attribute.empty() ? fallback : parse_number(trimmed(attribute.value()));
  if (!number) refuse("<{}> needs a number in '{}'", node.name(), name);
  return *number;
}

/// From "x,y;x,y".
DrawnPoints polygon_in(const pugi::xml_node& node) {
  DrawnPoints points;
  for (std::string_view rest = trimmed(node.attribute("points").value()); !rest.empty();) {
    const std::string_view pair = rest.substr(0, rest.find(';'));
    rest.remove_prefix(std::min(rest.size(), pair.size() + 1));
    const size_t comma = pair.find(',');
    const std::optional<double> x = parse_number(trimmed(pair.substr(0, comma)));
    const std::optional<double> y = parse_number(trimmed(pair.substr(comma + 1)));
    if (std::ranges::count(pair, ',') != 1 || !x || !y) refuse("its 'points' must be of the form x,y;x,y");
    points.push_back({*x, *y});
  }
  return points;
}

/// `rle` has the lengths of background and object in turn, row by row through the mask's box.
Mask mask_in(const pugi::xml_node& node) {
  constexpr double longest_side = 65536;
  const double width = number_in(node, "width");
  const double height = number_in(node, "height");
  require(std::min(width, height) >= 1 && std::max(width, height) <= longest_side,
          "its mask has no usable size");
  Mask mask{
      {static_cast<int>(width), static_cast<int>(height), number_in(node, "left"), number_in(node, "top")}};
  const int64_t columns = mask.grid.columns;
  int64_t cell = 0;
  bool is_object = false;
  for (std::string_view rest = node.attribute("rle").value(); !rest.empty(); is_object = !is_object) {
    const std::string_view field = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(rest.size(), field.size() + 1));
    const double length = parse_number(trimmed(field)).value_or(-1);
    require(length >= 0 && length <= static_cast<double>(columns * mask.grid.rows - cell),
            "its 'rle' does not fit its size");
    const int64_t end = cell + static_cast<int64_t>(length);
    for (; is_object && cell < end; cell += columns - cell % columns) {
      const Mask::Run run{static_cast<int32_t>(cell / columns), static_cast<int32_t>(cell % columns),
                          static_cast<int32_t>(std::min(columns, cell % columns + end - cell))};
      const bool goes_on =
          !mask.runs.empty() && mask.runs.back().row == run.row && mask.runs.back().end == run.begin;
      if (!goes_on) mask.runs.push_back(run);
      mask.runs.back().end = run.end;
    }
    cell = end;
  }
  return mask;
}

/// A shape of an image, or of a track in one frame. Between two key frames it has moved a part of the way to
/// the next one.
struct CvatShape {
  pugi::xml_node node, next{};
  double way = 0;

  double number(const char* name) const {
    return way == 0 ? number_in(node, name) : std::lerp(number_in(node, name), number_in(next, name), way);
  }
  /// It turns the shorter way round.
  double degrees() const {
    const double start = number_in(node, "rotation", 0);
    return way == 0 ? start : start + way * std::remainder(number_in(next, "rotation", 0) - start, 360);
  }
  DrawnPoints polygon() const {
    DrawnPoints points = polygon_in(node);
    if (way == 0) return points;
    const DrawnPoints ends = polygon_in(next);
    require(ends.size() == points.size(), "it is between key frames that differ in their number of points");
    for (size_t i = 0; i < points.size(); ++i)
      points[i] = {std::lerp(points[i][0], ends[i][0], way), std::lerp(points[i][1], ends[i][1], way)};
    return points;
  }

  void draw(DrawnShape& shape, LabelKind wanted) const {
    const std::string_view type = node.name();
    if (type == "box") {
      const double left = number("xtl"), top = number("ytl"), right = number("xbr"), bottom = number("ybr");
      shape.is_outline = degrees() != 0;
      shape.points = shape.is_outline ? rotated_corners({(left + right) / 2, (top + bottom) / 2},
                                                        {(right - left) / 2, (bottom - top) / 2}, degrees())
                                      : DrawnPoints{{left, top}, {right, bottom}};
    } else if (type == "polygon") {
      shape.points = polygon();
      if (node.attribute("group_id").as_int() != 0) shape.group = node.attribute("group_id").value();
    } else if (type == "ellipse") {
      shape.points = ellipse_outline({number("cx"), number("cy")}, {number("rx"), number("ry")}, degrees());
    } else if (type == "mask" && wanted == LabelKind::polygon) {
      shape.points = mask_outline(mask_in(node));
    } else if (type == "mask") {
      const double left = number("left"), top = number("top");
      shape.is_outline = false;
      shape.points = {{left, top}, {left + number("width"), top + number("height")}};
    } else {
      refuse("a {:?} is not a box or an outline", type.substr(0, 40));
    }
  }
};

}  // namespace

class CvatFile::Document {
 public:
  struct Frame {
    ImageSize size;
    /// An image has its shapes as children. A video's frame has those of its tracks.
    pugi::xml_node image{};
    std::vector<CvatShape> tracked{};
  };

  std::vector<Frame> frames;
  bool is_video = false;

  Document(const std::string& name, std::vector<Image>& images) : name_(name), text_(read_text(name)) {
    // The parser overwrites the text, so the lines are found first.
    const char line_end = text_.find('\n') != std::string::npos ? '\n' : '\r';
    for (size_t at = text_.find(line_end); at != std::string::npos; at = text_.find(line_end, at + 1))
      line_ends_.push_back(static_cast<uint32_t>(at));
    const pugi::xml_parse_result result = xml_.load_buffer_inplace(
        text_.data(), text_.size(), pugi::parse_default | pugi::parse_trim_pcdata, pugi::encoding_utf8);
    if (!result) refuse("{}: this is not valid XML ({})", place(result.offset), result.description());
    const pugi::xml_node root = xml_.child("annotations");
    require(!root.empty(), "{}: this is not CVAT's XML, which starts with <annotations>", name_);
    is_video = !root.child("track").empty();
    require(!is_video || root.child("image").empty(),
            "{}: it has both images and tracks; export it again as 'CVAT for images'", name_);
    if (is_video) read_tracks(root, images);
    for (const pugi::xml_node& image : root.children("image")) {
      images.push_back({image.attribute("name").value(), image.attribute("subset").value()});
      if (images.back().name.empty()) refuse("{}: an <image> needs a 'name'", place(image.offset_debug()));
      std::ranges::replace(images.back().name, '\\', '/');
      frames.push_back({{image.attribute("width").as_int(), image.attribute("height").as_int()}, image});
    }
  }

  std::string place(ptrdiff_t offset) const {
    return fmt::format("{}:{}", name_, std::ranges::lower_bound(line_ends_, offset) - line_ends_.begin() + 1);
  }

 private:
  int frame_of(const pugi::xml_node& shape) const {
    const double frame = parse_number(trimmed(shape.attribute("frame").value())).value_or(-1);
    if (frame < 0 || frame >= most_frames || frame != std::floor(frame))
      refuse("{}: a track's shape needs a 'frame' from 0 to {}", place(shape.offset_debug()),
             most_frames - 1);
    return static_cast<int>(frame);
  }

  /// CVAT writes a track's shape in every frame. Other programs write only the key frames.
  void read_track(const pugi::xml_node& track) {
    std::vector<std::pair<int, pugi::xml_node>> shapes;
    for (const pugi::xml_node& shape : track.children()) {
      // A skeleton's track has a track for each of its points.
      const std::string_view type = shape.name();
      if (shape.type() == pugi::node_element && type != "attribute" && type != "track")
        shapes.emplace_back(frame_of(shape), shape);
    }
    std::ranges::sort(shapes, {},
                      [](const auto& shape) { return std::pair(shape.first, shape.second.offset_debug()); });
    for (size_t i = 0; i < shapes.size(); ++i) {
      const auto& [first, shape] = shapes[i];
      const auto& [next_frame, next] = shapes[std::min(i + 1, shapes.size() - 1)];
      const int end = std::max(next_frame, first + 1);
      if (std::ssize(frames) < end) frames.resize(end);
      if (shape.attribute("outside").as_bool()) continue;
      tracked_shapes_ += end - first;
      require(tracked_shapes_ <= most_tracked_shapes, "{}: its tracks have over {} shapes; divide the video",
              name_, most_tracked_shapes);
      // A shape that ends a track is not drawn, so its place means nothing.
      const double step = next.attribute("outside").as_bool() ? 0 : 1.0 / (end - first);
      for (int frame = first; frame < end; ++frame)
        frames[frame].tracked.push_back({shape, next, (frame - first) * step});
    }
  }

  void read_tracks(const pugi::xml_node& root, std::vector<Image>& images) {
    std::set<std::string_view> tasks;
    for (const pugi::xml_node& track : root.children("track")) {
      tasks.insert(track.attribute("task_id").value());
      read_track(track);
    }
    require(tasks.size() == 1,
            "{}: it has the tracks of several videos; export the project as 'CVAT for images'", name_);
    const auto stated = [&](std::string_view name) {
      return root.child("meta").find_node([&](const pugi::xml_node& node) { return node.name() == name; });
    };
    const int last = std::clamp(stated("stop_frame").text().as_int(), 0, most_frames - 1);
    frames.resize(std::max<size_t>(frames.size(), last + 1));
    const pugi::xml_node size = stated("original_size");
    const ImageSize sides{size.child("width").text().as_int(), size.child("height").text().as_int()};
    for (size_t frame = 0; frame < frames.size(); ++frame) {
      frames[frame].size = sides;
      images.push_back({fmt::format("frame_{:06}", frame)});
    }
  }

  const std::string& name_;
  std::string text_;
  std::vector<uint32_t> line_ends_;
  pugi::xml_document xml_;
  int64_t tracked_shapes_ = 0;
};

bool CvatFile::is_one(const fs::path& path) {
  const std::string start = read_text_start(path, 4096);
  // An export that failed must not turn its images into backgrounds.
  if (path.filename() == "annotations.xml" && trimmed(start).empty()) return true;
  const size_t root = start.find("<annotation");
  return root != std::string::npos && start.compare(root, 12, "<annotations") == 0;
}

CvatFile::CvatFile(const fs::path& path)
    : name_(path), document_(std::make_unique<Document>(name_, images_)) {}

CvatFile::~CvatFile() = default;

bool CvatFile::is_video() const {
  return document_->is_video;
}

LabelFile CvatFile::labels(size_t image, const LabelScheme& scheme, ImageSize actual) const {
  const Document::Frame& frame = document_->frames.at(image);
  std::vector<DrawnShape> shapes;
  const auto add = [&](const CvatShape& source, const pugi::xml_node& labelled) {
    DrawnShape& shape = shapes.emplace_back(
        DrawnShape{document_->place(source.node.offset_debug()), labelled.attribute("label").value()});
    try {
      source.draw(shape, scheme.wanted);
    } catch (const InputError& error) {
      shape.fault = error.what();
    }
  };
  for (const CvatShape& shape : frame.tracked) add(shape, shape.node.parent());
  for (const pugi::xml_node& node : frame.image.children()) {
    // A tag describes the whole image.
    const bool is_shape = node.type() == pugi::node_element && node.name() != std::string_view("tag");
    if (is_shape && !node.attribute("outside").as_bool()) add({node}, node);
  }
  return labels_of_shapes(std::move(shapes), name_, scheme, frame.size, actual);
}

}  // namespace yoke
