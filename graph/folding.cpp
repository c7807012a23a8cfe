#include "graph/folding.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "engine/backends.h"
#include "ops/activation/op.h"
#include "ops/arithmetic/op.h"
#include "ops/batch_norm/op.h"
#include "ops/conv/op.h"
#include "ops/depthwise/op.h"
#include "ops/layout/op.h"

namespace yoke {
namespace {

// The pass runs for every input shape but its arithmetic is needed once, so all numbers are lazy.
template <class T>
using Lazy = std::function<T()>;
using Doubles = std::vector<double>;

struct ScaleShift {
  Doubles scale, shift;
};

struct Weights {
  /// OHWI, in float32.
  HostTensor filter;
  Doubles bias;

  int64_t outputs() const { return filter.shape()[0]; }
  int64_t side() const { return filter.shape()[1]; }
  /// The weights from each input channel to `output`.
  std::span<float> tap(int64_t output, int64_t y, int64_t x) {
    const int64_t inputs = filter.shape()[3];
    return filter.as<float>().subspan(((output * side() + y) * side() + x) * inputs, inputs);
  }
};

/// The weights of `affine` applied to the convolution's output.
Weights followed_by(Weights weights, const ScaleShift& affine) {
  const int64_t size = weights.filter.type().elements() / weights.outputs();
  for (int64_t output = 0; output < weights.outputs(); ++output) {
    const double scale = affine.scale[output];
    for (float& weight : weights.filter.as<float>().subspan(output * size, size)) {
      weight = static_cast<float>(weight * scale);
    }
    weights.bias[output] = weights.bias[output] * scale + affine.shift[output];
  }
  return weights;
}

/// The weights of an unpadded convolution applied to the output of `affine`.
Weights preceded_by(Weights weights, const ScaleShift& affine) {
  const std::span<float> values = weights.filter.as<float>();
  const size_t size = values.size() / weights.outputs();
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t input = i % affine.scale.size();
    weights.bias[i / size] += values[i] * affine.shift[input];
    values[i] = static_cast<float>(values[i] * affine.scale[input]);
  }
  return weights;
}

/// The weights of the sum of two convolutions of one input. The smaller filter goes in the larger one's
/// middle.
Weights sum_of(Weights large, Weights small) {
  const int64_t margin = (large.side() - small.side()) / 2;
  for (int64_t output = 0; output < large.outputs(); ++output) {
    large.bias[output] += small.bias[output];
    for (int64_t y = 0; y < small.side(); ++y) {
      for (int64_t x = 0; x < small.side(); ++x) {
        const std::span<float> to = large.tap(output, y + margin, x + margin);
        std::ranges::transform(to, small.tap(output, y, x), to.begin(), std::plus<>());
      }
    }
  }
  return large;
}

/// Adds `affine` of the convolution's input to its output.
Weights with_shortcut(Weights weights, const ScaleShift& affine) {
  const int64_t middle = weights.side() / 2;
  for (int64_t output = 0; output < weights.outputs(); ++output) {
    // A depthwise filter has only the output's own channel.
    const std::span<float> inputs = weights.tap(output, middle, middle);
    inputs[inputs.size() == 1 ? 0 : output] += static_cast<float>(affine.scale[output]);
    weights.bias[output] += affine.shift[output];
  }
  return weights;
}

bool is_convolution(const Op& op) {
  return op.is<Conv>() || op.is<ConvInputGrad>() || op.is<Depthwise>() || op.is<DepthwiseInputGrad>();
}

/// The filter of any kind of convolution as OHWI.
HostTensor with_outputs_first(const Op& op, HostTensor filter) {
  if (op.is<Conv>()) return filter;
  if (op.is<ConvInputGrad>()) return filter.permuted({3, 1, 2, 0});
  const Shape& sides = filter.shape();
  return filter.permuted({2, 0, 1}).reshaped({sides[2], sides[0], sides[1], 1});
}

/// The reverse.
HostTensor as_op_reads(const Op& op, const HostTensor& filter) {
  if (op.is<Conv>() || op.is<ConvInputGrad>()) return with_outputs_first(op, filter);
  const Shape& sides = filter.shape();
  return filter.permuted({1, 2, 0, 3}).reshaped({sides[1], sides[2], sides[0]});
}

/// activation(x * scale + shift), by channel.
struct Channelwise {
  ValueId x;
  Lazy<ScaleShift> affine;
  Activation activation = {};
};

/// activation(conv(x, filter) + bias)
struct Convolution {
  ValueId x;
  /// Conv or Depthwise, or the op of either one's input gradient as a transposed convolution.
  Op op;
  ValueId filter;
  Lazy<Weights> weights;
  bool has_bias = false;
  Activation activation = {};

  /// Null unless it is a Conv.
  const Conv* dense() const { return op.is<Conv>() ? &op.as<Conv>() : nullptr; }
  int stride() const { return dense() != nullptr ? dense()->stride : op.as<Depthwise>().stride; }
};

/// A value that does not depend on the images: state, or a function of state. It is fetched in float32.
struct Constant {
  std::string name;
  Lazy<HostTensor> fetch;
};

HostTensor run_on_host(const Op& op, const std::vector<Constant>& operands) {
  static const std::unique_ptr<Device> cpu = open_cpu(1);
  Graph graph;
  Values inputs;
  NamedTensors tensors;
  for (const Constant& operand : operands) {
    const std::string name = std::to_string(inputs.size());
    tensors[name] = operand.fetch();
    inputs.push_back(graph.input(name, tensors[name].type()));
  }
  graph.output("result", emit(op, inputs));
  return evaluate(std::move(graph), *cpu, tensors).at("result");
}

/// Goes through the nodes in order, and notes each value that can be written as a `Constant`, a `Channelwise`
/// or a `Convolution` of an earlier value. `rebuild` then emits only what the outputs still need.
class FoldingPass {
 public:
  FoldingPass(const Graph& graph, const LazyTensors& state)
      : graph_(graph), readers_(graph.values().size()), copies_(graph.values().size()) {
    for (const Node& node : graph.nodes()) {
      for (const ValueId id : node.inputs) ++readers_[id];
    }
    for (const auto& output : graph.outputs()) ++readers_[output.second];
    for (const auto& [name, id] : graph.sources()) {
      if (info(id).source == ValueInfo::Source::state) constants_[id] = {name, state.at(name).fetch};
    }
    for (const Node& node : graph.nodes()) {
      if (note_constant(node)) continue;
      if (auto found = as_channelwise(node)) channelwise_.emplace(node.outputs[0], std::move(*found));
      if (auto found = as_convolution(node)) convolutions_.emplace(node.outputs[0], std::move(*found));
    }
  }

  FoldedGraph rebuild() {
    for (const Node* node : needed_nodes()) {
      folded_.graph.set_label(node->label);
      if (convolutions_.contains(node->outputs[0])) {
        copies_[node->outputs[0]] = emit_convolution(convolutions_.at(node->outputs[0]));
        continue;
      }
      Values inputs;
      for (const ValueId id : node->inputs) inputs.push_back(copy_of(id));
      const Values outputs = folded_.graph.add(node->op, inputs);
      for (size_t i = 0; i < outputs.size(); ++i) copies_[node->outputs[i]] = outputs[i];
    }
    for (const auto& [name, id] : graph_.outputs()) folded_.graph.output(name, copy_of(id));
    return std::move(folded_);
  }

 private:
  const ValueInfo& info(ValueId id) const { return graph_.values()[id]; }
  bool is_constant(ValueId id) const { return constants_.contains(id); }
  const Lazy<HostTensor>& tensor(ValueId id) const { return constants_.at(id).fetch; }
  int64_t side(const Convolution& convolution) const { return info(convolution.filter).type.shape[1]; }
  /// Whether it is square, and padded by half its side.
  bool is_centred(const Convolution& c) const {
    const auto fits = [&](int64_t other_side, const auto& op) {
      return other_side == side(c) && side(c) == 2 * op.padding + 1 && op.side_padding == op.padding;
    };
    if (c.dense() != nullptr) return fits(info(c.filter).type.shape[2], *c.dense());
    if (!c.op.is<Depthwise>()) return false;
    const auto& depthwise = c.op.as<Depthwise>();
    return depthwise.dilation == 1 && fits(depthwise.size, depthwise);
  }

  /// Notes the result of a node that reads only constants, such as the rearranging of a grouped filter. A
  /// broadcast is left alone, since it depends on the shape of the images.
  bool note_constant(const Node& node) {
    if (node.inputs.empty() || node.outputs.size() != 1 || node.op.is<Broadcast>() ||
        !std::ranges::all_of(node.inputs, [&](ValueId id) { return is_constant(id); })) {
      return false;
    }
    std::vector<Constant> operands(node.inputs.size());
    std::ranges::transform(node.inputs, operands.begin(), [&](ValueId id) { return constants_.at(id); });
    const int number = ++derivations_[operands[0].name];
    constants_[node.outputs[0]] = {fmt::format("{}.{}", operands[0].name, number),
                                   [op = node.op, operands] { return run_on_host(op, operands); }};
    return true;
  }

  /// The form of a value that is linear and has no other reader, so that its reader can absorb it.
  template <class Form>
  const Form* absorbable(const std::map<ValueId, Form>& forms, ValueId id) const {
    const auto found = forms.find(id);
    const bool is_absorbable =
        found != forms.end() && readers_[id] == 1 && found->second.activation == activations::identity;
    return is_absorbable ? &found->second : nullptr;
  }

  Channelwise normalization(const Node& node) const {
    const auto& norm = node.op.as<BatchNorm>();
    const auto affine = [mean = tensor(node.inputs[1]), variance = tensor(node.inputs[2]),
                         weight = tensor(node.inputs[3]), bias = tensor(node.inputs[4]), norm] {
      ScaleShift result{weight().to_doubles(), bias().to_doubles()};
      const Doubles means = mean().to_doubles();
      const Doubles variances = variance().to_doubles();
      for (size_t i = 0; i < means.size(); ++i) {
        result.scale[i] /= std::sqrt(variances[i] + norm.epsilon);
        result.shift[i] -= means[i] * result.scale[i];
      }
      return result;
    };
    return {node.inputs[0], affine, norm.activation};
  }

  std::optional<Channelwise> as_channelwise(const Node& node) const {
    if (node.op.is<BatchNorm>() && is_constant(node.inputs[1])) return normalization(node);
    const bool adds = node.op.is<Add>();
    if (!(adds || node.op.is<Multiply>()) || !is_constant(node.inputs[1]) ||
        node.input_types[1] != node.input_types[0].per_channel()) {
      return {};
    }
    return Channelwise{node.inputs[0], [adds, operand = tensor(node.inputs[1])] {
                         const Doubles values = operand().to_doubles();
                         return adds ? ScaleShift{Doubles(values.size(), 1), values}
                                     : ScaleShift{values, Doubles(values.size(), 0)};
                       }};
  }

  /// The convolution of `node` itself, with any per-channel affine map before it folded in.
  Convolution first_form(const Node& node) const {
    const auto weights = [filter = tensor(node.inputs[1]), op = node.op,
                          outputs = node.output_types[0].channels()] {
      return Weights{with_outputs_first(op, filter()), Doubles(outputs)};
    };
    Convolution result{node.inputs[0], node.op, node.inputs[1], weights};
    // An affine map before a padded convolution cannot be folded, since it does not shift the padding.
    if (result.dense() == nullptr || result.dense()->padding != 0 || result.dense()->side_padding != 0)
      return result;
    const Channelwise* before = absorbable(channelwise_, result.x);
    if (before != nullptr && !convolutions_.contains(result.x)) {
      result.x = before->x;
      result.weights = [own = result.weights, affine = before->affine] {
        return preceded_by(own(), affine());
      };
      result.has_bias = true;
    }
    return result;
  }

  /// A convolution plus a smaller convolution or an affine map of the same input, as in RepConv.
  std::optional<Convolution> as_sum(ValueId larger, ValueId smaller) const {
    const Convolution* first = absorbable(convolutions_, larger);
    if (first == nullptr || !is_centred(*first)) return {};
    Convolution sum = *first;
    sum.has_bias = true;
    const Convolution* second = absorbable(convolutions_, smaller);
    if (second != nullptr && second->x == sum.x && is_centred(*second) && side(*second) <= side(sum) &&
        second->op.name() == sum.op.name() && second->stride() == sum.stride()) {
      sum.weights = [a = sum.weights, b = second->weights] { return sum_of(a(), b()); };
      return sum;
    }
    const Channelwise* shortcut = absorbable(channelwise_, smaller);
    if (shortcut == nullptr || shortcut->x != sum.x || sum.stride() != 1) return {};
    sum.weights = [own = sum.weights, affine = shortcut->affine] { return with_shortcut(own(), affine()); };
    return sum;
  }

  std::optional<Convolution> as_convolution(const Node& node) const {
    if (node.inputs.empty() || node.outputs.empty()) return {};
    if (is_convolution(node.op) && is_constant(node.inputs[1])) return first_form(node);
    const auto after = channelwise_.find(node.outputs[0]);
    if (node.op.is<Add>() && after == channelwise_.end()) {
      const auto sum = as_sum(node.inputs[0], node.inputs[1]);
      return sum ? sum : as_sum(node.inputs[1], node.inputs[0]);
    }
    const Convolution* before = absorbable(convolutions_, node.inputs[0]);
    if (before == nullptr) return {};
    Convolution result = *before;
    result.has_bias = true;
    if (node.op.is<Activate>()) {
      result.activation = node.op.as<Activate>().activation;
      return result;
    }
    if (after == channelwise_.end()) return {};
    result.weights = [own = result.weights, affine = after->second.affine] {
      return followed_by(own(), affine());
    };
    result.activation = after->second.activation;
    return result;
  }

  std::deque<const Node*> needed_nodes() const {
    std::vector<bool> needed(graph_.values().size());
    for (const auto& output : graph_.outputs()) needed[output.second] = true;
    std::deque<const Node*> nodes;
    for (auto node = graph_.nodes().rbegin(); node != graph_.nodes().rend(); ++node) {
      if (std::ranges::none_of(node->outputs, [&](ValueId id) { return needed[id] && !is_constant(id); }))
        continue;
      nodes.push_front(&*node);
      const auto folded = convolutions_.find(node->outputs[0]);
      for (const ValueId id : folded == convolutions_.end() ? node->inputs : std::vector{folded->second.x}) {
        needed[id] = true;
      }
    }
    return nodes;
  }

  Value add_state(const std::string& name, const TensorType& type, Lazy<HostTensor> fetch) {
    folded_.state[name] = {type,
                           [fetch = std::move(fetch), dtype = type.dtype] { return fetch().cast(dtype); }};
    return folded_.graph.state(name, type);
  }

  Value copy_of(ValueId id) {
    if (!copies_[id]) {
      const ValueInfo& source = info(id);
      copies_[id] = is_constant(id) ? add_state(constants_.at(id).name, source.type, tensor(id))
                                    : folded_.graph.input(source.name, source.type);
    }
    return copies_[id];
  }

  Value emit_convolution(const Convolution& convolution) {
    const auto weights = [compute = convolution.weights,
                          kept = std::make_shared<std::optional<Weights>>()]() -> const Weights& {
      if (!*kept) *kept = compute();
      return **kept;
    };
    const std::string& name = constants_.at(convolution.filter).name;
    const TensorType& stored = info(convolution.filter).type;
    const auto filter = [weights, op = convolution.op] { return as_op_reads(op, weights().filter); };
    const Value y =
        emit(convolution.op, {copy_of(convolution.x), add_state(name + ".folded", stored, filter)});
    if (!convolution.has_bias) return y;
    const TensorType type = y.type().per_channel();
    const Value bias =
        add_state(name + ".bias", type, [weights, type] { return HostTensor(type, weights().bias); });
    return emit(BiasActivate{convolution.activation}, {y, bias});
  }

  const Graph& graph_;
  std::vector<int> readers_;
  std::map<ValueId, Constant> constants_;
  std::map<ValueId, Channelwise> channelwise_;
  std::map<ValueId, Convolution> convolutions_;
  std::map<std::string, int> derivations_;
  FoldedGraph folded_;
  Values copies_;
};

}  // namespace

FoldedGraph fold_model(const Model& model, const StateDict& weights, const BatchShape& shape) {
  Graph graph;
  const std::vector<Predictions> heads = model.decode_heads(model.build(graph, shape, false));
  for (size_t i = 0; i < heads.size(); ++i) {
    const HeadOutput& output = model.head_outputs()[i];
    graph.output(output.name("predictions"), heads[i].rows);
    if (heads[i].prototypes) graph.output(output.name("prototypes"), heads[i].prototypes);
  }
  LazyTensors state;
  for (const StateEntry& entry : model.layout().entries()) {
    state[entry.name] = {{DType::f32, entry.device_shape},
                         [&entry, &weights] { return in_device_layout(entry, weights, DType::f32); }};
  }
  return FoldingPass(graph, state).rebuild();
}

}  // namespace yoke
