// The field numbers are those of ONNX's onnx.proto.
#include "graph/onnx/writer.h"

#include <protozero/pbf_writer.hpp>

#include <algorithm>
#include <set>

#include "engine/io/files.h"

namespace yoke::onnx {
namespace {

using OnnxMessage = protozero::pbf_writer;

/// Protocol buffers end at 2 GiB.
constexpr size_t max_weight_bytes = size_t{2000} << 20;

int code_of(DType dtype) {
  static const std::map<DType, int> codes{
      {DType::f32, 1}, {DType::i32, 6}, {DType::i64, 7}, {DType::f16, 10}};
  return codes.at(dtype);
}

void encode_attribute(OnnxMessage attribute, const std::string& name, const Attributes::mapped_type& value) {
  enum { name_field = 1, f = 2, i = 3, s = 4, ints = 8, type = 20 };
  enum { float_type = 1, int_type = 2, string_type = 3, ints_type = 7 };
  attribute.add_string(name_field, name);
  if (const auto* number = std::get_if<float>(&value)) {
    attribute.add_float(f, *number);
    attribute.add_enum(type, float_type);
  } else if (const auto* integer = std::get_if<int64_t>(&value)) {
    attribute.add_int64(i, *integer);
    attribute.add_enum(type, int_type);
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    attribute.add_bytes(s, *text);
    attribute.add_enum(type, string_type);
  } else {
    for (const int64_t item : std::get<Shape>(value)) attribute.add_int64(ints, item);
    attribute.add_enum(type, ints_type);
  }
}

void encode_tensor(OnnxMessage message, const Name& name, const HostTensor& tensor) {
  enum { dims = 1, data_type = 2, name_field = 8, raw_data = 9 };
  for (const int64_t size : tensor.shape()) message.add_int64(dims, size);
  message.add_int32(data_type, code_of(tensor.type().dtype));
  message.add_string(name_field, name);
  message.add_bytes(raw_data,
                    std::string(reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size()));
}

void encode_port(OnnxMessage port, const Name& name, DType dtype, const std::vector<Dimension>& dimensions) {
  enum { name_field = 1, type_field = 2, tensor_type = 1, elem_type = 1, shape_field = 2 };
  enum { dim = 1, dim_value = 1, dim_param = 2 };
  port.add_string(name_field, name);
  OnnxMessage type(port, type_field);
  OnnxMessage tensor(type, tensor_type);
  tensor.add_int32(elem_type, code_of(dtype));
  OnnxMessage shape(tensor, shape_field);
  for (const Dimension& dimension : dimensions) {
    // protozero would drop a nested message that stays empty.
    std::string bytes;
    OnnxMessage entry(bytes);
    if (const auto* size = std::get_if<int64_t>(&dimension)) {
      entry.add_int64(dim_value, *size);
    } else if (const auto& label = std::get<std::string>(dimension); !label.empty()) {
      entry.add_string(dim_param, label);
    }
    shape.add_message(dim, bytes);
  }
}

}  // namespace

Name Writer::input(const Name& name, DType dtype, const std::vector<Dimension>& shape) {
  inputs_.push_back({name, dtype, shape});
  return name;
}

void Writer::output(const Name& name, const Name& value, DType dtype, const std::vector<Dimension>& shape) {
  for (Node& node : nodes_) {
    std::ranges::replace(node.inputs, value, name);
    std::ranges::replace(node.outputs, value, name);
  }
  outputs_.push_back({name, dtype, shape});
}

Name Writer::constant(HostTensor tensor, Name name) {
  if (name.empty()) name = fmt::format("constant_{}", constants_.size());
  constants_.insert_or_assign(name, std::move(tensor));
  return name;
}

Name Writer::integers(const Shape& values) {
  return constant(
      HostTensor({DType::i64, {std::ssize(values)}}, std::vector<double>(values.begin(), values.end())));
}

Name Writer::integer(int64_t value) {
  return constant(HostTensor({DType::i64, {}}, std::vector{static_cast<double>(value)}));
}

Name Writer::reals(const Shape& shape, const std::vector<double>& values) {
  return constant(HostTensor({real_, shape}, values));
}

Name Writer::add(const std::string& op, const Names& inputs, Attributes attributes) {
  return add_custom("", op, inputs, 1, std::move(attributes))[0];
}

Names Writer::add_custom(const std::string& domain, const std::string& op, const Names& inputs, int outputs,
                         Attributes attributes) {
  Names names{fmt::format("{}/{}_{}", label_, op, nodes_.size())};
  for (int i = 1; i < outputs; ++i) names.push_back(fmt::format("{}.{}", names[0], i));
  nodes_.push_back({domain, op, inputs, names, std::move(attributes)});
  return names;
}

void Writer::append_input(const Name& value, const Name& input) {
  ensure(nodes_.back().outputs[0] == value, "{} is not the output of the last node", value);
  nodes_.back().inputs.push_back(input);
}

Name Writer::cast(const Name& x, DType dtype) {
  return add("Cast", {x}, {{"to", int64_t{code_of(dtype)}}});
}

Name Writer::slice(const Name& x, int64_t axis, int64_t first, int64_t count) {
  return add("Slice", {x, integers({first}), integers({first + count}), integers({axis})});
}

std::vector<std::pair<Name, uint64_t>> Writer::digests() const {
  std::vector<std::pair<Name, uint64_t>> all;
  for (const Node& node : nodes_) {
    uint64_t digest = 0;
    for (const Name& input : node.inputs) {
      const auto constant = constants_.find(input);
      digest = constant == constants_.end() ? digest_of(input, digest)
                                            : digest_of(constant->second.bytes(), digest);
    }
    std::string attributes;
    for (const auto& [name, value] : node.attributes) encode_attribute(OnnxMessage(attributes), name, value);
    all.emplace_back(node.outputs[0], digest_of(attributes, digest));
  }
  return all;
}

std::string Writer::encode_graph() const {
  enum { node_field = 1, graph_name = 2, initializer = 5, input_field = 11, output_field = 12 };
  enum { node_input = 1, node_output = 2, node_name = 3, op_type = 4, attribute = 5, node_domain = 7 };
  std::string bytes;
  OnnxMessage graph(bytes);
  for (const Node& node : nodes_) {
    OnnxMessage message(graph, node_field);
    for (const Name& name : node.inputs) message.add_string(node_input, name);
    for (const Name& name : node.outputs) message.add_string(node_output, name);
    message.add_string(node_name, node.outputs[0]);
    message.add_string(op_type, node.op);
    for (const auto& [name, value] : node.attributes) encode_attribute({message, attribute}, name, value);
    if (!node.domain.empty()) message.add_string(node_domain, node.domain);
  }
  graph.add_string(graph_name, "detector");
  for (const auto& [name, tensor] : constants_) encode_tensor({graph, initializer}, name, tensor);
  for (const Port& port : inputs_) encode_port({graph, input_field}, port.name, port.dtype, port.shape);
  for (const Port& port : outputs_) encode_port({graph, output_field}, port.name, port.dtype, port.shape);
  return bytes;
}

std::string Writer::finish(int opset, const std::map<std::string, std::string>& metadata) const {
  enum { ir_version = 1, producer_name = 2, graph = 7, opset_import = 8, metadata_props = 14 };
  enum { key = 1, value = 2, domain = 1, version = 2 };
  size_t weight_bytes = 0;
  for (const auto& entry : constants_) weight_bytes += entry.second.bytes().size();
  require(weight_bytes <= max_weight_bytes, "the weights take {} MiB, and an ONNX file holds {}; try --half",
          weight_bytes >> 20, max_weight_bytes >> 20);
  std::string bytes;
  OnnxMessage model(bytes);
  // The oldest that has this opset, since runtimes refuse versions that they do not know.
  model.add_int64(ir_version, opset <= 14 ? 7 : opset <= 18 ? 8 : 9);
  model.add_string(producer_name, "yoke");
  model.add_message(graph, encode_graph());
  std::set<std::string> domains;
  for (const Node& node : nodes_) domains.insert(node.domain);
  for (const std::string& name : domains) {
    OnnxMessage entry(model, opset_import);
    entry.add_string(domain, name);
    entry.add_int64(version, name.empty() ? opset : 1);
  }
  for (const auto& [name, text] : metadata) {
    OnnxMessage entry(model, metadata_props);
    entry.add_string(key, name);
    entry.add_string(value, text);
  }
  return bytes;
}

}  // namespace yoke::onnx
