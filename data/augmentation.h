#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

namespace yoke {

/// Where `copy_paste` takes its objects from.
enum class CopyPasteMode {
  /// YOLOv5's: a mosaic's own objects, mirrored. They are picked at random, and skipped if they would hide
  /// another.
  mosaic,
  /// Ultralytics': any sample's own objects, mirrored. Those that hide the least are picked.
  flip,
  /// The same choice among the objects of a second sample, which stay in their places.
  mixup
};

/// The random operations on a classifier's samples; see data/augment/auto_augment.h.
enum class AutoAugment { none, randaugment, autoaugment, augmix };
constexpr std::array<std::string_view, 4> auto_augment_names{"none", "randaugment", "autoaugment", "augmix"};

/// The augmentation keys of a hyperparameter file, and the model family's constants.
struct Augmentation {
  /// The probability that a sample gets each of these.
  double mosaic = 0, mixup = 0, fliplr = 0, flipud = 0;
  /// The limits of the random warp. Each value is drawn uniformly between minus and plus its limit.
  double degrees = 0, translate = 0, scale = 0, shear = 0, perspective = 0;
  /// Hue, saturation and value are each multiplied by a factor within this distance of 1.
  double hsv_h = 0, hsv_s = 0, hsv_v = 0;
  /// The fraction of the polygons that are copied; see `CopyPasteMode`.
  double copy_paste = 0;
  /// The probability that a sample gets objects from other images pasted into it, as in YOLOv7.
  double paste_in = 0;

  /// The probability that an empty area of a sample is replaced by that area of another.
  double cutmix = 0;
  /// The probability that red and blue are swapped.
  double bgr = 0;
  CopyPasteMode copy_paste_mode = CopyPasteMode::mosaic;
  /// The smallest and largest zoom, in place of those that `scale` gives.
  std::optional<std::pair<double, double>> zoom_range = {};

  // Random crops use these two, the flips, the `hsv_` limits, and `scale` for their area.

  AutoAugment auto_augment = AutoAugment::none;
  /// The probability that a sample has a patch blacked out.
  double erasing = 0;

  /// Added to the upper limit of the warp's zoom.
  double extra_zoom = 0;
  /// A warped box is dropped if its longer side is this many times its shorter.
  double max_box_aspect = 100;
  /// Both parameters of the beta distribution that mixup's weight is drawn from.
  int mixup_shape = 32;
  /// The fraction of mosaics with nine images instead of four.
  double mosaic_of_9 = 0;

  /// Whether a sample's labels have polygons as well as boxes. Cutting those to the frame takes time.
  bool keeps_polygons = true;
  /// Whether polygons stand for rotated boxes. One that is cut then keeps its angle; see
  /// `LayerView::shown_rectangle`.
  bool keeps_angles = false;

  /// The most objects that `paste_in` adds to one sample.
  static constexpr int most_pasted = 20;

  // A picture is a mosaic or a single image, after its warp. A sample may be made of several.

  int images_per_picture() const {
    const int per_mosaic = mosaic_of_9 > 0 ? 9 : 4;
    return mosaic > 0 ? per_mosaic : 1;
  }
  bool pastes_from_other_picture() const { return copy_paste > 0 && copy_paste_mode == CopyPasteMode::mixup; }
  /// The most images that one sample is made of, apart from the objects of `paste_in`.
  int sources() const {
    const int pictures = 1 + (mixup > 0 ? 1 : 0) + (cutmix > 0 ? 1 : 0);
    return pictures * (pastes_from_other_picture() ? 2 : 1) * images_per_picture();
  }
  /// For the last epochs of --close-mosaic, which train on whole images.
  Augmentation without_mosaic() const {
    Augmentation closed = *this;
    closed.mosaic = closed.mixup = closed.cutmix = closed.copy_paste = closed.paste_in = 0;
    return closed;
  }
  /// The most boxes that so many samples can have together, if no equal number of images has more than
  /// `own_boxes`. The loss's memory is planned for this.
  int64_t most_boxes(int64_t own_boxes, int samples) const {
    const bool mirrors =
        copy_paste_mode == CopyPasteMode::flip || (copy_paste_mode == CopyPasteMode::mosaic && mosaic > 0);
    const int copies = mirrors && copy_paste > 0 ? 2 : 1;
    const int64_t pasted = paste_in > 0 ? int64_t{most_pasted} * samples : 0;
    return own_boxes * sources() * copies + pasted;
  }
};

}  // namespace yoke
