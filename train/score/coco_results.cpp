#include "train/score/coco_results.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/error.h"
#include "engine/io/quoting.h"

namespace yoke {
namespace {

/// The file's name, as a number if it is one.
std::string id_of(const Example& example) {
  if (!example.coco_id.empty()) return example.coco_id;
  const std::string stem = example.image.stem();
  if (stem.empty() || stem.find_first_not_of("0123456789") != std::string::npos) return json_string(stem);
  return stem.substr(std::min(stem.find_first_not_of('0'), stem.size() - 1));
}

double rounded(double value, double steps) {
  return std::round(value * steps) / steps;
}

CocoTruth truth_of(const Label& label, const Example& example, bool is_crowd) {
  const double width = double{label.width} * example.width;
  const double height = double{label.height} * example.height;
  const CocoBox box{double{label.x} * example.width - width / 2,
                    double{label.y} * example.height - height / 2, width, height};
  return {box, label.class_id, width * height, is_crowd};
}

}  // namespace

CocoResults::CocoResults(const Split& examples, int classes)
    : examples_(examples), classes_(classes), places_(examples.size()) {
  const fs::path folder = examples.at(0).image.parent_path().filename();
  is_coco_itself_ = classes == 80 && (folder == "val2017" || folder == "test2017");
  std::vector<std::string> ids(examples.size());
  std::ranges::transform(examples, ids.begin(), id_of);
  std::vector<int> order(examples.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int index) {
    const std::string_view id = ids[index];
    return std::pair(id.starts_with('"') ? 0 : id.size(), id);
  });
  for (const int index : order) {
    const Example& example = examples[index];
    places_[index] = static_cast<int>(images_.size());
    ids_.push_back(ids[index]);
    std::vector<CocoTruth>& truths = images_.emplace_back().truths;
    for (const Label& label : example.labels) truths.push_back(truth_of(label, example, false));
    for (size_t i = 0; i < example.areas.size(); ++i) truths[i].area = example.areas[i];
    for (const Label& crowd : example.crowds) truths.push_back(truth_of(crowd, example, true));
  }
}

void CocoResults::add(int example, std::span<const Detection> detections) {
  std::vector<CocoDetection>& kept = images_[places_[example]].detections;
  kept.reserve(detections.size());
  for (const auto& [box, score, class_id] : detections) {
    kept.push_back({{rounded(box.left, 1e3), rounded(box.top, 1e3), rounded(box.right - box.left, 1e3),
                     rounded(box.bottom - box.top, 1e3)},
                    class_id,
                    rounded(score, 1e5)});
  }
}

int64_t CocoResults::category_of(int class_id) const {
  if (!examples_.category_ids.empty()) return examples_.category_ids.at(class_id);
  if (!is_coco_itself_) return class_id;
  // COCO numbers its 80 classes from 1 to 90.
  int64_t id = class_id + 1;
  for (const int unused : {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}) id += id >= unused ? 1 : 0;
  return id;
}

void CocoResults::save(const fs::path& path) const {
  write_file(path, [&](const Append& append) {
    append("[", {});
    const char* separator = "\n";
    for (size_t image = 0; image < images_.size(); ++image) {
      for (const auto& [box, class_id, score] : images_[image].detections) {
        const int64_t category = category_of(class_id);
        if (category < 0) continue;
        append(
            fmt::format(R"({}{{"image_id": {}, "category_id": {}, "bbox": [{}, {}, {}, {}], "score": {}}})",
                        std::exchange(separator, ",\n"), ids_[image], category, box.left, box.top, box.width,
                        box.height, score),
            {});
      }
    }
    append("\n]\n", {});
  });
}

CocoMetrics CocoResults::score(const ThreadPool& threads) const {
  return coco_metrics(images_, classes_, threads);
}

}  // namespace yoke
