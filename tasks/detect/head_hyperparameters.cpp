#include "tasks/detect/head_hyperparameters.h"

#include "graph/shipped.h"
#include "ops/detection/iou_kind.h"

namespace yoke {

std::vector<HeadHyperparameter> detection_hyperparameters(
    const Dialect& dialect, const std::map<std::string, HeadHyperparameter::Range>& evolution) {
  std::vector<HeadHyperparameter> keys{
      // Scaled-YOLOv4 has its own name for the box gain.
      {.name = "box", .help = "Gain of the box loss", .alias = "giou"},
      {.name = "obj", .help = "Gain of the objectness loss"},
      {.name = "cls", .help = "Gain of the class loss"},
      {.name = "dfl", .default_value = 1.5, .help = "Gain of the distribution focal loss"},
      {.name = "obj_pw", .help = "Weight of positives in the objectness loss"},
      {.name = "cls_pw",
       .help = "With anchors, the weight of positives in the class loss. Without, how strongly rare classes "
               "are weighted, from 0 to 1"},
      {.name = "fl_gamma", .highest = 100, .help = "Focal loss gamma; 0 is plain cross-entropy"},
      {.name = "anchor_t", .help = "A box matches an anchor if both sides are within this factor of it"},
      {.name = "anchors", .highest = 32, .help = "If not 0, fit this many anchors on each level to the data"},
      {.name = "label_smoothing", .highest = 1, .help = "Moves class targets this far towards one half"},
      {.name = "loss_ota", .default_value = 1, .highest = 1, .help = "Whether YOLOv7 assigns with SimOTA"},
      {.name = "iou_loss", .help = "The IoU variant of the box loss", .choices = iou_names()},
  };
  const YamlFile defaults(shipped_file(dialect.default_hyperparameters));
  for (HeadHyperparameter& key : keys) {
    if (defaults.has(key.name))
      key.default_value = defaults.number(defaults.at(key.name), key.name, 0, key.highest);
    if (evolution.contains(key.name)) key.evolution = evolution.at(key.name);
  }
  return keys;
}

}  // namespace yoke
