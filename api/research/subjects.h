// What `yoke gradcheck` can check: ops, activations, measures of overlap and the modules of model files.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "engine/graph.h"

namespace yoke {

struct Subject {
  struct Use {
    Value result;
    /// Values for those of the graph's sources that cannot be plain noise.
    NamedTensors given = {};
    /// The sources that are not differentiated.
    std::vector<std::string> constants = {};
  };

  /// Such as "the module C3 [16]".
  std::string title;
  /// Builds it on maps of this type.
  std::function<Use(Graph& graph, const TensorType& map)> build;
  /// False for a loss that detaches its targets or weights. Finite differences cannot check such a gradient.
  bool has_whole_gradient = true;
};

/// Matches the case of `name` if it can. `arguments` are a module's, as in a model file.
Subject find_subject(const std::string& name, const std::optional<std::string>& arguments = {});
/// Every name with a subject of its own. An op that is part of one is also found by its name.
std::vector<std::string> subject_names();

/// The same for a given name and type on every call; uniform within `bound` of zero.
HostTensor noise(const std::string& name, const TensorType& type, double bound = 1);

}  // namespace yoke
