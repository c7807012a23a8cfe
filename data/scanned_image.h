// Reads the labels of one image, in whichever format they are, into an `Example`.
#pragma once

#include "data/dataset.h"
#include "data/read/coco_file.h"
#include "data/read/cvat_finder.h"

namespace yoke {

/// Which way round an image with an EXIF orientation was labelled.
enum class Labelled { upright, as_shown, as_stored, either_way };

/// An image on its way into a split.
struct ScannedImage {
  std::string image;
  /// Its labels are in these files, or in an entry of a COCO or a CVAT file.
  std::vector<std::string> label_files{};
  CocoFile* coco = nullptr;
  size_t coco_image = 0;
  CvatFinder::Entry cvat{};
  /// For classification, the name of the folder that is its label.
  std::string class_folder{};
  /// Which of the split's folders and lists it is from.
  size_t set = 0;

  bool is_usable = false;
  bool has_ids = false;
  Labelled labelled = Labelled::upright;
  std::vector<std::string> warnings{};
  std::string refusal{};
};

/// Whether a file holds labels, as opposed to notes or a list.
bool has_boxes(const std::string& path, const LabelScheme& scheme);

/// Fills `example`, and notes in `candidate` what was found. Throws `InputError` if the image is unusable.
void read_example(ScannedImage& candidate, const ImageFacts& facts, const LabelScheme& scheme,
                  Example& example);

/// For labels that were made before the image's EXIF rotation.
void turn_labels(Example& example);

}  // namespace yoke
