#pragma once

#include <functional>
#include <map>

#include "engine/tensor.h"
#include "graph/weights/pickle.h"

namespace yoke {

/// What torch.save wrote: a zip of a pickle and the tensors' storages or, before PyTorch 1.6, a run of them.
class TorchFile {
 public:
  static bool starts_like_one(std::string_view bytes);

  /// The bytes must outlive it.
  explicit TorchFile(std::string_view bytes);
  TorchFile(const TorchFile&) = delete;

  const Pickled& root() const { return *root_; }
  static bool is_tensor(const Pickled& object);
  /// Packed, in its own type.
  HostTensor tensor(const Pickled& object);

 private:
  void open_zip(std::string_view bytes);
  void open_legacy(std::string_view bytes);
  /// Counts memory against what a file of this size can honestly need.
  void spend(uint64_t bytes);

  PickleReader reader_;
  const Pickled* root_ = nullptr;
  std::function<std::string_view(std::string_view key)> storage_;
  std::map<std::string, std::string> unpacked_;
  uint64_t allowance_;
};

}  // namespace yoke
