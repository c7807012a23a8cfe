#include "api/options.h"

#include <opencv2/core.hpp>

#include "api/detection.h"
#include "graph/channel_ranges.h"
#include "train/config/config.h"

namespace yoke::api {
namespace {

/// Far more than any camera's, and small enough that a row's bytes fit an int.
constexpr int max_side_in_memory = 1 << 20;

template <class T>
std::optional<T> checked(const char* flag, std::optional<T> value, T lowest, T highest) {
  if (value) {
    require(*value >= lowest && *value <= highest, "{}: expected {} to {}, not {}", flag, lowest, highest,
            *value);
  }
  return value;
}

void set_thresholds(NmsRequest& nms, std::optional<float> confidence, std::optional<float> iou) {
  nms.confidence = checked("--conf-thres", confidence, 0.0F, 1.0F);
  nms.iou = checked("--iou-thres", iou, 0.0F, 1.0F);
}

int channels_of(ChannelOrder order) {
  if (order == ChannelOrder::grey) return 1;
  return order == ChannelOrder::rgba || order == ChannelOrder::bgra ? 4 : 3;
}

}  // namespace

ScoringOptions scoring_options(const ValOptions& options) {
  require(options.split == "train" || options.split == "val" || options.split == "test",
          "the split must be train, val or test, not '{}'", options.split);
  ScoringOptions scoring;
  scoring.data = options.data;
  scoring.split = options.split;
  scoring.image_size = checked("--img-size", options.image_size, 1, max_image_size);
  scoring.batch_size = checked("--batch-size", options.batch_size, 1, max_batch_size);
  scoring.single_class = options.single_class;
  scoring.location.project = options.project;
  set_thresholds(scoring.predictor.nms, options.confidence, options.iou);
  return scoring;
}

yoke::ExportOptions export_options(const fs::path& file, const ExportOptions& options) {
  yoke::ExportOptions exporting;
  exporting.output = file;
  exporting.image_size = square_size(options.image_size);
  OnnxOptions& onnx = exporting.onnx;
  onnx.half = options.half;
  onnx.shape.images = checked("--batch-size", options.batch_size, 1, max_batch_size).value_or(1);
  onnx.dynamic_size = !options.image_size && !options.batch_size;
  onnx.dynamic_batch = onnx.dynamic_size;
  onnx.opset = checked("--opset", options.opset, OnnxOptions::oldest_opset, OnnxOptions::newest_opset)
                   .value_or(onnx.opset);
  require(!options.nms || !options.nms_free, "--nms cannot go with --nms-free");
  if (options.nms) onnx.nms = OnnxNms();
  return exporting;
}

NmsRequest nms_request(const PredictOptions& options) {
  NmsRequest nms;
  set_thresholds(nms, options.confidence, options.iou);
  nms.max_detections = checked("--max-det", options.max_detections, 1, highest_max_detections);
  nms.classes = options.classes;
  nms.agnostic = options.agnostic;
  nms.retina_masks = options.retina_masks;
  return nms;
}

std::optional<ImageSize> square_size(std::optional<int> side) {
  if (!side) return std::nullopt;
  checked("--img-size", side, 1, max_image_size);
  return ImageSize{*side, *side};
}

yoke::ChannelOrder colour_order(const Image& image) {
  const bool is_blue_first = image.order == ChannelOrder::bgr || image.order == ChannelOrder::bgra;
  return is_blue_first ? yoke::ChannelOrder::bgr : yoke::ChannelOrder::rgb;
}

cv::Mat pixels_of(const Image& image, yoke::ChannelOrder order) {
  require(image.pixels != nullptr, "the image has no pixels");
  require(
      std::min(image.width, image.height) >= 1 && std::max(image.width, image.height) <= max_side_in_memory,
      "an image's sides must be from 1 to {} pixels, not {}x{}", max_side_in_memory, image.width,
      image.height);
  const int channels = image.channels == 0 ? channels_of(image.order) : image.channels;
  require(channels >= 1 && channels <= max_stack_channels,
          "an image must have 1 to {} channels, not {}; they come last in an array", max_stack_channels,
          channels);
  constexpr std::array depths{CV_8U, CV_16U, CV_16S, CV_32F, CV_64F};
  const int type = CV_MAKETYPE(depths.at(static_cast<size_t>(image.type)), channels);
  const size_t row_bytes = static_cast<size_t>(image.width) * CV_ELEM_SIZE(type);
  require(image.stride % CV_ELEM_SIZE1(type) == 0,
          "the image's stride of {} bytes is no whole number of its values", image.stride);
  require(image.stride == 0 || image.stride >= row_bytes,
          "the image's stride is {} bytes, but a row of it takes {}", image.stride, row_bytes);
  cv::Mat given(image.height, image.width, type, const_cast<void*>(image.pixels),
                image.stride == 0 ? row_bytes : image.stride);

  if ((channels != 3 && channels != 4) || colour_order(image) == order) return given;
  cv::Mat swapped(given.size(), type);
  constexpr std::array from_and_to{0, 2, 1, 1, 2, 0, 3, 3};
  cv::mixChannels(&given, 1, &swapped, 1, from_and_to.data(), channels);
  return swapped;
}

}  // namespace yoke::api
