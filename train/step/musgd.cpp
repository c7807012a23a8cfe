#include "train/step/musgd.h"

#include <algorithm>
#include <cmath>

namespace yoke {
namespace {

/// Muon's share of the learning rate. SGD has all of it.
constexpr double muon_share = 0.2;

double rate_factor(const StateEntry& entry, const std::string& head_prefix) {
  constexpr std::array class_branches{"cv3.", "one2one_cv3.", "proto.semseg."};
  const auto holds_it = [&](const char* branch) { return entry.name.starts_with(head_prefix + branch); };
  return std::ranges::any_of(class_branches, holds_it) ? 3 : 1;
}

}  // namespace

std::vector<MuonMatrix> muon_matrices(const StateLayout& layout, const std::string& head_prefix) {
  std::vector<MuonMatrix> matrices;
  for (size_t index = 0; index < layout.entries().size(); ++index) {
    const StateEntry& entry = layout.entries()[index];
    const Shape& shape = entry.shape;
    if (entry.role != Role::weight || (shape.size() != 2 && shape.size() != 4)) continue;
    // The order of the columns does not matter, and nor do the zeros that pad a filter's channels.
    const Shape& held = entry.is_filter() ? entry.device_shape : shape;
    // This is above 1 only for a tall linear layer or kernel.
    const double aspect = static_cast<double>(shape[shape.size() - 2]) / static_cast<double>(shape.back());
    matrices.push_back(
        {.first = layout.first_row(index) * StateLayout::row_width,
         .rows = static_cast<int>(shape[0]),
         .columns = static_cast<int>(elements_of(held) / held[0]),
         .gain = muon_share * rate_factor(entry, head_prefix) * std::sqrt(std::max(1.0, aspect))});
  }
  return matrices;
}

std::vector<double> rate_boosts(const StateLayout& layout, const std::string& head_prefix) {
  std::vector<double> boosts(layout.rows_through(Role::bias));
  for (size_t index = 0; index < layout.entries().size(); ++index) {
    const StateEntry& entry = layout.entries()[index];
    if (!entry.is_trained()) continue;
    std::fill_n(boosts.begin() + layout.first_row(index),
                ceil_div(elements_of(entry.device_shape), StateLayout::row_width),
                rate_factor(entry, head_prefix) - 1);
  }
  return boosts;
}

}  // namespace yoke
