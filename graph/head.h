// What a model's last layer gives to the rest of yoke: a loss, predictions, and its own hyperparameters.
//
//   Value build(const Layer& layer) {           // the layers; their outputs go into scope.forward()
//     add_level(layer.scope, layer.scope.biased_convolution(layer.x(), channels, {}));
//     return {};
//   }
//   struct MyHead : Head {
//     std::vector<LossTerm> loss_terms() const override { return {{"box"}, {"cls"}}; }
//     Loss loss(const Forward& forward, const Targets& targets, const LossSettings&) const override {
//       return Loss::of(forward, {box_term, class_term});
//     }
//     Predictions decode(const Forward& forward) const override { return Predictions::of(boxes, scores); }
//   };
//   const RegisterModules registered{head_module<MyHead>("MyDetect", build, 1)};
//
// A head holds no tensors, so one object serves every graph. examples/center_head is a whole one.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/predictions.h"
#include "graph/state.h"

namespace yoke {

struct Forward;
struct ModelFile;
class Model;
class YamlFile;

/// A key of the hyperparameter file that belongs to a head.
struct HeadHyperparameter {
  /// Where --evolve searches.
  struct Range {
    double lowest, highest;
  };

  std::string name;
  double default_value = 0;
  /// The lowest value is 0.
  double highest = 1000;
  std::string help = {};
  /// Without a range, --evolve leaves the value alone.
  std::optional<Range> evolution = {};
  /// If not empty, a file gives one of these words, and the value is that word's position.
  std::vector<std::string_view> choices = {};
  /// Another name that files may use.
  std::string alias = {};
};

/// The values of a head's hyperparameters, by name.
using HeadSettings = std::map<std::string, double>;

struct LossSettings {
  /// `Head::add_loss` gives the missing ones their defaults, so a head finds all of its own.
  HeadSettings hyperparameters = {};
  /// The side of the training images. Some heads scale their gains by it.
  int image_size = 640;
  /// Multiplies the gradient, but not the loss that is reported. The training step applies it.
  double gradient_gain = 1;
  /// Whether the loss only reports on validation images, and is not differentiated.
  bool is_validation = false;
  /// The images of the whole batch, on all ranks and in all micro-batches. Zero if the graph has them all.
  int batch_images = 0;
  /// The objects of each class in the training split. It is empty if there is no dataset.
  std::vector<int64_t> class_counts = {};
  /// The length of the run; see `Targets::progress`. Zero outside a run.
  int epochs = 0;
  /// Whether some images have regions in which classes are unlabelled; see `Targets::unlabelled`.
  bool has_unlabelled = false;
};

/// The input of a loss that changes over a run: the number of finished epochs.
inline const std::string epoch_input = "epoch";
/// What the names of the inputs of `Targets::unlabelled` start with.
inline const std::string unlabelled_input = "unlabelled ";

/// The most boxes that a graph's labels have room for.
struct TargetCapacity {
  int64_t per_batch = 1;
  int64_t per_image = per_batch;
};

/// Each image's boxes, padded to one count, so that ordinary ops can work on them.
struct PaddedTargets {
  /// [image, box, 4]: centre and size in pixels.
  Value boxes;
  /// [image, box, class]: one-hot.
  Value classes;
  /// [image, box, 1]: 1 for a real box. Padding is 0 in all three tensors.
  Value mask;
};

/// A batch's ground truth: the graph's inputs "targets" and "starts", which ops/detection/grid.h describes. A
/// loss that needs more adds inputs of its own, and its task's `encode_targets` returns tensors of those
/// names.
struct Targets {
  Value rows, starts;
  int64_t most_per_image = 1;

  PaddedTargets padded(const Forward& forward) const;
  /// [1]: rises evenly from 0 in a run's first epoch to 1 in its last, and is 0 outside a run. It is computed
  /// on the device, so one plan serves every epoch.
  Value progress(const LossSettings& settings) const;
  /// Adds an input [capacity, shape...], with an entry for each of `rows` and by default of their type.
  /// Entries past the batch's last object are unspecified. A second call returns the same input.
  Value add_object_input(const std::string& name, const Shape& shape, std::optional<DType> dtype = {}) const;
  /// Adds an input that says which classes are neither object nor background at each position of an NHWC
  /// `map`; ops/detection/class_bits.h describes it. A loss asks for it only if
  /// `LossSettings::has_unlabelled`.
  Value unlabelled(Value map, int classes) const;
  /// Adds an input [image, shape...].
  Value add_image_input(const std::string& name, const Shape& shape, std::optional<DType> dtype = {}) const;
};

struct LossTerm {
  /// Such as "box". The log shows it, and results.csv has "train/box_loss" and "val/box_loss".
  std::string name;
  /// Of its chart.
  std::string title = name + " loss";
};

struct Loss {
  /// What is differentiated. Usually it is the sum of the terms, times the number of images.
  Value total;
  /// What is reported: [term], in the order of `Head::loss_terms`.
  Value terms;
  /// What the assigner decided, by name, for tests to compare.
  std::map<std::string, Value> assignment = {};

  /// From one value for each term, each a mean over the images of `forward`.
  static Loss of(const Forward& forward, const Values& terms);
  /// What to divide a sum over positives by, given this graph's `count` of them. It is at least 1, and has no
  /// gradient. With --sync-bn it covers the images of all ranks, so their number does not change the loss.
  static Value normalizer(const Forward& forward, Value count);
};

/// How the predictions lie in an ONNX file. The default is the rows as `decode` gives them.
struct OnnxLayout {
  std::string output_name = "output0";
  /// [image, value, prediction] without the confidence, as Ultralytics has it. The ONNX emitter of the
  /// head's last op writes that form.
  bool is_ultralytics = false;
};

/// A width and a height in pixels.
using BoxSize = std::array<float, 2>;

/// What a head may adapt its starting state to.
struct FitRequest {
  /// The weights that a run is fine-tuned from.
  struct Source {
    const ModelFile& file;
    const StateDict& state;
    /// How many classes continue one of the source's.
    int kept_classes;
    /// Whether the model is the source's own, since the user named no other.
    bool gives_model;
  };

  const Model& model;
  const HeadSettings& hyperparameters;
  std::optional<Source> source;
  /// Of the training boxes, at the training size. Commands that have no dataset give none.
  std::optional<std::span<const BoxSize>> box_sizes;
  /// Whether the user asked, by `keep_priors_setting`, that nothing be fitted to those boxes.
  bool keeps_priors = false;
  uint64_t seed = 0;
};

struct SettingNames {
  const char *key, *flag, *help;
};
/// The training setting behind `FitRequest::keeps_priors`. It has YOLOv5's name, whatever the head.
inline constexpr SettingNames keep_priors_setting{"noautoanchor", "--noautoanchor",
                                                  "Keep the anchors even if they match the boxes badly"};

class Head {
 public:
  virtual ~Head() = default;

  /// Adds the inputs "targets" and "starts" to the graph, and the head's loss on them.
  Loss add_loss(const Forward& forward, const TargetCapacity& capacity, LossSettings settings) const;
  /// Each of the head's hyperparameters at its default.
  HeadSettings default_settings() const;

  /// The name of the task that reads its labels and scores its predictions; see tasks/task.h.
  virtual std::string_view task() const { return "detect"; }

  virtual std::vector<LossTerm> loss_terms() const = 0;
  /// For a head whose terms depend on the model file. `Model::loss_terms` calls this.
  virtual std::vector<LossTerm> loss_terms_for(const ModelFile& /*file*/) const { return loss_terms(); }
  virtual Loss loss(const Forward& forward, const Targets& targets, const LossSettings& settings) const = 0;
  virtual Predictions decode(const Forward& forward) const = 0;
  /// Whether its loss reads `Targets::unlabelled`. If not, it cannot train on sources that lack classes.
  virtual bool skips_unlabelled() const { return false; }

  /// In the order of hyp.yaml.
  virtual std::vector<HeadHyperparameter> hyperparameters() const { return {}; }
  /// The keys of its family's hyperparameter file that mean nothing to it. They are 0, and a file may give
  /// them only that value or the family's default.
  virtual std::vector<std::string_view> unused_keys() const { return {}; }
  /// Refuses hyperparameters that were written for another kind of head. `given` has only the keys that the
  /// user gave, and `source` says where. Resumed runs are not checked.
  virtual void check_given(const HeadSettings& /*given*/, const std::string& /*source*/) const {}
  /// Runs before the model is built. Applies the hyperparameters that change its layers, and refuses values
  /// that the head cannot honour.
  virtual void configure(ModelFile& /*file*/, const HeadSettings& /*hyperparameters*/) const {}
  /// Runs before a model is built for a dataset. Takes what its data.yaml says of the head, such as
  /// `kpt_shape`.
  virtual void read_dataset_keys(const YamlFile& /*data*/, ModelFile& /*file*/) const {}
  /// Adapts the starting `state`, whose weights are already loaded, to the data: automatic anchors, say.
  virtual void fit_to_data(const FitRequest& /*request*/, StateDict& /*state*/) const {}
  /// For `yoke check`: tells the user how well the head suits the boxes, and returns the figures for --json.
  /// `weights` is null if the user gave none.
  virtual std::map<std::string, double> review_data(const Model& /*model*/,
                                                    const HeadSettings& /*hyperparameters*/,
                                                    std::span<const BoxSize> /*box_sizes*/,
                                                    const StateDict* /*weights*/) const {
    return {};
  }
  virtual OnnxLayout onnx_layout() const { return {}; }
  /// What its ONNX files have in their metadata beside the usual keys, as Python literals: `kpt_shape`, say.
  virtual std::map<std::string, std::string> onnx_metadata(const ModelFile& /*file*/) const { return {}; }

  // Only heads whose model files or weights come from other trainers need the rest.

  /// Reads the head's own keys at the top of a YAML model file, such as `anchors`.
  virtual void read_model_keys(const YamlFile& /*yaml*/, ModelFile& /*file*/) const {}
  /// The channels that upstream counts as the head's outputs, for so many classes; see
  /// `ModelFile::unscaled_width`.
  virtual int output_channels(const ModelFile& /*file*/, int classes) const { return classes; }
  /// `file` with the head's inner widths as `weights` has them, if weights can differ in those. The caller
  /// keeps it if it fits them.
  virtual std::optional<ModelFile> with_widths_of(const ModelFile& file, const StateDict& weights) const;
  /// The head's submodules, such as "m2", that weights may hold although the model has no use for them.
  virtual std::vector<std::string> optional_branches() const { return {}; }
};

/// The lists one after another, for an op that takes several lists of operands.
Values joined(std::initializer_list<Values> lists);

}  // namespace yoke
