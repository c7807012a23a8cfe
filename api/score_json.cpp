#include "api/score_json.h"

#include "data/read/text_lines.h"

namespace yoke {
namespace {

JsonReport class_lists(const Metrics& metrics) {
  JsonReport lists;
  for (const char* key : {"classes", "labels", "precision", "recall", "aps"})
    lists[key] = JsonReport::array();
  for (size_t id = 0; id < metrics.classes.size(); ++id) {
    const Score& score = metrics.classes[id];
    if (score.boxes == 0) continue;
    lists["classes"].push_back(id);
    lists["labels"].push_back(score.boxes);
    lists["precision"].push_back(score.precision);
    lists["recall"].push_back(score.recall);
    lists["aps"].push_back(score.aps);
  }
  return lists;
}

}  // namespace

JsonReport values_json(const MetricValues& values) {
  JsonReport list = JsonReport::array();
  for (const MetricValue& one : values)
    list.push_back({{"name", one.name}, {"group", one.group}, {"value", one.value}});
  return list;
}

JsonReport score_json(const ScoringSummary& summary) {
  const Metrics& metrics = summary.metrics;
  JsonReport groups = JsonReport::object();
  if (!metrics.counts_images) groups["box"] = class_lists(metrics);
  for (const Metrics& other : metrics.others) groups[other.group] = class_lists(other);
  JsonReport confusion = JsonReport::array();
  for (const auto& [classes, count] : summary.confusion)
    confusion.push_back({classes.first, classes.second, count});
  return {{"task", summary.task},
          {"names", summary.names},
          {"images", metrics.images},
          {"fitness", metrics.values.fitness()},
          {"values", values_json(metrics.values)},
          {"groups", groups},
          {"confusion", confusion},
          {"save_dir", path_json(summary.folder)},
          {"seconds", summary.seconds},
          {"network_seconds", summary.network_seconds}};
}

std::string json_line(const JsonReport& json) {
  return json.dump(-1, ' ', false, JsonReport::error_handler_t::replace);
}

JsonReport path_json(const fs::path& path) {
  const std::string& text = path.native();
  if (as_utf8(text) == text) return text;
  return std::vector<uint8_t>(text.begin(), text.end());
}

}  // namespace yoke
