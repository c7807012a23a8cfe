// Makes the image and the labels that the network sees.
//
//   const TrainingSamples samples(images, augmentation, seed, epoch);
//   cv::Mat image(640, 640, CV_8UC3);
//   const Instances labels = samples.render(slot, image);
//
// An epoch has one sample for each example of the split. A sample's number is called its slot.
#pragma once

#include <opencv2/core/mat.hpp>

#include <span>
#include <vector>

#include "data/augmentation.h"
#include "data/images.h"

namespace yoke {

class Random;
struct ImageLayer;
struct Picture;

/// One epoch of augmented samples. Each is a function of the seed, the epoch and its slot alone.
class TrainingSamples {
 public:
  /// `draws` is the example in each slot. By default, each example has the slot of its own number.
  /// `quads` comes from `Sampler::quads`.
  TrainingSamples(const ImageStore& images, const Augmentation& augmentation, uint64_t seed, int epoch,
                  std::vector<int> draws = {}, std::vector<std::vector<int>> quads = {});

  /// Fills `image`, whose size may differ from the store's, and returns its labels in fractions of it.
  /// Another image stands in for one that is lost.
  Instances render(int slot, cv::Mat& image) const;

 private:
  /// One sample, of the four that a quad image may have.
  Instances render_one(int slot, cv::Mat& image) const;
  /// `lost` are the examples that earlier tries could not read.
  Instances render_without(std::span<const int> lost, int slot, cv::Mat& image) const;
  int stand_in_for(int example, std::span<const int> lost) const;
  /// A mosaic of `sources`, or only the first of them.
  Picture warped(std::span<const int> sources, bool is_mosaic, cv::Size frame, Random& random) const;
  /// The same, with any objects that `copy_paste` takes from a second one. That uses the last of `sources`.
  Picture picture(std::span<const int> sources, bool is_mosaic, cv::Size frame, Random& random) const;
  std::vector<ImageLayer> paste_in(std::span<const int> lost, cv::Size frame, Random& random,
                                   Instances& labels) const;

  const ImageStore& images_;
  Augmentation augmentation_;
  uint64_t seed_;
  int epoch_;
  std::vector<int> draws_;
  std::vector<std::vector<int>> quads_;
  /// The other images of a sample come from permutations, so no batch holds one slot more than
  /// `sources()` times. That bounds its boxes, and so the loss's memory.
  std::vector<std::vector<int>> partners_;
  /// The example and the label of each object that can be pasted in.
  std::vector<std::pair<int, int>> pastable_;
};

/// Fills `image` with an example of a store for validation, without augmentation, and returns its labels.
Instances render_letterboxed(const ImageStore& images, int example, cv::Mat& image);

}  // namespace yoke
