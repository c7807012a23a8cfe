// An image's results as arrays, in the layouts of Ultralytics' `Results`, and what can be made of them. The
// caller may filter or change the arrays first.
//
//   const Array<uint8_t> picture = plot(result.objects, names, image);
//   save_picture("out.jpg", picture);
#pragma once

#include <array>

#include "api/yoke.h"

namespace yoke {
class Task;
}

namespace yoke::api {

/// Row-major, without gaps. One without a shape is absent.
template <class T>
struct Array {
  std::vector<int64_t> shape = {};
  std::shared_ptr<T> data = {};

  explicit operator bool() const { return !shape.empty(); }
};

/// The task that draws some objects and writes their labels.
struct TaskHandle {
  std::string name = "detect";
  /// Its form for the model that found them, if that is known. It lasts as long as the process.
  const Task* for_model = nullptr;
};

/// A row for each object, the most confident first. All places are in the image's own pixels.
struct Objects {
  TaskHandle task = {};
  /// [n, 6]: left, top, right, bottom, confidence and class. Tracked objects have their identity before the
  /// confidence.
  Array<float> boxes = {};
  /// Instead of those, [n, 7]: the members of a RotatedBox, and then the same.
  Array<float> rotated = {};
  /// [n, keypoint, 3]: x, y and confidence. Some models give no confidence.
  Array<float> keypoints = {};
  /// [n, height, width] of 0 and 1, at the size of the network's input unless `retina_masks` was asked for.
  /// It is absent if there are no objects.
  Array<uint8_t> masks = {};
  /// Left, top, right and bottom of what the masks cover, which includes the input's padding. By default they
  /// are taken to show the image in their middle, as large as it fits.
  std::optional<std::array<double, 4>> mask_area = {};
  /// Instead of all those, from a classifier: [class].
  Array<float> probabilities = {};
};

/// By class number. A class that is left out goes by its number.
using ClassNames = std::map<int, std::string>;

struct PlotOptions {
  /// Zero lets it grow with the image.
  int line_width = 0;
  bool labels = true, confidences = true, boxes = true, masks = true, skeletons = true, probabilities = true;
};

// These take images in BGR, BGRA or grey, and give them as [height, width, 3] in BGR.

/// A copy of the image with the objects drawn on it, as `yoke detect` draws them.
Array<uint8_t> plot(const Objects& objects, const ClassNames& names, const Image& image,
                    const PlotOptions& options = {});
/// In the format of its extension. It replaces only a JPEG or PNG file that it has written itself.
void save_picture(const std::filesystem::path& file, const Image& image);
/// Writes each object's pixels to FOLDER/CLASS/STEM.jpg, with a number after the stem if that is taken.
void save_crops(const Objects& objects, const ClassNames& names, const Image& image,
                const std::filesystem::path& folder, const std::string& stem);

/// What --save-txt writes for an image of this size.
std::string label_text(const Objects& objects, const ClassNames& names, int width, int height,
                       bool with_confidences);
/// Such as "2 person, 1 bus".
std::string describe(const Objects& objects, const ClassNames& names);
/// For each of the masks, one polygon [corner, 2] that covers all of its pieces. It needs no boxes.
std::vector<Array<float>> mask_polygons(const Objects& objects, int width, int height);
/// [n, 4, 2], of the rotated boxes.
Array<float> rotated_corners(const Objects& objects);

}  // namespace yoke::api
