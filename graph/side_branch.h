// What `train --add-classes` adds to a model: a copy of its last layers, with a head for other classes.
//
//   image -> layers 0..6 -+-> layers 7..24 -> the model's own classes     model.7.conv.weight
//                         +-> layers 7..24 -> the branch's classes        model.7.added1.conv.weight
//
// The shared layers and one branch are an ordinary model, which is called a path. Only paths are trained, so
// no loss knows of branches. The predictions of all heads go through NMS together.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace yoke {

constexpr int max_side_branches = 32;

struct SideBranch {
  /// Such as "added1". It follows the layer's number in the names of the branch's tensors.
  std::string name;
  /// The layers before this one are the model's own.
  int first_layer = 0;
  /// The model file of its path.
  std::string definition;
  /// Its head's classes, and the number that the whole model reports each under, or -1.
  std::vector<std::string> names;
  std::vector<int> ids;

  /// The whole model's name for a tensor or module of the path.
  std::string name_in_model(std::string_view path_name) const;
  /// The reverse. It is empty for a tensor that is not the branch's own.
  std::string name_in_path(std::string_view model_name) const;
};

/// The layer of a tensor or module, such as 7 for "model.7.conv.weight". It is -1 for any other name.
int layer_in_name(std::string_view name);

}  // namespace yoke
