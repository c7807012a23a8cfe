#include "graph/side_branch.h"

#include <algorithm>
#include <charconv>

namespace yoke {
namespace {

/// Where a name such as "model.7.conv.weight" goes on after its layer's number.
size_t end_of_layer_number(std::string_view name) {
  return std::min(name.find('.', name.find('.') + 1), name.size());
}

}  // namespace

int layer_in_name(std::string_view name) {
  int layer = -1;
  const char* end = name.data() + end_of_layer_number(name);
  return std::from_chars(name.data() + (name.find('.') + 1), end, layer).ptr == end ? layer : -1;
}

std::string SideBranch::name_in_model(std::string_view path_name) const {
  std::string whole(path_name);
  if (layer_in_name(path_name) >= first_layer) whole.insert(end_of_layer_number(path_name), "." + name);
  return whole;
}

std::string SideBranch::name_in_path(std::string_view model_name) const {
  const size_t end = end_of_layer_number(model_name);
  if (!model_name.substr(end).starts_with("." + name + ".")) return "";
  return std::string(model_name).erase(end, 1 + name.size());
}

}  // namespace yoke
