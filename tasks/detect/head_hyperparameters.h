// The hyperparameters of the built-in detection heads. Each head takes all of the keys, although it uses only
// some, so that one hyperparameter file can serve several families.
#pragma once

#include "graph/families/dialect.h"
#include "graph/head.h"

namespace yoke {

/// With the defaults of the family's hyperparameter file. --evolve searches the keys in `evolution`.
std::vector<HeadHyperparameter> detection_hyperparameters(
    const Dialect& dialect, const std::map<std::string, HeadHyperparameter::Range>& evolution);

}  // namespace yoke
