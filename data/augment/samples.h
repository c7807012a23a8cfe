// Draws the image and the labels that the network sees.
#pragma once

#include <opencv2/core/mat.hpp>

#include <span>
#include <vector>

#include "data/augmentation.h"
#include "data/images.h"

namespace yoke {

class Random;
struct ImageLayer;
struct SampleBox;

/// One epoch of augmented samples. Each is a function of the seed, the epoch and its slot alone.
class TrainingSamples {
 public:
  /// `draws` is the example in each slot. By default, each example has the slot of its own number.
  /// `quads` is the sampler's.
  TrainingSamples(const ImageStore& images, const Augmentation& augmentation, uint64_t seed, int epoch,
                  std::vector<int> draws = {}, std::vector<std::vector<int>> quads = {});

  /// Fills `image`, whose size may differ from the store's, and returns its labels. Another
  /// image stands in for one that is lost.
  std::vector<Label> render(int slot, cv::Mat& image) const;

 private:
  std::vector<Label> render_one(int slot, cv::Mat& image) const;
  /// `lost` are the examples that earlier tries could not read.
  std::vector<Label> render_without(std::span<const int> lost, int slot, cv::Mat& image) const;
  int stand_in_for(int example, std::span<const int> lost) const;
  std::vector<ImageLayer> single(int source, cv::Size frame, Random& random,
                                 std::vector<SampleBox>& boxes) const;
  std::vector<ImageLayer> mosaic(std::span<const int> sources, cv::Size frame, Random& random,
                                 std::vector<SampleBox>& boxes) const;
  std::vector<ImageLayer> paste_in(std::span<const int> lost, cv::Size frame, Random& random,
                                   std::vector<SampleBox>& boxes) const;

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

/// Where validation puts an image of `size` in an input of `frame`.
cv::Rect centred(cv::Size size, cv::Size frame);

/// Centres the example of a store for validation on grey, and returns its labels.
std::vector<Label> render_plain(const ImageStore& images, int example, cv::Mat& image);
/// The same, but a lost image leaves its place in the batch as padding. The caller must not score an example
/// that `images.is_lost`.
std::vector<Label> render_unless_lost(const ImageStore& images, int example, cv::Mat& image);

}  // namespace yoke
