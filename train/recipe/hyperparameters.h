// The keys of a hyperparameter file, as rows, and their values.
//
//   Hyperparameters values(model.file());   // the defaults of its family and its head
//   values.read(NamedText::read("hyp.yaml"));
//   values.set("lr0", "0.002");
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

struct Hyperparameters;

/// Where --evolve searches.
struct EvolutionRange {
  double lowest, highest;
  /// Multiplies the size of its mutations.
  double mutation_scale = 1;
};

/// One key. The rows decide what a file may hold, the order of hyp.yaml, what --evolve mutates, and the
/// reference.
/// --resume keeps every hyperparameter, and all ranks must agree on them.
struct HyperparameterRow {
  std::string name;
  /// Null for a key of the head's, whose value is in `Hyperparameters::head`.
  double Hyperparameters::*member;
  /// The lowest value is 0.
  double highest;
  std::string help;
  std::optional<EvolutionRange> evolution = {};
  /// What `auto` stands for, if the key takes that word.
  std::optional<double> auto_value = {};
  /// If not empty, a file gives one of these words, and the value is that word's position.
  std::vector<std::string_view> choices = {};
  /// Another name that files may use.
  std::string alias = {};
};

/// The optimiser's keys, the head's and those of augmentation, in the order of hyp.yaml. The key `optimizer`
/// is not among them, since it is a setting.
std::vector<HyperparameterRow> hyperparameter_rows(const Head& head);
/// The names and aliases that any registered head's rows have.
std::vector<std::string> all_hyperparameter_names();

struct Hyperparameters {
  /// If the file names one.
  std::optional<Optimizer> optimizer;
  double lr0 = 0, lrf = 0, momentum = 0, weight_decay = 0;
  double warmup_epochs = 0, warmup_momentum = 0, warmup_bias_lr = 0;
  /// The keys that belong to the model's head.
  HeadSettings head;
  double mosaic = 0, mixup = 0, scale = 0, translate = 0, degrees = 0, shear = 0, perspective = 0;
  double hsv_h = 0, hsv_s = 0, hsv_v = 0, fliplr = 0, flipud = 0, copy_paste = 0, paste_in = 0;
  double cutmix = 0, bgr = 0, copy_paste_mode = 0;
  /// If `scale` is given as the smallest and largest zoom. `scale` itself is then 0.
  std::optional<std::pair<double, double>> zoom_range;
  /// The keys that are `auto`. They hold the usual values for SGD, which a recipe that picks its optimiser
  /// replaces.
  std::set<std::string> automatic;

  /// The defaults of the family and the head.
  Hyperparameters(const Dialect& dialect, const Head& model_head);
  /// Those, with what the model file says of them.
  explicit Hyperparameters(const ModelFile& file);

  /// Overrides the keys that the file has.
  void read(const NamedText& source);
  /// Overrides one key.
  void set(const std::string& name, const std::string& text);

  /// The value as a file gives it.
  std::string text_of(const HyperparameterRow& row) const;
  std::string to_yaml() const;
  Augmentation augmentation(const Recipe& recipe) const;

 private:
  void read_key(const YamlFile& file, const YAML::Node& name_node, const YAML::Node& value);

  std::vector<HyperparameterRow> rows_;
  /// The family's default for each of `Head::unused_keys`.
  std::map<std::string, std::string> unused_;
};

}  // namespace yoke
