// Builds an ONNX file node by node. Tensors are referred to by name.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "engine/tensor.h"

namespace yoke::onnx {

using Name = std::string;
using Names = std::vector<Name>;
using Attributes = std::map<std::string, std::variant<int64_t, float, std::string, Shape>>;
/// A size, or the name of one that is free. That name may be empty.
using Dimension = std::variant<int64_t, std::string>;

class Writer {
 public:
  /// `real` is the type of the network's tensors.
  explicit Writer(DType real) : real_(real) {}

  DType real() const { return real_; }
  /// For the constants added from now on.
  void set_real(DType real) { real_ = real; }
  /// The nodes added from now on are named after it.
  void set_label(std::string label) { label_ = std::move(label); }

  Name input(const Name& name, DType dtype, const std::vector<Dimension>& shape);
  /// Renames `value`, which a node made and none reads later, and makes it an output.
  void output(const Name& name, const Name& value, DType dtype, const std::vector<Dimension>& shape);
  /// Without a name, it gets one.
  Name constant(HostTensor tensor, Name name = {});
  Name integers(const Shape& values);
  Name integer(int64_t value);
  Name reals(const Shape& shape, const std::vector<double>& values);
  Name scalar(double value) { return reals({}, {value}); }

  Name add(const std::string& op, const Names& inputs, Attributes attributes = {});
  /// For an op with several outputs, or one of another domain.
  Names add_custom(const std::string& domain, const std::string& op, const Names& inputs, int outputs,
                   Attributes attributes);
  /// Gives the last node, which made `value`, one more input.
  void append_input(const Name& value, const Name& input);

  Name cast(const Name& x, DType dtype);
  /// A 0 keeps that dimension, and a -1 takes what is left.
  Name reshape(const Name& x, const Shape& shape) { return add("Reshape", {x, integers(shape)}); }
  Name transpose(const Name& x, const Shape& order) { return add("Transpose", {x}, {{"perm", order}}); }
  Name concat(const Names& parts, int64_t axis) { return add("Concat", parts, {{"axis", axis}}); }
  Name slice(const Name& x, int64_t axis, int64_t first, int64_t count);

  /// For each node, its name and a digest of what it does and of the constants that it reads.
  std::vector<std::pair<Name, uint64_t>> digests() const;
  /// The file's contents.
  std::string finish(int opset, const std::map<std::string, std::string>& metadata) const;

 private:
  struct Node {
    std::string domain, op;
    Names inputs, outputs;
    Attributes attributes;
  };
  struct Port {
    Name name;
    DType dtype;
    std::vector<Dimension> shape;
  };

  std::string encode_graph() const;

  DType real_;
  std::string label_;
  std::vector<Node> nodes_;
  std::vector<Port> inputs_, outputs_;
  NamedTensors constants_;
};

}  // namespace yoke::onnx
