#include "engine/dependencies.h"

#include <algorithm>

#include "engine/portable.h"

namespace yoke {
namespace {

/// Rows of `width` bytes that lie `pitch` bytes apart, between two addresses.
struct Region {
  int64_t begin, end, width, pitch;
  bool is_written;

  bool conflicts_with(const Region& other) const {
    if (!(is_written || other.is_written) || end <= other.begin || other.end <= begin) return false;
    if (pitch != other.pitch) return true;
    // Channel slices of one tensor are interleaved, but have no byte in common.
    const int64_t column = ((other.begin - begin) % pitch + pitch) % pitch;
    return column < width || column + other.width > pitch;
  }
};

Region region_of(const TensorView& view, bool is_written) {
  const auto element = static_cast<int64_t>(size_of(view.type.dtype));
  const auto begin = reinterpret_cast<int64_t>(view.data);
  const int64_t width = view.type.channels() * element;
  const int64_t pitch = view.pitch * element;
  const int64_t bytes = view.type.elements() == 0 ? 0 : (view.type.rows() - 1) * pitch + width;
  return {begin, begin + bytes, width, std::max<int64_t>(pitch, 1), is_written};
}

TensorView channels_of(const TensorView& view, int64_t first, int64_t count) {
  return {static_cast<std::byte*>(view.data) + first * size_of(view.type.dtype),
          view.type.with_channels(count), view.pitch};
}

std::vector<Region> regions_of(const Graph& graph, const Node& node, const Operands& operands) {
  std::vector<Region> regions;
  // Nothing is copied where the planner has put a slice in place.
  const auto add_copy = [&](const TensorView& from, const TensorView& to) {
    if (from.data != to.data) regions.insert(regions.end(), {region_of(from, false), region_of(to, true)});
  };
  const Sharing sharing = node.op.sharing(node.input_types);
  if (sharing.views_from_channel >= 0) {
    const TensorView& slice = operands.outputs[0];
    add_copy(channels_of(operands.inputs[0], sharing.views_from_channel, slice.type.channels()), slice);
  } else if (sharing.gathers_inputs) {
    for (int64_t channel = 0; const TensorView& input : operands.inputs) {
      add_copy(input, channels_of(operands.outputs[0], channel, input.type.channels()));
      channel += input.type.channels();
    }
  } else {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const bool is_state = graph.values()[node.inputs[i]].source == ValueInfo::Source::state;
      regions.push_back(region_of(operands.inputs[i], is_state && node.op.is_effect()));
    }
    for (const TensorView& output : operands.outputs) regions.push_back(region_of(output, true));
  }
  if (const auto bytes = static_cast<int64_t>(operands.workspace_bytes); bytes > 0)
    regions.push_back(region_of({operands.workspace, {DType::u8, {bytes}}, bytes}, true));
  return regions;
}

bool any_conflict(const std::vector<Region>& these, const std::vector<Region>& those) {
  return std::ranges::any_of(these, [&](const Region& one) {
    return std::ranges::any_of(those, [&](const Region& other) { return one.conflicts_with(other); });
  });
}

}  // namespace

std::vector<std::vector<int>> find_dependencies(const Plan& plan, const std::vector<Operands>& operands) {
  const auto count = static_cast<int>(operands.size());
  std::vector<std::vector<Region>> regions;
  std::vector<std::vector<int>> dependencies(count);
  // For each node, a bit for every node that has finished when it starts.
  std::vector<std::vector<uint64_t>> ancestors(count, std::vector<uint64_t>(ceil_div(count, 64)));
  for (int node = 0; node < count; ++node) {
    regions.push_back(regions_of(plan.graph, plan.graph.nodes()[node], operands[node]));
    std::vector<uint64_t>& finished = ancestors[node];
    for (int earlier = node - 1; earlier >= 0; --earlier) {
      const uint64_t bit = uint64_t{1} << earlier % 64;
      if ((finished[earlier / 64] & bit) != 0) continue;
      const bool runs_alone = plan.kernels[node].runs_alone || plan.kernels[earlier].runs_alone;
      if (!runs_alone && !any_conflict(regions[node], regions[earlier])) continue;
      dependencies[node].push_back(earlier);
      std::ranges::transform(finished, ancestors[earlier], finished.begin(), std::bit_or<>());
      finished[earlier / 64] |= bit;
    }
  }
  return dependencies;
}

}  // namespace yoke
