#include "train/input_channels.h"

#include <fmt/ranges.h>

#include "data/dataset_channels.h"
#include "engine/io/log.h"
#include "graph/weights/input_channels.h"

namespace yoke {

void choose_input_channels(const TrainConfig& config, const DatasetFile* dataset,
                           std::optional<Checkpoint>& start, ModelFile& file) {
  if (config.resume || config.adds_classes) {
    if (dataset != nullptr && start)
      require_channels_of(*dataset, start->input_ranges(), start->definition.name);
    return;
  }
  const std::optional<int> stated = dataset != nullptr ? dataset->channels() : std::nullopt;
  // A model file's `ch: 1` asks for colour images to be made grey.
  const bool was_for_stacks = start && !start->input_ranges().empty();
  const bool stays_grey =
      stated == 3 && file.input_channels == 1 && !(was_for_stacks && config.model.empty());
  if (stated && !stays_grey) file.input_channels = *stated;
  const bool takes_stacks = !default_channel_ranges(file.input_channels).empty();
  if (dataset != nullptr && !stated) {
    require(!takes_stacks,
            "{0} takes {1} channels, and {2} does not say that its images have them; add `channels: {1}`, or "
            "`channels: 3` to train on RGB",
            file.source.name, file.input_channels, dataset->path().string());
  }
  if (start && (takes_stacks || was_for_stacks || stated == 1)) adapt_input_filters(*start, Model(file));
}

ChannelRanges choose_channel_ranges(const Setup& setup, const StartingWeights& weights,
                                    const DatasetFile& dataset, const Split& training,
                                    const ThreadPool& threads) {
  if (setup.config.resume || setup.config.adds_classes) return weights.channel_ranges();
  const int channels = setup.model().file().input_channels;
  return dataset.channels() == channels ? find_channel_ranges(training, channels, threads) : ChannelRanges();
}

void say_unused_colour_keys(const Setup& setup) {
  const Augmentation a =
      task_of(setup.model()).augmentation(setup.hyperparameters.augmentation(setup.recipe()));
  const bool has_policy =
      task_of(setup.model()).framing() == Framing::crop && a.auto_augment != AutoAugment::none;
  std::vector<std::string_view> keys;
  for (const auto& [is_on, key] : {std::pair{a.hsv_h > 0, "hsv_h"},
                                   {a.hsv_s > 0, "hsv_s"},
                                   {a.hsv_v > 0, "hsv_v"},
                                   {a.bgr > 0, "bgr"},
                                   {has_policy, "auto_augment"}}) {
    if (is_on) keys.emplace_back(key);
  }
  if (!keys.empty()) say("These augmentations are for RGB, and are left out: {}.", fmt::join(keys, ", "));
}

}  // namespace yoke
