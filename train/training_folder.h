#pragma once

#include "engine/io/output_folder.h"
#include "tasks/metric.h"
#include "train/resume.h"

namespace yoke {

/// The folder of a training run or of a search. It belongs to one run at a time, whose id is in its record
/// and in its last checkpoint.
class TrainingFolder : public OutputFolder {
 public:
  using OutputFolder::OutputFolder;

  /// The folder that `run` was saved in, if the checkpoint is still its last one and no file that the run
  /// would replace is somebody else's; otherwise null. Refuses one whose run is still going.
  static std::unique_ptr<TrainingFolder> reopen(const StoppedRun& run);

  /// Gives the folder to a new run. An earlier run's files move to a subfolder, which is returned, and where
  /// it can be resumed. Refuses a folder that has somebody else's file under one of a run's names.
  std::optional<fs::path> begin_run();
  /// Lists the files of a run from before folders had a record, if that is what this folder holds.
  void adopt_older_run();

  /// Has `write` fill the file, which then survives a power cut. If somebody has changed it during the run,
  /// their version is moved aside.
  void save(const fs::path& name, const std::function<void(const fs::path&)>& write,
            const std::string& note = "");
  void save_text(const fs::path& name, const std::string& text, Survives survives = Survives::power_cut);

 private:
  /// If `action` is refused since the name is taken, moves that file aside and tries again.
  template <class Action>
  auto making_way_for(const fs::path& name, const Action& action);
  /// Moves the files to a subfolder that is named after `stem` and has none of them yet, and returns that.
  fs::path move_aside(const std::vector<fs::path>& files, const std::string& stem, bool with_record);
};

/// The note that the folder's record keeps with the best weights: a digest of the validation data, and their
/// scores on it. The note is written together with the weights, so it is never out of date, as a checkpoint
/// can be.
std::string score_note(const MetricValues& scores, uint64_t validation);

/// The best weights that a stopped run has left in its folder.
struct EarlierBest {
  fs::path path;
  LazySafetensors file;
  /// Empty if the weights have not been scored on the present validation data.
  std::optional<MetricValues> scores;

  /// `validation` is that data's digest, and `names` are the task's scores without their values.
  static std::optional<EarlierBest> find(const StoppedRun& run, uint64_t validation, MetricValues names);
};

}  // namespace yoke
