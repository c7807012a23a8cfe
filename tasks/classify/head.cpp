// `Classify`, the last layer of the classifiers of YOLOv8 and YOLO11, with its cross-entropy loss.

#include "data/augmentation.h"
#include "graph/module_tree.h"
#include "graph/modules.h"
#include "graph/modules/dropout.h"
#include "ops/arithmetic/op.h"
#include "ops/concat/op.h"
#include "ops/elementwise/op.h"
#include "ops/image_row/op.h"
#include "ops/layout/op.h"
#include "ops/reduce/op.h"
#include "tasks/classify/task.h"

namespace yoke {
namespace {

Value build_classifier(const Layer& layer) {
  // The width of EfficientNet's last layer. It is the same at every scale.
  constexpr int64_t feature_channels = 1280;
  const Scope& scope = layer.scope;
  const Value x = layer.inputs.size() == 1 ? layer.x() : concat(layer.inputs);
  measure_level(scope, x, 0, 1);
  const Value features = mean((scope / "conv").conv(x, feature_channels), {1, 2});
  const Value thinned = dropout(scope / "drop", features, scope.file().head_dropout);
  scope.forward().outputs.push_back((scope / "linear").linear(thinned, scope.file().classes));
  // The weights and the biases have a row for each class, which other weights' classes can start.
  for (StateEntry& entry : std::span(scope.forward().entries).last(2)) entry.class_rows = {1, 0};
  declare(scope / "pool", "nn.AdaptiveAvgPool2d", {{"output_size", 1}});
  declare(scope / "drop", "nn.Dropout", {{"p", 0.0}, {"inplace", true}});
  declare_model(scope, "ClassificationModel", {{"stride", HostTensor({DType::f32, {1}}, std::vector{1.0})}});
  return {};
}

struct ClassifyHead : Head {
  std::string_view task() const override { return ClassificationTask::task_name; }
  std::vector<LossTerm> loss_terms() const override { return {{"cls", "Cross-entropy"}}; }

  Loss loss(const Forward& forward, const Targets& targets, const LossSettings& settings) const override {
    const int images = forward.grid.images;
    const int classes = forward.grid.classes;
    const Value log_probabilities = log_softmax(reshape(upcast(forward.outputs[0]), {images, 1, classes}), 2);
    const PaddedTargets truth = targets.padded(forward);
    const double smoothing = settings.hyperparameters.at("label_smoothing");
    const Value wanted =
        smoothing == 0 ? truth.classes : truth.classes * (1 - smoothing) + truth.mask * (smoothing / classes);
    // The blank images that fill up a batch have no label, and do not count.
    Loss result =
        Loss::of(forward, {sum(wanted * log_probabilities) * -1.0 / Loss::normalizer(forward, truth.mask)});
    // Unlike a detector, a classifier is trained on the batch's mean, and not on its sum.
    result.total = result.total * (1.0 / (settings.batch_images > 0 ? settings.batch_images : images));
    return result;
  }

  Predictions decode(const Forward& forward) const override {
    static_assert(ImageRow::leading_columns == PredictionLayout::first_class_column);
    const Value probabilities = softmax(upcast(forward.outputs[0]), 3);
    return {emit(ImageRow{forward.image_height, forward.image_width}, {probabilities}),
            {forward.grid.classes}};
  }

  std::vector<HeadHyperparameter> hyperparameters() const override {
    return {
        {.name = "dropout",
         .highest = 0.99,
         .help = "The fraction of a classifier's features that are dropped before its last layer",
         .evolution = {{0, 0.5}}},
        {.name = "label_smoothing",
         .highest = 1,
         .help = "The share of an image's label that is spread evenly over all classes"},
        {.name = "erasing",
         .default_value = 0.4,
         .highest = 1,
         .help = "The probability that a classifier's sample has a patch blacked out",
         .evolution = {{0, 0.9}}},
        {.name = "auto_augment",
         .default_value = static_cast<double>(AutoAugment::randaugment),
         .help = "The random operations on a classifier's samples. With none, the `hsv_` keys jitter their "
                 "colours",
         .choices = {auto_augment_names.begin(), auto_augment_names.end()}}};
  }

  std::vector<std::string_view> unused_keys() const override {
    return {"box",       "cls",     "dfl",   "cls_pw",      "mosaic",     "mixup",           "cutmix",
            "translate", "degrees", "shear", "perspective", "copy_paste", "copy_paste_mode", "paste_in",
            "bgr"};
  }

  void configure(ModelFile& file, const HeadSettings& hyperparameters) const override {
    file.head_dropout = hyperparameters.at("dropout");
  }

  // Ultralytics changes PyTorch's batch-norm constants for every model but its classifiers.
  void read_model_keys(const YamlFile& /*yaml*/, ModelFile& file) const override {
    file.norm_epsilon = 1e-5;
    file.norm_momentum = 0.1;
    file.image_size = 224;
  }

  OnnxLayout onnx_layout() const override { return {.is_ultralytics = true}; }
};

const RegisterModules classify_module{head_module<ClassifyHead>("Classify", build_classifier, 1)};

}  // namespace
}  // namespace yoke
