#include "api/sources_check.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "data/joining.h"
#include "engine/io/log.h"

namespace yoke {
namespace {

/// Says what becomes of the classes of one data.yaml, and adds that to `result`.
void report_class_map(const ClassMapping& map, const char* indent, JsonReport& result) {
  const auto report = [&](const char* key, const auto& is_among) {
    std::vector<std::string> names;
    std::vector<int> places;
    result[key] = JsonReport::array();
    for (const ClassMapping::Entry& entry : map.entries) {
      if (entry.own_name.empty() || !is_among(entry)) continue;
      result[key].push_back(entry.own_name);
      places.push_back(static_cast<int>(names.size()));
      names.push_back(entry.target >= 0 ? entry.own_name + " to " + entry.name : entry.own_name);
    }
    if (!names.empty()) say("{}{}: {}", indent, key, some_names(places, names));
  };
  report("renamed", [](const auto& entry) { return entry.target >= 0 && entry.name != entry.own_name; });
  report("ignored", [](const auto& entry) { return entry.target == ClassMapping::ignored; });
  report("dropped", [](const auto& entry) { return entry.target == ClassMapping::dropped; });
}

JsonReport report_part(const DatasetFile& dataset, int index, const Split& training,
                       const Split& validation) {
  const DatasetFile& part = dataset.parts()[index];
  JsonReport result{{"data", part.title()}};
  std::vector<std::string> counts;
  std::vector<int> unlabelled;
  for (const auto& [name, examples] : {std::pair{"train", &training}, {"val", &validation}}) {
    int64_t images = 0;
    size_t boxes = 0;
    for (const Example& example : *examples) {
      if (example.part != index) continue;
      ++images;
      boxes += example.labels.size();
      for (const UnlabelledRegion& region : example.unlabelled) {
        if (region.cause == UnlabelledRegion::Cause::source && unlabelled.empty())
          unlabelled = *region.classes;
      }
    }
    result[fmt::format("{}_images", name)] = images;
    result[fmt::format("{}_boxes", name)] = boxes;
    counts.push_back(fmt::format("{} {} images with {} labels", images, name, boxes));
  }
  say("Source {}: {}", part.title(), fmt::join(counts, ", and "));
  report_class_map(part.class_map(), "  ", result);
  result["unlabelled"] = JsonReport::array();
  for (const int id : unlabelled) result["unlabelled"].push_back(dataset.names()[id]);
  if (!unlabelled.empty())
    say("  unlabelled, so neither learnt from these images nor scored on them: {}",
        some_names(unlabelled, dataset.names()));
  return result;
}

int64_t count_regions(const Split& examples, UnlabelledRegion::Cause cause) {
  int64_t count = 0;
  for (const Example& example : examples)
    count += std::ranges::count(example.unlabelled, cause, &UnlabelledRegion::cause);
  return count;
}

}  // namespace

void report_sources(const DatasetFile& dataset, const Split& training, const Split& validation,
                    JsonReport& result) {
  using enum UnlabelledRegion::Cause;
  if (!dataset.parts().empty() || !dataset.class_map().entries.empty()) say("");
  for (int index = 0; index < std::ssize(dataset.parts()); ++index)
    result["sources"].push_back(report_part(dataset, index, training, validation));
  if (dataset.parts().empty() && !dataset.class_map().entries.empty())
    report_class_map(dataset.class_map(), "Classes ", result);
  for (const auto& [cause, key, words] : {std::tuple{ignored, "ignored", "Ignored objects"},
                                          {crowd, "crowds", "Crowds"},
                                          {difficult, "difficult", "Difficult objects"}}) {
    const int64_t in_training = count_regions(training, cause);
    const int64_t in_validation = count_regions(validation, cause);
    if (in_training + in_validation == 0) continue;
    say("{} are neither object nor background: {} in train, and {} in val.", words, in_training,
        in_validation);
    result[fmt::format("train_{}", key)] = in_training;
    result[fmt::format("val_{}", key)] = in_validation;
  }
}

}  // namespace yoke
