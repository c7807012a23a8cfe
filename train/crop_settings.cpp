#include "train/crop_settings.h"

#include "engine/io/log.h"
#include "tasks/task.h"
#include "train/config/settings.h"

namespace yoke {

void adapt_settings_to_crops(const Model& model, const Hyperparameters& hyperparameters,
                             TrainConfig& config) {
  if (task_of(model).framing() != Framing::crop || config.resume) return;
  const ModelFile& file = model.file();
  if (given_as(config, "img_size") == nullptr && config.image_size == TrainConfig().image_size)
    config.image_size = file.image_size.value_or(config.image_size);

  const Recipe& recipe = recipe_of(model.dialect());
  const int close_mosaic = config.close_mosaic.value_or(0);
  for (const auto& [is_given, flag] : {
           std::pair{config.rectangular, "--rect"},
           {config.quad, "--quad"},
           {config.single_class, "--single-cls"},
           {config.confidence.has_value(), "--conf-thres"},
           {config.iou.has_value(), "--iou-thres"},
           {config.max_detections.has_value(), "--max-det"},
           {config.agnostic_nms, "--agnostic-nms"},
           {config.keeps_priors, keep_priors_setting.flag},
           {close_mosaic != 0 && close_mosaic != recipe.close_mosaic, "--close-mosaic"},
           {config.image_shape.first != config.image_shape.second, "--img-size WIDTHxHEIGHT"},
       }) {
    require(!is_given, "{} does not apply to {}, which classifies square crops; leave it out", flag,
            file.source.name);
  }
  require(file.classes > 1, "a classifier needs at least two classes, and {} has one",
          config.data.empty() ? file.source.name : config.data.string());

  const Augmentation asked = hyperparameters.augmentation(recipe);
  const Augmentation usual = Hyperparameters(file).augmentation(recipe);
  const auto is_own = [&](double Augmentation::*limit) {
    return asked.*limit != 0 && asked.*limit != usual.*limit;
  };
  const bool wants_jitter =
      is_own(&Augmentation::hsv_h) || is_own(&Augmentation::hsv_s) || is_own(&Augmentation::hsv_v);
  if (wants_jitter && asked.auto_augment != AutoAugment::none && config.generations == 0)
    say("Warning: hsv_h, hsv_s and hsv_v have no effect on a classifier unless auto_augment is none.");
}

}  // namespace yoke
