#pragma once

#include <map>
#include <span>
#include <vector>

#include "data/augment/layer.h"
#include "data/augmentation.h"
#include "data/dataset.h"
#include "engine/random.h"

namespace yoke {

inline BoundingBox to_box(const cv::Rect2d& area) {
  return {area.x, area.y, area.br().x, area.br().y};
}

/// Whether `area` would hide 30% of `other`, which rules out pasting something there.
bool hides(const cv::Rect2d& area, const cv::Rect2d& other);

/// Which of the `candidates` Ultralytics pastes among `objects`: a fraction of those that hide none of them,
/// beginning with those that cover the least. An empty rectangle is no candidate.
std::vector<size_t> least_hiding(std::span<const cv::Rect2d> candidates, std::span<const cv::Rect2d> objects,
                                 double fraction);

/// A scene after its warp.
struct Picture {
  /// Where an object's pixels are.
  struct Origin {
    size_t layer;
    /// Null if the label is only a box.
    const Polygon* polygon;
  };

  std::vector<ImageLayer> layers;
  /// The objects of which enough shows, in the frame's pixels.
  Instances labels = {};
  /// For each of those.
  std::vector<Origin> origins = {};
};

/// Images laid out on a canvas that is never drawn, before the random warp. Its pixels are those of a sample
/// whose longer side is `side`, whatever size the sample is drawn at.
class Scene {
 public:
  Scene(const Split& examples, int side, cv::Size frame);

  /// Places one image, at the largest size that fits the frame.
  void place_one(int example);
  /// The mosaics use a canvas of twice the frame's sides.
  void place_mosaic_of_4(std::span<const int> examples, Random& random);
  void place_mosaic_of_9(std::span<const int> examples, Random& random);
  /// Copies a fraction of the objects that have polygons to their mirrored places, if the mode is one that
  /// does so.
  void copy_paste(const Augmentation& augmentation, Random& random);

  /// Tilts, turns, zooms, shears and moves the scene into the frame.
  Picture warp(const Augmentation& augmentation, Random& random) const;

 private:
  struct Object {
    size_t layer;
    Label label;
    /// Null if the label is only a box.
    const Polygon* polygon;
    /// The part of its box that lies on the canvas.
    cv::Rect2d area;
    std::span<const Keypoint> keypoints = {};
  };

  void place(int example, const cv::Rect2d& area);

  /// The object's area at its mirrored place.
  cv::Rect2d mirrored_area(const Object& object) const;
  /// `mirrored_layers` has the layer that holds the copies from each other layer.
  void paste_mirrored(Object copy, std::map<size_t, size_t>& mirrored_layers);

  const Split& examples_;
  int side_;
  cv::Size frame_;
  /// How many pixels of the frame one pixel of the canvas is long.
  double frame_scale_;
  cv::Size2d canvas_;
  bool is_mosaic_ = true;
  std::vector<ImageLayer> layers_;
  std::vector<Object> objects_;
};

}  // namespace yoke
