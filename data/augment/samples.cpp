#include "data/augment/samples.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "data/augment/mixing.h"
#include "data/augment/painting.h"
#include "data/augment/random_crop.h"
#include "data/augment/scene.h"
#include "data/augment/shown_regions.h"
#include "data/stacks.h"

namespace yoke {
namespace {

std::optional<ColourGains> random_gains(const Augmentation& a, Random& random) {
  if (a.hsv_h == 0 && a.hsv_s == 0 && a.hsv_v == 0) return std::nullopt;
  const auto gain = [&](double limit) { return static_cast<float>(1 + random.uniform(-limit, limit)); };
  return ColourGains{gain(a.hsv_h), gain(a.hsv_s), gain(a.hsv_v)};
}

/// A random place for a pasted object, with sides of up to `fraction` of the frame's.
cv::Rect2d random_gap(cv::Size frame, double fraction, Random& random) {
  const double width = random.uniform(0, fraction * frame.width);
  const double height = random.uniform(0, fraction * frame.height);
  const double x = std::max(0.0, random.uniform(0, frame.width) - width / 2);
  const double y = std::max(0.0, random.uniform(0, frame.height) - height / 2);
  return cv::Rect2d(x, y, width, height) & cv::Rect2d(0, 0, frame.width, frame.height);
}

/// A mirror makes a left hand a right one.
void swap_sides(Instances& labels, std::span<const int> mirrored) {
  for (std::vector<Keypoint>& points : labels.keypoints) {
    const std::vector<Keypoint> before = points;
    for (size_t i = 0; i < points.size(); ++i) points[i] = before[mirrored[i]];
  }
}

}  // namespace

TrainingSamples::TrainingSamples(const ImageStore& images, const Augmentation& augmentation, uint64_t seed,
                                 int epoch, std::vector<int> draws, std::vector<std::vector<int>> quads)
    : images_(images),
      augmentation_(augmentation),
      seed_(seed),
      epoch_(epoch),
      draws_(std::move(draws)),
      quads_(std::move(quads)) {
  const Split& examples = images.examples();
  for (int source = 1; source < augmentation.sources(); ++source) {
    partners_.push_back(
        Random(seed, "partners", epoch, source).permutation(static_cast<int>(examples.size())));
  }
  for (int example = 0; augmentation.paste_in > 0 && example < std::ssize(examples); ++example) {
    for (int label = 0; label < std::ssize(examples[example].polygons); ++label) {
      if (!examples[example].polygons[label].empty() && examples[example].is_trained(label))
        pastable_.emplace_back(example, label);
    }
  }
}

Picture TrainingSamples::warped(std::span<const int> sources, bool is_mosaic, cv::Size frame,
                                Random& random) const {
  Scene scene(images_.examples(), images_.side(), frame);
  if (!is_mosaic) {
    scene.place_one(sources[0]);
  } else if (random.chance(augmentation_.mosaic_of_9)) {
    scene.place_mosaic_of_9(sources, random);
  } else {
    scene.place_mosaic_of_4(sources, random);
  }
  scene.copy_paste(augmentation_, random);
  return scene.warp(augmentation_, random);
}

Picture TrainingSamples::picture(std::span<const int> sources, bool is_mosaic, cv::Size frame,
                                 Random& random) const {
  const Augmentation& a = augmentation_;
  Picture own = warped(sources, is_mosaic, frame, random);
  // As in Ultralytics, `copy_paste` is both the probability and the fraction here.
  if (a.pastes_from_other_picture() && random.chance(a.copy_paste)) {
    const bool is_other_mosaic = random.chance(a.mosaic);
    paste_objects(warped(sources.last(a.images_per_picture()), is_other_mosaic, frame, random), a.copy_paste,
                  own);
  }
  return own;
}

std::vector<ImageLayer> TrainingSamples::paste_in(std::span<const int> lost, cv::Size frame, Random& random,
                                                  Instances& labels) const {
  // The largest gap, as a fraction of the frame's sides, and the number of tries with it.
  static constexpr std::array<std::pair<double, int>, 5> tries_by_size{
      {{0.75, 2}, {0.5, 4}, {0.25, 4}, {0.125, 4}, {0.0625, Augmentation::most_pasted - 14}}};
  // The limits below are in the pixels of a sample at the store's size, so that multi-scale does not move
  // them.
  const double pixel = static_cast<double>(std::max(frame.width, frame.height)) / images_.side();
  std::vector<ImageLayer> layers;
  const auto try_one = [&](double fraction) {
    const cv::Rect2d gap = random_gap(frame, fraction, random);
    const auto is_hidden = [&](const BoundingBox& box) {
      return hides(gap, {box.left, box.top, box.width(), box.height()});
    };
    if (std::min(gap.width, gap.height) <= 20 * pixel || std::ranges::any_of(labels.boxes, is_hidden)) return;
    const auto [index, label] = pastable_[random.below(static_cast<int>(pastable_.size()))];
    if (std::ranges::count(lost, index) > 0) return;
    const Example& example = images_.examples()[index];
    const Contour contour = to_contour(example.polygons[label]);
    const cv::Rect2d cut = bounds_of(contour) & cv::Rect2d(0, 0, 1, 1);
    const double zoom =
        std::min(gap.width / (cut.width * example.width), gap.height / (cut.height * example.height));
    const cv::Size2d whole(zoom * example.width, zoom * example.height);
    const cv::Rect2d area(gap.x, gap.y, cut.width * whole.width, cut.height * whole.height);
    if (std::min(area.width, area.height) < 11 * pixel ||
        area_of(contour) * whole.area() <= 20 * pixel * pixel)
      return;
    const cv::Matx33d to_frame(whole.width, 0, gap.x - cut.x * whole.width, 0, whole.height,
                               gap.y - cut.y * whole.height, 0, 0, 1);
    const Polygon& polygon = example.polygons[label];
    layers.push_back({index, to_frame, cut, {&polygon}});
    labels.add(example.labels[label].class_id, to_box(area),
               augmentation_.keeps_polygons ? to_polygon(LayerView(layers.back(), frame).shown_part(polygon))
                                            : Polygon());
  };
  for (const auto& [fraction, tries] : tries_by_size) {
    for (int i = 0; i < tries; ++i) {
      if (random.chance(0.8)) try_one(fraction);
    }
  }
  return layers;
}

// The loss has room for as many boxes as the lost image had. So its stand-in is a readable image with a
// number of boxes as close to that as possible, and not above it.
int TrainingSamples::stand_in_for(int example, std::span<const int> lost) const {
  const Split& examples = images_.examples();
  const auto distance = [&](int other) {
    const int64_t more = std::ssize(examples[other].labels) - std::ssize(examples[example].labels);
    return std::tuple(std::ranges::count(lost, other), more > 0, std::abs(more));
  };
  return std::ranges::min(
      Random(seed_, "stand-in", epoch_, example).permutation(static_cast<int>(examples.size())), {},
      distance);
}

Instances TrainingSamples::render_one(int slot, cv::Mat& image) const {
  // The loop ends, since the store throws DatasetLost once several images are lost.
  for (std::vector<int> lost;;) {
    try {
      return render_without(lost, slot, image);
    } catch (const ImageLost& image_lost) {
      lost.push_back(image_lost.example);
    }
  }
}

Instances TrainingSamples::render_without(std::span<const int> lost, int slot, cv::Mat& image) const {
  const Augmentation& a = augmentation_;
  const cv::Size frame = image.size();
  Random random(seed_, "sample", epoch_, slot);
  std::vector<int> sources{slot};
  for (const std::vector<int>& partner : partners_) sources.push_back(partner[slot]);
  for (int& source : sources) {
    if (!draws_.empty()) source = draws_[source];
    if (std::ranges::count(lost, source) > 0) source = stand_in_for(source, lost);
  }
  if (images_.framing() == Framing::crop) {
    render_random_crop(images_, sources[0], augmentation_, random, image);
    return labels_of(images_.examples()[sources[0]]);
  }

  // Each picture of the sample has its own run of the sources.
  const size_t run = static_cast<size_t>(a.images_per_picture()) * (a.pastes_from_other_picture() ? 2 : 1);
  const bool is_mosaic = random.chance(a.mosaic);
  Picture main = picture(std::span(sources).first(run), is_mosaic, frame, random);
  Painting painting;
  painting.layers = std::move(main.layers);
  Instances labels = std::move(main.labels);
  // Where there are mosaics, only those are blended, as in YOLOv5 and YOLOv7.
  if ((is_mosaic || (a.mosaic == 0 && a.mixup > 0)) && random.chance(a.mixup)) {
    Picture mixed = picture(std::span(sources).subspan(run, run), is_mosaic, frame, random);
    painting.mixed = std::move(mixed.layers);
    painting.mixed_weight = random.symmetric_beta(a.mixup_shape);
    labels.append(mixed.labels);
  }
  if (a.cutmix > 0 && random.chance(a.cutmix)) {
    const bool is_other_mosaic = random.chance(a.mosaic);
    Picture other = picture(std::span(sources).last(run), is_other_mosaic, frame, random);
    painting.cut_area = cut_mix(std::move(other.labels), frame, a.keeps_angles, random, labels);
    if (!painting.cut_area.empty()) painting.cut = std::move(other.layers);
  }
  painting.gains = random_gains(a, random);
  if (random.chance(a.paste_in) && !pastable_.empty())
    painting.pasted = paste_in(lost, frame, random, labels);

  const KeypointLayout& keypoints = images_.examples().keypoints;
  const bool can_flip = keypoints.count == 0 || !keypoints.mirrored.empty();
  const bool flipud = random.chance(a.flipud) && can_flip;
  const bool fliplr = random.chance(a.fliplr) && can_flip;
  const cv::Matx33d flip(fliplr ? -1 : 1, 0, fliplr ? frame.width : 0, 0, flipud ? -1 : 1,
                         flipud ? frame.height : 0, 0, 0, 1);
  for (std::vector<ImageLayer>* layers :
       {&painting.layers, &painting.mixed, &painting.cut, &painting.pasted}) {
    for (ImageLayer& layer : *layers) layer.to_frame = flip * layer.to_frame;
  }
  if (fliplr) painting.cut_area.x = frame.width - painting.cut_area.br().x;
  if (flipud) painting.cut_area.y = frame.height - painting.cut_area.br().y;
  painting.swaps_red_and_blue = a.bgr > 0 && random.chance(a.bgr);
  painting.paint(images_, image);

  labels.normalize(frame.width, frame.height);
  labels.transform([&](double x, double y) { return Position{fliplr ? 1 - x : x, flipud ? 1 - y : y}; });
  for (const bool is_flipped : {fliplr, flipud}) {
    if (is_flipped) swap_sides(labels, keypoints.mirrored);
  }
  // Rounds the mirrored boxes, so that a sample's labels are the same in a quad image as alone.
  labels.normalize(1, 1);
  labels.unlabelled = shown_regions(painting, images_.examples(), frame);
  return labels;
}

Instances TrainingSamples::render(int slot, cv::Mat& image) const {
  if (quads_.empty()) return render_one(slot, image);
  // Half of the quad images have a sample in each quarter. The others have only the first, at twice its size.
  const std::vector<int>& slots = quads_[slot];
  if (slots.size() == 1 || Random(seed_, "quad", epoch_, slot).chance(0.5)) return render_one(slot, image);
  if (slots.size() < 4) fill_channels(image, padding_grey);
  const cv::Size size = image.size() / 2;
  Instances labels;
  for (int i = 0; i < std::ssize(slots); ++i) {
    const cv::Rect quarter({i / 2 * size.width, i % 2 * size.height}, size);
    cv::Mat pixels = image(quarter);
    Instances own = render_one(slots[i], pixels);
    own.transform([&](double x, double y) {
      return Position{quarter.x + x * quarter.width, quarter.y + y * quarter.height};
    });
    labels.append(own);
  }
  labels.normalize(image.cols, image.rows);
  return labels;
}

Instances render_letterboxed(const ImageStore& images, int example, cv::Mat& image) {
  const Letterbox letterbox = images.letterbox(example, image.size());
  letterbox.render(images.patch(example).pixels, ChannelOrder::rgb, image);
  Instances labels = labels_of(images.examples()[example]);
  if (!labels.difficult.empty())
    labels.keep([&](size_t i) { return images.examples()[example].is_trained(i); });
  letterbox.to_input(labels);
  return labels;
}

}  // namespace yoke
