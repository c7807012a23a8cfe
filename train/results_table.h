// The text of results.csv. It is part of a run's progress, so that a resumed run can write the whole file.
#pragma once

#include "train/validation.h"

namespace yoke {

/// The first line. The columns are YOLOv5's, with the head's own loss terms and the task's own scores.
std::string results_header(const Model& model);
/// `epoch` counts from 0. Without `validation`, its cells are empty.
std::string results_row(const Model& model, int epoch, const LossTerms& loss,
                        const ValidationResult* validation, const StepSettings& settings);

/// Such as "train/box_loss". `split` is "train" or "val".
std::string loss_column(std::string_view split, const LossTerm& term);

}  // namespace yoke
