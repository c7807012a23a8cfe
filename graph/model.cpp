#include "graph/model.h"

#include <numeric>

#include "engine/io/log.h"
#include "graph/channel_ranges.h"
#include "graph/modules.h"
#include "ops/pixels/op.h"

namespace yoke {
namespace {

/// The image size at which a new model is built to find its strides: a multiple of every stride in use.
constexpr int probe_size = 768;
constexpr int64_t max_parameters = int64_t{1} << 31;

Value build_layer(const LayerSpec& spec, const Scope& scope, Values inputs, bool is_last) {
  const Module& module = scope.file().module(spec.module);
  require((module.kind == Module::Kind::head) == is_last || module.only_in == &darknet_dialect,
          "the last layer, and only it, must be a head such as Detect");
  if (spec.repeats == 1 || module.kind != Module::Kind::stacked) {
    return build_module(module, {scope, inputs, spec.arguments, spec.repeats});
  }
  for (int copy = 0; copy < spec.repeats; ++copy) {
    inputs = {build_module(module, {scope / copy, inputs, spec.arguments})};
  }
  return inputs[0];
}

}  // namespace

Model::Model(ModelFile file, DType dtype) : file_(std::move(file)), dtype_(dtype) {
  Graph graph;
  Forward forward = build(graph, {1, probe_size, probe_size}, true);
  require(!forward.outputs.empty(), "{}: the head has no level; its builder must call add_level",
          file_.source.name);
  try {
    prediction_layout_ = head().decode(forward).layout;
  } catch (const InputError& error) {
    refuse("{}: decoding the head: {}", file_.source.name, error.what());
  }
  require(prediction_layout_.classes == file_.classes, "{}: the head scores {} classes, and the model has {}",
          file_.source.name, prediction_layout_.classes, file_.classes);
  layout_ = StateLayout(std::move(forward.entries));
  notes_ = std::move(forward.notes);
  require(parameters() <= max_parameters, "{}: the model has {} parameters, and the limit is {}",
          file_.source.name, parameters(), max_parameters);
  for (int level = 0; level < forward.grid.level_count; ++level) {
    strides_.push_back(forward.grid.levels.at(level).stride);
  }
  for (const Value& layer : forward.layers) {
    const auto height = static_cast<int>(layer.type().shape[1]);
    if (height > 1 && probe_size % height == 0) size_step_ = std::lcm(size_step_, probe_size / height);
  }
}

int64_t Model::parameters() const {
  int64_t count = 0;
  for (const StateEntry& entry : layout_.entries()) {
    count += entry.is_parameter() ? elements_of(entry.shape) : 0;
  }
  return count;
}

void Model::say_notes() const {
  for (const std::string& note : notes_) say("{}: {}", file_.source.name, note);
}

Forward Model::build(Graph& graph, const BatchShape& shape, bool training, const BatchShare& share) const {
  Forward forward;
  forward.share = share;
  forward.image_height = shape.height;
  forward.image_width = shape.width;
  const Scope root(file_, graph, forward, training, dtype_);
  const bool has_stacks = shape.stack_channels > 0;
  ensure(!has_stacks || shape.stack_channels == file_.input_channels, "the images are not the model's");
  const bool is_grey = file_.input_channels == 1 && !has_stacks;
  const Shape sides{shape.images, shape.height, shape.width, is_grey ? 3 : file_.input_channels};
  const Value pixels = graph.input("images", {has_stacks ? DType::i16 : DType::u8, sides});
  const Value image = forward.named["images"] = emit(ScalePixels{dtype_, is_grey}, {pixels});
  for (int index = 0; index < std::ssize(file_.layers); ++index) {
    const LayerSpec& spec = file_.layers[index];
    Values inputs;
    for (const int from : spec.from) inputs.push_back(from < 0 ? image : forward.layers[from]);
    const Scope scope = root.layer(index);
    graph.set_label(scope.path());
    try {
      const Value output = build_layer(spec, scope, inputs, index + 1 == std::ssize(file_.layers));
      if (output) forward.layers.push_back(scope.named(output));
    } catch (const InputError& error) {
      refuse("{}: layer {} ({}): {}", spec.where, index, spec.module, error.what());
    }
  }
  graph.set_label("");
  return forward;
}

int usable_size(int size, const Model& model) {
  const auto usable = static_cast<int>(round_up(size, model.size_step()));
  if (usable != size) {
    say("Using {} pixels, since this model takes multiples of {} and not {}.", usable, model.size_step(),
        size);
  }
  return usable;
}

void require_feedable(const Model& model) {
  const int channels = model.file().input_channels;
  require(channels <= max_stack_channels, "{} takes {} channels, and yoke reads images of up to {}",
          model.file().source.name, channels, max_stack_channels);
}

}  // namespace yoke
