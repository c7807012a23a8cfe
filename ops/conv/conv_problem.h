#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "ops/conv/op.h"

namespace yoke {

enum class ConvPass { forward, input_grad, filter_grad };

/// Packed tensors on a GPU. In each pass, one of the three is the result; gradients stand in their values'
/// places.
struct ConvMemory {
  void *x, *filter, *y, *workspace;
};

/// One pass of one convolution, as a library is asked to run it.
struct ConvProblem {
  ConvShape shape;
  ConvPass pass;
  DType dtype;
  /// Add to the result instead of replacing it.
  bool add = false;

  std::string key() const;
};

/// One of a library's ways to solve a problem.
struct ConvEngine {
  /// Tells it from the problem's other engines, in any run with the same card and libraries.
  std::string name;
  size_t workspace_bytes = 0;
  bool uses_tensor_cores = false;
  std::function<void(const ConvMemory&)> run;
};

/// Memory to try engines on, before there is an arena.
class ConvScratch {
 public:
  /// Left free, since an engine loads its kernels when it first runs.
  static constexpr size_t kernel_bytes = size_t{128} << 20;

  /// Nothing if the GPU has no room for it.
  static std::optional<ConvScratch> allocate(const ConvProblem& problem, size_t workspace_bytes);

  ConvMemory memory() const {
    return {blocks_[0].get(), blocks_[1].get(), blocks_[2].get(), blocks_[3].get()};
  }

 private:
  std::array<std::shared_ptr<std::byte>, 4> blocks_;
};

}  // namespace yoke
