#include "api/model_info.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "api/research/graph_drawing.h"
#include "engine/backends.h"
#include "engine/io/log.h"
#include "graph/shipped.h"
#include "graph/summary.h"
#include "graph/weights/output_file.h"

namespace yoke {
namespace {

ModelFile model_to_describe(const InfoOptions& options) {
  require(!options.model.file.empty() || !options.weights.empty(),
          "give either a model with --cfg or a checkpoint with --weights");
  if (options.weights.empty())
    return ModelFile(find_model_file(options.model.file), {}, options.model.dialect);
  const Checkpoint checkpoint = Checkpoint::read(options.weights, options.model);
  require_exact_models({&checkpoint}, options.model);
  return checkpoint.model_file();
}

}  // namespace

JsonReport describe_model(const InfoOptions& options) {
  if (!options.picture.empty()) require_replaceable(options.picture, OutputKind::graph);
  const Model model(model_to_describe(options));
  model.say_notes();
  const int width = usable_size(options.width, model);
  // A square is rounded once, so that the user is told once.
  const int height = options.height == options.width ? width : usable_size(options.height, model);
  JsonReport layers = JsonReport::array();
  double flops = 0;
  say("{:>4}  {:<24} {:>2}  {:<12} {:>14} {:>11} {:>7}  {}", "", "from", "n", "module", "output",
      "parameters", "GFLOP", "arguments");
  for (const LayerSummary& layer : summarize(model, width, height)) {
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
  for (const SideBranch& branch : model.file().side_branches) {
    say("The layers from {} on also count the side branch {}, which has {} classes.", branch.first_layer,
        branch.name, std::ssize(branch.ids) - std::ranges::count(branch.ids, -1));
  }
  say("{} dialect, {} classes, {} parameters, strides {}, {:.1f} GFLOP forward at {}x{}",
      model.dialect().name, model.file().all_classes(), model.parameters(), fmt::join(model.strides(), " "),
      flops / 1e9, width, height);
  if (!options.picture.empty()) {
    write_file(options.picture,
               std::string(graph_signature) +
                   draw_graphs(model, {1, height, width}, *open_cpu(), options.layer).svg_file());
  }
  return {{"parameters", model.parameters()},
          {"strides", model.strides()},
          {"gflops", flops / 1e9},
          {"dialect", model.dialect().name},
          {"layers", layers}};
}

}  // namespace yoke
