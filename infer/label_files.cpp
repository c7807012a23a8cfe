#include "infer/label_files.h"

#include <map>
#include <set>

#include "engine/error.h"

namespace yoke {

std::vector<std::string> made_distinct(std::vector<std::string> stems) {
  std::set<std::string> taken(stems.begin(), stems.end());
  std::map<std::string, int> uses;
  for (std::string& stem : stems) {
    int& number = uses[stem];
    if (number++ == 0) continue;
    while (!taken.insert(fmt::format("{}-{}", stem, number)).second) ++number;
    stem += fmt::format("-{}", number);
  }
  return stems;
}

fs::path label_file_name(const std::string& stem) {
  return "labels/" + stem + ".txt";
}

void save_labels(OutputFolder& folder, const std::string& stem, std::span<const Detection> detections,
                 int width, int height, bool with_scores) {
  // An earlier run's file would pass for this one's.
  if (detections.empty()) return folder.remove(label_file_name(stem));
  std::string text;
  for (const auto& [box, score, class_id] : detections) {
    text += fmt::format("{} {:g} {:g} {:g} {:g}", class_id, (box.left + box.right) / 2 / width,
                        (box.top + box.bottom) / 2 / height, (box.right - box.left) / width,
                        (box.bottom - box.top) / height);
    text += with_scores ? fmt::format(" {:g}\n", score) : "\n";
  }
  folder.write(label_file_name(stem), text);
}

}  // namespace yoke
