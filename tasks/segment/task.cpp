// Instance segmentation: detection, with a mask for each object.

#include "tasks/detect/task.h"

#include <numbers>

#include "data/geometry/outlines.h"
#include "data/letterbox.h"
#include "data/scan.h"
#include "engine/random.h"
#include "tasks/segment/coco_masks.h"
#include "tasks/segment/mask_decoding.h"
#include "tasks/segment/mask_metric.h"
#include "tasks/segment/mask_targets.h"

namespace yoke {
namespace {

/// The results of NMS, each with an empty mask on the grid of its prototypes.
struct UndecodedMasks {
  const Candidates& candidates;
  std::vector<Detection> kept;
  Instances objects;

  /// Fills the masks in, on `grid` or else on their prototypes' own.
  Instances decode(const std::optional<MaskGrid>& grid, bool drops_empty) && {
    for (size_t i = 0; i < kept.size(); ++i) {
      const MaskGrid source = objects.masks[i].grid;
      objects.masks[i] = decode_mask(candidates.extras(kept[i]), candidates.prototypes(kept[i]), source,
                                     objects.boxes[i], grid.value_or(source));
    }
    if (drops_empty) objects.keep([&](size_t i) { return !objects.masks[i].runs.empty(); });
    return std::move(objects);
  }
};

void tint_mask(const Mask& mask, int class_id, Canvas& canvas) {
  if (mask.runs.empty()) return;
  const int left = std::ranges::min(mask.runs, {}, &Mask::Run::begin).begin;
  const int right = std::ranges::max(mask.runs, {}, &Mask::Run::end).end;
  const int top = mask.runs.front().row;
  const int bottom = mask.runs.back().row + 1;
  const size_t width = right - left;
  std::vector<uint8_t> cells(width * (bottom - top));
  for (const Mask::Run& run : mask.runs)
    std::fill_n(&cells[(run.row - top) * width + run.begin - left], run.end - run.begin, 1);
  const MaskGrid& grid = mask.grid;
  const BoundingBox area{grid.left + left * grid.cell_width, grid.top + top * grid.cell_height,
                         grid.left + right * grid.cell_width, grid.top + bottom * grid.cell_height};
  canvas.tint(area, cells, right - left, class_id);
}

class SegmentationTask : public DetectionTask {
 public:
  Split read_split(const DatasetFile& dataset, const std::string& split, const ThreadPool& threads,
                   std::vector<std::string>& warnings) const override {
    return scan_split(dataset, split, threads, warnings, LabelKind::polygon);
  }

  Augmentation augmentation(Augmentation requested) const override {
    requested.keeps_polygons = true;
    return requested;
  }

  void prepare_targets(Instances& labels, const TargetFormat& format) const override {
    labels.masks = MaskFormat(format.hyperparameters, format.image).draw(labels);
  }

  NamedTensors encode_targets(std::span<const Instances> labels, const TargetFormat& format) const override {
    NamedTensors targets = DetectionTask::encode_targets(labels, format);
    targets["masks"] = MaskFormat(format.hyperparameters, format.image).encode(labels);
    return targets;
  }

  /// An ellipse in each box.
  void invent_labels(Instances& labels, const ModelFile& /*model*/, Random& /*random*/) const override {
    constexpr int corners = 24;
    labels.polygons.clear();
    for (const BoundingBox& box : labels.boxes) {
      Polygon& polygon = labels.polygons.emplace_back();
      for (int i = 0; i < corners; ++i) {
        const double angle = 2 * std::numbers::pi * i / corners;
        polygon.push_back({static_cast<float>(box.centre_x() + std::cos(angle) * box.width() / 2),
                           static_cast<float>(box.centre_y() + std::sin(angle) * box.height() / 2)});
      }
    }
  }

  Instances postprocess(const Candidates& candidates, const NmsSettings& settings) const override {
    UndecodedMasks masks = suppress(candidates, settings);
    std::optional<MaskGrid> grid;
    if (settings.mask_resolution != MaskResolution::prototypes && !masks.kept.empty()) {
      const Prototypes& prototypes = candidates.prototypes(masks.kept[0]);
      grid = MaskGrid::over(prototypes.width * prototypes.stride, prototypes.height * prototypes.stride);
    }
    return std::move(masks).decode(grid, settings.drops_empty_masks);
  }

  Instances postprocess_for_image(const Candidates& candidates, const NmsSettings& settings,
                                  const Letterbox& letterbox) const override {
    if (settings.mask_resolution != MaskResolution::image)
      return DetectionTask::postprocess_for_image(candidates, settings, letterbox);
    UndecodedMasks masks = suppress(candidates, settings);
    letterbox.to_image(masks.objects);
    const cv::Size size = letterbox.image_size();
    return std::move(masks).decode(MaskGrid::over(size.width, size.height), settings.drops_empty_masks);
  }

  bool merges_views() const override { return false; }

  MetricList metrics(int classes) const override {
    MetricList all = DetectionTask::metrics(classes);
    all.push_back(std::make_unique<MaskAveragePrecision>(classes));
    return all;
  }

  std::shared_ptr<CocoShapes> coco_shapes(const Split& /*examples*/) const override {
    return make_coco_masks();
  }

  void draw(const Instances& objects, Canvas& canvas) const override {
    for (size_t i = objects.size(); i-- > 0;) {
      if (!objects.masks.empty()) {
        tint_mask(objects.masks[i], objects.classes[i], canvas);
      } else if (!objects.polygons.empty()) {
        canvas.tint(objects.polygons[i], objects.classes[i]);
      }
    }
    DetectionTask::draw(objects, canvas);
  }

  ObjectGeometry geometry(const Instances& objects, size_t index) const override {
    ObjectGeometry geometry = DetectionTask::geometry(objects, index);
    if (objects.masks.empty()) {
      geometry.polygons = {objects.polygons.at(index)};
      return geometry;
    }
    geometry.polygons = outlines_of(objects.masks[index]).parts;
    for (Polygon& polygon : *geometry.polygons) pull_into(geometry.box, polygon);
    return geometry;
  }

  std::vector<double> label_values(const Instances& objects, size_t index, ImageSides image) const override {
    const bool is_label = objects.masks.empty() || objects.masks[index].grid.columns == 0;
    Polygon polygon = is_label ? objects.polygons.at(index) : polygon_of(objects.masks[index]);
    pull_into(objects.boxes[index], polygon);
    std::vector<double> values;
    for (const auto& [x, y] : polygon)
      values.insert(values.end(), {1.0 * x / image.width, 1.0 * y / image.height});
    return values;
  }

 private:
  static UndecodedMasks suppress(const Candidates& candidates, const NmsSettings& settings) {
    UndecodedMasks masks{candidates, candidates.suppress(settings), {}};
    masks.objects = instances_of(masks.kept);
    for (const Detection& found : masks.kept)
      masks.objects.masks.push_back({grid_of(candidates.prototypes(found))});
    return masks;
  }

  /// A mask's cells may reach past its box, and into the padding around the image, which the box does not.
  static void pull_into(const BoundingBox& box, Polygon& polygon) {
    for (auto& [x, y] : polygon) {
      x = static_cast<float>(std::clamp<double>(x, box.left, box.right));
      y = static_cast<float>(std::clamp<double>(y, box.top, box.bottom));
    }
  }
};

const RegisterTask<SegmentationTask> segmentation_task("segment");

}  // namespace
}  // namespace yoke
