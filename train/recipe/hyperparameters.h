#pragma once

#include <set>
#include <string>
#include <vector>

#include "data/augmentation.h"
#include "engine/io/yaml_file.h"
#include "graph/loss.h"
#include "graph/model.h"
#include "ops/optimizer/op.h"

namespace yoke {

/// The contents of a hyperparameter file, under its own keys.
struct Hyperparameters {
  /// If the file names one.
  std::optional<Optimizer> optimizer;
  double lr0 = 0, lrf = 0, momentum = 0, weight_decay = 0;
  double warmup_epochs = 0, warmup_momentum = 0, warmup_bias_lr = 0;
  double box = 0, obj = 0, cls = 0, obj_pw = 0, cls_pw = 0, fl_gamma = 0, anchor_t = 0;
  double label_smoothing = 0, loss_ota = 1;
  double dfl = 1.5;
  /// A position in `iou_names`.
  size_t iou_loss = 0;
  /// If not zero, so many on each level replace the model file's.
  double anchors = 0;
  double mosaic = 0, mixup = 0, scale = 0, translate = 0, degrees = 0, shear = 0, perspective = 0;
  double hsv_h = 0, hsv_s = 0, hsv_v = 0, fliplr = 0, flipud = 0, copy_paste = 0, paste_in = 0;
  /// Those of lr0, momentum and warmup_bias_lr that are `auto`. They hold the usual values for SGD, which a
  /// recipe that picks its optimiser replaces.
  std::set<std::string> automatic;

  /// The dialect's defaults.
  explicit Hyperparameters(const Dialect& dialect);
  /// Overrides the keys that the file has.
  void read(const NamedText& source);
  std::string to_yaml() const;

  /// With the gains scaled to the model's levels and classes, and to the image size.
  LossSettings loss(const Model& model, int image_size) const;
  Augmentation augmentation(const Dialect& dialect) const;
};

}  // namespace yoke
