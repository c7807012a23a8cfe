#include "infer/label_files.h"

#include "engine/error.h"

namespace yoke {

fs::path label_file_name(const std::string& stem) {
  return "labels/" + stem + ".txt";
}

void save_labels(OutputFolder& folder, const std::string& stem, const Instances& detections, int width,
                 int height, bool with_scores) {
  // An earlier run's file would pass for this one's.
  if (detections.empty()) return folder.remove(label_file_name(stem));
  std::string text;
  for (size_t i = 0; i < detections.size(); ++i) {
    const FloatBox box = detections.boxes[i].as<float>();
    text += fmt::format("{} {:g} {:g} {:g} {:g}", detections.classes[i], box.centre_x() / width,
                        box.centre_y() / height, box.width() / width, box.height() / height);
    text += with_scores ? fmt::format(" {:g}\n", detections.scores[i]) : "\n";
  }
  folder.write(label_file_name(stem), text);
}

}  // namespace yoke
