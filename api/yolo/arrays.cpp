#include "api/arrays.h"

#include "api/public_errors.h"
#include "api/yolo/object_arrays.h"
#include "data/codecs/encoding.h"
#include "data/geometry/outlines.h"
#include "data/read/folders.h"
#include "graph/weights/output_file.h"
#include "infer/frames.h"
#include "report/crops.h"
#include "report/partial_canvas.h"
#include "report/text.h"

namespace yoke::api {
namespace {

constexpr int widest_plotted_line = 100;

/// Only the classes that are found get their names, since a model may have thousands.
std::vector<std::string> names_in_use(const Instances& found, const ClassNames& names) {
  std::vector<std::string> list;
  for (const size_t id : found.classes) {
    list.resize(std::max(list.size(), id + 1));
    const auto name = names.find(static_cast<int>(id));
    list[id] = name != names.end() ? name->second : std::to_string(id);
  }
  return list;
}

void make_parent_folder(const fs::path& file) {
  std::error_code error;
  if (file.has_parent_path()) fs::create_directories(file.parent_path(), error);
  require(!error, "cannot create {}: {}", file.parent_path().string(), error.message());
}

bool is_name_taken(const fs::path& file) {
  std::error_code absent;
  return exists(fs::symlink_status(file, absent));
}

}  // namespace

Array<uint8_t> plot(const Objects& objects, const ClassNames& names, const Image& image,
                    const PlotOptions& options) {
  return with_public_errors([&] {
    require(options.line_width >= 0 && options.line_width <= widest_plotted_line,
            "line_width: expected 1 to {}, not {}", widest_plotted_line, options.line_width);
    cv::Mat picture = bgr_copy(bgr_pixels(image));
    const Instances found = instances_from(objects, picture.size());
    std::vector<std::string> drawn = names_in_use(found, names);
    for (size_t id = 0; options.labels && id < drawn.size(); ++id) {
      if (!drawn[id].empty() && !can_draw(drawn[id])) drawn[id] = std::to_string(id);
    }
    PartialCanvas canvas(picture, drawn, {options.line_width, options.labels, options.confidences},
                         {options.boxes, options.masks, options.skeletons, options.probabilities});
    task_for(objects).draw(found, canvas);
    return image_array(picture);
  });
}

void save_picture(const fs::path& file, const Image& image) {
  with_public_errors([&] {
    std::string bytes = encode_picture(file, bgr_copy(bgr_pixels(image)));
    const std::string extension = extension_of(file.native());
    const bool is_png = extension == ".png";
    const bool is_jpeg = extension == ".jpg" || extension == ".jpeg";
    if (is_png || is_jpeg) bytes = is_png ? signed_png(std::move(bytes)) : signed_jpeg(std::move(bytes));
    // A file from `tempfile` is there already, with nothing in it to lose.
    std::error_code absent;
    if (file_size(file, absent) != 0)
      require_replaceable(file, is_png ? OutputKind::picture : OutputKind::jpeg, "filename=");
    make_parent_folder(file);
    write_file(file, bytes);
  });
}

void save_crops(const Objects& objects, const ClassNames& names, const Image& image, const fs::path& folder,
                const std::string& stem) {
  with_public_errors([&] {
    const Task& task = task_for(objects);
    require(task.locates_objects(), "this model classifies whole images, so it has no boxes to crop");
    const cv::Mat pixels = bgr_copy(bgr_pixels(image));
    const Instances found = instances_from(objects, pixels.size());
    const std::vector<std::string> used = names_in_use(found, names);
    for (size_t i = 0; i < found.size(); ++i) {
      const cv::Mat crop = crop_of(pixels, task.geometry(found, i));
      if (crop.empty()) continue;
      const fs::path own = folder / crop_folder_name(used[found.classes[i]]);
      fs::path file = own / (stem + ".jpg");
      for (int number = 2; is_name_taken(file); ++number) file = own / fmt::format("{}-{}.jpg", stem, number);
      make_parent_folder(file);
      write_file(file, encode_image(file, crop));
    }
  });
}

std::string label_text(const Objects& objects, const ClassNames& names, int width, int height,
                       bool with_confidences) {
  return with_public_errors([&] {
    const Instances found = instances_from(objects, {width, height});
    return task_for(objects).label_text(found,
                                        {{width, height}, with_confidences, names_in_use(found, names)});
  });
}

std::string describe(const Objects& objects, const ClassNames& names) {
  return with_public_errors([&] {
    const Instances found = instances_from(
        {.boxes = objects.boxes, .rotated = objects.rotated, .probabilities = objects.probabilities}, {});
    return task_for(objects).summary(found, names_in_use(found, names));
  });
}

std::vector<Array<float>> mask_polygons(const Objects& objects, int width, int height) {
  return with_public_errors([&] {
    std::vector<Array<float>> polygons;
    for (const Mask& mask : masks_from(objects, {width, height})) {
      const Polygon polygon = polygon_of(mask);
      float* next = polygons.emplace_back(zero_array<float>({std::ssize(polygon), 2})).data.get();
      for (const auto& [x, y] : polygon) {
        *next++ = std::clamp(x, 0.0F, static_cast<float>(width));
        *next++ = std::clamp(y, 0.0F, static_cast<float>(height));
      }
    }
    return polygons;
  });
}

Array<float> rotated_corners(const Objects& objects) {
  return with_public_errors([&] {
    const Instances found = instances_from({.rotated = objects.rotated}, {});
    Array<float> corners = zero_array<float>({std::ssize(found), 4, 2});
    float* next = corners.data.get();
    for (size_t i = 0; i < found.size(); ++i) {
      for (const auto& [x, y] : yoke::RotatedBox::of(found, i).corners()) {
        *next++ = static_cast<float>(x);
        *next++ = static_cast<float>(y);
      }
    }
    return corners;
  });
}

}  // namespace yoke::api
