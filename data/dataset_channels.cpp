#include "data/dataset_channels.h"

#include <fmt/ranges.h>

#include "data/images.h"
#include "data/read/stack_file.h"
#include "data/stacks.h"
#include "engine/io/log.h"

namespace yoke {
namespace {

/// Finding the ranges decodes these images at every start, and more of them would hardly move the result.
constexpr size_t most_sampled_images = 500;

bool is_array_example(const Example& example) {
  return example.facts.colours == 0;
}

ChannelRange common_range(const std::vector<ChannelRanges>& images, int channel) {
  std::vector<double> lows;
  std::vector<double> highs;
  for (const ChannelRanges& image : images) {
    if (image.empty() || image[channel][0] > image[channel][1]) continue;
    lows.push_back(image[channel][0]);
    highs.push_back(image[channel][1]);
  }
  if (lows.empty()) return {0, 1};
  std::ranges::sort(lows);
  std::ranges::sort(highs, std::greater<>());
  // The one frame in a hundred that has the sun in it must not flatten all the others.
  for (const size_t outliers : {lows.size() / 100, size_t{0}}) {
    if (const ChannelRange range{lows[outliers], highs[outliers]}; are_valid({range})) return range;
  }
  return {lows[0], lows[0] + std::max(1.0, std::abs(lows[0]))};
}

/// A network is slow to learn from a channel that barely varies within an image.
void warn_of_flat_images(const std::vector<ChannelRanges>& images, int channel, const ChannelRange& range) {
  const double span = range[1] - range[0];
  size_t with_bytes = 0;
  size_t flat = 0;
  for (const ChannelRanges& image : images) {
    if (image.empty()) continue;
    const double own = image[channel][1] - image[channel][0];
    with_bytes += image[channel] == byte_range ? 1 : 0;
    flat += own > 0 && own < span / 10 ? 1 : 0;
  }
  if (with_bytes > 0 && span > 4 * byte_range[1]) {
    say("Warning: channel {} has 8 bits in some images and more in others. All are scaled alike, so the "
        "former are nearly flat.",
        channel + 1);
  } else if (10 * flat > 9 * images.size()) {
    say("Warning: nearly every image spans less than a tenth of the range of channel {}, which makes it slow "
        "to learn from. If its level drifts between images, subtract each image's median.",
        channel + 1);
  }
}

}  // namespace

ChannelRanges find_channel_ranges(const Split& examples, int channels, const ThreadPool& threads) {
  const auto needs_stack = [](const Example& example) {
    return is_array_example(example) || (example.facts.is_deep && example.facts.colours == 3);
  };
  if (channels == 3 && std::ranges::none_of(examples, needs_stack)) return {};
  std::vector<ChannelRanges> images(std::min(examples.size(), most_sampled_images));
  threads.run(std::ssize(images), [&](int64_t index, int /*thread*/) {
    const Example& example = examples[index * examples.size() / images.size()];
    try {
      images[index] = ranges_within(read_raw_stack(example.image, channels));
    } catch (const InputError&) {
      // It has gone bad since the scan, which the loader will say.
    }
  });
  ChannelRanges ranges;
  for (int channel = 0; channel < channels; ++channel) {
    ranges.push_back(common_range(images, channel));
    warn_of_flat_images(images, channel, ranges.back());
  }
  return ranges;
}

void require_channels_of(const DatasetFile& dataset, const ChannelRanges& ranges,
                         const std::string& weights) {
  const int taken = ranges.empty() ? 3 : static_cast<int>(ranges.size());
  const std::optional<int> stated = dataset.channels();
  // Pictures are converted between grey and colour.
  const auto suits_pictures = [](int channels) { return channels == 1 || channels == 3; };
  if (stated == taken || (suits_pictures(taken) && suits_pictures(stated.value_or(3)))) return;
  require(stated.has_value(),
          "{0} takes {1} channels, and {2} is read as RGB; if its images have them, add "
          "`channels: {1}`",
          weights, taken, dataset.path().string());
  refuse("{} takes {}, and {} has `channels: {}`; `yoke train` can adapt the weights to those", weights,
         ranges.empty() ? "RGB" : fmt::format("{} channel{}", taken, taken == 1 ? "" : "s"),
         dataset.path().string(), *stated);
}

void use_channel_ranges(const ChannelRanges& ranges, Split& examples) {
  const auto shared = ranges.empty() ? nullptr : std::make_shared<const ChannelRanges>(ranges);
  for (Example& example : examples) {
    require(shared || !is_array_example(example),
            "{} is an array of channels, and the model takes ordinary pictures, as its training images are",
            example.image.string());
    example.channel_ranges = shared;
    if (shared) example.pixel_range.reset();
  }
}

void warn_of_other_values(const Split& examples) {
  const Example& first = examples.front();
  if (!first.channel_ranges) return;
  std::string misfit;
  scaled_stack(read_raw_stack(first.image, first.stack_channels()), *first.channel_ranges, &misfit);
  if (!misfit.empty()) say("Warning: {}: {}", first.image.string(), misfit);
}

void say_channel_ranges(const ChannelRanges& ranges) {
  constexpr size_t most_shown = 16;
  if (ranges.empty()) return;
  std::vector<std::string> shown;
  for (size_t channel = 0; channel < std::min(ranges.size(), most_shown); ++channel)
    shown.push_back(fmt::format("{:.6g} to {:.6g}", ranges[channel][0], ranges[channel][1]));
  if (ranges.size() > most_shown) shown.emplace_back("...");
  say("The images have {} channel{}, which the network sees as 0 to 1 over these values: {}.", ranges.size(),
      ranges.size() == 1 ? "" : "s", fmt::join(shown, ", "));
}

cv::Mat read_stack(const Example& example) {
  const RawStack raw = read_raw_stack(example.image, example.stack_channels());
  require(raw.size == image_size_of(example), "{}: its size has changed", example.image.string());
  return scaled_stack(raw, *example.channel_ranges);
}

}  // namespace yoke
