#include "graph/modules/conv_arguments.h"

namespace yoke {
namespace {

struct TwoSides {
  int height;
  /// Only if it differs.
  std::optional<int> width = {};
};

TwoSides read_sides(const Arguments& arguments, size_t index, std::optional<int> fallback, int lowest) {
  if (!arguments.word(index, "").starts_with('[')) return {arguments.integer(index, fallback, lowest)};
  const std::vector<int> sides = arguments.integers(index, {}, lowest);
  require(sides.size() == 2, "argument {} must be a number or [height, width]", index + 1);
  return sides[0] == sides[1] ? TwoSides{sides[0]} : TwoSides{sides[0], sides[1]};
}

}  // namespace

ConvSettings read_kernel(const Arguments& arguments, std::optional<int> default_kernel, int default_stride) {
  const TwoSides kernel = read_sides(arguments, 1, default_kernel, 1);
  return {.kernel = kernel.height, .stride = arguments.side(2, default_stride), .kernel_width = kernel.width};
}

ConvSettings read_window(const Arguments& arguments, std::optional<int> default_kernel, int default_stride) {
  ConvSettings settings = read_kernel(arguments, default_kernel, default_stride);
  if (arguments.has(3)) {
    const TwoSides padding = read_sides(arguments, 3, {}, 0);
    settings.padding = padding.height;
    settings.side_padding = padding.width;
  }
  return settings;
}

}  // namespace yoke
