#include <fmt/ranges.h>
#include <opencv2/core.hpp>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <numeric>

#include "data/augment/samples.h"
#include "data/loader.h"
#include "data/pixel_range.h"
#include "data/scan.h"
#include "data/statistics.h"
#include "data/warnings.h"
#include "engine/backends.h"
#include "engine/io/console.h"
#include "report/pictures.h"
#include "tools/yoke/commands.h"
#include "tools/yoke/setting_flags.h"
#include "train/image_caching.h"
#include "train/job.h"

namespace yoke {
namespace {

constexpr auto default_check_project = "runs/check";

struct CheckFlags {
  TrainConfig config;
  int samples = 0;
};

struct CheckedDataset {
  std::vector<std::string> names, warnings;
  Split training, validation;
};

void report_split(const std::string& name, const Split& examples, Json& result) {
  const auto backgrounds = std::ranges::count_if(examples, [](const Example& e) { return e.labels.empty(); });
  const int64_t boxes = count_boxes(examples);
  say("{:<6} {:>9} {:>12} {:>10} {:>17}", name, examples.size(), backgrounds, boxes, most_boxes(examples, 1));
  result[name + "_images"] = examples.size();
  result[name + "_boxes"] = boxes;
}

Json report_classes(CheckedDataset& data) {
  constexpr int shown_at_each_end = 50;
  const auto count = static_cast<int>(data.names.size());
  const std::vector<ClassCount> training = count_classes(data.training, count);
  const std::vector<ClassCount> validation = count_classes(data.validation, count);
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(), [&](int id) { return training[id].boxes; });
  const auto total = static_cast<double>(count_boxes(data.training));
  say("\n{:>5} {:>12} {:>6} {:>13} {:>10}  {}", "class", "train boxes", "share", "train images", "val boxes",
      "name");
  Json classes;
  for (int place = 0; place < count; ++place) {
    const int id = order[place];
    if (place < shown_at_each_end || place >= count - shown_at_each_end) {
      say("{:>5} {:>12} {:>5.1f}% {:>13} {:>10}  {}", id, training[id].boxes,
          100 * training[id].boxes / total, training[id].images, validation[id].boxes, data.names[id]);
    } else if (place == shown_at_each_end) {
      say("  ... {} more classes", count - 2 * shown_at_each_end);
    }
    classes[id] = {{"name", data.names[id]},
                   {"train_boxes", training[id].boxes},
                   {"train_images", training[id].images},
                   {"val_boxes", validation[id].boxes}};
    if (training[id].boxes == 0 && validation[id].boxes > 0) {
      data.warnings.push_back(
          fmt::format("class {}, {}: it has boxes in val but none in train", id, data.names[id]));
    }
  }
  return classes;
}

void report_boxes(const CheckedDataset& data, const Job& job, StartingWeights start, Json& result) {
  const int side = job.config.image_size;
  const std::vector<BoxSize> sizes = box_sizes(data.training, side);
  const auto spread = size_spread(sizes);
  const auto tiny =
      std::ranges::count_if(sizes, [](const BoxSize& size) { return std::min(size[0], size[1]) <= 2; });
  say("\nBox sizes at {} pixels, at percentiles {}: {:.0f}", side, fmt::join(size_percentiles, ", "),
      fmt::join(spread, ", "));
  if (tiny > 0) say("{} boxes are at most 2 pixels across there, so training mostly drops them.", tiny);
  result["box_sizes"] = spread;
  const Model& model = job.model();
  std::optional<StateDict> weights;
  if (!job.config.weights.empty()) weights = std::move(start).into_state(job, data.names);
  const auto figures =
      model.head().review_data(model, job.hyperparameters.head, sizes, weights ? &*weights : nullptr);
  for (const auto& [key, figure] : figures) result[key] = figure;
}

/// Augmented batches, as training loads them.
class TrainingFeed {
 public:
  TrainingFeed(const Split& examples, const Job& job, ImageCaching caching, const ThreadPool& workers)
      : job_(job),
        images_(examples, job.config.image_size, false),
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
            return (done += batch.shape.images) < count;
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

/// The first pass also fills the cache for the second, which is timed.
Json report_samples(TrainingFeed& feed, int count) {
  std::vector<BoxSize> sizes;
  cv::Scalar means;
  cv::Scalar deviations;
  const int images = feed.run(count, [&](const Batch& batch) {
    const BatchShape& shape = batch.shape;
    for (int i = 0; i < shape.images; ++i) {
      cv::Scalar mean;
      cv::Scalar deviation;
      const cv::Mat bytes(shape.height, 3 * shape.width, CV_8U,
                          const_cast<uint8_t*>(&batch.pixels[i * shape.image_bytes()]));
      cv::meanStdDev(bytes.reshape(3), mean, deviation);
      means += mean;
      deviations += deviation;
      for (const BoundingBox& box : batch.labels[i].boxes)
        sizes.push_back(
            {static_cast<float>(box.width()) * shape.width, static_cast<float>(box.height()) * shape.height});
    }
  });
  const Stopwatch clock;
  const std::clock_t started = std::clock();
  const double timed = feed.run(count, [](const Batch& /*batch*/) {});
  const double speed = timed / clock.seconds();
  const double core_speed = timed * CLOCKS_PER_SEC / static_cast<double>(std::clock() - started);
  const auto averaged = [&](const cv::Scalar& sums) {
    return std::array{sums[0] / images, sums[1] / images, sums[2] / images};
  };
  const double boxes = static_cast<double>(sizes.size()) / images;
  say("\n{} augmented samples have {:.1f} boxes each, of sizes {:.0f}. Mean RGB is {:.1f}.", images, boxes,
      fmt::join(size_spread(sizes), ", "), fmt::join(averaged(means), ", "));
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

void write_check_files(OutputFolder& folder, const CheckedDataset& data, const Job& job,
                       const ThreadPool& workers) {
  for (const char* name : {"problems.txt", "labels.jpg", "samples.jpg"}) folder.require_free(name);
  const auto save = [&](const char* name, const cv::Mat& image) {
    folder.write(name, encode_picture(name, image));
  };
  folder.write("problems.txt",
               fmt::format("{}{}", fmt::join(data.warnings, "\n"), data.warnings.empty() ? "" : "\n"));
  const std::vector<std::string> names = drawable_names(data.names);
  const Task& task = task_of(job.model());
  const std::vector<Instances> no_detections(data.training.size());
  save("labels.jpg", example_sheets(task, data.training, no_detections, names).labels);
  TrainingFeed(data.training, job, ImageCaching::none, workers).run(1, [&](const Batch& batch) {
    save("samples.jpg", batch_sheet(task, batch, names));
  });
}

Json run(const CheckFlags& flags) {
  TrainConfig config = flags.config;
  const DatasetFile dataset(config.data, config.single_class);
  if (config.model.empty() && config.weights.empty()) config.model = "yolov7";
  if (config.batch_size < 0) config.batch_size = TrainConfig().batch_size;
  const std::unique_ptr<Device> cpu = open_cpu(1);
  auto [setup, weights] = load_setup(config, static_cast<int>(dataset.names().size()), *cpu);
  const ThreadPool workers(setup.workers);
  CheckedDataset data{dataset.names(), {}, {}, {}};
  data.training = scan_split(dataset, "train", workers, data.warnings);
  data.validation = scan_split(dataset, "val", workers, data.warnings);
  const std::optional<PixelRange> range = data.training.front().pixel_range;
  use_pixel_range(range, data.validation);
  for (std::string& leak : find_leaks(data.training, data.validation))
    data.warnings.push_back(std::move(leak));

  const Job job = resolve(setup, DatasetStatistics::of(data.training, data.validation), *cpu);

  Json result;
  say("{:<6} {:>9} {:>12} {:>10} {:>17}", "split", "images", "backgrounds", "boxes", "most in an image");
  report_split("train", data.training, result);
  report_split("val", data.validation, result);
  say_pixel_range(range);
  if (range) result["pixel_range"] = *range;
  result["names"] = data.names;
  result["classes"] = report_classes(data);
  report_boxes(data, job, std::move(weights), result);
  if (flags.samples > 0) {
    TrainingFeed feed(data.training, job, job.config.image_caching, workers);
    result["samples"] = report_samples(feed, flags.samples);
  }
  say("");
  say_warnings(data.warnings);
  result["warnings"] = data.warnings;
  say("Problems found: {}.", data.warnings.size());
  std::unique_ptr<OutputFolder> folder;
  try {
    folder = config.location().open();
  } catch (const InputError& error) {
    // People run it from within a read-only dataset.
    if (config.project != default_check_project) throw;
    say("No pictures were written: {}. Name another folder with --project.", error.what());
    return result;
  }
  write_check_files(*folder, data, job, workers);
  say("See problems.txt, labels.jpg and samples.jpg in {}.", folder->path().string());
  result["save_dir"] = folder->path().string();
  return result;
}

}  // namespace

void add_check(CLI::App& command) {
  const auto flags = std::make_shared<CheckFlags>();
  flags->config.project = default_check_project;
  add_setting_flags(command, flags->config, Command::check);
  command.get_option("--data")->required();
  begin_group(command, "Data");
  command
      .add_option("--samples", flags->samples,
                  "Also measure this many augmented samples, and the loader's speed")
      ->check(CLI::Range(0, 1000000));
  command.footer("Example: yoke check --data data.yaml --cfg yolov7-tiny --img 640");
  set_action(command, [flags] { return run(*flags); });
}

}  // namespace yoke
