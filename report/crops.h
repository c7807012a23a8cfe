// The crops of --save-crop.
#pragma once

#include <opencv2/core/mat.hpp>

#include "tasks/result_format.h"

namespace yoke {

/// A class name as one folder's name.
std::string crop_folder_name(const std::string& name);

/// An object's pixels, with the margin of YOLOv5's crops. A rotated box is turned upright, and is black where
/// it leaves the image.
cv::Mat crop_of(const cv::Mat& image, const ObjectGeometry& object);

}  // namespace yoke
