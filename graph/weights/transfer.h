#pragma once
// Fits weights from elsewhere to a model.

#include "graph/model.h"

namespace yoke {

/// The class count that the head in `state` has, if that is this model's head.
std::optional<int> count_classes(const Model& model, const StateDict& state);

/// Gives `file` the widths that `state` has because of its class count, `classes`: that of layers which were
/// left unscaled, and that of the head's class branches.
ModelFile fit_widths(ModelFile file, const StateDict& state, int classes);

struct Transfer {
  /// The entries that the source lacks, which keep their initial values.
  std::vector<std::string> fresh = {};
  /// Whether the head was rebuilt for other classes, and how many of them kept their rows.
  bool changes_classes = false;
  int kept_classes = 0;
};

struct NamedState {
  const StateDict& state;
  const std::vector<std::string>& names;
};

/// Replaces the entries of `state` that `source` has in the same shape. In the head, each class takes the
/// rows of the source's class of the same name. Anchors are left as they are.
Transfer transfer_weights(const NamedState& source, const Model& model, const std::vector<std::string>& names,
                          StateDict& state);

}  // namespace yoke
