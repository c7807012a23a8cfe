#pragma once

#include "train/validation.h"

namespace yoke {

/// The first line of results.csv, with YOLOv5's columns.
std::string results_header(const Head& head);
/// An epoch that was not validated has those cells empty.
std::string results_row(int epoch, const LossTerms& loss, const std::optional<ValidationResult>& validation,
                        const StepSettings& settings);

}  // namespace yoke
