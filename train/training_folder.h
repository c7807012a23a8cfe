#pragma once

#include "engine/io/output_folder.h"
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
  /// To a subfolder named after `stem` that has none of them yet.
  fs::path move_aside(const std::vector<fs::path>& files, const std::string& stem, bool with_record);
};

/// The best weights are written with their score, and a digest of the data that they were scored on, as their
/// note. Unlike a checkpoint's progress, that note is never out of date.
std::string score_note(const Score& score, uint64_t validation);

/// The best weights that a stopped run has left in its folder.
struct EarlierBest {
  fs::path path;
  LazySafetensors file;
  /// Unless it is not known for the validation data of that digest.
  std::optional<Score> score;

  static std::optional<EarlierBest> find(const StoppedRun& run, uint64_t validation);
};

}  // namespace yoke
