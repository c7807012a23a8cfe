#include "train/class_addition.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "data/dataset_file.h"
#include "data/statistics.h"
#include "engine/io/log.h"
#include "graph/folding.h"
#include "graph/weights/branch_paths.h"
#include "infer/class_names.h"
#include "tasks/task.h"

namespace yoke {
namespace {

/// The most that a branch adds to the FLOPs of the model's own path, unless its head alone takes more. A
/// longer branch learns more, and this much holds the neck and the last stage of YOLOv5's backbone.
constexpr double branch_budget = 0.5;

/// Of each layer, in inference.
std::vector<double> inference_flops(const Model& model) {
  const auto side = static_cast<int>(round_up(640, model.size_step()));
  const StateDict unread;
  const FoldedGraph folded = fold_model(model, unread, {1, side, side});
  std::vector<double> flops(model.file().layers.size());
  for (const Node& node : folded.graph.nodes()) {
    if (const int layer = layer_in_name(node.label); layer >= 0) flops.at(layer) += node.flops();
  }
  return flops;
}

/// The head, or in a .cfg file the first convolution that predicts.
int first_layer_with_classes(const Model& model) {
  auto first = static_cast<int>(model.file().layers.size()) - 1;
  for (const StateEntry& entry : model.layout().entries()) {
    if (entry.class_rows.groups > 0) first = std::min(first, layer_in_name(entry.name));
  }
  return first;
}

/// In float32, and without the optimiser's state or the tensors of `left_out`.
StateDict tensors_to_keep(const Checkpoint& weights, const SideBranch& left_out) {
  const Model model(weights.model_file());
  StateDict kept;
  for (const StateEntry& entry : model.layout().entries()) {
    const auto found = weights.state.find(entry.name);
    if (found == weights.state.end() || !left_out.name_in_path(entry.name).empty()) continue;
    require(entry.role == Role::counter || found->second.shape() == entry.shape, "{} has no {} of shape {}",
            weights.definition.name, entry.name, to_string(entry.shape));
    kept[entry.name] = entry.role == Role::counter ? found->second : found->second.cast(DType::f32);
  }
  return kept;
}

std::string some_names(const std::vector<std::string>& names) {
  constexpr size_t most_shown = 8;
  const std::span shown(names.data(), std::min(names.size(), most_shown));
  return fmt::format("{}{}", fmt::join(shown, ", "),
                     names.size() > most_shown ? fmt::format(" and {} more", names.size() - most_shown) : "");
}

}  // namespace

ClassAddition::ClassAddition(TrainConfig& config, std::optional<Checkpoint>& start,
                             const DatasetFile* dataset) {
  require(dataset != nullptr, "--add-classes needs the dataset that has the new classes; give --data");
  require(start.has_value(), "--add-classes needs trained weights to add to; give --weights");
  require(!config.single_class, "--add-classes matches classes by name, so it cannot go with --single-cls");
  const std::string& source = start->definition.name;
  require(config.model.empty() || (!start->holds_model && start->unused_weights.empty()),
          "--add-classes keeps the model of {} as it is, so leave out --cfg", source);
  const ModelFile file = start->model_file();
  require(config.dialect == nullptr || config.dialect == file.dialect,
          "--add-classes keeps the dialect of {}, which is {}, so leave out --dialect", source,
          file.dialect->name);
  require(task_of(Model(file)).locates_objects(),
          "--add-classes: {} is a classifier, whose classes compete with each other, so a new one cannot be "
          "learnt without images of the old ones. Train on the folders of all classes instead",
          source);
  config.model.clear();
  const bool has_size = config.given.contains("img_size") || config.image_size != TrainConfig().image_size;
  // Tiles have their own rule for the size.
  if (!config.resume && !has_size && config.tile.value_or(0) == 0 && start->tile == 0)
    config.image_size = std::min(start->image_size, max_image_size);

  StateDict state = std::exchange(start->state, {});
  whole_ = *start;
  start->state = std::move(state);
  old_classes_ = static_cast<int>(whole_.names.size());
  has_branch_ = config.resume.has_value();
  if (!config.resume) choose_branch(config, *dataset);
  require(!whole_.side_branches.empty(), "{} has damaged metadata: it has no side branch", source);
  kept_ = std::make_shared<const StateDict>(tensors_to_keep(*start, branch()));
  narrow_to_path(*start, has_branch_ ? &branch() : nullptr);
}

void ClassAddition::choose_branch(const TrainConfig& config, const DatasetFile& dataset) {
  const std::string& source = whole_.definition.name;
  const std::vector<std::string>& names = dataset.names();
  const std::vector<int> known = match_names(names, whole_.names);
  require(!are_numbers(names) || std::ranges::max(known) < 0,
          "--add-classes matches classes by name, but {} and {} both only number theirs; give the dataset's "
          "classes names",
          source, dataset.path().string());
  std::vector<int> chosen(names.size());
  std::iota(chosen.begin(), chosen.end(), 0);
  if (!config.classes.empty()) chosen = class_numbers(config.classes, names);
  std::vector<int> ids(names.size(), -1);
  for (const int id : chosen) {
    ids[id] = known[id] >= 0 ? known[id] : static_cast<int>(whole_.names.size());
    if (known[id] < 0) whole_.names.push_back(names[id]);
  }

  std::vector<SideBranch>& branches = whole_.side_branches;
  if (const int added = static_cast<int>(whole_.names.size()) - old_classes_; added > 0) {
    require(std::ssize(branches) < max_side_branches && std::ssize(whole_.names) <= max_classes,
            "--add-classes: a model has at most {} side branches and {} classes", max_side_branches,
            max_classes);
    whole_.added_classes += added;
    branches.push_back({fmt::format("added{}", branches.size() + 1), 0, "", names, ids});
    return;
  }
  // A branch is trained further only on all of its classes, since it would forget any other.
  const auto same = std::ranges::find_if(branches, [&](const SideBranch& one) {
    return one.names == names &&
           std::ranges::equal(one.ids, ids, [](int then, int now) { return then < 0 || then == now; });
  });
  require(same != branches.end(),
          "--add-classes: {} already has every class of {}{}. To fine-tune it, leave the flag out", source,
          dataset.path().string(), config.classes.empty() ? "" : " that --classes names");
  std::rotate(same, same + 1, branches.end());
  has_branch_ = true;
}

void ClassAddition::share_layers(const TrainConfig& config, ModelFile& file) {
  const std::string& source = whole_.definition.name;
  const ModelFile own(whole_.definition, whole_.own_classes());
  require(
      file.keypoint_shape == own.keypoint_shape,
      "--add-classes: {} has the kpt_shape {}, and all classes of a model share it, but the dataset has {}",
      source, own.keypoint_shape, file.keypoint_shape);
  const Model path(file);
  const std::vector<double> own_flops = inference_flops(Model(own));
  const std::vector<double> flops = inference_flops(path);
  const auto cost_from = [&](int layer) {
    return std::accumulate(flops.begin() + layer, flops.end(), 0.0) /
           std::accumulate(own_flops.begin(), own_flops.end(), 0.0);
  };

  int first = first_layer_with_classes(path);
  if (has_branch_) first = std::min(first, branch().first_layer);
  if (config.frozen.size() == 1) {
    first = std::min(first, config.frozen[0]);
  } else if (!has_branch_) {
    while (first > 0 && cost_from(first - 1) <= branch_budget) --first;
  }
  branch().first_layer = first;
  cost_ = cost_from(first);
  for (LayerSpec& layer : std::span(file.layers).first(first)) layer.is_frozen = layer.freezes_norms = true;
  for (const StateEntry& entry : path.layout().entries()) {
    if (layer_in_name(entry.name) >= first || !entry.is_stored || entry.role == Role::counter) continue;
    const auto found = kept_->find(entry.name);
    require(
        found != kept_->end() && found->second.shape() == entry.shape,
        "--add-classes: {} is not the same in {} and in a model for the new classes, so they cannot share "
        "it; give --freeze {}",
        entry.name, source, layer_in_name(entry.name));
  }
}

void ClassAddition::settle_classes(const TrainConfig& config, const Split& training) {
  std::vector<int>& ids = branch().ids;
  const std::vector<ClassCount> counts = count_classes(training, static_cast<int>(ids.size()));
  std::vector<std::string> added;
  std::vector<std::string> shared;
  bool has_new_objects = false;
  for (size_t id = 0; id < ids.size() && !has_branch_; ++id) {
    if (ids[id] >= 0 && ids[id] < old_classes_ && counts[id].boxes == 0) ids[id] = -1;
    if (ids[id] >= 0) (ids[id] < old_classes_ ? shared : added).push_back(whole_.names[ids[id]]);
    has_new_objects |= ids[id] >= old_classes_ && counts[id].boxes > 0;
  }
  require(has_branch_ || has_new_objects, "--add-classes: the training split has no object of {}",
          some_names(added));
  if (config.nms_free) whole_.model_file({.nms_free = true});
  say_plan(config, added, shared);
}

void ClassAddition::say_plan(const TrainConfig& config, const std::vector<std::string>& added,
                             const std::vector<std::string>& shared) const {
  const std::string& source = whole_.definition.name;
  if (has_branch_) {
    say("The side branch for {} is trained further, and the rest of {} stays as it is.",
        some_names(branch().names), source);
  } else {
    say("Adding {} to the {} classes of {}, which stays as it is. A side branch from layer {} on learns "
        "them, "
        "for {:.0f}% more FLOPs.",
        some_names(added), old_classes_, source, branch().first_layer, 100 * cost_);
  }
  if (!shared.empty()) {
    say("Warning: the weights already have {}. The branch learns those too, so its boxes are added to their "
        "old ones{}. To leave them exactly as they are, name only the new classes with --classes.",
        some_names(shared), whole_.model_file().has_one_to_one ? ", which rules out --nms-free" : "");
  }
  const int tile = config.tile.value_or(0);
  if (config.validation_size.value_or(config.image_size) != whole_.image_size || tile != whole_.tile) {
    say("Warning: the new weights will by default run at this run's size, and the old classes give their "
        "former "
        "results only with --img-size {}{}.",
        whole_.image_size, tile > 0 || whole_.tile > 0 ? fmt::format(" --tile {}", whole_.tile) : "");
  }
}

Checkpoint ClassAddition::around(Checkpoint header) const {
  header.side_branches = whole_.side_branches;
  header.side_branches.back().definition = std::exchange(header.definition, whole_.definition).text;
  header.names = whole_.names;
  header.added_classes = whole_.added_classes;
  return header;
}

LazyTensors ClassAddition::around(const LazyTensors& trained) const {
  LazyTensors tensors = lazily(*kept_);
  for (const auto& [name, tensor] : trained) {
    if (layer_in_name(name) >= branch().first_layer) tensors[branch().name_in_model(name)] = tensor;
  }
  return tensors;
}

std::vector<int> ClassAddition::dataset_ids() const {
  std::vector<int> ids(whole_.names.size(), -1);
  for (int id = 0; id < std::ssize(branch().ids); ++id) {
    if (branch().ids[id] >= 0) ids[branch().ids[id]] = id;
  }
  return ids;
}

std::string narrow_for_fine_tuning(Checkpoint& start, const std::vector<std::string>& names) {
  if (start.side_branches.empty()) return "";
  const auto count_known = [&](const std::vector<std::string>& known) {
    return std::ssize(names) - std::ranges::count(match_names(names, known), -1);
  };
  const SideBranch* best = nullptr;
  int64_t most = count_known({start.names.begin(), start.names.begin() + start.own_classes()});
  for (const SideBranch& branch : start.side_branches) {
    std::vector<std::string> learnt;
    for (const int id : branch.ids) {
      if (id >= 0) learnt.push_back(start.names[id]);
    }
    if (count_known(learnt) <= most) continue;
    most = count_known(learnt);
    best = &branch;
  }
  narrow_to_path(start, best);
  return fmt::format(
      "{} has side branches, and without --add-classes the result is an ordinary model. It starts from the "
      "layers that were trained for {}.",
      start.definition.name, some_names(start.names));
}

}  // namespace yoke
