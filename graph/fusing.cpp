#include "graph/fusing.h"

#include <algorithm>

#include "ops/activation/op.h"
#include "ops/concat/op.h"
#include "ops/conv/op.h"
#include "ops/depthwise/fused.h"
#include "ops/strassen/op.h"
#include "ops/upsample/op.h"

namespace yoke {
namespace {

class FusionPass {
 public:
  FusionPass(const FoldedGraph& folded, Device& cpu)
      : source_(folded), cpu_(cpu), fused_{folded.graph.without_nodes(), folded.state} {}

  FoldedGraph run() {
    for (const Node& node : source_.graph.nodes()) {
      for (const ValueId id : node.outputs) producers_[id] = &node;
      fused_.graph.append(node.op.is<BiasActivate>() ? with_its_convolution(node) : node);
    }
    fused_.graph.prune();
    std::erase_if(fused_.state,
                  [&](const auto& entry) { return !fused_.graph.sources().contains(entry.first); });
    return std::move(fused_);
  }

 private:
  template <class Operation>
  const Node* producer(ValueId id) const {
    const auto found = producers_.find(id);
    return found != producers_.end() && found->second->op.is<Operation>() ? found->second : nullptr;
  }
  Value value(ValueId id) { return {&fused_.graph, id}; }

  Value add_state(const std::string& name, LazyTensor tensor) {
    return fused_.graph.state(name, (fused_.state[name] = std::move(tensor)).type);
  }

  struct Packed {
    Op op;
    Value filter;
  };

  /// Picks the fastest op for a range of the convolution's input channels, and packs their filter for it.
  Packed pack(const Node& node, const Slice& channels, const Activation& activation) {
    const Conv& conv = node.op.as<Conv>();
    const std::string& name = source_.graph.values()[node.inputs[1]].name;
    const LazyTensor& whole = source_.state.at(name);
    const Types filter = channels.infer({whole.type});
    const bool is_strassen =
        conv.shape(node.input_types).is_pointwise() && PackStrassen::suits(filter[0].shape);
    const Op packing = is_strassen ? Op(PackStrassen{}) : Op(PackFilter{});
    const auto fetch = [whole, channels, packing, &cpu = cpu_] {
      Graph graph;
      graph.output("packed", emit(packing, {emit(channels, {graph.input("filter", whole.type)})}));
      NamedTensors inputs;
      inputs["filter"] = whole.fetch();
      return std::move(evaluate(std::move(graph), cpu, inputs).at("packed"));
    };
    return {is_strassen ? Op(StrassenConv{activation}) : Op(FusedConv{conv, activation}),
            add_state(fmt::format("{}.packed.{}", name, channels.first), {packing.infer(filter)[0], fetch})};
  }

  /// The input channels that a convolution still has to read, and the sum over its other channels, if those
  /// have been convolved already.
  struct Remainder {
    ValueId x;
    Slice channels;
    Value addend = {};
  };

  /// A pointwise convolution can take the upsampled part of a concat before it is upsampled, at a fraction of
  /// the arithmetic. Returns the other channels.
  Remainder convolve_upsampled(const Node& conv) {
    const Remainder whole{conv.inputs[0], {0, conv.input_types[0].channels()}};
    const Node* join = producer<Concat>(conv.inputs[0]);
    if (join == nullptr || join->inputs.size() != 2 ||
        !conv.op.as<Conv>().shape(conv.input_types).is_pointwise()) {
      return whole;
    }
    const int side = producer<Upsample>(join->inputs[0]) != nullptr ? 0 : 1;
    const Node* upsample = producer<Upsample>(join->inputs[side]);
    if (upsample == nullptr) return whole;
    const auto channels = [&](int input) {
      return Slice{input * join->input_types[0].channels(), join->input_types[input].channels()};
    };
    const TensorType type = conv.output_types[0].per_channel();
    const Value zeros =
        add_state(fmt::format("zeros.{}", type.channels()), {type, [type] { return HostTensor(type); }});
    const Packed packed = pack(conv, channels(side), activations::identity);
    const Value small = emit(packed.op, {value(upsample->inputs[0]), packed.filter, zeros});
    return {join->inputs[1 - side], channels(1 - side), emit(upsample->op, {small})};
  }

  Node fuse(const Node& conv, const Node& bias) {
    fused_.graph.set_label(bias.label);
    const Remainder rest = convolve_upsampled(conv);
    const Packed packed = pack(conv, rest.channels, bias.op.as<BiasActivate>().activation);
    Node node{packed.op, {}, bias.outputs, {}, bias.output_types, bias.label};
    for (const Value& input : {value(rest.x), packed.filter, value(bias.inputs[1]), rest.addend}) {
      if (!input) continue;
      node.inputs.push_back(input.id);
      node.input_types.push_back(input.type());
    }
    return node;
  }

  /// Folding leaves a convolution with a bias no other reader.
  Node with_its_convolution(const Node& bias) {
    if (const Node* conv = producer<Conv>(bias.inputs[0])) return fuse(*conv, bias);
    const Node* conv = producer<Depthwise>(bias.inputs[0]);
    if (conv == nullptr) return bias;
    return {FusedDepthwise{conv->op.as<Depthwise>(), bias.op.as<BiasActivate>().activation},
            {conv->inputs[0], conv->inputs[1], bias.inputs[1]},
            bias.outputs,
            {conv->input_types[0], conv->input_types[1], bias.input_types[1]},
            bias.output_types,
            bias.label};
  }

  const FoldedGraph& source_;
  Device& cpu_;
  FoldedGraph fused_;
  std::map<ValueId, const Node*> producers_;
};

}  // namespace

FoldedGraph fuse_for(Device& device, FoldedGraph folded) {
  return device.is_host() ? FusionPass(folded, device).run() : std::move(folded);
}

}  // namespace yoke
