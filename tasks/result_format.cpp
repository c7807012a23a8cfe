#include "tasks/result_format.h"

#include <fmt/ranges.h>

#include <map>

namespace yoke {

ObjectGeometry ResultFormat::geometry(const Instances& objects, size_t index) const {
  ObjectGeometry geometry{objects.boxes[index]};
  if (!objects.keypoints.empty()) geometry.keypoints = objects.keypoints[index];
  return geometry;
}

double ResultFormat::overlap(const Instances& predictions, size_t predicted, const Instances& labels,
                             size_t labelled) const {
  return iou(predictions.boxes[predicted], labels.boxes[labelled]);
}

std::vector<double> ResultFormat::label_values(const Instances& objects, size_t index,
                                               ImageSides image) const {
  const FloatBox box = objects.boxes[index].as<float>();
  const auto width = static_cast<float>(image.width);
  const auto height = static_cast<float>(image.height);
  return {box.centre_x() / width, box.centre_y() / height, box.width() / width, box.height() / height};
}

std::string ResultFormat::label_text(const Instances& objects, const LabelFileStyle& style) const {
  std::string text;
  for (size_t i = 0; i < objects.size(); ++i) {
    std::vector<double> values = label_values(objects, i, style.image);
    if (values.empty()) continue;
    if (style.with_scores) values.push_back(objects.scores[i]);
    fmt::format_to(std::back_inserter(text), "{} {:g}", objects.classes[i], fmt::join(values, " "));
    text += objects.ids.empty() ? "\n" : fmt::format(" {}\n", objects.ids[i]);
  }
  return text;
}

std::string ResultFormat::summary(const Instances& objects, std::span<const std::string> names) const {
  std::map<int, int> counts;
  for (const int id : objects.classes) ++counts[id];
  std::string text;
  for (const auto& [id, count] : counts)
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", count, names[id]);
  return text.empty() ? "nothing" : text;
}

}  // namespace yoke
