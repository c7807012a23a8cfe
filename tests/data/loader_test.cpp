#include "data/loader.h"

#include <opencv2/imgproc.hpp>

#include "data/augment/mixing.h"
#include "data/augment/samples.h"
#include "data/codecs/encoding.h"
#include "data/rotated_box.h"
#include "data/sampler.h"
#include "data/shared_memory.h"
#include "engine/random.h"
#include "tests/support/testing.h"

namespace yoke {
namespace {

constexpr int side = 96;

/// Black images of varied proportions, each with one object: red for class 0, blue for class 1. It is a
/// rectangle with a box, or a concave shape with a polygon.
struct Rectangles {
  Scratch scratch;
  Split examples;

  explicit Rectangles(bool is_outlined = false, const char* format = "png") {
    Random random(0, "rectangles");
    for (int index = 0; index < 11; ++index) {
      cv::Mat image(80 + random.below(120), 80 + random.below(120), CV_8UC3, cv::Scalar::all(0));
      const cv::Rect box(4 + random.below(20), 4 + random.below(20), 36 + random.below(20),
                         36 + random.below(20));
      image(box).setTo(index % 2 == 0 ? cv::Scalar(0, 0, 255) : cv::Scalar(255, 0, 0));
      const auto at = [&](double x, double y) {
        return std::array{static_cast<float>(x / image.cols), static_cast<float>(y / image.rows)};
      };
      const auto centre = at(box.x + box.width / 2.0, box.y + box.height / 2.0);
      const auto size = at(box.width, box.height);
      Example& example = examples.emplace_back();
      example = {scratch / fmt::format("{}.{}", index, format),
                 image.cols,
                 image.rows,
                 {{index % 2, centre[0], centre[1], size[0], size[1]}}};
      if (is_outlined) {
        const cv::Rect gap(box.tl() + cv::Point(12, 12), box.br() - cv::Point(12, 0));
        image(gap).setTo(0);
        example.polygons = {{at(box.x, box.y), at(box.br().x, box.y), at(box.br().x, box.br().y),
                             at(gap.br().x, box.br().y), at(gap.br().x, gap.y), at(gap.x, gap.y),
                             at(gap.x, box.br().y), at(box.x, box.br().y)}};
      }
      write_file(example.image, encode_image(example.image, image));
    }
  }
};

cv::Rect pixels_of(const Label& label, cv::Size size, double margin) {
  const cv::Point2d centre(double{label.x} * size.width, double{label.y} * size.height);
  const cv::Point2d half(label.width / 2.0 * size.width + margin, label.height / 2.0 * size.height + margin);
  return cv::Rect(cv::Point(centre - half), cv::Point(centre + half)) & cv::Rect({}, size);
}

/// Where an object of the class shows, even if it is faint or dark.
cv::Mat coloured(const cv::Mat& image, int class_id) {
  std::array<cv::Mat, 3> channels;
  cv::split(image, channels.data());
  return channels.at(2 * class_id) - channels[1] > 40;
}

/// A box is loose if its object falls short of a side, as a sharp or blended corner now and then does. Pixels
/// without a box are slivers if an edge cut their object, since a box under a tenth is dropped, or else
/// strays.
struct BoxCensus {
  int boxes = 0, loose = 0, object_pixels = 0, slivers = 0, strays = 0;

  void add(const cv::Mat& image, const Instances& labels) {
    for (int class_id = 0; class_id < 2; ++class_id) {
      const cv::Mat mask = coloured(image, class_id);
      cv::Mat rest = mask.clone();
      for (size_t i = 0; i < labels.size(); ++i) {
        const Label label = labels.label(i);
        if (label.class_id != class_id) continue;
        const cv::Rect box = pixels_of(label, image.size(), 0);
        const cv::Rect filled = cv::boundingRect(mask(box));
        loose += filled.width < box.width - 4 || filled.height < box.height - 4 ? 1 : 0;
        rest(pixels_of(label, image.size(), 2)).setTo(0);
        ++boxes;
      }
      object_pixels += cv::countNonZero(mask);
      add_unlabelled(image, rest);
    }
  }

  void add_unlabelled(const cv::Mat& image, const cv::Mat& rest) {
    std::vector<std::vector<cv::Point>> pieces;
    cv::findContours(rest, pieces, cv::RETR_EXTERNAL, cv::CHAIN_APPROX_SIMPLE);
    for (const std::vector<cv::Point>& piece : pieces) {
      const cv::Rect bounds = cv::boundingRect(piece);
      const cv::Rect around = bounds - cv::Point(2, 2) + cv::Size(4, 4);
      const bool is_inside = (around & cv::Rect({}, image.size())) == around;
      // Only the grey beyond the canvas has green.
      const bool is_cut = !is_inside || cv::mean(image(around))[1] > 3;
      (is_cut ? slivers : strays) += cv::countNonZero(rest(bounds));
    }
  }
};

const Augmentation everything{.mosaic = 1,
                              .mixup = 0.5,
                              .fliplr = 0.5,
                              .flipud = 0.5,
                              .degrees = 45,
                              .translate = 0.2,
                              .scale = 0.5,
                              .shear = 10,
                              .perspective = 0.001,
                              .hsv_h = 0.015,
                              .hsv_s = 0.4,
                              .hsv_v = 0.3,
                              .copy_paste = 0.5,
                              .paste_in = 0.5,
                              .extra_zoom = 0.1,
                              .mosaic_of_9 = 0.5};

TEST_CASE("after any augmentation and at any size, boxes fit their objects and objects have their boxes") {
  const std::vector<Augmentation> recipes{
      {.fliplr = 0.5, .flipud = 0.5, .translate = 0.2, .scale = 0.4},
      {.mosaic = 1, .translate = 0.2, .scale = 0.5},
      {.mosaic = 1, .scale = 0.5, .mosaic_of_9 = 1},
      {.mosaic = 0.5, .degrees = 180, .shear = 10, .perspective = 0.002},
      {.mosaic = 1, .fliplr = 0.5, .scale = 0.5, .copy_paste = 1},
      {.flipud = 0.5, .paste_in = 1},
      {.mosaic = 0.5, .fliplr = 0.5, .flipud = 0.5, .cutmix = 1, .zoom_range = {{0.4, 0.8}}},
      {.mosaic = 0.5, .scale = 0.5, .copy_paste = 1, .copy_paste_mode = CopyPasteMode::flip},
      {.mosaic = 0.5,
       .fliplr = 0.5,
       .translate = 0.3,
       .scale = 0.5,
       .copy_paste = 1,
       .copy_paste_mode = CopyPasteMode::mixup},
      everything};
  for (const bool is_outlined : {false, true}) {
    const Rectangles data(is_outlined);
    ImageStore images(data.examples, side, false);
    images.cache_in(SharedMemory::in_ram(images.cache_bytes()));
    for (const Augmentation& recipe : recipes) {
      BoxCensus census;
      for (int epoch = 0; epoch < 24; ++epoch) {
        const TrainingSamples samples(images, recipe, 0, epoch);
        for (int slot = 0; slot < std::ssize(data.examples); ++slot) {
          cv::Mat image(96 + 32 * (epoch % 3), 128, CV_8UC3);
          census.add(image, samples.render(slot, image));
        }
      }
      INFO("recipe ", &recipe - recipes.data(), " outlined ", is_outlined, ": ", census.loose, " of ",
           census.boxes);
      CHECK(census.boxes > 200);
      CHECK(census.loose <= census.boxes / 50);
      // The edge of CutMix's area leaves slivers too, but no grey for the census to know them by.
      if (recipe.cutmix > 0) {
        census.slivers += census.strays;
        census.strays = 0;
      }
      CHECK(census.strays == 0);
      CHECK(census.slivers <= census.object_pixels / 50);
    }
  }
}

TEST_CASE("CutMix and each way of pasting add objects, within the room that the loss has for them") {
  const Rectangles data(true);
  const ImageStore images(data.examples, side, false);
  cv::Mat image(side, side, CV_8UC3);
  const Augmentation plain{.translate = 0.2, .zoom_range = {{0.6, 0.6}}};
  const auto count_objects = [&](const Augmentation& recipe) {
    int64_t objects = 0;
    for (int epoch = 0; epoch < 12; ++epoch) {
      const TrainingSamples samples(images, recipe, 0, epoch);
      for (int slot = 0; slot < std::ssize(data.examples); ++slot) {
        const int64_t own = std::ssize(samples.render(slot, image).classes);
        CHECK(own <= recipe.most_boxes(1, 1));
        objects += own;
      }
    }
    return objects;
  };
  const int64_t without = count_objects(plain);
  for (const CopyPasteMode mode : {CopyPasteMode::flip, CopyPasteMode::mixup}) {
    Augmentation pasting = plain;
    pasting.copy_paste = 1;
    pasting.copy_paste_mode = mode;
    CHECK(count_objects(pasting) > without);
    CHECK(count_objects(pasting.without_mosaic()) == without);
  }
  Augmentation cutting = plain;
  cutting.cutmix = 1;
  CHECK(count_objects(cutting) > without);
  CHECK(count_objects(cutting.without_mosaic()) == without);
}

TEST_CASE("CutMix hides the keypoints outside its area, and keeps a cut rotated box's angle") {
  const RotatedBox whole{50, 50, 80, 20, 0.5};
  const Instances other{.classes = {0},
                        .boxes = {whole.bounds()},
                        .polygons = {whole.polygon()},
                        .keypoints = {{{25, 36, 2}, {75, 64, 2}}}};
  int hidden = 0;
  for (int draw = 0; draw < 100; ++draw) {
    Random random(0, "cutmix", draw);
    Instances labels;
    const cv::Rect2d area = cut_mix(other, {100, 100}, true, random, labels);
    REQUIRE(labels.empty() == area.empty());
    if (labels.empty()) continue;
    for (const Keypoint& point : labels.keypoints[0]) {
      const bool is_inside =
          point.x >= area.x && point.x <= area.br().x && point.y >= area.y && point.y <= area.br().y;
      CHECK(point.visibility == (is_inside ? 2 : 0));
      hidden += is_inside ? 0 : 1;
    }
    // Either side may now be the longer one.
    CHECK(std::abs(std::sin(2 * (RotatedBox::of(labels, 0).angle - whole.angle))) < 1e-2);
  }
  CHECK(hidden > 0);
}

TEST_CASE("bgr swaps red and blue, and a range of zoom is used as it is") {
  const Rectangles data;
  const ImageStore images(data.examples, side, false);
  cv::Mat plain(side, side, CV_8UC3);
  cv::Mat swapped = plain.clone();
  const Instances labels = TrainingSamples(images, {}, 0, 0).render(0, plain);
  CHECK((TrainingSamples(images, {.bgr = 1}, 0, 0).render(0, swapped) == labels));
  CHECK(cv::countNonZero(coloured(plain, 0)) > 0);
  CHECK(cv::norm(coloured(plain, 0), coloured(swapped, 1)) == 0);
  const Instances small = TrainingSamples(images, {.zoom_range = {{0.5, 0.5}}}, 0, 0).render(0, plain);
  CHECK(small.boxes.at(0).width() == doctest::Approx(labels.boxes[0].width() / 2));
}

TEST_CASE("polygons stay on their objects through any augmentation, unless the task has no use for them") {
  const Rectangles data(true);
  const ImageStore images(data.examples, side, false);
  const Augmentation warped{.mosaic = 0.5,
                            .fliplr = 0.5,
                            .flipud = 0.5,
                            .degrees = 180,
                            .scale = 0.3,
                            .shear = 10,
                            .perspective = 0.001,
                            .copy_paste = 1};
  cv::Mat image(256, 256, CV_8UC3);
  for (Augmentation recipe : {warped, Augmentation{.fliplr = 0.5, .paste_in = 1}}) {
    double common = 0;
    double either = 0;
    for (int slot = 0; slot < std::ssize(data.examples); ++slot) {
      recipe.keeps_polygons = false;
      const Instances boxes_only = TrainingSamples(images, recipe, 0, 0).render(slot, image);
      recipe.keeps_polygons = true;
      const Instances labels = TrainingSamples(images, recipe, 0, 0).render(slot, image);
      CHECK((boxes_only.polygons.empty() && boxes_only.boxes == labels.boxes));
      REQUIRE(labels.polygons.size() == labels.size());
      cv::Mat filled = cv::Mat::zeros(image.size(), CV_8U);
      for (const Polygon& polygon : labels.polygons) {
        std::vector<cv::Point> corners;
        for (const auto& [x, y] : polygon) corners.emplace_back(cv::Point2d(x * 256 - 0.5, y * 256 - 0.5));
        cv::fillPoly(filled, std::vector<std::vector<cv::Point>>{corners}, 255);
      }
      const cv::Mat objects = coloured(image, 0) | coloured(image, 1);
      common += cv::countNonZero(filled & objects);
      either += cv::countNonZero(filled | objects);
    }
    // The objects fill about three quarters of their boxes, so boxes would not pass.
    CHECK(common / either > 0.9);
  }
}

TEST_CASE("pasting adds objects only where there are polygons") {
  const auto boxes = [](bool is_outlined, const Augmentation& recipe) {
    const Rectangles data(is_outlined);
    const ImageStore images(data.examples, side, false);
    const TrainingSamples samples(images, recipe, 0, 0);
    cv::Mat image(side, side, CV_8UC3);
    size_t count = 0;
    for (int slot = 0; slot < std::ssize(data.examples); ++slot) count += samples.render(slot, image).size();
    return count;
  };
  CHECK(boxes(false, {.paste_in = 1}) == 11);
  CHECK(boxes(true, {.paste_in = 1}) > 16);
  CHECK(boxes(false, {.mosaic = 1, .copy_paste = 1}) == boxes(false, {.mosaic = 1}));
  CHECK(boxes(true, {.mosaic = 1, .copy_paste = 1}) > boxes(true, {.mosaic = 1}) + 4);
}

TEST_CASE("validation and quads keep boxes on their objects, and another image stands in for a lost one") {
  const Rectangles data;
  const ImageStore plain(data.examples, side, true);
  const ImageStore images(data.examples, side, false);
  const Sampler sampler(data.examples, {8, side, 32, {side}, false, 0, side, 64, true});
  std::set<size_t> counts;
  BoxCensus census;
  cv::Mat image(128, 2 * side, CV_8UC3);
  for (int epoch = 0; epoch < 11; ++epoch) {
    census.add(image, render_letterboxed(plain, epoch, image));
    const TrainingSamples samples(images, {}, 0, epoch, {}, sampler.quads(epoch));
    for (const BatchRequest& batch : sampler.epoch(epoch)) {
      for (const int slot : batch.examples) {
        const Instances labels = samples.render(slot, image);
        census.add(image, labels);
        counts.insert(labels.size());
      }
    }
  }
  CHECK(sampler.shapes() == std::set<BatchShape>{{1, 128, 2 * side}, {2, 128, 2 * side}});
  CHECK(counts == std::set<size_t>{1, 3, 4});
  CHECK((census.loose == 0 && census.slivers + census.strays == 0));

  fs::remove(data.examples[1].image);
  const TrainingSamples samples(images, {}, 0, 0);
  const Instances stand_in = samples.render(1, image);
  census.add(image, stand_in);
  CHECK((stand_in.size() == 1 && census.loose == 0 && census.slivers + census.strays == 0));
  CHECK_THROWS_AS(render_letterboxed(plain, 1, image), ImageLost);
  for (const Example& example : data.examples) fs::remove(example.image);
  CHECK_THROWS_AS(samples.render(1, image), DatasetLost);
}

TEST_CASE("batches depend on neither the workers nor the cache, and keep within their bound on boxes") {
  const Rectangles data(true, "jpg");
  Augmentation extreme = everything;
  extreme.scale = 1;
  extreme.perspective = 0.01;
  const Sampler sampler(data.examples, {4, side, 32, {64, 96, 128}});
  const auto epoch_of = [&](int workers, bool cached, int epoch) {
    const ThreadPool pool(workers);
    ImageStore images(data.examples, side, false);
    if (cached) images.cache_in(SharedMemory::in_ram(images.cache_bytes()));
    const TrainingSamples samples(images, epoch % 2 == 0 ? everything : extreme, 0, epoch);
    std::vector<std::pair<std::vector<uint8_t>, std::vector<Instances>>> batches;
    Loader(pool, 0).for_each(
        sampler.epoch(epoch), [&](int example, cv::Mat& image) { return samples.render(example, image); },
        [&](const BatchRequest& /*request*/, const Batch& batch) {
          batches.emplace_back(batch.pixels, batch.labels);
          int64_t boxes = 0;
          for (const auto& labels : batch.labels) boxes += std::ssize(labels);
          CHECK(boxes <=
                everything.most_boxes(most_boxes(data.examples, batch.shape.images), batch.shape.images));
          return true;
        });
    return batches;
  };
  for (int epoch = 0; epoch < 16; ++epoch) CHECK((epoch_of(1, false, epoch) == epoch_of(2, true, epoch)));
  CHECK((epoch_of(1, false, 2) != epoch_of(1, false, 4)));
}

TEST_CASE("an epoch has every example once, in shapes that were all announced") {
  const Rectangles data;
  for (const bool rectangular : {false, true}) {
    const Sampler sampler(data.examples, {4, 256, 32, sizes_between(128, 384, 32), rectangular, 5});
    std::set<BatchShape> seen;
    for (int epoch = 0; epoch < 100; ++epoch) {
      std::multiset<int> examples;
      for (const BatchRequest& batch : sampler.epoch(epoch)) {
        examples.insert(batch.examples.begin(), batch.examples.end());
        seen.insert(batch.shape);
        CHECK((batch.shape.images == std::ssize(batch.examples) && batch.shape.height % 32 == 0 &&
               batch.shape.width % 32 == 0));
      }
      CHECK(examples == std::multiset{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10});
    }
    CHECK(seen == sampler.shapes());
    CHECK(std::ranges::any_of(seen, [](const BatchShape& shape) { return shape.height != shape.width; }) ==
          rectangular);
  }
}

TEST_CASE("an image's validation shape does not depend on the batch size") {
  const Rectangles data;
  const auto shapes = [&](int batch_size) {
    std::map<int, std::pair<int, int>> by_example;
    for (const BatchRequest& batch : validation_batches(data.examples, batch_size, 128, 32)) {
      for (const int example : batch.examples) {
        CHECK(by_example.emplace(example, std::pair(batch.shape.height, batch.shape.width)).second);
      }
    }
    return by_example;
  };
  CHECK(shapes(1).size() == data.examples.size());
  CHECK(shapes(1) == shapes(3));
}

}  // namespace
}  // namespace yoke
