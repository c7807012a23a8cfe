#include "tasks/detect/anchor_fitting.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/activity.h"
#include "engine/io/log.h"
#include "graph/model.h"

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

/// Widths and heights in turn; empty if state dicts hold no anchors.
std::vector<double> anchors_in_pixels(const Model& model, const StateDict& state) {
  const StateEntry* entry = anchor_entry(model);
  if (entry == nullptr) return {};
  std::vector<double> sides = state.at(entry->name).to_doubles();
  for (size_t i = 0; i < sides.size(); ++i) sides[i] *= model.strides()[i / (2 * entry->shape[1])];
  return sides;
}

/// Tells the user if the anchors in `state`, which stay since a head was trained with them, match badly.
void review_kept_anchors(const Model& model, std::span<const BoxSize> sizes, double ratio,
                         const StateDict& state) {
  const StateEntry* entry = anchor_entry(model);
  if (entry == nullptr) return;
  const double matched = AnchorFit(sizes, {anchors_in_pixels(model, state)}, ratio).recall;
  if (matched > good_recall) return;
  say("The anchors match {:.1f}% of the boxes. They stay, since the classes that the head keeps were trained "
      "with them; the hyperparameter `anchors: {}` fits new ones.",
      100 * matched, entry->shape[1]);
}

void fit_anchors(const Model& model, std::span<const BoxSize> sizes, double ratio, uint64_t seed,
                 StateDict& state) {
  const StateEntry* entry = anchor_entry(model);
  if (entry == nullptr) return;
  const std::vector<int>& strides = model.strides();
  const size_t per_level = 2 * entry->shape[1];
  std::vector<double> sides = anchors_in_pixels(model, state);
  const double before = AnchorFit(sizes, {sides}, ratio).recall;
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
  const double after = AnchorFit(sizes, {sides}, ratio).recall;
  if (after <= before && !are_placeholders)
    return say("The anchors match {:.1f}% of the boxes, and no better ones were found.", 100 * before);
  say("New anchors match {:.1f}% of the boxes instead of {:.1f}%: {:.0f}", 100 * after, 100 * before,
      fmt::join(sides, " "));

  const std::string grid = entry->name.substr(0, entry->name.size() - 1) + "_grid";
  if (state.contains(grid)) state[grid] = HostTensor(state[grid].type(), sides);
  for (size_t i = 0; i < sides.size(); ++i) sides[i] /= strides[i / per_level];
  state[entry->name] = HostTensor({DType::f32, entry->shape}, sides);
}

/// Copies the anchors of `source`, and returns whether they are real ones for this model.
bool load_anchors(const StateDict& source, const Model& model, StateDict& state) {
  bool has_anchors = false;
  for (const StateEntry& entry : model.layout().entries()) {
    const auto found = source.find(entry.name);
    if (entry.role != Role::constant || found == source.end() || found->second.shape() != entry.shape)
      continue;
    state[entry.name] = found->second;
    // Placeholders start at zero.
    has_anchors |= entry.name.ends_with(".anchors") && std::ranges::min(found->second.to_doubles()) > 0;
  }
  return has_anchors;
}

/// A head's boxes are multiples of its anchors, so the classes that it keeps need the source's anchors. Only
/// a user who asks for others, by the hyperparameter or by other numbers in --cfg, gets them.
bool wants_source_anchors(const FitRequest& request) {
  if (!request.source || request.hyperparameters.at("anchors") != 0) return false;
  const ModelFile& file = request.model.file();
  const bool names_others = !file.has_placeholder_anchors && request.source->file.anchors != file.anchors;
  return request.source->gives_model || (request.source->kept_classes > 0 && !names_others);
}

}  // namespace

AnchorFit::AnchorFit(std::span<const BoxSize> sizes, const std::vector<std::vector<double>>& anchors,
                     double ratio) {
  const auto is_near = [&](double side, double anchor) {
    return side < ratio * anchor && anchor < ratio * side;
  };
  for (const BoxSize& size : sizes) {
    int matches = 0;
    for (const std::vector<double>& level : anchors) {
      for (size_t i = 0; i + 1 < level.size(); i += 2) {
        matches += is_near(size[0], level[i]) && is_near(size[1], level[i + 1]) ? 1 : 0;
      }
    }
    recall += matches > 0 ? 1 : 0;
    anchors_per_box += matches;
  }
  recall /= static_cast<double>(sizes.size());
  anchors_per_box /= static_cast<double>(sizes.size());
}

void choose_anchors(const FitRequest& request, StateDict& state) {
  const Model& model = request.model;
  const bool inherits = wants_source_anchors(request) && load_anchors(request.source->state, model, state);
  if (!request.box_sizes) return;
  if (request.keeps_priors) {
    require(inherits || !model.file().has_placeholder_anchors,
            "--noautoanchor: only the number of anchors is given, so they must be fitted");
    return;
  }
  const double ratio = request.hyperparameters.at("anchor_t");
  if (inherits && request.source->kept_classes > 0) {
    review_kept_anchors(model, *request.box_sizes, ratio, state);
  } else {
    fit_anchors(model, *request.box_sizes, ratio, request.seed, state);
  }
}

std::map<std::string, double> review_anchors(const Model& model, double ratio, std::span<const BoxSize> sizes,
                                             const StateDict* weights) {
  const ModelFile& file = model.file();
  const std::vector<double> stored = weights ? anchors_in_pixels(model, *weights) : std::vector<double>();
  if (stored.empty() ? file.has_placeholder_anchors : std::ranges::min(stored) == 0) {
    say("The anchors of {} are fitted when training starts.", file.source.name);
    return {};
  }
  const AnchorFit fit(sizes, stored.empty() ? file.anchors : std::vector<std::vector<double>>{stored}, ratio);
  say("The anchors of {} match {:.1f}% of the training boxes, with {:.1f} anchors a box.", file.source.name,
      100 * fit.recall, fit.anchors_per_box);
  return {{"anchor_recall", fit.recall}, {"anchors_per_box", fit.anchors_per_box}};
}

}  // namespace yoke
