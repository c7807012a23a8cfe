#include "api/dataset_check.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "api/sample_check.h"
#include "api/sources_check.h"
#include "data/dataset_channels.h"
#include "data/pixel_range.h"
#include "data/scan.h"
#include "data/statistics.h"
#include "data/warnings.h"
#include "engine/backends.h"
#include "engine/io/log.h"
#include "infer/split_reader.h"
#include "report/pictures.h"
#include "train/input_channels.h"
#include "train/job.h"
#include "train/tile_settings.h"

namespace yoke {
namespace {

struct CheckedDataset {
  std::vector<std::string> names, warnings;
  Split training, validation;
  /// Those of the training images, with --tile.
  Split tiles = {};

  const Split& samples() const { return tiles.empty() ? training : tiles; }
};

/// One whose task reads all that the dataset says it has.
const char* model_to_check_with(const DatasetFile& dataset) {
  if ((dataset.parts().empty() ? dataset : dataset.parts()[0]).is_class_folders()) return "yolo11n-cls";
  return dataset.scheme().has_keypoints ? "yolo11n-pose" : "yolov7";
}

CheckedDataset read_for_check(const Task& task, const DatasetFile& dataset, const Subset& subset,
                              const ThreadPool& workers) {
  CheckedDataset data{dataset.names(), {}, {}, {}};
  TrainingSplits splits = SplitReader(task, dataset, subset, workers, data.warnings).for_training();
  data.training = std::move(splits.training);
  data.validation = std::move(splits.validation);
  use_pixel_range(data.training.front().pixel_range, data.validation);
  if (!splits.do_overlap)
    std::ranges::move(find_leaks(data.training, data.validation), std::back_inserter(data.warnings));
  return data;
}

void report_split(const std::string& name, const Split& examples, JsonReport& result) {
  const auto backgrounds = std::ranges::count_if(examples, [](const Example& e) { return e.labels.empty(); });
  const int64_t boxes = count_boxes(examples);
  say("{:<6} {:>9} {:>12} {:>10} {:>17}", name, examples.size(), backgrounds, boxes, most_boxes(examples, 1));
  result[name + "_images"] = examples.size();
  result[name + "_boxes"] = boxes;
}

JsonReport report_classes(CheckedDataset& data, bool has_boxes) {
  constexpr int shown_at_each_end = 50;
  const auto count = static_cast<int>(data.names.size());
  const std::vector<ClassCount> training = count_classes(data.training, count);
  const std::vector<ClassCount> validation = count_classes(data.validation, count);
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(), [&](int id) { return training[id].boxes; });
  const auto total = static_cast<double>(count_boxes(data.training));
  // A classifier's labels are its images, which then need no second column.
  const std::string unit = has_boxes ? "boxes" : "images";
  const auto images_cell = [&](const auto& text) { return has_boxes ? fmt::format(" {:>13}", text) : ""; };
  say("\n{:>5} {:>12} {:>6}{} {:>10}  {}", "class", "train " + unit, "share", images_cell("train images"),
      "val " + unit, "name");
  JsonReport classes;
  for (int place = 0; place < count; ++place) {
    const int id = order[place];
    if (place < shown_at_each_end || place >= count - shown_at_each_end) {
      say("{:>5} {:>12} {:>5.1f}%{} {:>10}  {}", id, training[id].boxes, 100 * training[id].boxes / total,
          images_cell(training[id].images), validation[id].boxes, data.names[id]);
    } else if (place == shown_at_each_end) {
      say("  ... {} more classes", count - 2 * shown_at_each_end);
    }
    classes[id] = {{"name", data.names[id]}, {"train_images", training[id].images}};
    classes[id]["train_" + unit] = training[id].boxes;
    classes[id]["val_" + unit] = validation[id].boxes;
    if (training[id].boxes == 0 && validation[id].boxes > 0) {
      data.warnings.push_back(
          fmt::format("class {}, {}: it has {} in val but none in train", id, data.names[id], unit));
    }
  }
  return classes;
}

void report_boxes(const CheckedDataset& data, const Job& job, StartingWeights start, JsonReport& result) {
  const int side = job.config.image_size;
  const std::vector<BoxSize> sizes = box_sizes(data.samples(), side);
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
  with_first_batch(data.samples(), job, workers,
                   [&](const Batch& batch) { save("samples.jpg", batch_sheet(task, batch, names)); });
}

}  // namespace

JsonReport check_dataset(TrainConfig config, int samples) {
  const DatasetFile dataset(config.data, config.single_class);
  if (config.model.empty() && config.weights.empty()) config.model = model_to_check_with(dataset);
  if (config.batch_size < 0) config.batch_size = TrainConfig().batch_size;
  const std::unique_ptr<Device> cpu = open_cpu(1);
  auto [setup, weights] = load_setup(config, static_cast<int>(dataset.names().size()), *cpu, {}, &dataset);
  const ThreadPool workers(setup.workers);
  CheckedDataset data =
      read_for_check(task_of(setup.model()), dataset, {config.classes, config.fraction}, workers);
  const ChannelRanges ranges = choose_channel_ranges(setup, weights, dataset, data.training, workers);
  for (Split* split : {&data.training, &data.validation}) use_channel_ranges(ranges, *split);
  data.tiles = training_tiles(data.training, setup);
  const Job job = resolve(setup, DatasetStatistics::of(data.samples(), data.validation), *cpu);

  JsonReport result;
  const bool has_boxes = task_of(job.model()).locates_objects();
  if (has_boxes) {
    say("{:<6} {:>9} {:>12} {:>10} {:>17}", "split", "images", "backgrounds", "boxes", "most in an image");
    report_split("train", data.training, result);
    report_split("val", data.validation, result);
  } else {
    say("There are {} train images and {} val images.", data.training.size(), data.validation.size());
    result = {{"train_images", data.training.size()}, {"val_images", data.validation.size()}};
  }
  const std::optional<PixelRange> range = data.training.front().pixel_range;
  say_pixel_range(range);
  if (range) result["pixel_range"] = *range;
  say_channel_ranges(ranges);
  if (!ranges.empty()) result["channel_ranges"] = ranges;
  report_sources(dataset, data.training, data.validation, result);
  result["names"] = data.names;
  result["classes"] = report_classes(data, has_boxes);
  if (has_boxes) report_boxes(data, job, std::move(weights), result);
  if (samples > 0) result["samples"] = measure_samples(data.samples(), job, workers, samples);
  say("");
  say_warnings(data.warnings);
  result["warnings"] = data.warnings;
  say("Problems found: {}.", data.warnings.size());
  std::unique_ptr<OutputFolder> folder;
  try {
    folder = config.location().open();
  } catch (const InputError& error) {
    // People often run the command inside a read-only dataset, where the default project cannot be made.
    if (config.project != default_check_project) throw;
    say("No pictures were written: {}. Name another folder with --project.", error.what());
    return result;
  }
  write_check_files(*folder, data, job, workers);
  say("See problems.txt, labels.jpg and samples.jpg in {}.", folder->path().string());
  result["save_dir"] = folder->path().string();
  return result;
}

}  // namespace yoke
