#include "api/model_info.h"
#include "tools/yoke/commands.h"

namespace yoke {

void add_info(CLI::App& command) {
  const auto flags = std::make_shared<InfoOptions>();
  command.add_option("--cfg", flags->model.file, "A model file, or a built-in name such as yolov7-tiny");
  add_dialect_flag(command, flags->model.dialect);
  command.add_option("--weights", flags->weights, "A checkpoint, instead of --cfg");
  add_size_flag(command, "The input's size. Default: 640", [flags](int width, int height) {
    flags->width = width;
    flags->height = height;
  });
  CLI::Option* picture = command.add_option("--graph", flags->picture,
                                            "Draw the graph before and after the passes, as this SVG file");
  command
      .add_option_function<int>(
          "--layer", [flags](int layer) { flags->layer = layer; }, "Draw only this layer")
      ->check(CLI::NonNegativeNumber)
      ->needs(picture);
  accept_flag(command, "--threads", 1);
  accept_flag(command, "--device", 1);
  command.footer("Example: yoke info --cfg yolov7-tiny --img 640");
  set_action(command, [flags] { return describe_model(*flags); });
}

}  // namespace yoke
