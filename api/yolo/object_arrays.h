// Between `Instances` and the arrays of api/arrays.h.
#pragma once

#include <opencv2/core/mat.hpp>

#include "api/arrays.h"
#include "graph/model_file.h"
#include "tasks/task.h"

namespace yoke::api {

/// Filled with zeros. Pages that are never written take no memory, which is most of a mask.
template <class T>
Array<T> zero_array(std::vector<int64_t> shape) {
  size_t count = 1;
  for (const int64_t side : shape) count *= side;
  auto* const data = static_cast<T*>(std::calloc(std::max<size_t>(count, 1), sizeof(T)));
  if (data == nullptr) throw std::bad_alloc();
  return {std::move(shape), {data, std::free}};
}

/// Shares the pixels, which have three channels.
Array<uint8_t> image_array(const cv::Mat& image);
/// Refuses pixels in RGB.
cv::Mat bgr_pixels(const Image& image);

/// Which arrays a model's results have, even if nothing is found.
class ObjectLayout {
 public:
  explicit ObjectLayout(const ModelFile& model);

  /// A classifier's probabilities come from the `candidates`, since `found` has only the best classes.
  Objects objects_of(const Instances& found, const Candidates& candidates) const;

 private:
  TaskHandle task_;
  int classes_;
  std::array<int, 2> keypoint_shape_;
  bool is_rotated_;
};

const Task& task_for(const Objects& objects);
/// Refuses arrays that do not fit together, and values that no image of this size could have.
Instances instances_from(const Objects& objects, cv::Size image);
std::vector<Mask> masks_from(const Objects& objects, cv::Size image);

}  // namespace yoke::api
