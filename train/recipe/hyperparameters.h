#pragma once

#include <set>
#include <string>
#include <vector>

#include "data/augmentation.h"
#include "engine/io/yaml_file.h"
#include "graph/model.h"
#include "ops/optimizer/op.h"
#include "train/recipe/recipe.h"

namespace yoke {

/// The contents of a hyperparameter file, under its own keys.
struct Hyperparameters {
  /// If the file names one.
  std::optional<Optimizer> optimizer;
  double lr0 = 0, lrf = 0, momentum = 0, weight_decay = 0;
  double warmup_epochs = 0, warmup_momentum = 0, warmup_bias_lr = 0;
  /// The keys that belong to the model's head.
  HeadSettings head;
  double mosaic = 0, mixup = 0, scale = 0, translate = 0, degrees = 0, shear = 0, perspective = 0;
  double hsv_h = 0, hsv_s = 0, hsv_v = 0, fliplr = 0, flipud = 0, copy_paste = 0, paste_in = 0;
  /// Those of lr0, momentum and warmup_bias_lr that are `auto`. They hold the usual values for SGD, which a
  /// recipe that picks its optimiser replaces.
  std::set<std::string> automatic;

  /// The defaults of the family and the head.
  Hyperparameters(const Dialect& dialect, const Head& model_head);
  /// Those, with what the model file says of them.
  explicit Hyperparameters(const ModelFile& file);
  /// Overrides the keys that the file has.
  void read(const NamedText& source);
  std::string to_yaml() const;

  Augmentation augmentation(const Recipe& recipe) const;

 private:
  void read_key(const YamlFile& file, const YAML::Node& name_node, const YAML::Node& value);

  std::vector<HeadHyperparameter> head_keys_;
};

}  // namespace yoke
