#include "api/yoke.h"

#include <algorithm>
#include <mutex>

#include "api/device_choice.h"
#include "api/exporting.h"
#include "api/hooks_callback.h"
#include "api/keywords/translation.h"
#include "api/options.h"
#include "api/public_errors.h"
#include "api/training.h"
#include "api/validation.h"
#include "engine/host_memory.h"
#include "engine/plugins.h"
#include "graph/shipped.h"
#include "train/config/settings.h"
#include "train/config/upstream_paths.h"

namespace yoke::api {
namespace {

/// A path is kept whole, since the program may change its working directory. A built-in name stays as it is.
std::string lasting_name(const std::string& path) {
  std::error_code absent;
  return fs::exists(path, absent) ? fs::absolute(path).string() : path;
}

Detection public_detection(int class_id, float score, const ObjectGeometry& geometry) {
  const BoundingBox& box = geometry.box;
  Detection detection{class_id, score, box.left, box.top, box.right, box.bottom};
  if (const auto& rotated = geometry.rotated)
    detection.rotated = {rotated->x, rotated->y, rotated->width, rotated->height, rotated->angle};
  for (const Polygon& polygon : geometry.polygons.value_or(std::vector<Polygon>())) {
    std::vector<Point>& corners = detection.polygons.emplace_back();
    for (const auto& [x, y] : polygon) corners.push_back({x, y});
  }
  for (const auto& point : geometry.keypoints)
    detection.keypoints.push_back({point.x, point.y, point.visibility});
  return detection;
}

Detections public_detections(const ResultFormat& format, const Instances& found) {
  Detections detections(found.size());
  for (size_t i = 0; i < found.size(); ++i) {
    detections[i] = public_detection(found.classes[i], found.scores[i],
                                     format.locates_objects() ? format.geometry(found, i) : ObjectGeometry{});
  }
  return detections;
}

}  // namespace

class Model::Implementation {
 public:
  explicit Implementation(LoadOptions options)
      : logger_{.line = std::move(options.log)},
        session_([this](const ProcessGroup& group) { return device_choice_of(base_).open(group); },
                 {.logger = logger_}) {
    if (!options.device.empty()) set(base_, "device", options.device);
    if (options.threads != 0) set(base_, "threads", std::to_string(options.threads));
    if (!options.precision.empty()) set(base_, "precision", options.precision);
    require_one_rank(base_);
    choice_.file = lasting_name(options.cfg);
    if (!options.dialect.empty()) choice_.dialect = &find_dialect(options.dialect, "--dialect");
  }

  /// Every public function works through this.
  template <class Work>
  auto call(const Work& work) {
    const std::lock_guard lock(mutex_);
    const SessionScope scope(session_.context());
    return with_public_errors(work);
  }

  void load(const std::string& source) {
    require(!source.empty(), "name a file of weights, a model file or a built-in model such as yolo11n");
    if (!names_model_file(source)) return use_weights(source, choice_);
    require(choice_.file.empty(), "--cfg is for weights, and {} is a model itself", source);
    // The file is parsed here only so that `load` reports its mistakes.
    const ModelFile file(find_model_file(source), {}, choice_.dialect);
    choice_.file = lasting_name(source);
  }

  TrainResult train(const Settings& settings, const std::stop_token& stop,
                    const std::shared_ptr<TrainCallback>& callback) {
    const PreparedRun run = prepare_run(train_config(settings));
    require_one_rank(run.config);
    // Freeing the predictor first leaves its memory to training's plan.
    predictor_.reset();
    Session session(device_choice_of(run.config).opener(), {.logger = logger_, .stop = stop});
    const SessionScope scope(session.context());
    TrainResult result = train_result(run_training(run, session, {callback}));
    use_weights(result.weights, {});
    last_data_ = fs::absolute(run.config.data);
    was_single_class_ = run.config.single_class;
    release_freed_memory();
    return result;
  }

  ValResult val(ValOptions options) {
    if (options.data.empty()) {
      require(!last_data_.empty(), "--data is required, since this model has not been trained here");
      options.data = last_data_;
      options.single_class |= was_single_class_;
    }
    ScoringOptions scoring = scoring_options(options);
    scoring.predictor = predictor_options(scoring.predictor.nms, options.nms_free, options.tile);
    const ScoringSummary summary = run_validation(scoring, current_session());
    const Metrics& metrics = summary.metrics;
    ValResult result{metrics.images, named_values(metrics.values), {}, summary.folder};
    for (int id = 0; id < std::ssize(metrics.classes); ++id) {
      if (metrics.classes[id].boxes == 0) continue;
      for (const auto& [name, value] : named_scores(metrics.classes[id], metrics))
        result.class_scores[id][name] = value;
      for (const Metrics& other : metrics.others) {
        for (const auto& [name, value] : named_scores(other.classes[id], other))
          result.class_scores[id][other.group + "_" + name] = value;
      }
    }
    return result;
  }

  std::vector<Detections> predict(std::span<const Image> images, const PredictOptions& options) {
    const NmsRequest nms = nms_request(options);
    const std::optional<ImageSize> size = square_size(options.image_size);
    // The predictor converts colours after it has shrunk an image, which is much cheaper than doing so here.
    const yoke::ChannelOrder order = colour_order(images.empty() ? Image() : images[0]);
    std::vector<cv::Mat> pixels(images.size());
    std::ranges::transform(images, pixels.begin(), [&](const Image& one) { return pixels_of(one, order); });

    Device& device = current_session().device();
    if (std::exchange(is_nms_free_, options.nms_free) != options.nms_free) predictor_.reset();
    if (std::exchange(tile_, options.tile) != options.tile) predictor_.reset();
    if (!predictor_)
      predictor_ = std::make_unique<Predictor>(predictor_options({}, options.nms_free, options.tile), device);
    predictor_->set_nms(nms);
    std::vector<Detections> results(images.size());
    std::ranges::transform(
        predictor_->predict(pixels, size, order), results.begin(),
        [&](const Instances& found) { return public_detections(predictor_->task(), found); });
    return results;
  }

  void export_to(const fs::path& file, const ExportOptions& options) const {
    yoke::ExportOptions exporting = export_options(file, options);
    exporting.weights = weights();
    exporting.model = choice_;
    exporting.model.nms_free = options.nms_free;
    run_export(exporting);
  }

  std::vector<std::string> names() const {
    require_weights();
    return predictor_ ? predictor_->names() : names_;
  }

  std::map<std::string, Tensor> state_dict() const {
    std::map<std::string, Tensor> tensors;
    for (const auto& [name, stored] : Checkpoint::read(weights(), choice_).state) {
      // An unfinished run's checkpoint also holds its optimiser, and batch norms count their batches.
      if (name.starts_with("training/") || !is_floating(stored.type().dtype)) continue;
      const HostTensor floats = stored.cast(DType::f32);
      const std::span<const float> values = floats.as<float>();
      tensors[name] = {stored.shape(), {values.begin(), values.end()}};
    }
    return tensors;
  }

 private:
  static void require_one_rank(const TrainConfig& config) {
    require(local_rank_count(config) == 1,
            "a Model works on one device; to train on several, run the yoke command");
  }

  void require_weights() const {
    require(!weights_.empty(), "{} has no weights; train it first, or load a file of weights", choice_.file);
  }

  const fs::path& weights() const {
    require_weights();
    return weights_;
  }

  void use_weights(const fs::path& file, const ModelChoice& choice) {
    names_ = Checkpoint::read(file, choice).names;
    weights_ = fs::absolute(file);
    choice_ = choice;
    predictor_.reset();
  }

  /// The session, with its device made that of the calling thread.
  Session& current_session() {
    session_.device().make_current();
    return session_;
  }

  PredictorOptions predictor_options(const NmsRequest& nms, bool nms_free, std::optional<int> tile) const {
    return {.weights = {weights()},
            .nms = nms,
            .model = {choice_.file, choice_.dialect, nms_free},
            .precision = base_.precision,
            .tile = tile};
  }

  TrainConfig train_config(const Settings& settings) const {
    TrainConfig config = base_;
    for (const auto& [name, value] : settings) set(config, name, value);
    // A resumed run brings its own model.
    if (config.resume && config.generations == 0) return config;
    if (!config.given.contains("weights")) config.weights = weights_;
    if (!config.given.contains("cfg")) config.model = choice_.file;
    if (!config.given.contains("dialect")) config.dialect = choice_.dialect;
    apply_settings_file(config);
    return config;
  }

  /// Holds the device, the threads and the precision, which every training starts from.
  TrainConfig base_;
  Logger logger_;
  /// For all but training, whose settings may name another device.
  Session session_;
  /// Empty until a model file has been trained.
  fs::path weights_;
  ModelChoice choice_;
  std::vector<std::string> names_;
  /// Made at the first `predict`, and kept with its plans until the weights change.
  std::unique_ptr<Predictor> predictor_;
  /// Which head that predictor has.
  bool is_nms_free_ = false;
  std::optional<int> tile_;
  fs::path last_data_;
  bool was_single_class_ = false;
  /// Recursive, so that a training hook can ask for the model's names.
  std::recursive_mutex mutex_;
};

std::string version() {
  return YOKE_VERSION;
}

void load_plugin(const fs::path& path) {
  with_public_errors([&] { yoke::load_plugin(path); });
}

Model::Model(std::unique_ptr<Implementation> implementation) : implementation_(std::move(implementation)) {}
Model::Model(Model&& other) noexcept = default;
Model& Model::operator=(Model&& other) noexcept = default;
Model::~Model() = default;

Model Model::load(const std::string& source, LoadOptions options) {
  auto model = with_public_errors([&] { return std::make_unique<Implementation>(std::move(options)); });
  model->call([&] { model->load(source); });
  return Model(std::move(model));
}

TrainResult Model::train(const Settings& settings, const TrainHooks& hooks) {
  const auto callback = std::make_shared<HooksCallback>(hooks);
  try {
    return implementation_->call([&] { return implementation_->train(settings, hooks.stop, callback); });
  } catch (const Error&) {
    if (callback->thrown()) std::rethrow_exception(callback->thrown());
    throw;
  }
}

ValResult Model::val(const ValOptions& options) {
  return implementation_->call([&] { return implementation_->val(options); });
}

Detections Model::predict(const Image& image, const PredictOptions& options) {
  return std::move(predict(std::span(&image, 1), options)[0]);
}

std::vector<Detections> Model::predict(std::span<const Image> images, const PredictOptions& options) {
  return implementation_->call([&] { return implementation_->predict(images, options); });
}

void Model::export_to(const fs::path& file, const ExportOptions& options) {
  implementation_->call([&] { implementation_->export_to(file, options); });
}

std::vector<std::string> Model::names() {
  return implementation_->call([&] { return implementation_->names(); });
}

std::map<std::string, Tensor> Model::state_dict() {
  return implementation_->call([&] { return implementation_->state_dict(); });
}

}  // namespace yoke::api
