#include "train/detect/label_files.h"

#include <fstream>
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

void save_labels(const fs::path& path, std::span<const Detection> detections, int width, int height,
                 bool with_scores) {
  if (detections.empty() && !exists(path)) return;
  // Not `write_file`, whose wait for the disk would cost more than the detection.
  std::ofstream file(path);
  for (const auto& [box, score, class_id] : detections) {
    file << fmt::format("{} {:g} {:g} {:g} {:g}", class_id, (box.left + box.right) / 2 / width,
                        (box.top + box.bottom) / 2 / height, (box.right - box.left) / width,
                        (box.bottom - box.top) / height)
         << (with_scores ? fmt::format(" {:g}\n", score) : "\n");
  }
  ensure(file.flush().good(), "cannot write {}", path.string());
}

}  // namespace yoke
