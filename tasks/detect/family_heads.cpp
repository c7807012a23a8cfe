// `Detect`, which stands for another head in each family.

#include "tasks/detect/anchor_head.h"
#include "tasks/detect/anchor_modules.h"
#include "tasks/detect/dfl_head.h"

namespace yoke {
namespace {

constexpr AnchorStyle yolov5_style{
    .class_prior_offset = 0.99999,
    .epsilons = {.general = 1e-7, .height = 0, .aspect = 0},
    .augment_drops_levels = true,
    .onnx_output = "output0",
};

constexpr AnchorStyle yolov7_style{
    .stores_anchor_grid = true,
    .epsilons = {.general = 1e-7, .height = 1e-7, .aspect = 2e-7},
    .offers_sim_ota = true,
    .one_class_scores_objectness = true,
};

constexpr AnchorStyle scaled_yolov4_style{
    .stores_anchor_grid = true,
    .epsilons = {.general = 1e-16, .height = 0, .aspect = 0},
    .has_yolov4_gains = true,
};

constexpr AnchorStyle darknet_style{
    .stores_anchors = false,
    .epsilons = {.general = 1e-9, .height = 1e-9, .aspect = 1e-9},
    .has_yolov4_gains = true,
    .repeats_on_grid_lines = false,
};

const Head& detect_head_of(const Dialect& dialect) {
  static const DflHead ultralytics;
  static const AnchorHead yolov5(yolov5_dialect, yolov5_style);
  static const AnchorHead yolov7(yolov7_dialect, yolov7_style);
  static const AnchorHead scaled_yolov4(scaled_yolov4_dialect, scaled_yolov4_style);
  static const AnchorHead darknet(darknet_dialect, darknet_style);
  static const std::map<std::string_view, const Head*> heads{
      {ultralytics_dialect.name, &ultralytics}, {yolov5_dialect.name, &yolov5},
      {yolov7_dialect.name, &yolov7},           {scaled_yolov4_dialect.name, &scaled_yolov4},
      {darknet_dialect.name, &darknet},         {native_darknet_dialect.name, &darknet},
  };
  return *heads.at(dialect.name);
}

Value build_detect(const Layer& layer) {
  if (layer.scope.file().dialect == &ultralytics_dialect) {
    build_dfl_head(layer);
  } else {
    build_anchor_head(layer);
  }
  return {};
}

const RegisterModules detect_module{
    {.name = "Detect",
     .build = build_detect,
     .max_arguments = 2,
     .kind = Module::Kind::head,
     .head = detect_head_of},
    {.name = "v10Detect",
     .build = build_detect,
     .max_arguments = 1,
     .kind = Module::Kind::head,
     .only_in = &ultralytics_dialect},
};

}  // namespace
}  // namespace yoke
