#include "train/recipe/recipe.h"

#include <map>

namespace yoke {
namespace {

constexpr Recipe yolov5_recipe{.shortest_warmup = 100, .max_gradient_norm = 10};

constexpr Recipe scaled_yolov4_recipe{
    .cosine_schedule = true,
    .line_ends_early = true,
    .shortest_warmup = 1000,
    .steps_on_multiples = true,
    .max_box_aspect = 20,
    .mixup_shape = 8,
};

constexpr Recipe yolov7_recipe = [] {
  Recipe recipe = scaled_yolov4_recipe;
  recipe.extra_zoom = 0.1;
  recipe.mosaic_of_9 = 0.2;
  return recipe;
}();

constexpr Recipe ultralytics_recipe{
    .fits_warmup_to_run = true,
    .closes_epochs = true,
    .picks_optimizer = true,
    .max_gradient_norm = 10,
    .freezes_norms = true,
    .close_mosaic = 10,
};

}  // namespace

const Recipe& recipe_of(const Dialect& dialect) {
  static const std::map<std::string_view, Recipe> recipes{
      {ultralytics_dialect.name, ultralytics_recipe}, {yolov5_dialect.name, yolov5_recipe},
      {yolov7_dialect.name, yolov7_recipe},           {scaled_yolov4_dialect.name, scaled_yolov4_recipe},
      {darknet_dialect.name, scaled_yolov4_recipe},   {native_darknet_dialect.name, scaled_yolov4_recipe},
  };
  return recipes.at(dialect.name);
}

}  // namespace yoke
