#pragma once

#include <cstdint>

namespace yoke {

/// The augmentation keys of a hyperparameter file, and the model family's constants.
struct Augmentation {
  /// Probabilities.
  double mosaic = 0, mixup = 0, fliplr = 0, flipud = 0;
  /// The largest change either way.
  double degrees = 0, translate = 0, scale = 0, shear = 0, perspective = 0;
  double hsv_h = 0, hsv_s = 0, hsv_v = 0;
  /// The share of a mosaic's polygons that are mirrored, and the probability of pasting others' into a
  /// sample.
  double copy_paste = 0, paste_in = 0;

  double extra_zoom = 0;
  double max_box_aspect = 100;
  int mixup_shape = 32;
  /// The share of mosaics with nine images instead of four.
  double mosaic_of_9 = 0;

  /// Whether a sample's labels have polygons as well as boxes. Cutting those to the frame takes time.
  bool keeps_polygons = true;

  static constexpr int most_pasted = 20;

  /// The most images that one sample is made of, apart from pasted objects.
  int sources() const { return (mosaic == 0 ? 1 : mosaic_of_9 == 0 ? 4 : 9) * (mixup == 0 ? 1 : 2); }
  /// For the last epochs, which end on whole images.
  Augmentation without_mosaic() const {
    Augmentation closed = *this;
    closed.mosaic = closed.mixup = closed.paste_in = 0;
    return closed;
  }
  /// A bound on the boxes in `samples` different slots, if no such slots' own examples have over `own_boxes`.
  int64_t most_boxes(int64_t own_boxes, int samples) const {
    return own_boxes * sources() * (mosaic > 0 && copy_paste > 0 ? 2 : 1) +
           (paste_in > 0 ? int64_t{most_pasted} * samples : 0);
  }
};

}  // namespace yoke
