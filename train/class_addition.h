// `train --add-classes`. The run trains an ordinary model for the dataset's classes, whose first layers are
// frozen. Only its checkpoints differ: they hold the starting weights as they were, and the trained layers as
// a side branch (graph/side_branch.h). So the old head is never computed, and no setting can change it.
//
//   ClassAddition addition(config, start, dataset);  // `start` is now the path that the run starts from
//   addition.share_layers(config, file);             // freezes them
//   addition.settle_classes(config, training);
//   addition.around(header).write(path, addition.around(trained));
#pragma once

#include <memory>

#include "data/dataset.h"
#include "graph/weights/checkpoint.h"
#include "train/config/config.h"

namespace yoke {

class DatasetFile;

class ClassAddition {
 public:
  /// Refuses weights and settings that classes cannot be added with. Gives `config` the weights' image size,
  /// unless the user chose one.
  ClassAddition(TrainConfig& config, std::optional<Checkpoint>& start, const DatasetFile* dataset);

  /// Chooses where the branch begins, and freezes the layers of `file` before that.
  void share_layers(const TrainConfig& config, ModelFile& file);
  /// Leaves out of the branch the old classes that it would not learn, and tells the user what the run does.
  /// A resumed run has settled its classes before.
  void settle_classes(const TrainConfig& config, const Split& training);

  /// The whole model's header and tensors, from those of the model that is trained.
  Checkpoint around(Checkpoint header) const;
  LazyTensors around(const LazyTensors& trained) const;
  /// For each class of the whole model, its number in the dataset, or -1.
  std::vector<int> dataset_ids() const;

 private:
  SideBranch& branch() { return whole_.side_branches.back(); }
  const SideBranch& branch() const { return whole_.side_branches.back(); }
  void choose_branch(const TrainConfig& config, const DatasetFile& dataset);
  void say_plan(const TrainConfig& config, const std::vector<std::string>& added,
                const std::vector<std::string>& shared) const;

  /// Without tensors. Its last branch is the one that is trained.
  Checkpoint whole_;
  /// All tensors but those of that branch.
  std::shared_ptr<const StateDict> kept_;
  /// The classes that the starting weights have.
  int old_classes_ = 0;
  /// Whether they have that branch too, so that it is trained further.
  bool has_branch_ = false;
  /// The FLOPs of the branch, as a share of those of the model's own path.
  double cost_ = 0;
};

/// For a run that does not add classes, and so trains an ordinary model. Narrows weights that have side
/// branches to the path that knows most of `names`, and returns a sentence that says so.
std::string narrow_for_fine_tuning(Checkpoint& start, const std::vector<std::string>& names);

}  // namespace yoke
