#include "graph/fusing.h"

#include <algorithm>

#include "ops/activation/op.h"
#include "ops/concat/op.h"
#include "ops/conv/op.h"
#include "ops/upsample/op.h"

namespace yoke {
namespace {

class Fuser {
 public:
  Fuser(const FoldedGraph& folded, Device& cpu)
      : source_(folded), cpu_(cpu), fused_{folded.graph.without_nodes(), folded.state} {}

  FoldedGraph run() {
    for (const Node& node : source_.graph.nodes()) {
      for (const ValueId id : node.outputs) producers_[id] = &node;
      // Folding leaves a convolution with a bias no other reader.
      const Node* conv = node.op.is<BiasActivate>() ? producer<Conv>(node.inputs[0]) : nullptr;
      fused_.graph.append(conv != nullptr ? fuse(*conv, node) : node);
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

  /// For some of the filter's input channels.
  Value packed(ValueId filter, const Slice& channels) {
    const std::string& name = source_.graph.values()[filter].name;
    const LazyTensor& whole = source_.state.at(name);
    return add_state(
        fmt::format("{}.packed.{}", name, channels.first),
        {PackFilter{}.infer(channels.infer({whole.type}))[0], [whole, channels, &cpu = cpu_] {
           Graph graph;
           graph.output("packed", emit(PackFilter{}, {emit(channels, {graph.input("filter", whole.type)})}));
           NamedTensors inputs;
           inputs["filter"] = whole.fetch();
           return std::move(evaluate(std::move(graph), cpu, inputs).at("packed"));
         }});
  }

  /// A pointwise convolution can take the upsampled part of a concat before it is upsampled, at a fraction of
  /// the arithmetic. Returns the other part, its filter and that addend, or nothing.
  Values split_at_upsampling(const Node& conv) {
    const Node* join = producer<Concat>(conv.inputs[0]);
    if (join == nullptr || join->inputs.size() != 2 ||
        !conv.op.as<Conv>().shape(conv.input_types).is_pointwise()) {
      return {};
    }
    const int side = producer<Upsample>(join->inputs[0]) != nullptr ? 0 : 1;
    const Node* upsample = producer<Upsample>(join->inputs[side]);
    if (upsample == nullptr) return {};
    const auto filter = [&](int part) {
      return packed(conv.inputs[1],
                    {part * join->input_types[0].channels(), join->input_types[part].channels()});
    };
    const TensorType type = conv.output_types[0].per_channel();
    const Value zeros =
        add_state(fmt::format("zeros.{}", type.channels()), {type, [type] { return HostTensor(type); }});
    const Value small = emit(FusedConv{}, {value(upsample->inputs[0]), filter(side), zeros});
    return {value(join->inputs[1 - side]), filter(1 - side), emit(upsample->op, {small})};
  }

  Node fuse(const Node& conv, const Node& bias) {
    fused_.graph.set_label(bias.label);
    Values inputs = split_at_upsampling(conv);
    if (inputs.empty())
      inputs = {value(conv.inputs[0]), packed(conv.inputs[1], {0, conv.input_types[1].channels()})};
    inputs.insert(inputs.begin() + 2, value(bias.inputs[1]));
    Node node{FusedConv{conv.op.as<Conv>(), bias.op.as<BiasActivate>().activation},
              {},
              bias.outputs,
              {},
              bias.output_types,
              bias.label};
    for (const Value& input : inputs) {
      node.inputs.push_back(input.id);
      node.input_types.push_back(input.type());
    }
    return node;
  }

  const FoldedGraph& source_;
  Device& cpu_;
  FoldedGraph fused_;
  std::map<ValueId, const Node*> producers_;
};

}  // namespace

FoldedGraph fuse_for(Device& device, FoldedGraph folded) {
  return device.is_host() ? Fuser(folded, device).run() : std::move(folded);
}

}  // namespace yoke
