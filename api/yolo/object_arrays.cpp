#include "api/yolo/object_arrays.h"

#include <algorithm>
#include <cstring>

#include "api/options.h"
#include "data/geometry/mask_drawing.h"
#include "engine/random.h"
#include "graph/head.h"

namespace yoke::api {
namespace {

/// Beyond any image, and within what drawing's fixed-point coordinates hold.
constexpr float farthest_coordinate = 1 << 22;

/// The values of a box, then any identity, the confidence and the class.
Array<float> box_rows(const Instances& found, const Task& task, bool is_rotated) {
  Array<float> rows =
      zero_array<float>({std::ssize(found), (is_rotated ? 7 : 6) + (found.ids.empty() ? 0 : 1)});
  float* next = rows.data.get();
  const auto add = [&](auto... values) { ((*next++ = static_cast<float>(values)), ...); };
  for (size_t i = 0; i < found.size(); ++i) {
    if (is_rotated) {
      const yoke::RotatedBox box = task.geometry(found, i).rotated.value();
      add(box.x, box.y, box.width, box.height, box.angle);
    } else {
      add(found.boxes[i].left, found.boxes[i].top, found.boxes[i].right, found.boxes[i].bottom);
    }
    if (!found.ids.empty()) add(found.ids[i]);
    add(found.scores[i], found.classes[i]);
  }
  return rows;
}

Array<float> keypoint_rows(const Instances& found, std::array<int, 2> shape) {
  Array<float> rows = zero_array<float>({std::ssize(found), shape[0], shape[1]});
  float* next = rows.data.get();
  for (const auto& points : found.keypoints) {
    for (const auto& point : points)
      next = std::copy_n(std::array{point.x, point.y, point.visibility}.begin(), shape[1], next);
  }
  return rows;
}

void add_mask_arrays(const std::vector<Mask>& masks, Objects& objects) {
  const MaskGrid& grid = masks[0].grid;
  objects.masks = zero_array<uint8_t>({std::ssize(masks), grid.rows, grid.columns});
  objects.mask_area = {grid.left, grid.top, grid.left + grid.columns * grid.cell_width,
                       grid.top + grid.rows * grid.cell_height};
  for (int64_t i = 0; i < std::ssize(masks); ++i) {
    for (const Mask::Run& run : masks[i].runs)
      std::fill_n(objects.masks.data.get() + (i * grid.rows + run.row) * grid.columns + run.begin,
                  run.end - run.begin, 1);
  }
}

std::span<const float> checked_values(const Array<float>& array, const char* name) {
  size_t count = 1;
  for (const int64_t side : array.shape) count *= side;
  const std::span<const float> values(array.data.get(), count);
  for (const float value : values)
    require(std::abs(value) <= farthest_coordinate, "the {} have the value {}, which is out of range", name,
            value);
  return values;
}

void add_box_rows(const Array<float>& rows, bool is_rotated, Instances& objects) {
  const int64_t least = is_rotated ? 7 : 6;
  require(rows.shape.size() == 2 && (rows.shape[1] == least || rows.shape[1] == least + 1),
          "the boxes must be rows of {} values, or of {} with an identity", least, least + 1);
  const size_t width = rows.shape[1];
  for (auto values = checked_values(rows, "boxes"); !values.empty(); values = values.subspan(width)) {
    const float class_id = values[width - 1];
    require(class_id >= 0 && class_id < max_classes, "a box has the class {}, which is out of range",
            class_id);
    objects.classes.push_back(static_cast<int>(class_id));
    objects.scores.push_back(values[width - 2]);
    objects.boxes.push_back(is_rotated ? BoundingBox::around(values[0], values[1], values[2], values[3])
                                       : BoundingBox{values[0], values[1], values[2], values[3]});
    if (rows.shape[1] > least) objects.ids.push_back(static_cast<int64_t>(values[width - 3]));
    if (is_rotated) objects.angles.push_back(values[4]);
  }
}

void add_keypoint_rows(const Array<float>& rows, Instances& objects) {
  require(rows.shape.size() == 3 && (rows.shape[2] == 2 || rows.shape[2] == 3),
          "each keypoint must have x and y, and may have a confidence");
  require(rows.shape[0] == std::ssize(objects), "there are keypoints for {} objects, but boxes for {}",
          rows.shape[0], objects.size());
  const float* next = checked_values(rows, "keypoints").data();
  objects.keypoints.resize(objects.size());
  for (auto& points : objects.keypoints) {
    for (int64_t i = 0; i < rows.shape[1]; ++i, next += rows.shape[2])
      points.push_back({next[0], next[1], rows.shape[2] == 3 ? next[2] : 1});
  }
}

Instances likeliest_classes(const Array<float>& probabilities) {
  constexpr size_t shown = 5;
  const std::span<const float> values = checked_values(probabilities, "probabilities");
  require(probabilities.shape.size() == 1, "the probabilities must be one value for each class");
  std::vector<std::pair<float, int>> ranked;
  ranked.reserve(values.size());
  for (int id = 0; id < std::ssize(values); ++id) ranked.emplace_back(-values[id], id);
  std::ranges::sort(ranked);
  Instances best;
  for (size_t i = 0; i < std::min(shown, ranked.size()); ++i) {
    best.classes.push_back(ranked[i].second);
    best.scores.push_back(-ranked[i].first);
    best.boxes.emplace_back();
  }
  return best;
}

MaskGrid mask_grid_of(const Objects& objects, cv::Size image) {
  const auto rows = static_cast<int>(objects.masks.shape[1]);
  const auto columns = static_cast<int>(objects.masks.shape[2]);
  if (const auto& area = objects.mask_area) {
    const auto [left, top, right, bottom] = *area;
    return {columns, rows, left, top, (right - left) / columns, (bottom - top) / rows};
  }
  const double cell = std::max(1.0 * image.width / columns, 1.0 * image.height / rows);
  return {columns, rows, (image.width - cell * columns) / 2, (image.height - cell * rows) / 2, cell, cell};
}

}  // namespace

Array<uint8_t> image_array(const cv::Mat& image) {
  const auto owner = std::make_shared<cv::Mat>(image.isContinuous() ? image : image.clone());
  return {{image.rows, image.cols, 3}, {owner, owner->data}};
}

cv::Mat bgr_pixels(const Image& image) {
  require(image.order != ChannelOrder::rgb && image.order != ChannelOrder::rgba,
          "the image must be in BGR, BGRA or grey");
  return pixels_of(image, yoke::ChannelOrder::bgr);
}

ObjectLayout::ObjectLayout(const ModelFile& model)
    : task_{std::string(model.head->task()), &task_named(model.head->task()).for_model(model)},
      classes_(model.classes),
      keypoint_shape_(model.keypoint_shape) {
  // The task shows on a made-up object whether its boxes are rotated.
  const Task& task = *task_.for_model;
  Instances probe;
  probe.add(0, {0, 0, 1, 1});
  Random random(0, "probe");
  task.invent_labels(probe, model, random);
  is_rotated_ = task.locates_objects() && task.geometry(probe, 0).rotated;
}

Objects ObjectLayout::objects_of(const Instances& found, const Candidates& candidates) const {
  const Task& task = *task_.for_model;
  Objects objects{task_};
  if (!task.locates_objects()) {
    objects.probabilities = zero_array<float>({classes_});
    const Instances all = task.postprocess(candidates, {.confidence = -1, .max_detections = classes_});
    for (size_t i = 0; i < all.size(); ++i) objects.probabilities.data.get()[all.classes[i]] = all.scores[i];
    return objects;
  }
  (is_rotated_ ? objects.rotated : objects.boxes) = box_rows(found, task, is_rotated_);
  if (keypoint_shape_[0] > 0) objects.keypoints = keypoint_rows(found, keypoint_shape_);
  if (!found.masks.empty()) add_mask_arrays(found.masks, objects);
  return objects;
}

const Task& task_for(const Objects& objects) {
  return objects.task.for_model != nullptr ? *objects.task.for_model : task_named(objects.task.name);
}

std::vector<Mask> masks_from(const Objects& objects, cv::Size image) {
  const std::vector<int64_t>& shape = objects.masks.shape;
  require(shape.size() == 3 && std::min(shape[1], shape[2]) > 0 &&
              std::max(shape[1], shape[2]) <= farthest_coordinate,
          "the masks must have the shape [object, height, width]");
  require(!image.empty(), "the masks' image must have at least one pixel");
  const MaskGrid grid = mask_grid_of(objects, image);
  std::vector<Mask> masks(shape[0], {grid});
  const uint8_t* row = objects.masks.data.get();
  for (Mask& mask : masks) {
    for (int y = 0; y < grid.rows; ++y, row += grid.columns) {
      const bool is_blank = row[0] == 0 && std::memcmp(row, row + 1, grid.columns - 1) == 0;
      if (!is_blank) add_runs(mask, y, 0, grid.columns, [&](int x) { return row[x] != 0; });
    }
  }
  return masks;
}

Instances instances_from(const Objects& objects, cv::Size image) {
  if (objects.probabilities) return likeliest_classes(objects.probabilities);
  Instances instances;
  if (objects.rotated || objects.boxes)
    add_box_rows(objects.rotated ? objects.rotated : objects.boxes, bool(objects.rotated), instances);
  if (objects.keypoints) add_keypoint_rows(objects.keypoints, instances);
  if (objects.masks) {
    instances.masks = masks_from(objects, image);
    require(instances.masks.size() == instances.size(), "there are masks for {} objects, but boxes for {}",
            instances.masks.size(), instances.size());
  }
  return instances;
}

}  // namespace yoke::api
