#include "tasks/segment/coco_masks.h"

#include <deque>

#include "data/geometry/outlines.h"
#include "data/geometry/run_lengths.h"
#include "engine/io/quoting.h"

namespace yoke {
namespace {

/// The size of the picture that an example's labels were measured on.
ImageSize labelled_size(const Example& example) {
  const LabelFrame& frame = example.label_frame;
  if (frame.size.width > 0 && frame.size.height > 0) return frame.size;
  return frame.orientation > 4 ? ImageSize{example.height, example.width}
                               : ImageSize{example.width, example.height};
}

RunLengths runs_in_label_frame(Polygon polygon, const Example& example) {
  for (auto& corner : polygon) corner = in_label_frame(corner, example);
  return runs_of({&polygon, 1}, labelled_size(example));
}

class CocoMasks : public CocoShapes {
 public:
  std::string group() const override { return "mask"; }

  void add_annotation(const CocoFile::Annotation& annotation, ImageSize size,
                      CocoGroundTruth& truth) override {
    RunLengths lengths;
    try {
      lengths = annotation.rle ? annotation.rle->lengths_at(size) : runs_of(annotation.parts(), size);
    } catch (const InputError&) {
      // The scan has warned of it. Without pixels, the object is missed.
      lengths = {};
    }
    truth.shape = keep(lengths, size);
    if (!annotation.area) truth.area = static_cast<double>(masks_.back().area);
  }

  void add_label(const Instances& labels, size_t index, const Example& example,
                 CocoGroundTruth& truth) override {
    truth.shape = keep(runs_in_label_frame(labels.polygons[index], example), labelled_size(example));
    truth.area = static_cast<double>(masks_.back().area);
  }

  void add_detection(const Instances& found, size_t index, const Example& example,
                     CocoDetection& detection) override {
    const Mask& mask = found.masks[index];
    const ImageSize size = labelled_size(example);
    const bool is_in_frame =
        example.label_frame.orientation == 1 && mask.grid == MaskGrid::over(size.width, size.height);
    detection.shape =
        keep(is_in_frame ? runs_of(mask) : runs_in_label_frame(polygon_of(mask, 0), example), size);
  }

  double similarity(const CocoDetection& detection, const CocoGroundTruth& truth) const override {
    const Kept& found = masks_[detection.shape];
    const Kept& real = masks_[truth.shape];
    if (found.end <= real.begin || real.end <= found.begin) return 0;
    const int64_t shared = shared_area(decompress_runs(found.counts), decompress_runs(real.counts));
    return shared == 0
               ? 0
               : static_cast<double>(shared) /
                     static_cast<double>(truth.is_crowd ? found.area : found.area + real.area - shared);
  }

  std::string json_members(const CocoDetection& detection) const override {
    const Kept& mask = masks_[detection.shape];
    return fmt::format(R"("segmentation": {{"size": [{}, {}], "counts": {}}})", mask.size.height,
                       mask.size.width, json_string(mask.counts));
  }

  // A mask takes about three bytes for each column that it has pixels in.
  size_t detection_bytes() const override { return sizeof(Kept) + 1024; }

 private:
  /// A split has a million detections or more, so they stay compressed.
  struct Kept {
    std::string counts;
    ImageSize size;
    int64_t area;
    /// The object's pixels lie in this stretch of the runs.
    int64_t begin, end;
  };

  int keep(const RunLengths& lengths, ImageSize size) {
    const int64_t pixels = int64_t{size.width} * size.height;
    Kept& kept = masks_.emplace_back(Kept{compress_runs(lengths), size, area_of(lengths),
                                          lengths.empty() ? pixels : lengths[0],
                                          lengths.size() % 2 == 1 ? pixels - lengths.back() : pixels});
    kept.counts.shrink_to_fit();
    return static_cast<int>(masks_.size()) - 1;
  }

  std::deque<Kept> masks_;
};

}  // namespace

std::shared_ptr<CocoShapes> make_coco_masks() {
  return std::make_shared<CocoMasks>();
}

}  // namespace yoke
