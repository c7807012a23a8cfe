// Writes what torch.save does: a zip of a pickle and the tensors' storages.
//
//   TorchWriter file;
//   const Pickle root = pickling::dict({{pickling::text("bias"), file.tensor(bias)}});
//   write_file("state.pt", file.finish(root));
//
// It uses only the opcodes that torch.load accepts with `weights_only`.
#pragma once

#include <utility>

#include "engine/tensor.h"

namespace yoke {

/// The opcodes that leave one Python value on the unpickler's stack.
struct Pickle {
  std::string opcodes;
};
using Pickles = std::vector<Pickle>;
using PickleItems = std::vector<std::pair<Pickle, Pickle>>;

namespace pickling {

Pickle none();
Pickle boolean(bool value);
Pickle integer(int64_t value);
Pickle real(double value);
/// `value` is UTF-8.
Pickle text(std::string_view value);
Pickle tuple(const Pickles& items);
Pickle list(const Pickles& items);
Pickle dict(const PickleItems& items);
Pickle ordered_dict(const PickleItems& items);
/// A tuple of integers.
Pickle sizes(const Shape& shape);
/// An instance of the class at `path`, such as "torch.nn.modules.conv.Conv2d". Its constructor is not called.
Pickle object(std::string_view path, const PickleItems& attributes);
/// An nn.Parameter that needs no gradient, as in the checkpoints that upstream publishes.
Pickle parameter(const Pickle& tensor);

}  // namespace pickling

class TorchWriter {
 public:
  /// The name of the zip's first entry, by which yoke knows its own files.
  static constexpr std::string_view signature = "archive/yoke_version";
  static constexpr size_t signature_offset = 30;

  /// Of float32, float16 or int64.
  Pickle tensor(HostTensor values);
  /// The file's contents.
  std::string finish(const Pickle& root) const;

 private:
  std::vector<HostTensor> storages_;
};

}  // namespace yoke
