// What a `Yolo` holds.
#pragma once

#include <mutex>

#include "api/flags/parsed_keywords.h"
#include "api/public_errors.h"
#include "api/yolo.h"
#include "api/yolo/object_arrays.h"

namespace yoke::api {

Logger logger_of(const Monitor& monitor);

/// Calls `work` with the monitor as its log, and turns whatever it throws into an Error.
template <class Work>
auto monitored(const Monitor& monitor, const Work& work) {
  SessionContext context(logger_of(monitor));
  const SessionScope scope(&context);
  return with_public_errors(work);
}

/// All that one call of `predict` needs and a later one can use again. Loading the network takes as long as
/// many predictions.
struct PredictionKit {
  /// What the flags were parsed from.
  std::optional<Keywords> keywords;
  DetectFlags flags;
  std::unique_ptr<Device> device;
  std::unique_ptr<Predictor> predictor;
};

class LoadedModel {
 public:
  explicit LoadedModel(const Arguments& arguments);

  const std::string& task() const { return task_; }
  const std::vector<std::string>& names() const { return names_; }
  const ObjectLayout& layout() const { return layout_; }
  /// With paths that still hold if the program has changed its working directory.
  NamedModel named() const;
  /// The model's own keywords, the mode, and then the arguments.
  Keywords keywords_for(const std::string& mode, const Arguments& arguments) const;

  /// One that no other call is using, set up for these keywords.
  std::unique_ptr<PredictionKit> take_kit(const Keywords& keywords);
  void give_back(std::unique_ptr<PredictionKit> kit);
  /// Leaves their memory to the plan of training or scoring.
  void drop_kits();
  /// That of the last call if it `persists`, and else a new one.
  std::shared_ptr<ByteTracker> tracker_for(const TrackingOptions& options);

 private:
  std::string lasting_path(const std::string& path) const;

  fs::path working_folder_ = fs::current_path();
  Keywords keywords_;
  NamedModel named_;
  std::string task_;
  std::vector<std::string> names_;
  ObjectLayout layout_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<PredictionKit>> idle_kits_;
  std::shared_ptr<ByteTracker> last_tracker_;
};

class Yolo::Implementation : public LoadedModel {
  using LoadedModel::LoadedModel;
};

}  // namespace yoke::api
