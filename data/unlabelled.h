// Parts of an image whose labels say nothing about some classes. There, those classes are neither object nor
// background: the loss skips them, and a prediction of one is no mistake.
//
//   example.unlabelled.push_back(UnlabelledRegion::whole_image(class_list({helmet})));
//   example.unlabelled.push_back(UnlabelledRegion::of_box(UnlabelledRegion::Cause::ignored, box));
//
// Regions travel with the labels through augmentation. tasks/unlabelled_inputs.h takes them to the device.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "data/bounding_box.h"
#include "data/geometry/labels.h"

namespace yoke {

/// Sorted class ids, which all the images of a source share. Null stands for every class.
using ClassList = std::shared_ptr<const std::vector<int>>;

ClassList class_list(std::vector<int> ids);

struct UnlabelledRegion {
  enum class Cause {
    /// The image's source does not label these classes anywhere.
    source,
    /// An object of a class that data.yaml lists under `ignore`.
    ignored,
    crowd,
    /// The object is still among the labels, where scoring matches it.
    difficult
  };

  Cause cause;
  /// In the same units as the labels beside it.
  Polygon outline;
  ClassList classes{};

  /// In fractions of the image.
  static UnlabelledRegion whole_image(ClassList classes);
  static UnlabelledRegion of_box(Cause cause, const BoundingBox& box, ClassList classes = {});
  static UnlabelledRegion of_label(Cause cause, const Label& label, ClassList classes = {});

  bool hides(int class_id) const;
  BoundingBox bounds() const;
  bool operator==(const UnlabelledRegion&) const = default;
};

/// Marks the cells of a grid over the image that the regions touch. They are in fractions of the image.
/// `bits` is [row, column, word], with a bit for each class, and must start as zeros.
void draw_unlabelled(std::span<const UnlabelledRegion> regions, int rows, int columns,
                     std::span<int32_t> bits);

/// Covers the regions that data.yaml asks for, and is `seed` without any.
uint64_t digest_of_unlabelled(std::span<const UnlabelledRegion> regions, uint64_t seed);

}  // namespace yoke
