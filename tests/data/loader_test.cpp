#include "data/loader.h"

#include <opencv2/imgcodecs.hpp>

#include "data/sampler.h"
#include "data/samples.h"
#include "engine/random.h"
#include "tests/support/testing.h"

namespace yoke {
namespace {

constexpr int side = 96;

/// Black images of varied proportions, each with one labelled rectangle: red for class 0, blue for class 1.
struct Rectangles {
  Scratch scratch;
  Split examples;

  Rectangles() {
    Random random(0, "rectangles");
    for (int index = 0; index < 11; ++index) {
      cv::Mat image(80 + random.below(120), 80 + random.below(120), CV_8UC3, cv::Scalar::all(0));
      const cv::Rect2f box(
          cv::Rect(4 + random.below(20), 4 + random.below(20), 30 + random.below(20), 30 + random.below(20)));
      image(box).setTo(index % 2 == 0 ? cv::Scalar(0, 0, 255) : cv::Scalar(255, 0, 0));
      const cv::Size2f size = image.size();
      examples.push_back(
          {scratch / fmt::format("{}.png", index),
           image.cols,
           image.rows,
           {{index % 2, (box.x + box.width / 2) / size.width, (box.y + box.height / 2) / size.height,
             box.width / size.width, box.height / size.height}}});
      cv::imwrite(examples.back().image, image);
    }
  }
};

/// The share of a label's box, grown by `margin` pixels, that has its class's colour.
double coloured_share(const cv::Mat& image, const Label& label, double margin) {
  const cv::Point2d centre(double{label.x} * image.cols, double{label.y} * image.rows);
  const cv::Point2d half(label.width / 2.0 * image.cols + margin, label.height / 2.0 * image.rows + margin);
  cv::Mat channel;
  cv::extractChannel(
      image(cv::Rect(cv::Point(centre - half), cv::Point(centre + half)) & cv::Rect({}, image.size())),
      channel, 2 * label.class_id);
  return cv::countNonZero(channel > 180) / static_cast<double>(channel.total());
}

TEST_CASE("boxes land on their objects, at any size") {
  const Rectangles data;
  const ImageStore images(data.examples, side, false);
  int boxes = 0;
  for (int epoch = 0; epoch < 8; ++epoch) {
    const TrainingSamples samples(
        images, {.mosaic = 0.6, .flip_across = 0.5, .flip_down = 0.5, .translate = 0.2, .scale = 0.4}, 0,
        epoch);
    for (int example = 0; example < std::ssize(data.examples); ++example) {
      cv::Mat image(96 + 32 * (epoch % 3), 128, CV_8UC3);
      for (const Label& label :
           epoch == 0 ? render_plain(images, example, image) : samples.render(example, image)) {
        if (std::min(label.width, label.height) < 0.08) continue;
        CHECK(coloured_share(image, label, -1.5) == 1);
        CHECK(coloured_share(image, label, 2.5) < 0.95);
        ++boxes;
      }
    }
  }
  CHECK(boxes > 80);
}

TEST_CASE("batches depend on neither the workers nor the cache, and keep within their bound on boxes") {
  const Rectangles data;
  const Augmentation all{1, 0.5, 0.5, 0.5, 20, 0.1, 0.9, 5, 0.0005, 0.015, 0.7, 0.4};
  const Sampler sampler(data.examples, {4, side, 32, {64, 96, 128}});
  const auto epoch_of = [&](int workers, bool cached, int epoch) {
    const ThreadPool pool(workers);
    ImageStore images(data.examples, side, false);
    if (cached) images.cache(pool);
    const TrainingSamples samples(images, all, 0, epoch);
    std::vector<std::pair<std::vector<uint8_t>, std::vector<std::vector<Label>>>> batches;
    Loader(pool, 0).for_each(
        sampler.epoch(epoch), [&](int example, cv::Mat& image) { return samples.render(example, image); },
        [&](const BatchRequest& /*request*/, const Batch& batch) {
          batches.emplace_back(batch.pixels, batch.labels);
          int64_t boxes = 0;
          for (const auto& labels : batch.labels) boxes += std::ssize(labels);
          CHECK(boxes <= all.sources() * most_boxes(data.examples, batch.shape.images));
          return true;
        });
    return batches;
  };
  CHECK((epoch_of(1, false, 3) == epoch_of(2, true, 3)));
  CHECK((epoch_of(1, false, 3) != epoch_of(1, false, 4)));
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
