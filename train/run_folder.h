#pragma once

#include <string>

#include "train/validation.h"

namespace yoke {

/// Where a run's results go.
struct RunLocation {
  fs::path project;
  std::string name = "exp";
  bool reuse = false;

  /// Makes project/name or, if that is taken and may not be reused, name2, name3, ...
  fs::path create() const;
};

/// The first line of results.csv, with YOLOv5's columns.
/// An anchor-free model has dfl_loss in place of obj_loss.
std::string results_header(bool is_anchor_free);
/// An epoch that was not validated has those cells empty.
std::string results_row(int epoch, const LossParts& loss, const std::optional<ValidationResult>& validation,
                        const StepSettings& settings);

}  // namespace yoke
