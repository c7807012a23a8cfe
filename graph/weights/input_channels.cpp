#include "graph/weights/input_channels.h"

#include "engine/io/log.h"

namespace yoke {
namespace {

/// The filter is OIHW. Its input channels are those of the image, once for each of `pixels`.
HostTensor dealt_to_channels(const HostTensor& source, int64_t pixels, int64_t channels) {
  const Shape& shape = source.shape();
  const int64_t theirs = shape[1] / pixels;
  const int64_t taps = shape[2] * shape[3];
  const HostTensor from = source.cast(DType::f32);
  HostTensor to({DType::f32, {shape[0], pixels * channels, shape[2], shape[3]}});
  std::ranges::fill(to.as<float>(), 0.0F);
  for (int64_t group = 0; group < shape[0] * pixels; ++group) {
    for (int64_t turn = 0; turn < std::max(theirs, channels); ++turn) {
      const int64_t sharers = std::max<int64_t>(1, ceil_div(channels - turn % theirs, theirs));
      for (int64_t tap = 0; tap < taps; ++tap) {
        to.as<float>()[(group * channels + turn % channels) * taps + tap] +=
            from.as<float>()[(group * theirs + turn % theirs) * taps + tap] / static_cast<float>(sharers);
      }
    }
  }
  return to;
}

}  // namespace

void adapt_input_filters(Checkpoint& source, const Model& model) {
  const int64_t ours = model.file().input_channels;
  // Weights without a model of their own were given that of --cfg, and are most likely for RGB.
  const int64_t theirs = source.holds_model ? source.model_file().input_channels : 3;
  if (ours == theirs) return;
  bool has_adapted = false;
  for (const StateEntry& entry : model.layout().entries()) {
    const auto found = source.state.find(entry.name);
    if (entry.shape.size() != 4 || found == source.state.end()) continue;
    // Focus and ReOrg put four pixels side by side before the first convolution.
    for (const int64_t pixels : {1, 4}) {
      const Shape expected{entry.shape[0], pixels * theirs, entry.shape[2], entry.shape[3]};
      if (entry.shape[1] != pixels * ours || found->second.shape() != expected) continue;
      found->second = dealt_to_channels(found->second, pixels, ours);
      has_adapted = true;
    }
  }
  if (has_adapted)
    say("The first filters of {} are adapted from {} input channels to {}.", source.definition.name, theirs,
        ours);
}

}  // namespace yoke
