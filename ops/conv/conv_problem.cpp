#include "ops/conv/conv_problem.h"

#include <algorithm>
#include <numeric>

#include "engine/cuda/transfers.h"

namespace yoke {

std::string ConvProblem::key() const {
  static constexpr std::array passes{"forward", "input gradient", "filter gradient"};
  return fmt::format("{}{} of {} {} by {}, stride {}, padding {}{}", add ? "added " : "",
                     passes.at(static_cast<size_t>(pass)), name_of(dtype), to_string(shape.input()),
                     to_string(shape.filter()), shape.stride, shape.padding,
                     shape.side_padding == shape.padding ? "" : fmt::format("x{}", shape.side_padding));
}

std::optional<ConvScratch> ConvScratch::allocate(const ConvProblem& problem, size_t workspace_bytes) {
  const auto bytes_of = [&](const Shape& shape) { return TensorType{problem.dtype, shape}.bytes(); };
  const std::array sizes{bytes_of(problem.shape.input()), bytes_of(problem.shape.filter()),
                         bytes_of(problem.shape.output()), workspace_bytes};
  size_t free = 0;
  size_t total = 0;
  YOKE_CHECK(cudaMemGetInfo, &free, &total);
  if (std::accumulate(sizes.begin(), sizes.end(), kernel_bytes) > free) return std::nullopt;
  ConvScratch scratch;
  std::ranges::transform(sizes, scratch.blocks_.begin(), device_memory);
  return scratch;
}

}  // namespace yoke
