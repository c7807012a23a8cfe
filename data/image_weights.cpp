#include "data/image_weights.h"

#include <algorithm>
#include <map>

#include "engine/random.h"

namespace yoke {

std::vector<int> draw_by_image_weights(const Split& examples, std::span<const double> class_aps,
                                       uint64_t seed, int epoch) {
  std::map<int, double> counts;
  for (const Example& example : examples) {
    for (const Label& label : example.labels) counts[label.class_id] += 1;
  }
  std::vector<double> ends;
  double total = 0;
  for (const Example& example : examples) {
    for (const Label& label : example.labels) {
      const double missed = class_aps.empty() ? 1 : 1 - class_aps[label.class_id];
      // The floor keeps a draw possible when every class is perfect.
      total += std::max(missed * missed, 1e-12) / counts[label.class_id];
    }
    ends.push_back(total);
  }
  Random random(seed, "image weights", epoch);
  std::vector<int> draws(examples.size());
  for (int& draw : draws) {
    draw = static_cast<int>(std::upper_bound(ends.begin(), ends.end() - 1, random.uniform(0, total)) -
                            ends.begin());
  }
  return draws;
}

}  // namespace yoke
