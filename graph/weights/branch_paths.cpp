#include "graph/weights/branch_paths.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

namespace yoke {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SideBranch, name, first_layer, definition, names, ids)

void read_side_branches(const Safetensors::Metadata& metadata, Checkpoint& checkpoint) {
  const auto found = metadata.find("side_branches");
  if (found == metadata.end()) return;
  const auto stored = nlohmann::json::parse(found->second);
  stored.at("added_classes").get_to(checkpoint.added_classes);
  stored.at("branches").get_to(checkpoint.side_branches);

  const auto classes = static_cast<int>(checkpoint.names.size());
  const auto require_sound = [&](bool is_sound) {
    require(is_sound, "{} has damaged metadata: its side branches do not fit its classes",
            checkpoint.definition.name);
  };
  require_sound(checkpoint.added_classes > 0 && checkpoint.added_classes < classes &&
                std::ssize(checkpoint.side_branches) <= max_side_branches);
  std::set<int> added;
  for (const SideBranch& branch : checkpoint.side_branches) {
    require_sound(branch.first_layer >= 0 && !branch.ids.empty() && std::ssize(branch.ids) <= max_classes &&
                  branch.ids.size() == branch.names.size() && branch.name.starts_with("added") &&
                  branch.name.find('.') == std::string::npos);
    for (const int id : branch.ids) {
      require_sound(id >= -1 && id < classes);
      if (id >= checkpoint.own_classes()) added.insert(id);
    }
  }
  require_sound(std::ssize(added) == checkpoint.added_classes);
}

void write_side_branches(const Checkpoint& checkpoint, Safetensors::Metadata& metadata) {
  if (checkpoint.side_branches.empty()) return;
  const nlohmann::json stored{{"added_classes", checkpoint.added_classes},
                              {"branches", checkpoint.side_branches}};
  metadata["side_branches"] = stored.dump();
}

std::string name_along(const SideBranch* branch, const std::vector<SideBranch>& all,
                       const std::string& name) {
  if (name.starts_with("training/")) return "";
  if (branch != nullptr && layer_in_name(name) >= branch->first_layer) return branch->name_in_path(name);
  const auto owns_it = [&](const SideBranch& other) { return !other.name_in_path(name).empty(); };
  return std::ranges::any_of(all, owns_it) ? "" : name;
}

void narrow_to_path(Checkpoint& checkpoint, const SideBranch* branch) {
  if (checkpoint.side_branches.empty()) return;
  StateDict state;
  for (auto& [name, tensor] : checkpoint.state) {
    if (const std::string own = name_along(branch, checkpoint.side_branches, name); !own.empty())
      state[own] = std::move(tensor);
  }
  checkpoint.state = std::move(state);
  checkpoint.names.resize(checkpoint.own_classes());
  if (branch != nullptr) {
    checkpoint.names = branch->names;
    checkpoint.definition.text = branch->definition;
  }
  checkpoint.added_classes = 0;
  checkpoint.side_branches.clear();
}

}  // namespace yoke
