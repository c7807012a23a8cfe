#include "engine/storage.h"

#include <algorithm>

namespace yoke {
namespace {

/// Groups of values that lie in one buffer. Every value starts as the root of a group of its own.
class BufferGroups {
 public:
  struct Member {
    int first = -1, last = -1;  // the steps that write it and last read it
    bool in_arena = false;
    bool must_be_packed = false;
    ValueId root = 0;
    int64_t channel = 0, channels = 0;
  };

  BufferGroups(const Graph& graph, const std::vector<Kernel>& kernels) : graph_(graph) {
    for (const ValueInfo& info : graph.values()) {
      const auto id = static_cast<ValueId>(values_.size());
      const bool is_input = info.source == ValueInfo::Source::input;
      values_.push_back({.in_arena = is_input, .must_be_packed = is_input, .root = id});
      values_.back().channels = info.type.channels();
      members_.push_back({id});
    }
    int step = 0;
    for (const Node& node : graph.nodes()) {
      for (const ValueId id : node.outputs) {
        values_[id].first = step;
        values_[id].in_arena = true;
      }
      int position = 0;
      for (const auto* operands : {&node.inputs, &node.outputs}) {
        for (const ValueId id : *operands) {
          values_[id].last = step;
          values_[id].must_be_packed |=
              !kernels[step].accepts_slices || kernels[step].packed_operand == position;
          ++position;
        }
      }
      ++step;
    }
    for (const auto& [name, id] : graph.outputs()) {
      values_[id].last = step;
      values_[id].must_be_packed = true;
    }
  }

  const Member& operator[](ValueId id) const { return values_[id]; }
  const std::vector<ValueId>& members(ValueId root) const { return members_[root]; }

  /// Moves the group rooted at `guest` into `host`, from `channel` on, if every member can lie there.
  bool place(ValueId guest, ValueId host, int64_t channel) {
    const ValueId root = values_[host].root;
    if (!values_[guest].in_arena || !values_[host].in_arena) return false;
    if (values_[guest].root != guest || root == guest) return false;
    const auto becomes_refused_slice = [&](ValueId id) {
      return values_[id].must_be_packed && values_[id].channels != values_[root].channels;
    };
    if (std::ranges::any_of(members_[guest], becomes_refused_slice)) return false;
    for (const ValueId id : std::exchange(members_[guest], {})) {
      values_[id].root = root;
      values_[id].channel += values_[host].channel + channel;
      members_[root].push_back(id);
    }
    return true;
  }

  /// Puts `output` where `input` is; or, if a concat has given it a place already, moves `input` there.
  bool merge(ValueId input, ValueId output) {
    const ValueId root = values_[input].root;
    return place(output, input, 0) ||
           (values_[root].channels == values_[input].channels && place(root, output, 0));
  }

  /// Whether the node at `step` is the last to need the memory of `input`, through any value that lies there.
  bool dies_at(ValueId input, int step) const {
    const Member& victim = values_[input];
    const std::vector<ValueId>& read = graph_.nodes()[step].inputs;
    return std::ranges::none_of(members_[victim.root], [&](ValueId id) {
      const Member& other = values_[id];
      const bool overlaps =
          other.channel < victim.channel + victim.channels && victim.channel < other.channel + other.channels;
      const bool is_read_later = other.last > step;
      const bool is_another_operand = std::ranges::count(read, id) > (id == input ? 1 : 0);
      return overlaps && (is_read_later || is_another_operand);
    });
  }

 private:
  const Graph& graph_;
  std::vector<Member> values_;
  std::vector<std::vector<ValueId>> members_;
};

void share_channels(const Node& node, const Sharing& sharing, BufferGroups& groups) {
  if (sharing.views_from_channel >= 0) {
    groups.place(node.outputs[0], node.inputs[0], sharing.views_from_channel);
  }
  if (sharing.gathers_inputs) {
    int64_t channel = 0;
    for (const ValueId input : node.inputs) {
      groups.place(input, node.outputs[0], channel);
      channel += groups[input].channels;
    }
  }
}

void share_memory(const Graph& graph, BufferGroups& groups) {
  std::vector<Sharing> offers;
  for (const Node& node : graph.nodes()) {
    offers.push_back(node.op.sharing(node.input_types));
    share_channels(node, offers.back(), groups);
  }
  // Overwriting comes second, because whether it is safe depends on all the values that share the memory.
  for (int step = 0; step < std::ssize(offers); ++step) {
    const Node& node = graph.nodes()[step];
    for (const int input : offers[step].overwrites) {
      if (input >= std::ssize(node.inputs) || node.input_types[input] != node.output_types[0]) continue;
      if (groups.dies_at(node.inputs[input], step) && groups.merge(node.inputs[input], node.outputs[0]))
        break;
    }
  }
}

}  // namespace

Storage assign_storage(const Graph& graph, const std::vector<Kernel>& kernels, bool shares_memory) {
  BufferGroups groups(graph, kernels);
  if (shares_memory) share_memory(graph, groups);

  Storage storage;
  storage.values.resize(graph.values().size());
  const auto add_buffer = [&](const Buffer& buffer) {
    storage.buffers.push_back(buffer);
    return static_cast<int>(storage.buffers.size()) - 1;
  };
  for (ValueId root = 0; root < std::ssize(graph.values()); ++root) {
    if (!groups[root].in_arena || groups[root].root != root) continue;
    const int index = add_buffer(
        {.bytes = graph.values()[root].type.bytes(), .first = groups[root].first, .last = groups[root].last});
    Buffer& buffer = storage.buffers.back();
    for (const ValueId id : groups.members(root)) {
      buffer.first = std::min(buffer.first, groups[id].first);
      buffer.last = std::max(buffer.last, groups[id].last);
      storage.values[id] = {.buffer = index, .channel = groups[id].channel, .pitch = groups[root].channels};
    }
  }
  int slabs = -1;
  for (int step = 0; step < std::ssize(kernels); ++step) {
    const size_t bytes = kernels[step].workspace_bytes;
    if (!kernels[step].workspace_is_slabs) {
      storage.workspaces.push_back(bytes > 0 ? add_buffer({.bytes = bytes, .first = step, .last = step})
                                             : -1);
      continue;
    }
    if (slabs < 0) slabs = add_buffer({.first = step, .last = step});
    storage.buffers[slabs].bytes = std::max(storage.buffers[slabs].bytes, bytes);
    storage.buffers[slabs].last = step;
    storage.workspaces.push_back(slabs);
  }
  return storage;
}

}  // namespace yoke
