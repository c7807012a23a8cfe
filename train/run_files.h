// The names of the reports in a run's folder. report/ writes these files, and TrainingFolder must know them
// to move an earlier run aside.
#pragma once

#include <string>
#include <vector>

namespace yoke {

/// How many of a run's first batches are drawn.
constexpr int batches_drawn = 3;

inline std::string batch_picture_name(int64_t index) {
  return "train_batch" + std::to_string(index) + ".jpg";
}

/// What the report on one evaluation writes, in `val` and at the end of training.
inline std::vector<std::string> evaluation_report_files(bool draws) {
  if (!draws) return {"per_class.csv"};
  return {"per_class.csv", "report.html",  "predictions.jpg", "val_labels.jpg", "confusion_matrix.png",
          "PR_curve.png",  "F1_curve.png", "P_curve.png",     "R_curve.png"};
}

/// All that a run or a search may write, apart from weights and TensorBoard's files.
inline std::vector<std::string> training_files() {
  std::vector<std::string> names = evaluation_report_files(true);
  names.insert(names.end(), {"opt.yaml", "hyp.yaml", "results.csv", "results.png", "labels.png", "search.txt",
                             "evolve.csv", "evolve.png", "hyp_evolve.yaml"});
  for (int batch = 0; batch < batches_drawn; ++batch) names.push_back(batch_picture_name(batch));
  return names;
}

}  // namespace yoke
