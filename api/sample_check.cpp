#include "api/sample_check.h"

#include <fmt/ranges.h>
#include <opencv2/core.hpp>

#include <ctime>

#include "data/augment/samples.h"
#include "data/stacks.h"
#include "data/statistics.h"
#include "engine/io/log.h"
#include "engine/process_group.h"
#include "tasks/task.h"
#include "train/image_caching.h"

namespace yoke {
namespace {

/// Augmented batches, as training loads them.
class TrainingFeed {
 public:
  TrainingFeed(const Split& examples, const Job& job, ImageCaching caching, const ThreadPool& workers)
      : job_(job),
        images_(examples, job.config.image_size, false, task_of(job.model()).framing()),
        sampler_(examples, job.sampling()),
        loader_(workers, 0) {
    ProcessGroup alone;
    is_cached_ = cache_images({&images_}, caching, no_limit, alone) > 0 || caching == ImageCaching::disk;
  }

  bool is_cached() const { return is_cached_; }

  /// Whole batches, from a new epoch on, until there have been `count` images. Returns how many there were.
  int run(int count, const std::function<void(const Batch&)>& use) {
    int done = 0;
    for (; done < count; ++epoch_) {
      const TrainingSamples samples(images_, job_.augmentation(), job_.config.seed, epoch_,
                                    job_.draws(images_.examples(), {}, epoch_), sampler_.quads(epoch_));
      loader_.for_each(
          sampler_.epoch(epoch_), [&](int slot, cv::Mat& image) { return samples.render(slot, image); },
          [&](const BatchRequest& /*request*/, const Batch& batch) {
            use(batch);
            done += batch.shape.images;
            return done < count;
          });
    }
    return done;
  }

 private:
  const Job& job_;
  ImageStore images_;
  Sampler sampler_;
  Loader loader_;
  bool is_cached_ = false;
  int epoch_ = 0;
};

}  // namespace

JsonReport measure_samples(const Split& training, const Job& job, const ThreadPool& workers, int count) {
  TrainingFeed feed(training, job, job.config.image_caching, workers);
  std::vector<BoxSize> sizes;
  const int type = pixel_type(training.stack_channels());
  cv::Mat means = cv::Mat::zeros(CV_MAT_CN(type), 1, CV_64F);
  cv::Mat deviations = means.clone();
  const int images = feed.run(count, [&](const Batch& batch) {
    const BatchShape& shape = batch.shape;
    for (int i = 0; i < shape.images; ++i) {
      cv::Mat mean;
      cv::Mat deviation;
      auto* pixels = const_cast<uint8_t*>(&batch.pixels[i * shape.image_bytes()]);
      cv::meanStdDev(cv::Mat(shape.height, shape.width, type, pixels), mean, deviation);
      means += mean;
      deviations += deviation;
      for (const BoundingBox& box : batch.labels[i].boxes)
        sizes.push_back(
            {static_cast<float>(box.width()) * shape.width, static_cast<float>(box.height()) * shape.height});
    }
  });
  // That pass has filled the cache for a second one, which is timed.
  const Stopwatch clock;
  const std::clock_t started = std::clock();
  const double timed = feed.run(count, [](const Batch& /*batch*/) {});
  const double speed = timed / clock.seconds();
  const double core_speed = timed * CLOCKS_PER_SEC / static_cast<double>(std::clock() - started);
  const auto averaged = [&](const cv::Mat& sums) {
    // A stack's channels are shown from 0 to 255 too.
    std::vector<double> levels = sums;
    for (double& level : levels) level /= images * (type == CV_8UC3 ? 1.0 : stack_level(1));
    return levels;
  };
  const char* subject = type == CV_8UC3 ? "RGB" : "pixel";
  const double boxes = static_cast<double>(sizes.size()) / images;
  if (task_of(job.model()).locates_objects()) {
    say("\n{} augmented samples have {:.1f} boxes each, of sizes {:.0f}. Mean {} is {:.1f}.", images, boxes,
        fmt::join(size_spread(sizes), ", "), subject, fmt::join(averaged(means), ", "));
  } else {
    say("\nThe mean {} of {} augmented samples is {:.1f}.", subject, images,
        fmt::join(averaged(means), ", "));
  }
  say("The loader makes {:.0f} a second {} a cache, or {:.0f} for each core.", speed,
      feed.is_cached() ? "with" : "without", core_speed);
  return {{"boxes_per_image", boxes},
          {"box_sizes", size_spread(sizes)},
          {"mean", averaged(means)},
          {"deviation", averaged(deviations)},
          {"cached", feed.is_cached()},
          {"images_per_second", speed},
          {"images_per_core_second", core_speed}};
}

void with_first_batch(const Split& training, const Job& job, const ThreadPool& workers,
                      const std::function<void(const Batch&)>& use) {
  TrainingFeed(training, job, ImageCaching::none, workers).run(1, use);
}

}  // namespace yoke
