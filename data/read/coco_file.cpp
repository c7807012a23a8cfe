// Parsed with RapidJSON, although yoke otherwise uses nlohmann's library. RapidJSON streams a file of COCO's
// size four times as fast, and accepts the NaN that Python writes. It is header-only, so it loads nothing.
#include "data/read/coco_file.h"

#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <fstream>
#include <unordered_map>
#include <utility>

#include "data/geometry/outlines.h"
#include "data/read/text_lines.h"

namespace yoke {
namespace {

/// A RapidJSON input stream that knows its line.
class JsonStream {
 public:
  using Ch = char;
  int line = 1;

  explicit JsonStream(const fs::path& path) : file_(path, std::ios::binary), buffer_(size_t{1} << 16) {
    if (!file_) refuse("cannot read {}: {}", path.string(), std::strerror(errno));
    refill();
    const std::string_view start(at_, end_);
    // UTF-16 and UTF-32 have a zero byte early on. One at the very end only marks an empty file.
    require(start.substr(0, 4).find('\0') >= start.size() - 1, "{}: this is not UTF-8 text; save it as UTF-8",
            path.string());
    if (start.starts_with("\uFEFF")) at_ += 3;
  }

  char Peek() const { return *at_; }
  char Take() {
    const char letter = *at_;
    line += letter == '\n' ? 1 : 0;
    if (++at_ == end_) refill();
    return letter;
  }
  static size_t Tell() { return 0; }
  // RapidJSON requires these, but calls them only when it parses in place.
  static char* PutBegin() { return nullptr; }
  static void Put(char /*letter*/) {}
  static size_t PutEnd(char* /*begin*/) { return 0; }

 private:
  /// At the end of the file the buffer holds a zero, which is how RapidJSON expects to be told.
  void refill() {
    buffer_[0] = 0;
    file_.read(buffer_.data(), std::ssize(buffer_));
    at_ = buffer_.data();
    end_ = at_ + std::max<std::streamsize>(file_.gcount(), 1);
  }

  std::ifstream file_;
  std::vector<char> buffer_;
  const char *at_ = nullptr, *end_ = nullptr;
};

/// Collects the wanted fields from RapidJSON's parsing events. The lists "images", "annotations" and
/// "categories" may come in any order, and an item is one object in one of them.
class CocoReader : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, CocoReader> {
 public:
  CocoReader(CocoFile& file, const JsonStream& stream) : file_(file), stream_(stream) {}

  bool StartObject() {
    ++depth_;
    if (depth_ == item_depth) {
      item_ = {};
      item_.annotation.line = stream_.line;
    }
    // Of the objects within an item, only a run-length mask is read.
    if (depth_ > item_depth) field_ = field_ == Field::segmentation ? Field::rle : Field::other;
    return true;
  }
  bool EndObject(unsigned /*members*/) {
    if (depth_ == item_depth) add_item();
    --depth_;
    return true;
  }
  bool StartArray() {
    ++depth_;
    numbers_.clear();
    return true;
  }
  bool EndArray(unsigned elements) {
    // Leaving out a NaN or a null would shift the coordinates after it.
    const bool has_only_numbers = numbers_.size() == elements;
    if (field_ == Field::bbox && depth_ == item_depth + 1 && elements == 4 && has_only_numbers) {
      item_.annotation.box = {numbers_[0], numbers_[1], numbers_[2], numbers_[3]};
    }
    if (field_ == Field::segmentation && elements >= 6 && has_only_numbers) add_polygon();
    if (field_ == Field::rle && rle_key_ == "size") rle().size = numbers_;
    if (field_ == Field::rle && rle_key_ == "counts") rle().counts = numbers_;
    if (field_ == Field::keypoints && has_only_numbers)
      item_.annotation.keypoints.insert(item_.annotation.keypoints.end(), numbers_.begin(), numbers_.end());
    numbers_.clear();
    --depth_;
    return true;
  }
  bool Key(const char* text, unsigned length, bool /*copy*/) {
    // In the order of `Field`.
    static constexpr std::array<std::string_view, 12> names{
        "id",           "image_id", "category_id", "bbox",  "area",   "iscrowd",
        "segmentation", "name",     "file_name",   "width", "height", "keypoints"};
    const std::string_view key(text, length);
    if (depth_ == 1) list_ = key;
    if (field_ == Field::rle) rle_key_ = key;
    if (depth_ == item_depth) field_ = static_cast<Field>(std::ranges::find(names, key) - names.begin());
    return true;
  }
  bool String(const char* letters, unsigned length, bool /*copy*/) {
    const std::string_view text(letters, length);
    if (field_ == Field::other) return true;
    if (field_ == Field::rle && rle_key_ == "counts") {
      rle().compressed = text;
      return true;
    }
    if (field_ == Field::name || field_ == Field::file_name) {
      if (depth_ == item_depth) item_.name = text;
      return true;
    }
    // Some tools quote numbers, and some give images ids that are not numbers.
    if (const std::optional<double> number = parse_number(text)) Double(*number);
    if (depth_ == item_depth && is_image_id_field()) {
      item_.image = text;
      item_.has_quoted_id = true;
    }
    return true;
  }
  bool Bool(bool value) { return Int64(value ? 1 : 0); }
  bool Int(int value) { return Int64(value); }
  bool Uint(unsigned value) { return Int64(value); }
  bool Int64(int64_t value) { return whole_number(value); }
  bool Uint64(uint64_t value) { return whole_number(value); }
  bool Double(double value) {
    if (!std::isfinite(value)) return true;
    if (depth_ > item_depth) {
      if (field_ == Field::bbox || field_ == Field::segmentation || field_ == Field::keypoints ||
          field_ == Field::rle)
        numbers_.push_back(value);
    } else if (field_ == Field::area) {
      item_.annotation.area = value;
    } else if (value == std::floor(value) && std::abs(value) < 0x1p62) {
      Int64(static_cast<int64_t>(value));
    }
    return true;
  }

  void finish() {
    require(!file_.images.empty(), "{}: this is not COCO JSON, or its 'images' list is empty", file_.name);
    for (auto& [id, entry] : by_image_) {
      if (entry.image) {
        file_.images[*entry.image].annotations = std::move(entry.annotations);
        continue;
      }
      for (const CocoFile::Annotation& lost : entry.annotations) {
        file_.warnings.push_back(fmt::format("{}:{}: annotation {} skipped: no image has the id '{}'",
                                             file_.name, lost.line, lost.id, id));
      }
    }
    std::ranges::sort(file_.warnings);
  }

 private:
  enum class Field {
    id,
    image_id,
    category_id,
    bbox,
    area,
    iscrowd,
    segmentation,
    name,
    file_name,
    width,
    height,
    keypoints,
    other,
    /// Within the object that is a "segmentation".
    rle
  };
  /// An item lies within one of the lists, which lies within the file's object.
  static constexpr int item_depth = 3;

  /// The fields of an image, an annotation or a category.
  struct Item {
    std::string image, name;
    bool has_quoted_id = false;
    ImageSize size;
    CocoFile::Annotation annotation;
  };
  /// What is known of an image id: its place in the file's `images`, and its annotations.
  struct Entry {
    std::optional<size_t> image;
    std::vector<CocoFile::Annotation> annotations;
  };

  bool is_image_id_field() const { return field_ == (list_ == "images" ? Field::id : Field::image_id); }

  CocoFile::Rle& rle() {
    std::shared_ptr<CocoFile::Rle>& own = item_.annotation.rle;
    if (!own) own = std::make_shared<CocoFile::Rle>();
    return *own;
  }

  template <class Integer>
  bool whole_number(Integer value) {
    if (depth_ > item_depth || field_ == Field::area) return Double(static_cast<double>(value));
    if (is_image_id_field()) item_.image = std::to_string(value);
    if (field_ == Field::id) item_.annotation.id = static_cast<int64_t>(value);
    if (field_ == Field::category_id) item_.annotation.category = static_cast<int64_t>(value);
    if (field_ == Field::iscrowd) item_.annotation.is_crowd = value != 0;
    if (field_ == Field::width) item_.size.width = static_cast<int>(value);
    if (field_ == Field::height) item_.size.height = static_cast<int>(value);
    return true;
  }

  /// An object may have several polygons. They are joined into one, by lines to and from the first point,
  /// which enclose no area.
  void add_polygon() {
    Polygon& outline = item_.annotation.outline;
    const size_t first = outline.size();
    if (first == 0) outline.reserve(numbers_.size() / 2);
    if (first > 0) {
      outline.push_back(outline.front());
      item_.annotation.later_parts.push_back(first + 1);
    }
    for (size_t i = 0; i + 1 < numbers_.size(); i += 2) {
      outline.push_back({static_cast<float>(numbers_[i]), static_cast<float>(numbers_[i + 1])});
    }
    if (first > 0) outline.push_back(outline[first + 1]);
  }

  void add_item() {
    field_ = Field::other;
    const int line = item_.annotation.line;
    if (list_ == "annotations") {
      const CocoFile::Annotation& added = item_.annotation;
      if (added.has_visible_keypoint())
        file_.keypoint_counts.emplace(added.category, added.keypoints.size() / 3);
      file_.has_polygons |= !added.outline.empty() || (added.rle && !added.is_crowd);
      by_image_[item_.image].annotations.push_back(std::move(item_.annotation));
    } else if (list_ == "categories") {
      const auto [known, is_new] = file_.categories.emplace(item_.annotation.id, item_.name);
      require(!item_.name.empty() && known->second == item_.name,
              "{}:{}: a category needs a 'name', and a whole number of its own as its 'id'", file_.name,
              line);
    } else if (list_ == "images") {
      require(!item_.image.empty() && !item_.name.empty(), "{}:{}: an image needs an 'id' and a 'file_name'",
              file_.name, line);
      Entry& entry = by_image_[item_.image];
      require(!entry.image, "{}:{}: two images have the id '{}', so their annotations cannot be told apart",
              file_.name, line, item_.image);
      entry.image = file_.images.size();
      file_.images.push_back(
          {item_.has_quoted_id ? quoted(item_.image) : item_.image, item_.name, item_.size, {}});
    }
  }

  static std::string quoted(std::string_view text) {
    std::string json = "\"";
    for (const unsigned char letter : text) {
      const bool is_plain = letter >= ' ' && letter != '"' && letter != '\\';
      json += is_plain ? std::string(1, static_cast<char>(letter)) : fmt::format("\\u{:04x}", letter);
    }
    return json + '"';
  }

  CocoFile& file_;
  const JsonStream& stream_;
  int depth_ = 0;
  std::string list_, rle_key_;
  Field field_ = Field::other;
  Item item_;
  std::vector<double> numbers_;
  std::unordered_map<std::string, Entry> by_image_;
};

/// The annotation's box. Also converts its polygon to fractions of the image, or drops it if it does not fit
/// the box within two pixels.
Label label_of(CocoFile::Annotation& annotation, int class_id, ImageSize size) {
  Polygon& outline = annotation.outline;
  require(annotation.box || !outline.empty(), "its 'bbox' is not four numbers");
  const std::array sides{size.width, size.height};
  std::array<Extent, 2> extents{};
  for (int axis = 0; axis < 2; ++axis) {
    const double side = sides.at(axis);
    for (auto& point : outline) point.at(axis) = static_cast<float>(point.at(axis) / side);
    if (!annotation.box) {
      extents.at(axis) = extent_of(outline, axis);
      continue;
    }
    const double low = annotation.box->at(axis);
    const Extent box{low / side, (low + annotation.box->at(axis + 2)) / side};
    extents.at(axis) = box;
    const Extent drawn = outline.empty() ? box : extent_of(outline, axis);
    if (std::max(std::abs(drawn.low - box.low), std::abs(drawn.high - box.high)) * side > 2) outline = {};
  }
  const Label label = clipped_label(class_id, extents[0], extents[1]);
  require(extents[0].high * size.width > 1.1 || extents[1].high * size.height > 1.1,
          "its 'bbox' must be in pixels, not fractions of the image");
  return label;
}

/// Gives an annotation the outline of its mask, and that outline's box. The loss looks only inside the box,
/// so a 'bbox' that disagrees must not cut the mask.
void outline_mask(CocoFile::Annotation& annotation, ImageSize size) {
  annotation.outline =
      annotation.rle ? polygon_of(annotation.rle->lengths_at(size), size) : join_polygons(annotation.parts());
  if (annotation.outline.empty()) return;
  annotation.box.reset();
  const double farthest = 100.0 * std::max(size.width, size.height);
  for (const auto& [x, y] : annotation.outline)
    require(std::abs(x) < farthest && std::abs(y) < farthest, "its polygon reaches far outside the image");
}

/// Categories may differ in their numbers of keypoints. Those with fewer than the most get hidden ones.
std::vector<Keypoint> keypoints_of(const CocoFile::Annotation& annotation, const CocoFile& file,
                                   const LabelScheme& scheme, ImageSize size) {
  if (file.keypoint_counts.empty()) return {};
  const std::vector<float>& numbers = annotation.keypoints;
  const size_t wanted = scheme.keypoints.count;
  size_t most = 0;
  for (const auto& [category, count] : file.keypoint_counts) most = std::max(most, count);
  std::vector<Keypoint> points(std::max<size_t>(wanted, 1));
  if (!annotation.has_visible_keypoint()) return points;
  const size_t count = numbers.size() / 3;
  const bool is_like_its_category = count == file.keypoint_counts.at(annotation.category);
  if (numbers.size() % 3 != 0 || !(count == wanted || (is_like_its_category && most == wanted)))
    scheme.refuse_kind(fmt::format("an annotation whose 'keypoints' are {} numbers", numbers.size()));
  for (size_t i = 0; i < count; ++i) {
    points[i] = labelled_keypoint(static_cast<double>(numbers[3 * i]) / size.width,
                                  static_cast<double>(numbers[3 * i + 1]) / size.height, numbers[3 * i + 2]);
  }
  return points;
}

}  // namespace

bool CocoFile::Annotation::has_visible_keypoint() const {
  for (size_t i = 2; i < keypoints.size(); i += 3) {
    if (keypoints[i] > 0) return true;
  }
  return false;
}

std::vector<Polygon> CocoFile::Annotation::parts() const {
  std::vector<Polygon> all;
  for (size_t i = 0; i <= later_parts.size(); ++i) {
    // Before a later part comes the way to it, and after it the way back.
    const size_t end = i < later_parts.size() ? later_parts[i] - 1 : outline.size();
    all.emplace_back(outline.data() + (i == 0 ? 0 : later_parts[i - 1]),
                     outline.data() + end - (i == 0 ? 0 : 1));
  }
  return all;
}

RunLengths CocoFile::Rle::lengths_at(ImageSize image) const {
  require(size == std::vector<double>{1.0 * image.height, 1.0 * image.width},
          "its mask's 'size' is not the image's height and width, [{}, {}]", image.height, image.width);
  RunLengths lengths = decompress_runs(compressed);
  for (const double count : counts) {
    require(count >= 0 && count <= UINT32_MAX && count == std::floor(count),
            "its 'counts' have {}, which is no length", count);
    lengths.push_back(static_cast<uint32_t>(count));
  }
  check_runs(lengths, image);
  return lengths;
}

CocoFile::CocoFile(const fs::path& path) : name(path) {
  JsonStream stream(path);
  CocoReader handler(*this, stream);
  // Python writes NaN, and people who edit by hand leave commas.
  constexpr unsigned flags =
      rapidjson::kParseIterativeFlag | rapidjson::kParseNanAndInfFlag | rapidjson::kParseTrailingCommasFlag;
  const rapidjson::ParseResult result = rapidjson::Reader().Parse<flags>(stream, handler);
  require(!result.IsError(), "{}:{}: this is not valid JSON: {}", name, stream.line,
          stream.Peek() == 0 ? "it is cut off" : rapidjson::GetParseError_En(result.Code()));
  handler.finish();
}

std::vector<int64_t> CocoFile::match_categories(const LabelScheme& scheme) const {
  std::vector<int64_t> ids(std::max<size_t>(scheme.classes, scheme.targets.size()), -1);
  const auto match = [&](int64_t category) {
    const int id = scheme.id_of(categories.at(category));
    if (id >= 0) ids[id] = category;
    return id >= 0;
  };
  for (const auto& entry : categories) match(entry.first);
  // Roboflow adds a category without boxes, often with the name of a real one.
  std::set<int64_t> used;
  for (const Image& image : images) {
    for (const Annotation& annotation : image.annotations) {
      if (!used.insert(annotation.category).second) continue;
      if (annotation.category < 0 && !categories.contains(annotation.category)) continue;
      const std::string place = fmt::format("{}:{}: annotation {}", name, annotation.line, annotation.id);
      require(categories.contains(annotation.category),
              "{}: its category_id, {}, is not among the 'categories'", place, annotation.category);
      if (!match(annotation.category)) LabelScheme::refuse_name(place, categories.at(annotation.category));
    }
  }
  return ids;
}

FoundImages CocoFile::locate(const fs::path& folder, const fs::path& root) const {
  ImageLocator locator({folder, fs::path(name).parent_path(), root});
  FoundImages found;
  for (const Image& image : images) locator.add(image.file_name, found);
  return found;
}

LabelFile CocoFile::take_labels(size_t image, const LabelScheme& scheme, ImageSize actual) {
  LabelFile file(scheme);
  ImageSize size = actual;
  if (const ImageSize stated = images[image].size; stated.width > 0 && stated.height > 0)
    size = file.stated_size = stated;
  for (Annotation& annotation : std::exchange(images[image].annotations, {})) {
    try {
      require(categories.contains(annotation.category), "it has no valid 'category_id'");
      if (scheme.wanted == LabelKind::polygon && !annotation.is_crowd) outline_mask(annotation, size);
      const Label label = label_of(annotation, scheme.id_of(categories.at(annotation.category)), size);
      if (annotation.is_crowd) {
        file.crowds.push_back(label);
        continue;
      }
      if (!scheme.keeps(label.class_id)) {
        file.add(label, std::move(annotation.outline));
        continue;
      }
      if (scheme.wanted == LabelKind::keypoints) {
        // A polygon would give the object another box under augmentation than a text label gives it.
        file.add(label, {}, keypoints_of(annotation, *this, scheme, size));
        if (!annotation.has_visible_keypoint() && keypoint_counts.contains(annotation.category))
          file.mark_difficult();
        continue;
      }
      // Among polygons, an annotation without one is faulty, and no sign of a dataset for another task.
      require(scheme.wanted == LabelKind::box || !has_polygons || !annotation.outline.empty(), "it has no {}",
              scheme.wanted == LabelKind::polygon ? "polygon, and no mask with a pixel"
                                                  : "polygon that fits its 'bbox'");
      file.add(label, std::move(annotation.outline));
    } catch (const InputError& error) {
      file.reject(name, fmt::format("{}:{}", name, annotation.line),
                  fmt::format("annotation {} of {}", annotation.id, images[image].file_name), error);
    }
  }
  return file;
}

}  // namespace yoke
