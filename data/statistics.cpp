#include "data/statistics.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace yoke {

std::vector<ClassCount> count_classes(const Split& examples, int classes) {
  std::vector<ClassCount> counts(classes);
  std::vector<const Example*> last_seen(classes);
  for (const Example& example : examples) {
    for (const Label& label : example.labels) {
      ++counts[label.class_id].boxes;
      if (last_seen[label.class_id] != &example) ++counts[label.class_id].images;
      last_seen[label.class_id] = &example;
    }
  }
  return counts;
}

std::vector<BoxSize> box_sizes(const Split& examples, int side) {
  std::vector<BoxSize> sizes;
  for (const Example& example : examples) {
    const float scale = static_cast<float>(side) / std::max(example.width, example.height);
    for (const Label& label : example.labels) {
      sizes.push_back({label.width * example.width * scale, label.height * example.height * scale});
    }
  }
  return sizes;
}

std::array<float, size_percentiles.size()> size_spread(std::span<const BoxSize> sizes) {
  std::vector<float> areas;
  areas.reserve(sizes.size());
  for (const BoxSize& size : sizes) areas.push_back(size[0] * size[1]);
  std::array<float, size_percentiles.size()> spread{};
  for (size_t i = 0; i < spread.size() && !areas.empty(); ++i) {
    const auto nth = areas.begin() + std::ssize(areas) * size_percentiles.at(i) / 100;
    std::ranges::nth_element(areas, nth);
    spread.at(i) = std::sqrt(*nth);
  }
  return spread;
}

std::vector<std::string> find_leaks(const Split& training, const Split& validation) {
  std::unordered_map<uint64_t, const Example*> trained;
  for (const Example& example : training) trained.emplace(example.fingerprint, &example);
  std::vector<std::string> warnings;
  for (const Example& example : validation) {
    const auto found = trained.find(example.fingerprint);
    if (found == trained.end()) continue;
    const fs::path& twin = found->second->image;
    warnings.push_back(fmt::format("{}{}: it is in both train and val, which flatters the scores",
                                   example.image.string(),
                                   twin == example.image ? "" : ": a copy of " + twin.string()));
  }
  return warnings;
}

}  // namespace yoke
