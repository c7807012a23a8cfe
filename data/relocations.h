#pragma once

#include "data/dataset_file.h"
#include "data/read/folders.h"

namespace yoke {

/// Says which folders a split's images were taken from instead. Refuses if that mixes the training images
/// with those of another split, since a missing image has then been taken for another of the same name.
void check_relocations(const DatasetFile& dataset, const std::string& split,
                       const std::vector<Relocation>& relocations, const ThreadPool& threads);

}  // namespace yoke
