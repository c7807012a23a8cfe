#pragma once

#include "train/validation.h"

namespace yoke {

/// The first line of results.csv, with YOLOv5's columns.
/// An anchor-free model has dfl_loss in place of obj_loss.
std::string results_header(bool is_anchor_free);
/// An epoch that was not validated has those cells empty.
std::string results_row(int epoch, const LossParts& loss, const std::optional<ValidationResult>& validation,
                        const StepSettings& settings);

}  // namespace yoke
