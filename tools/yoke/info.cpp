#include <fmt/ranges.h>

#include "api/research/graph_drawing.h"
#include "engine/backends.h"
#include "engine/io/console.h"
#include "graph/shipped.h"
#include "graph/summary.h"
#include "graph/weights/output_file.h"
#include "tools/yoke/commands.h"

namespace yoke {
namespace {

struct InfoFlags {
  ModelChoice model;
  std::string weights;
  int size = 640;
  std::string picture;
  std::optional<int> layer;
};

ModelFile choose_model(const InfoFlags& flags) {
  require(!flags.model.file.empty() || !flags.weights.empty(),
          "give either a model with --cfg or a checkpoint with --weights");
  if (flags.weights.empty()) return ModelFile(find_model_file(flags.model.file), {}, flags.model.dialect);
  const Checkpoint checkpoint = Checkpoint::read(flags.weights, flags.model);
  require_exact_models({&checkpoint}, flags.model);
  return checkpoint.model_file();
}

Json run(const InfoFlags& flags) {
  if (!flags.picture.empty()) require_replaceable(flags.picture, OutputKind::graph);
  const Model model(choose_model(flags));
  model.say_notes();
  const int size = usable_size(flags.size, model);
  Json layers = Json::array();
  double flops = 0;
  say("{:>4}  {:<24} {:>2}  {:<12} {:>14} {:>11} {:>7}  {}", "", "from", "n", "module", "output",
      "parameters", "GFLOP", "arguments");
  for (const LayerSummary& layer : summarize(model, size)) {
    const LayerSpec& spec = model.file().layers[layers.size()];
    say("{:>4}  {:<24} {:>2}  {:<12} {:>14} {:>11} {:>7.2f}  {}", layers.size(),
        fmt::format("{}", fmt::join(spec.from, ",")), spec.repeats, spec.module, to_string(layer.output),
        layer.parameters, layer.flops / 1e9, spec.arguments.str());
    layers.push_back({{"index", layers.size()},
                      {"from", spec.from},
                      {"module", spec.module},
                      {"output", layer.output},
                      {"parameters", layer.parameters},
                      {"gflops", layer.flops / 1e9}});
    flops += layer.flops;
  }
  say("{} dialect, {} classes, {} parameters, strides {}, {:.1f} GFLOP forward at {}x{}",
      model.dialect().name, model.file().classes, model.parameters(), fmt::join(model.strides(), " "),
      flops / 1e9, size, size);
  if (!flags.picture.empty()) {
    write_file(flags.picture,
               std::string(graph_signature) + draw_graphs(model, size, *open_cpu(), flags.layer).svg_file());
  }
  return {{"parameters", model.parameters()},
          {"strides", model.strides()},
          {"gflops", flops / 1e9},
          {"dialect", model.dialect().name},
          {"layers", layers}};
}

}  // namespace

void add_info(CLI::App& command) {
  const auto flags = std::make_shared<InfoFlags>();
  command.add_option("--cfg", flags->model.file, "A model file, or a built-in name such as yolov7-tiny");
  add_dialect_flag(command, flags->model.dialect);
  command.add_option("--weights", flags->weights, "A checkpoint, instead of --cfg");
  command.add_option("--img-size,--img,--imgsz", flags->size, "The input's side")
      ->capture_default_str()
      ->check(CLI::Range(1, max_image_size));
  CLI::Option* picture = command.add_option("--graph", flags->picture,
                                            "Draw the graph before and after the passes, as this SVG file");
  command
      .add_option_function<int>(
          "--layer", [flags](int layer) { flags->layer = layer; }, "Draw only this layer")
      ->check(CLI::NonNegativeNumber)
      ->needs(picture);
  command.footer("Example: yoke info --cfg yolov7-tiny --img 640");
  set_action(command, [flags] { return run(*flags); });
}

}  // namespace yoke
