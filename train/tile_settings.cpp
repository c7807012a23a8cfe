#include "train/tile_settings.h"

#include <cmath>

#include "data/augment/tile_labels.h"
#include "engine/io/log.h"
#include "train/config/settings.h"

namespace yoke {
namespace {

void suggest_tiles(const Split& images, int side) {
  constexpr double least_shrinking = 2;
  constexpr int few_pixels = 8;
  constexpr double least_share = 0.1;
  int64_t shrunk = 0;
  for (const Example& example : images) {
    const double shrinking = 1.0 * std::max(example.width, example.height) / side;
    if (shrinking < least_shrinking) continue;
    shrunk += std::ranges::count_if(example.labels, [&](const Label& label) {
      return std::sqrt(1.0 * label.width * example.width * label.height * example.height) <
             few_pixels * shrinking;
    });
  }
  const double share = static_cast<double>(shrunk) / static_cast<double>(count_boxes(images));
  if (!(share >= least_share)) return;
  say("Shrinking the images to {0} pixels leaves {1:.0f}% of the objects smaller than {2} pixels. To train "
      "at "
      "the images' own resolution, add --tile {0}.",
      side, 100 * share, few_pixels);
}

}  // namespace

void adapt_settings_to_tiles(const Model& model, Tiling trained, TrainConfig& config) {
  if (config.resume) return;
  if (!task_of(model).locates_objects()) {
    require(config.tile.value_or(0) == 0, "--tile: {} classifies whole images; leave the flag out",
            model.file().source.name);
    return;
  }
  const bool has_size =
      given_as(config, "img_size") != nullptr || config.image_size != TrainConfig().image_size;
  const Tiling tiling = Tiling::choose(
      config.tile, has_size ? std::optional(config.image_size) : std::nullopt, trained, model.size_step());
  if (!tiling) return;
  const std::string cause =
      config.tile ? "" : ". The weights were trained on tiles; for whole images, add --tile 0";
  require(!config.rectangular, "--rect cannot go with --tile, since tiles are square{}", cause);
  require(config.image_shape.first == config.image_shape.second,
          "--img-size must be one number, since tiles are square{}", cause);
  if (!config.tile)
    say("The weights were trained on tiles, and so is this run. For whole images, add --tile 0.");
  if (config.validation_size == config.image_size) config.validation_size.reset();
  config.tile = tiling.size;
  config.image_size = tiling.input;
}

Split training_tiles(const Split& images, const Setup& setup) {
  const TrainConfig& config = setup.config;
  const Task& task = task_of(setup.model());
  if (setup.tile() == 0) {
    if (!config.tile && task.locates_objects()) suggest_tiles(images, config.image_size);
    return {};
  }
  Split tiles = cut_into_tiles(images, setup.tile(), task.augmentation({}).keeps_angles);
  say("An epoch has {} {}, of which {} show objects.", tiles.size(),
      Tiling{setup.tile(), config.image_size}.describe(),
      std::ranges::count_if(tiles, [](const Example& tile) { return !tile.labels.empty(); }));
  if (config.image_caching == ImageCaching::none && tiles.size() > images.size())
    say("Warning: without a cache, each tile decodes its image again, which is slow; see --cache-images.");
  return tiles;
}

}  // namespace yoke
