#include "tasks/detect/anchor_fitting.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "data/statistics.h"
#include "engine/activity.h"
#include "engine/io/console.h"

namespace yoke {
namespace {

constexpr double good_recall = 0.98;
/// Enough to place a few anchors, however large the dataset.
constexpr size_t most_boxes_fitted = 10000;
constexpr float smallest_side = 2;

using Sizes = std::vector<BoxSize>;

/// Of the worse side, from 0 to 1.
float likeness(const BoxSize& a, const BoxSize& b) {
  return std::min(std::min(a[0], b[0]) / std::max(a[0], b[0]), std::min(a[1], b[1]) / std::max(a[1], b[1]));
}

/// The mean likeness of each box to its best anchor, where that is a match.
double fitness(const Sizes& boxes, const Sizes& anchors, double ratio) {
  double total = 0;
  for (const auto& box : boxes) {
    float best = 0;
    for (const auto& anchor : anchors) best = std::max(best, likeness(box, anchor));
    total += best * ratio > 1 ? best : 0;
  }
  return total;
}

void sort_by_area(Sizes& sizes) {
  std::ranges::stable_sort(sizes, {}, [](const auto& size) { return size[0] * size[1]; });
}

/// K-means by likeness, from evenly spread areas, with geometric means as centres.
Sizes cluster(Sizes boxes, size_t count) {
  sort_by_area(boxes);
  Sizes anchors;
  for (size_t i = 0; i < count; ++i) anchors.push_back(boxes[(2 * i + 1) * boxes.size() / (2 * count)]);
  for (int round = 0; round < 30; ++round) {
    std::vector<std::array<double, 3>> sums(count);
    for (const auto& box : boxes) {
      const auto nearest =
          std::ranges::max_element(anchors, {}, [&](const auto& anchor) { return likeness(box, anchor); });
      auto& sum = sums[nearest - anchors.begin()];
      sum = {sum[0] + std::log(box[0]), sum[1] + std::log(box[1]), sum[2] + 1};
    }
    for (size_t i = 0; i < count; ++i) {
      for (size_t side = 0; side < 2 && sums[i][2] > 0; ++side)
        anchors[i][side] = static_cast<float>(std::exp(sums[i][side] / sums[i][2]));
    }
  }
  return anchors;
}

Sizes find_anchors(const Sizes& boxes, size_t count, double ratio, Random& random) {
  Sizes best = cluster(boxes, count);
  double best_fitness = fitness(boxes, best, ratio);
  for (int trial = 0; trial < 1000; ++trial) {
    Sizes anchors = best;
    const double spread = random.uniform(0, 0.2);
    for (float& side : anchors[random.below(static_cast<int>(count))]) {
      side = std::max(smallest_side, side * static_cast<float>(std::exp(spread * random.normal())));
    }
    if (const double value = fitness(boxes, anchors, ratio); value > best_fitness) {
      best = std::move(anchors);
      best_fitness = value;
    }
    note_activity();
  }
  sort_by_area(best);
  return best;
}

/// Null if state dicts hold no anchors.
const StateEntry* anchor_entry(const Model& model) {
  const auto& entries = model.layout().entries();
  const auto entry = std::ranges::find_if(
      entries, [](const StateEntry& e) { return e.is_stored && e.name.ends_with(".anchors"); });
  return entry == entries.end() ? nullptr : &*entry;
}

}  // namespace

std::vector<double> anchors_in_pixels(const Model& model, const StateDict& state) {
  const StateEntry* entry = anchor_entry(model);
  if (entry == nullptr) return {};
  std::vector<double> sides = state.at(entry->name).to_doubles();
  for (size_t i = 0; i < sides.size(); ++i) sides[i] *= model.strides()[i / (2 * entry->shape[1])];
  return sides;
}

void review_kept_anchors(const Model& model, const Split& examples, int image_size, double ratio,
                         const StateDict& state) {
  const StateEntry* entry = anchor_entry(model);
  if (entry == nullptr) return;
  const double matched =
      AnchorFit(box_sizes(examples, image_size), {anchors_in_pixels(model, state)}, ratio).matched_share;
  if (matched > good_recall) return;
  say("The anchors match {:.1f}% of the boxes. They stay, since the classes that the head keeps were trained "
      "with them; the hyperparameter `anchors: {}` fits new ones.",
      100 * matched, entry->shape[1]);
}

void fit_anchors(const Model& model, const Split& examples, int image_size, double ratio, uint64_t seed,
                 StateDict& state) {
  const StateEntry* entry = anchor_entry(model);
  if (entry == nullptr) return;
  const std::vector<int>& strides = model.strides();
  const size_t per_level = 2 * entry->shape[1];
  std::vector<double> sides = anchors_in_pixels(model, state);
  const std::vector<BoxSize> sizes = box_sizes(examples, image_size);
  const double before = AnchorFit(sizes, {sides}, ratio).matched_share;
  const bool are_placeholders = std::ranges::min(sides) == 0;
  if (before > good_recall && !are_placeholders) return;

  Random random(seed, "anchors");
  std::vector<int> chosen = random.permutation(static_cast<int>(sizes.size()));
  chosen.resize(std::min(chosen.size(), most_boxes_fitted));
  Sizes boxes;
  for (const int index : chosen) {
    const auto [width, height] = sizes[index];
    boxes.push_back({std::max(static_cast<float>(width), smallest_side),
                     std::max(static_cast<float>(height), smallest_side)});
  }
  const Sizes anchors = find_anchors(boxes, sides.size() / 2, ratio, random);
  // The smallest go to the finest level.
  for (size_t i = 0; i < sides.size(); ++i) {
    const size_t level = i / per_level;
    const auto finer =
        std::ranges::count_if(strides, [&](int stride) { return stride < strides[level]; }) +
        std::count(strides.begin(), strides.begin() + static_cast<ptrdiff_t>(level), strides[level]);
    sides[i] = anchors[(finer * per_level + i % per_level) / 2][i % 2];
  }
  const double after = AnchorFit(sizes, {sides}, ratio).matched_share;
  if (after <= before && !are_placeholders)
    return say("The anchors match {:.1f}% of the boxes, and no better ones were found.", 100 * before);
  say("New anchors match {:.1f}% of the boxes instead of {:.1f}%: {:.0f}", 100 * after, 100 * before,
      fmt::join(sides, " "));

  const std::string grid = entry->name.substr(0, entry->name.size() - 1) + "_grid";
  if (state.contains(grid)) state[grid] = HostTensor(state[grid].type(), sides);
  for (size_t i = 0; i < sides.size(); ++i) sides[i] /= strides[i / per_level];
  state[entry->name] = HostTensor({DType::f32, entry->shape}, sides);
}

}  // namespace yoke
