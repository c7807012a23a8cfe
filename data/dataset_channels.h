// Decides whether a dataset is read as RGB or as stacks, and by which ranges; see graph/channel_ranges.h.
//
//   const ChannelRanges ranges = find_channel_ranges(training, 5, threads);
//   for (Split* split : {&training, &validation}) use_channel_ranges(ranges, *split);
#pragma once

#include <opencv2/core/mat.hpp>

#include "data/dataset.h"
#include "data/dataset_file.h"
#include "engine/threads.h"

namespace yoke {

/// For training a model of `channels` on a dataset that states as many. The ranges are those of a sample of
/// the images. There are none if the images have three channels, and RGB bytes lose nothing of them.
ChannelRanges find_channel_ranges(const Split& examples, int channels, const ThreadPool& threads);

/// Refuses a dataset whose `channels` is not what the weights of this name and these ranges take.
void require_channels_of(const DatasetFile& dataset, const ChannelRanges& ranges, const std::string& weights);
/// From now on, the split's images are read by these ranges. Without any, it refuses images that are not RGB.
void use_channel_ranges(const ChannelRanges& ranges, Split& examples);
/// Warns if the split's first image has values that are nothing like its ranges.
void warn_of_other_values(const Split& examples);
/// Tells the user the ranges, if there are any.
void say_channel_ranges(const ChannelRanges& ranges);

/// The image of an example that has ranges. Refuses one that is damaged or has changed.
cv::Mat read_stack(const Example& example);

}  // namespace yoke
