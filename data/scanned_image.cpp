#include "data/scanned_image.h"

#include <algorithm>
#include <optional>

#include "data/read/class_folders.h"
#include "data/read/labelme_file.h"
#include "data/read/other_formats.h"
#include "data/read/text_lines.h"

namespace yoke {
namespace {

LabelFile read_label_file(const std::string& path, const LabelScheme& scheme, ImageSize image) {
  if (extension_of(path) == ".json") {
    if (std::optional<LabelFile> file = read_labelme_labels(path, scheme, image)) return std::move(*file);
    // Cameras and photo services keep notes in such files too, so only a known format of labels counts.
    const std::optional<std::string> format = describe_other_format(path);
    require(!format, "{}: {}", path, format.value_or(""));
    return {};
  }
  return extension_of(path) == ".xml" ? read_voc_labels(path, scheme, image)
                                      : read_yolo_labels(path, scheme, image);
}

Labelled frame_of_labels(ImageSize stated, const ImageFacts& image) {
  if (image.orientation == 1 || stated.width == 0) return Labelled::upright;
  if (image.orientation <= 4 || stated.width == stated.height || image.width == image.height)
    return Labelled::either_way;
  return (stated.width > stated.height) == (image.width > image.height) ? Labelled::as_shown
                                                                        : Labelled::as_stored;
}

/// Warns if the image was resized after it was labelled. Refuses it if it was rotated, since nothing tells
/// which way.
void check_stated_size(ImageSize stated, ScannedImage& candidate, ImageSize actual) {
  const std::string sizes = fmt::format("its labels are for {}x{} pixels, and it is shown as {}x{}",
                                        stated.width, stated.height, actual.width, actual.height);
  if (candidate.labelled == Labelled::as_stored) std::swap(stated.width, stated.height);
  if (stated == actual) return;
  require(stated != ImageSize{actual.height, actual.width},
          "{}; it has been turned, and has no EXIF orientation that tells which way", sizes);
  candidate.warnings.push_back(fmt::format("{}: labels scaled: {}", candidate.image, sizes));
}

}  // namespace

bool has_boxes(const std::string& path, const LabelScheme& scheme) {
  try {
    const LabelFile file =
        read_label_file(path, {.is_merged = true, .has_keypoints = scheme.has_keypoints}, {1 << 16, 1 << 16});
    return !file.labels.empty() || std::ranges::any_of(file.warnings, [](const std::string& warning) {
      return warning.ends_with("not pixels");
    });
  } catch (const InputError&) {
    return false;
  }
}

void turn_labels(Example& example) {
  LabelFrame& frame = example.label_frame;
  frame.orientation = example.facts.orientation;
  for (Label& label : example.labels) label = frame.to_shown(label);
  for (Polygon& polygon : example.polygons) {
    for (LabelFrame::Point& point : polygon) point = frame.to_shown(point);
  }
  for (UnlabelledRegion& region : example.unlabelled) {
    for (LabelFrame::Point& point : region.outline) point = frame.to_shown(point);
  }
  for (std::vector<Keypoint>& points : example.keypoints) {
    for (Keypoint& point : points) {
      const auto [x, y] = frame.to_shown(LabelFrame::Point{point.x, point.y});
      point = {x, y, point.visibility};
    }
  }
}

void read_example(ScannedImage& candidate, const ImageFacts& facts, const LabelScheme& scheme,
                  Example& example) {
  const ImageSize size{facts.width, facts.height};
  const std::vector<std::string>& files = candidate.label_files;
  LabelFile file;
  if (scheme.wanted == LabelKind::image_class) {
    file = class_folder_label(candidate.image, candidate.class_folder, scheme);
  } else if (candidate.coco != nullptr) {
    file = candidate.coco->take_labels(candidate.coco_image, scheme, size);
  } else if (candidate.cvat.file != nullptr) {
    file = candidate.cvat.file->labels(candidate.cvat.image, scheme, size);
  } else if (!files.empty()) {
    file = read_label_file(files[0], scheme, size);
  }
  example = {.image = candidate.image,
             .width = size.width,
             .height = size.height,
             .labels = {},
             .fingerprint = facts.fingerprint,
             .is_difficult = std::move(file.is_difficult),
             .facts = facts,
             .label_frame = {file.stated_size}};
  candidate.warnings = std::move(file.warnings);
  // Training on such an image as a background would teach the model to miss its objects.
  require(!file.labels.empty() || candidate.warnings.empty(), "none of its labels is usable");
  candidate.labelled = frame_of_labels(file.stated_size, facts);
  if (!file.labels.empty() && file.stated_size.width > 0)
    check_stated_size(file.stated_size, candidate, size);
  if (facts.has_leftovers)
    candidate.warnings.push_back(candidate.image +
                                 ": it may be damaged: its data goes on after its last pixel");
  for (size_t i = 1; i < files.size(); ++i) {
    // An XML file beside a text file is usually what the text was converted from, and so no rival.
    const bool is_rival = extension_of(files[i]) == extension_of(files[0]) || file.labels.empty();
    if (is_rival && has_boxes(files[i], scheme) && read_text(files[i]) != read_text(files[0])) {
      candidate.warnings.push_back(
          fmt::format("{}: differs from {}: only that one is used", files[i], files[0]));
    }
  }
  example.labels.assign(file.labels.begin(), file.labels.end());
  example.polygons = std::move(file.polygons);
  example.keypoints = std::move(file.keypoints);
  if (scheme.is_merged) {
    for (Label& label : example.labels) label.class_id = 0;
  }
  for (const Label& crowd : file.crowds) {
    example.unlabelled.push_back(UnlabelledRegion::of_label(
        UnlabelledRegion::Cause::crowd, crowd, class_list({scheme.is_merged ? 0 : crowd.class_id})));
  }
  candidate.has_ids = file.has_ids;
  candidate.is_usable = true;
}

}  // namespace yoke
