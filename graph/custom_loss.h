// A loss that a program adds to a built-in head, as Python's `yoke.research.loss` does.
//
//   add_custom_loss("Sparse", {.terms = {{"sparse"}}, .build = [](const CustomLoss::Inputs& inputs) {
//     return Values{mean(sigmoid(upcast(inputs.maps.outputs[0])))};
//   }});
//
// A model file chooses it with `custom_loss: Sparse`. Only training needs it, so the weights predict and
// export in a program that lacks it.
#pragma once

#include "graph/modules.h"

namespace yoke {

struct CustomLoss {
  /// One branch of the head, on one batch.
  struct Inputs {
    const Forward& forward;
    const HeadMaps& maps;
    const Targets& targets;
    const LossSettings& settings;
    /// What the head's own assigner decided for this branch; see `Loss::assignment`.
    std::map<std::string, Value> assignment;
  };

  std::vector<LossTerm> terms;
  /// One number for each term, as `Loss::of` takes them. A head with two branches calls it for each, and
  /// mixes the results as it does its own.
  std::function<Values(const Inputs&)> build;
  std::vector<HeadHyperparameter> hyperparameters = {};
  /// Whether its terms take the place of the head's own. Otherwise they follow those.
  bool replaces = false;
};

/// Replaces an earlier one of that name, in the model files that are read from now on. Any thread may call
/// it.
void add_custom_loss(const std::string& name, CustomLoss loss);

/// The hyperparameters of every loss and head that the program has added.
std::vector<std::string> added_hyperparameter_names();

/// Gives `model.head` the loss that the key `custom_loss` names. If no such loss was added, it marks the
/// model as untrainable.
void read_custom_loss(const YamlFile& file, ModelFile& model);

}  // namespace yoke
