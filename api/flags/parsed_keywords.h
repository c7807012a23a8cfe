// What the command would make of Ultralytics' keywords, for callers that then do the work themselves.
#pragma once

#include "api/flags/detect_flags.h"
#include "api/flags/export_flags.h"
#include "api/flags/val_flags.h"
#include "api/keywords/named_model.h"

namespace yoke {

// The keywords must name the mode. `named` is the model that they name, which is not read again.

DetectFlags detect_flags_of(const Keywords& keywords, const NamedModel& named);
ValFlags val_flags_of(const Keywords& keywords, const NamedModel& named);
ExportFlags export_flags_of(const Keywords& keywords, const NamedModel& named);

struct ParsedTraining {
  /// The arguments of the command, starting with "train".
  std::vector<std::string> words;
  TrainConfig config;
};

ParsedTraining training_of(const Keywords& keywords);
/// Of such words.
TrainConfig train_config_of(const std::vector<std::string>& words);

}  // namespace yoke
