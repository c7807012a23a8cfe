#include "report/score_tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "report/csv_cell.h"
#include "tasks/detect/review.h"

namespace yoke {
namespace {

/// How often each name occurs, as in "car (2); bus (1)".
std::string counted_names(const std::map<std::string, int>& counts) {
  std::string text;
  for (const auto& [name, count] : counts)
    text += fmt::format("{}{} ({})", text.empty() ? "" : "; ", name, count);
  return text.empty() ? "" : csv_cell(text);
}

/// The cells after the image's path. Difficult objects, and the detections of them, are in no count.
std::string error_cells(const Pairing& pairing, const Instances& detections, const Instances& ground_truth,
                        const std::vector<std::string>& names) {
  std::map<std::string, int> missed;
  std::map<std::string, int> false_ones;
  std::map<std::string, int> confused;
  int correct = 0;
  for (const int object : pairing.missed) ++missed[names[ground_truth.classes[object]]];
  for (size_t i = 0; i < detections.size(); ++i) {
    if (pairing.is_excused[i]) continue;
    const int object = pairing.partners[i];
    const std::string& name = names[detections.classes[i]];
    if (object < 0) {
      ++false_ones[name];
    } else if (ground_truth.classes[object] != detections.classes[i]) {
      ++confused[fmt::format("{} as {}", names[ground_truth.classes[object]], name)];
    } else if (!ground_truth.is_difficult(object)) {
      ++correct;
    }
  }
  const int found = correct + pairing.wrong_classes;
  return fmt::format("{},{},{},{},{},{},{},{},{},{}", pairing.mistakes(), found + pairing.missed.size(),
                     found + pairing.false_detections, correct, pairing.missed.size(),
                     pairing.false_detections, pairing.wrong_classes, counted_names(missed),
                     counted_names(false_ones), counted_names(confused));
}

}  // namespace

std::string shown_path(const fs::path& image, const fs::path& working_folder) {
  const fs::path relative = image.lexically_relative(working_folder);
  return relative.empty() || *relative.begin() == ".." ? image : relative;
}

void write_threshold_table(OutputFolder& folder, const Metrics& metrics,
                           const std::vector<std::string>& names) {
  // Otherwise an earlier table in the same folder would pass for this one's.
  if (metrics.overall.best_f1 == 0) return folder.remove("thresholds.csv");
  std::string csv = "class,name,best_confidence,best_f1\n";
  const auto add_row = [&](const std::string& id, const std::string& name, const Score& score) {
    if (score.best_f1 > 0)
      csv += fmt::format("{},{},{:.3f},{:.5g}\n", id, name, score.best_confidence, score.best_f1);
  };
  add_row("all", "", metrics.overall);
  for (size_t id = 0; id < names.size(); ++id)
    add_row(std::to_string(id), csv_cell(names[id]), metrics.classes[id]);
  folder.write("thresholds.csv", csv);
}

void write_error_table(OutputFolder& folder, const ResultFormat& format, const Split& examples,
                       const EvalResult& result, const std::vector<std::string>& names) {
  if (count_boxes(examples) == 0) return folder.remove("errors.csv");
  const fs::path here = fs::current_path();
  std::vector<std::pair<int, std::string>> rows;
  for (int index = 0; index < std::ssize(examples); ++index) {
    if (std::ranges::binary_search(result.lost, index)) continue;
    const Instances ground_truth = ground_truth_of(examples[index]);
    const Pairing pairing(format, result.confident[index], ground_truth);
    rows.emplace_back(-pairing.mistakes(),
                      fmt::format("{},{}\n", csv_cell(shown_path(examples[index].image, here)),
                                  error_cells(pairing, result.confident[index], ground_truth, names)));
  }
  std::ranges::sort(rows);
  std::string csv =
      "image,mistakes,objects,detections,correct,missed,false,wrong_class,missed_names,false_names,"
      "confusions\n";
  for (const auto& [rank, row] : rows) csv += row;
  folder.write("errors.csv", csv);
}

}  // namespace yoke
