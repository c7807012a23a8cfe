#include "graph/model.h"

#include <algorithm>
#include <numeric>
#include <utility>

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

/// Builds the layers that `root.forward()` does not have yet, as part of `branch` unless that is empty.
void build_layers(const Scope& root, Value image, const std::string& branch) {
  const std::vector<LayerSpec>& layers = root.file().layers;
  Forward& forward = root.forward();
  for (auto index = static_cast<int>(forward.layers.size()); index < std::ssize(layers); ++index) {
    const LayerSpec& spec = layers[index];
    Values inputs;
    for (const int from : spec.from) inputs.push_back(from < 0 ? image : forward.layers[from]);
    const Scope scope = branch.empty() ? root.layer(index) : root.layer(index) / branch;
    image.graph->set_label(scope.path());
    try {
      const Value output = build_layer(spec, scope, inputs, index + 1 == std::ssize(layers));
      if (output) forward.layers.push_back(scope.named(output));
    } catch (const InputError& error) {
      refuse("{}: layer {} ({}): {}", spec.where, index, spec.module, error.what());
    }
  }
}

ModelFile path_through(const SideBranch& branch, const ModelFile& whole) {
  ModelFile path({whole.source.name, branch.definition}, static_cast<int>(branch.ids.size()));
  require(path.dialect == whole.dialect && path.layers.size() == whole.layers.size() &&
              path.layers.back().module == whole.layers.back().module &&
              branch.first_layer < std::ssize(path.layers),
          "{}: the side branch {} is of another model", whole.source.name, branch.name);
  if (whole.is_nms_free) path.predict_without_nms();
  for (const auto& [module, activation] : std::exchange(path.activations, {}))
    path.activations[branch.name_in_model(module)] = activation;
  return path;
}

}  // namespace

Model::Model(ModelFile file, DType dtype) : file_(std::move(file)), dtype_(dtype) {
  for (const SideBranch& branch : file_.side_branches) paths_.push_back(path_through(branch, file_));
  Graph graph;
  Forward forward = build(graph, {1, probe_size, probe_size}, true);
  require(!forward.outputs.empty(), "{}: the head has no level; its builder must call add_level",
          file_.source.name);
  describe_heads(forward);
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

void Model::describe_heads(const Forward& forward) {
  std::vector<Predictions> predictions;
  try {
    predictions = decode_heads(forward);
  } catch (const InputError& error) {
    refuse("{}: decoding the head: {}", file_.source.name, error.what());
  }
  const PredictionLayout& own = predictions[0].layout;
  require(own.classes == file_.classes, "{}: the head scores {} classes, and the model has {}",
          file_.source.name, own.classes, file_.classes);
  std::vector<int> ids(own.classes);
  std::iota(ids.begin(), ids.end(), 0);
  head_outputs_.push_back({"", own, std::move(ids)});
  for (const SideBranch& branch : file_.side_branches) {
    const PredictionLayout& layout = predictions[head_outputs_.size()].layout;
    require(layout.classes == std::ssize(branch.ids) && layout.prototypes == own.prototypes &&
                layout.width() - layout.classes == own.width() - own.classes,
            "{}: the side branch {} predicts other values than the model's own head", file_.source.name,
            branch.name);
    head_outputs_.push_back({branch.name, layout, branch.ids});
  }
}

std::vector<Predictions> Model::decode_heads(const Forward& forward) const {
  std::vector<Predictions> predictions{head().decode(forward)};
  for (const Forward& path : forward.side_branches) predictions.push_back(head().decode(path));
  return predictions;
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
  build_layers(root, image, "");
  for (size_t index = 0; index < paths_.size(); ++index) build_side_branch(index, graph, forward, training);
  graph.set_label("");
  return forward;
}

void Model::build_side_branch(size_t index, Graph& graph, Forward& whole, bool training) const {
  const SideBranch& branch = file_.side_branches[index];
  Forward path;
  path.share = whole.share;
  path.image_height = whole.image_height;
  path.image_width = whole.image_width;
  path.layers.assign(whole.layers.begin(), whole.layers.begin() + branch.first_layer);
  build_layers({paths_[index], graph, path, training, dtype_}, whole.named.at("images"), branch.name);
  require(path.outputs.size() == whole.outputs.size(), "{}: the side branch {} is of another model",
          file_.source.name, branch.name);
  std::ranges::move(std::exchange(path.entries, {}), std::back_inserter(whole.entries));
  std::ranges::move(std::exchange(path.state, {}), std::back_inserter(whole.state));
  whole.side_branches.push_back(std::move(path));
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
