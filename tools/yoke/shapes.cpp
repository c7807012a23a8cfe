#include "data/shapes_dataset.h"
#include "engine/io/log.h"
#include "tools/yoke/commands.h"

namespace yoke {

void add_shapes(CLI::App& command) {
  struct ShapesFlags {
    ShapesDataset dataset;
    fs::path output;
  };
  const auto flags = std::make_shared<ShapesFlags>();
  ShapesDataset& dataset = flags->dataset;
  command.add_option("--output", flags->output, "A new folder")->required();
  command.add_option("--task", dataset.task, "What the labels are for")
      ->capture_default_str()
      ->check(CLI::IsMember(ShapesDataset::tasks()));
  command.add_option("--train-images", dataset.training_images, "How many to train on")
      ->capture_default_str()
      ->check(CLI::Range(1, 99999));
  command.add_option("--val-images", dataset.validation_images, "How many to validate on")
      ->capture_default_str()
      ->check(CLI::Range(1, 99999));
  command.add_option("--img-size,--img,--imgsz", dataset.side, "The images' side")
      ->capture_default_str()
      ->check(CLI::Range(32, max_image_size));
  command.add_option("--seed", dataset.seed, "Decides every random draw")->capture_default_str();
  command.footer("Example: yoke shapes --output shapes");
  set_action(command, [flags] {
    const std::string data = flags->dataset.write(flags->output);
    say("Wrote {}", data);
    return Json{{"data", data}};
  });
}

}  // namespace yoke
