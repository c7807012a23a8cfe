#include "data/dataset.h"

#include <algorithm>
#include <numeric>

namespace yoke {

UnlabelledRegion Example::region_of(size_t label, UnlabelledRegion::Cause cause, LabelKind wanted) const {
  if (wanted == LabelKind::rotated_box && !polygons.empty() && !polygons[label].empty())
    return {cause, polygons[label]};
  return UnlabelledRegion::of_label(cause, labels[label]);
}

void Example::keep_labels(const std::vector<bool>& is_kept) {
  const auto filter = [&](auto& list) {
    std::remove_reference_t<decltype(list)> kept;
    for (size_t i = 0; i < list.size(); ++i) {
      if (is_kept[i]) kept.push_back(std::move(list[i]));
    }
    list = std::move(kept);
  };
  filter(labels);
  filter(polygons);
  filter(keypoints);
  filter(is_difficult);
}

Instances labels_of(const Example& example) {
  Instances objects = Instances::of(example.labels);
  objects.polygons = example.polygons;
  objects.keypoints = example.keypoints;
  objects.difficult = example.is_difficult;
  objects.unlabelled = example.unlabelled;
  return objects;
}

Instances ground_truth_of(const Example& example) {
  Instances objects = labels_of(example);
  objects.transform([&](double x, double y) { return Position{x * example.width, y * example.height}; });
  // Boxes are scaled in float, as predictions are, so that their corners round alike.
  const auto width = static_cast<float>(example.width);
  const auto height = static_cast<float>(example.height);
  for (size_t i = 0; i < objects.size(); ++i) {
    const Label& label = example.labels[i];
    objects.boxes[i] =
        FloatBox::around(label.x * width, label.y * height, label.width * width, label.height * height)
            .as<double>();
  }
  return objects;
}

bool has_polygons(const Split& examples) {
  return std::ranges::any_of(examples, [](const Example& example) { return !example.polygons.empty(); });
}

bool has_unlabelled(const Split& examples) {
  return std::ranges::any_of(examples, [](const Example& example) { return !example.unlabelled.empty(); });
}

int64_t count_boxes(const Split& examples) {
  return most_boxes(examples, static_cast<int>(examples.size()));
}

int64_t most_boxes(const Split& examples, int images) {
  std::vector<int64_t> counts;
  counts.reserve(examples.size());
  for (const Example& example : examples) counts.push_back(std::ssize(example.labels));
  const auto end = counts.begin() + std::min<ptrdiff_t>(images, std::ssize(counts));
  std::ranges::nth_element(counts, end, std::greater<>());
  return std::accumulate(counts.begin(), end, int64_t{0});
}

}  // namespace yoke
