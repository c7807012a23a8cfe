#include "train/run_data.h"

#include <fmt/ranges.h>

#include "data/dataset_channels.h"
#include "data/pixel_range.h"
#include "data/scan.h"
#include "data/statistics.h"
#include "data/warnings.h"
#include "engine/io/log.h"
#include "infer/split_reader.h"
#include "tasks/task.h"
#include "train/input_channels.h"
#include "train/tile_settings.h"

namespace yoke {
namespace {

/// The digest leaves out the folders, which may differ between machines.
std::string describe(const Split& examples) {
  uint64_t digest = 0;
  for (const Example& example : examples) {
    digest = digest_of(
        fmt::format("{} {} {}", example.image.filename().string(), example.width, example.height), digest);
    digest = digest_of(std::as_bytes(std::span(example.labels)), digest);
    for (const auto& points : example.keypoints) digest = digest_of(std::as_bytes(std::span(points)), digest);
    for (const auto& corners : example.polygons)
      digest = digest_of(std::as_bytes(std::span(corners)), digest);
    digest = digest_of_unlabelled(example.unlabelled, digest);
  }
  return fmt::format("{} images with {} boxes and the digest {:016x}", examples.size(), count_boxes(examples),
                     digest);
}

/// With class folders, that is usually one class whose name is spelt in two ways.
void warn_of_untrained_classes(const RunData& data, std::vector<std::string>& warnings) {
  const std::vector<ClassCount> counts = count_classes(data.training, static_cast<int>(data.names.size()));
  for (size_t id = 0; id < counts.size(); ++id) {
    if (counts[id].images == 0)
      warnings.push_back(fmt::format("class {}, {}: it has no training images", id, data.names[id]));
  }
}

/// For a loss that takes every unlabelled region for background.
void check_regions_unskipped(const Split& training, const DatasetFile& dataset,
                             std::vector<std::string>& warnings) {
  if (!has_unlabelled(training)) return;
  for (const Example& example : training) {
    require(
        std::ranges::count(example.unlabelled, UnlabelledRegion::Cause::source, &UnlabelledRegion::cause) ==
            0,
        "{}: not every image has labels for every class, and this model's own loss would learn the others as "
        "background; use a built-in head and loss",
        dataset.path().string());
  }
  warnings.emplace_back(
      "this model's own loss learns ignored objects, crowds and difficult objects as background");
}

}  // namespace

// A machine's first rank scans first, on all the machine's cores. Its other ranks then find the results in
// the scan's cache.
RunData RunData::read(const DatasetFile& dataset, const Setup& setup, const StartingWeights& weights,
                      ProcessGroup& group) {
  const bool is_first = group.rank() == group.machine_ranks().front();
  const ThreadPool workers(scan_threads(setup.config.memory_limit,
                                        std::max(core_count() / (is_first ? 1 : group.core_sharers()), 1)));
  if (!is_first) group.barrier();
  std::vector<std::string> warnings;
  const Task& task = task_of(setup.model());
  const TrainConfig& config = setup.config;
  TrainingSplits splits = SplitReader(task, dataset, {config.classes, config.fraction}, workers, warnings)
                              .for_training(config.validation_split, !config.validate_last_only);
  RunData data{dataset.names(), std::move(splits.training), std::move(splits.validation)};
  if (is_first) group.barrier();
  const ChannelRanges ranges = choose_channel_ranges(setup, weights, dataset, data.training, workers);
  for (Split* split : {&data.training, &data.validation}) use_channel_ranges(ranges, *split);
  // The old classes of --add-classes must go on seeing the values that they were trained on.
  const bool keeps_range = config.resume || (config.adds_classes && weights.pixel_range());
  const std::optional<PixelRange> range = keeps_range ? weights.pixel_range() : data.pixel_range();
  for (Split* split : {&data.training, &data.validation}) use_pixel_range(range, *split);
  if (!splits.do_overlap)
    std::ranges::move(find_leaks(data.training, data.validation), std::back_inserter(warnings));
  if (setup.hyperparameters.copy_paste > 0 && !has_polygons(data.training)) {
    warnings.emplace_back("copy_paste has no effect: it needs labels that are polygons");
  }
  const KeypointLayout& keypoints = data.training.keypoints;
  if (keypoints.count > 0 && keypoints.mirrored.empty() &&
      setup.hyperparameters.fliplr + setup.hyperparameters.flipud > 0)
    warnings.push_back(dataset.path().string() +
                       " has no 'flip_idx' to say which keypoints swap in a mirror, so no image is flipped");
  if (!task.locates_objects()) warn_of_untrained_classes(data, warnings);
  if (!setup.model().head().skips_unlabelled()) check_regions_unskipped(data.training, dataset, warnings);
  say_warnings(warnings);
  if (task.locates_objects()) {
    say("Read {} training images with {} boxes, and {} validation images with {}.", data.training.size(),
        count_boxes(data.training), data.validation.size(), count_boxes(data.validation));
  } else {
    say("Read {} training images and {} validation images, of {} classes.", data.training.size(),
        data.validation.size(), data.names.size());
  }
  say_pixel_range(range);
  say_channel_ranges(ranges);
  if (!ranges.empty()) say_unused_colour_keys(setup);
  warn_of_other_values(data.validation);
  data.tiles = training_tiles(data.training, setup);
  return data;
}

std::map<std::string, std::string> RunData::identity() const {
  return {{"the class names", fmt::format("{}", fmt::join(names, ", "))},
          {"the training data", describe(training)},
          {"the validation data", describe(validation)}};
}

}  // namespace yoke
