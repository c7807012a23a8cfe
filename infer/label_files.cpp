#include "infer/label_files.h"

namespace yoke {

fs::path label_file_name(const std::string& stem) {
  return "labels/" + stem + ".txt";
}

void save_labels(OutputFolder& folder, const std::string& stem, const ResultFormat& format,
                 const Instances& detections, const LabelFileStyle& style) {
  const std::string text = format.label_text(detections, style);
  // An earlier run's file would pass for this one's.
  if (text.empty()) return folder.remove(label_file_name(stem));
  folder.write(label_file_name(stem), text);
}

}  // namespace yoke
