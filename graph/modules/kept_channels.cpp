#include "graph/modules/kept_channels.h"

#include <cmath>

namespace yoke {
namespace {

/// The channels of a concat are a sum of scaled widths, so they need not be a scaled width themselves.
bool names_input_channels(const Layer& layer, double number) {
  const int64_t channels = layer.x().channels();
  if (number != std::floor(number) || number < 1) return false;
  return number == static_cast<double>(channels) || layer.width() == channels ||
         (layer.depth == 0 && std::llround(number * layer.scope.file().width_multiple) == channels);
}

}  // namespace

KeptChannels::KeptChannels(const Layer& layer, std::string_view block, int surely_channels)
    : layer_(layer), block_(block) {
  const Arguments& a = layer.arguments;
  if (a.size() == 0) return;
  if (!a.has(0)) {
    first_ = 1;
  } else if (std::isdigit(static_cast<unsigned char>(a.word(0, "")[0])) != 0 &&
             (a.number(0) > surely_channels || names_input_channels(layer, a.number(0)))) {
    first_ = a.word(1, "") == a.word(0, "") ? 2 : 1;
  }
}

void KeptChannels::allow_at_most(size_t count) const {
  require(first_ > 0 || size() <= count, "it keeps its input's {} channels, so argument 1 cannot be {}",
          layer_.x().channels(), layer_.arguments.word(0, ""));
  require(size() <= count, "it takes at most {} arguments after its channels, not {}", count, size());
}

int KeptChannels::small_number(size_t index, int fallback, std::string_view meaning) const {
  constexpr int largest_likely = 64;
  const int number = layer_.arguments.integer(position(index), fallback);
  require(
      number <= largest_likely || !layer_.arguments.has(0),
      "{0} is neither the {1} channels of its input nor a likely {2}; if it is the {2}, write None for the "
      "channels",
      number, layer_.x().channels(), meaning);
  return number;
}

void KeptChannels::note(const std::string& reading) const {
  if (layer_.arguments.size() == 0) return;
  layer_.scope.forward().notes.push_back(fmt::format("{} is {} {}, read as {} channels and {}.",
                                                     layer_.scope.path(), block_, layer_.arguments.str(),
                                                     layer_.x().channels(), reading));
}

}  // namespace yoke
