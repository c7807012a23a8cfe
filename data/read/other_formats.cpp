#include "data/read/other_formats.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <vector>

#include "data/read/folders.h"
#include "data/read/text_lines.h"

namespace yoke {
namespace {

struct FormatSigns {
  std::string_view extension, name;
  /// The file's start has all of these.
  std::vector<std::string_view> words{};
};

constexpr std::string_view coco_format = "COCO JSON";

const std::vector<FormatSigns> format_signs{
    {".json", "Label Studio JSON", {"\"from_name\"", "\"result\""}},
    {".json", "Label Studio JSON", {"\"rectanglelabels\""}},
    {".json", "VGG Image Annotator JSON", {"\"shape_attributes\""}},
    {".json", "CreateML JSON", {"\"coordinates\"", "\"label\"", "\"image"}},
    {".json", "Supervisely JSON", {"\"classTitle\""}},
    {".json", "BDD100K JSON", {"\"box2d\""}},
    {".json", "Cityscapes JSON", {"\"imgHeight\"", "\"objects\""}},
    {".json", "VoTT JSON", {"\"asset\"", "\"regions\""}},
    {".json", "Datumaro JSON", {"\"items\"", "\"categories\"", "\"label\""}},
    {".json", "GeoJSON", {"\"FeatureCollection\""}},
    {".json", coco_format, {"\"images\"", "\"file_name\""}},
    {".json", coco_format, {"\"annotations\"", "\"category_id\""}},
    {".geojson", "GeoJSON"},
    {".ndjson", "Labelbox NDJSON", {"\"data_row\""}},
    {".ndjson", "Ultralytics NDJSON", {"\"class_names\""}},
    {".manifest", "a SageMaker manifest", {"\"source-ref\""}},
    {".odgt", "CrowdHuman's ODGT"},
    {".tfrecord", "TFRecord"},
    {".record", "TFRecord"},
    {".csv", "Open Images CSV", {"ImageID", "XMin"}},
    {".csv", "VGG Image Annotator CSV", {"region_shape_attributes"}},
    {".csv", "TensorFlow's CSV of boxes", {"xmin", "ymax"}},
    {".xml", "the XML of MIT's LabelMe", {"<polygon>", "<pt>"}},
    {".xml", "dlib's XML", {"<dataset>", "<image file="}},
    {".xml", "UA-DETRAC XML", {"<target_list>"}}};

/// Tables without a header are told by the fields of their first line.
std::string_view format_of_table(std::string_view text, std::string_view extension) {
  const std::string_view line = take_line(text);
  std::vector<std::string_view> fields;
  for (std::string_view rest = line; !rest.empty();) {
    const std::string_view field = rest.substr(0, rest.find_first_of(" ,\t"));
    rest.remove_prefix(std::min(rest.size(), field.size() + 1));
    if (!field.empty()) fields.push_back(field);
  }
  const auto numbers = static_cast<size_t>(
      std::ranges::count_if(fields, [](std::string_view field) { return parse_number(field).has_value(); }));
  if (numbers < 4) return "";
  if (extension == ".csv") return std::ranges::any_of(fields, is_image_name) ? "a CSV table of boxes" : "";
  if (is_image_name(fields[0])) return "a list of images with their boxes, as Keras' YOLO has it";
  if (!parse_number(fields[0]) && (numbers == 14 || numbers == 15)) return "KITTI's text";
  if (!parse_number(fields[0]) && numbers == 4) return "text with class names, as OIDv4 ToolKit writes it";
  const bool has_commas = line.find(',') != std::string_view::npos;
  if (has_commas && numbers == 8 && line.find('.') == std::string_view::npos) return "VisDrone's text";
  return "";
}

}  // namespace

bool may_hold_labels(const std::string& path) {
  static constexpr std::array extensions{".csv",     ".json", ".jsonl", ".mat",
                                         ".parquet", ".tsv",  ".xlsx",  ".xml"};
  return std::ranges::count(extensions, extension_of(path)) > 0 && is_present(path);
}

std::vector<std::string> files_of_image_near(const std::string& image) {
  const std::string_view above = folder_of(folder_of(image));
  const std::string_view name = name_of_file(image);
  // Supervisely, KITTI, VisDrone and OIDv4 ToolKit, and tables beside the image.
  return {fmt::format("{}/ann/{}.json", above, name),
          fmt::format("{}/label_2/{}.txt", above, without_extension(name)),
          fmt::format("{}/annotations/{}.txt", above, without_extension(name)),
          fmt::format("{}/Label/{}.txt", folder_of(image), without_extension(name)),
          fmt::format("{}.csv", without_extension(image))};
}

std::optional<std::string> describe_other_format(const std::string& path) {
  const std::string extension = extension_of(path);
  const auto has_extension = [&](const FormatSigns& signs) { return signs.extension == extension; };
  if (extension != ".txt" && std::ranges::none_of(format_signs, has_extension)) return std::nullopt;
  const std::string start = read_text_start(path, 256 << 10);
  const auto found = std::ranges::find_if(format_signs, [&](const FormatSigns& signs) {
    return has_extension(signs) && std::ranges::all_of(signs.words, [&](std::string_view word) {
             return start.find(word) != std::string::npos;
           });
  });
  std::string_view name = found != format_signs.end() ? found->name : "";
  if (name.empty() && (extension == ".txt" || extension == ".csv")) name = format_of_table(start, extension);
  if (name.empty()) return std::nullopt;
  if (name == coco_format) return "it is COCO JSON; name it in data.yaml, as 'train_json' or 'val_json'";
  return fmt::format("it is {}, which yoke does not read; export the labels as YOLO, COCO or Pascal VOC",
                     name);
}

}  // namespace yoke
