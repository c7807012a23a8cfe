#include "api/research/dump.h"

#include <fnmatch.h>

#include <algorithm>

#include "data/augment/samples.h"
#include "data/dataset_channels.h"
#include "data/dataset_file.h"
#include "data/held_out.h"
#include "data/pixel_range.h"
#include "data/random_batch.h"
#include "data/stacks.h"
#include "data/warnings.h"
#include "engine/io/log.h"
#include "engine/spelling.h"
#include "engine/threads.h"
#include "graph/modules/dropout.h"
#include "ops/arithmetic/op.h"
#include "tasks/random_labels.h"
#include "tasks/task.h"
#include "tasks/unlabelled_inputs.h"
#include "train/input_channels.h"
#include "train/job.h"
#include "train/step/graphs.h"
#include "train/step/runner.h"

namespace yoke {
namespace {

Batch first_images(const DatasetFile& dataset, const Job& job, const StartingWeights& weights,
                   BatchShape shape) {
  std::vector<std::string> warnings;
  Split examples = read_named_split(dataset, "val", [&](const std::string& name) {
    return task_of(job.model()).read_split(dataset, name, ThreadPool(job.workers), warnings);
  });
  // Weights for these very channels read the images as they do in `val`.
  const bool has_own_ranges = std::ssize(weights.channel_ranges()) == job.model().file().input_channels;
  use_channel_ranges(has_own_ranges
                         ? weights.channel_ranges()
                         : choose_channel_ranges(job, weights, dataset, examples, ThreadPool(job.workers)),
                     examples);
  shape.stack_channels = examples.stack_channels();
  if (!job.config.weights.empty()) use_pixel_range(weights.pixel_range(), examples);
  say_warnings(warnings);
  shape.images = std::min(shape.images, static_cast<int>(examples.size()));
  Batch batch{shape, std::vector<uint8_t>(shape.bytes()), {}};
  for (int image = 0; image < shape.images; ++image) {
    cv::Mat pixels(shape.height, shape.width, pixel_type(shape.stack_channels),
                   &batch.pixels[image * shape.image_bytes()]);
    // Each is as large as fits the frame.
    const Split one{examples[image]};
    const int64_t longer = std::max(one[0].width, one[0].height);
    const auto side = static_cast<int>(
        std::min(longer * shape.width / one[0].width, longer * shape.height / one[0].height));
    batch.labels.push_back(
        render_letterboxed(ImageStore(one, side, true, task_of(job.model()).framing()), 0, pixels));
  }
  return batch;
}

/// Each name that a pattern matches. Refuses a pattern that matches none.
std::vector<std::string> matching(const std::vector<std::string>& patterns,
                                  const std::vector<std::string>& names) {
  std::set<std::string> chosen;
  for (const std::string& pattern : patterns) {
    const auto matches = [&](const std::string& name) {
      return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
    };
    if (std::ranges::none_of(names, matches)) {
      const auto distance = [&](const std::string& name) {
        return edit_distance(name, pattern.substr(0, 200));
      };
      refuse("no tensor is named {}; the nearest is {}", pattern,
             *std::ranges::min_element(names, {}, distance));
    }
    std::ranges::copy_if(names, std::inserter(chosen, chosen.end()), matches);
  }
  return {chosen.begin(), chosen.end()};
}

void add_outputs(const std::vector<std::string>& patterns, const std::map<std::string, Value>& named,
                 Value loss) {
  const std::string& prefix = state_names::gradient_of;
  std::vector<std::string> names;
  for (const auto& [name, value] : named) names.insert(names.end(), {name, prefix + name});
  std::vector<std::string> differentiated;
  Values wanted;
  for (const std::string& name : matching(patterns, names)) {
    if (name.starts_with(prefix)) {
      differentiated.push_back(name);
      wanted.push_back(named.at(name.substr(prefix.size())));
    } else {
      loss.graph->output(name, named.at(name));
    }
  }
  const Values gradients = grad(loss, wanted);
  for (size_t i = 0; i < wanted.size(); ++i) {
    loss.graph->output(differentiated[i],
                       gradients[i] ? gradients[i] : loss.graph->add(Fill{wanted[i].type()}, {})[0]);
  }
}

}  // namespace

NamedTensors dump_tensors(const DumpOptions& options, Device& device) {
  TrainConfig config = options.config;
  require(config.batch_size > 0, "--batch-size: give a number of images");
  config.precision = config.precision.value_or(DType::f32);
  std::optional<DatasetFile> dataset;
  if (!config.data.empty()) dataset.emplace(config.data);
  auto [setup, weights] =
      load_setup(config, dataset ? std::optional<int>(dataset->names().size()) : std::nullopt, device, {},
                 dataset ? &*dataset : nullptr);
  const Job job = resolve(setup, DatasetStatistics::one_batch(0), device);
  const Model& model = job.model();
  const int side = job.config.image_size;
  const auto [width, height] =
      job.config.image_shape.first > 0 ? job.config.image_shape : std::pair(side, side);
  const BatchShape shape{config.batch_size, height, width,
                         job.workload.training.shapes.begin()->stack_channels};
  const Batch batch =
      dataset ? first_images(*dataset, job, weights, shape)
              : with_random_labels(random_batch(shape, model.file().classes, 16, config.seed), model.file());
  LossSettings loss = job.workload.loss;
  // The step belongs to no run, so a loss with a schedule is that of the first epoch.
  loss.epochs = 0;
  loss.has_unlabelled =
      std::ranges::any_of(batch.labels, [](const Instances& own) { return !own.unlabelled.empty(); });
  NamedTensors inputs = task_of(model).encode_targets(
      batch.labels, TargetFormat::of(model.file(), model.dtype(), batch.shape, loss.hyperparameters));
  const int64_t boxes = inputs.at("targets").type().rows();
  // A graph has room for at least one object.
  for (auto& [name, tensor] : inputs) {
    TensorType type = tensor.type();
    if (std::exchange(type.shape.at(0), 1) == 0) tensor = HostTensor(type);
  }

  Graph graph;
  Forward forward = model.build(graph, batch.shape, options.training);
  const StateDict start =
      std::move(weights).into_state(job, dataset ? dataset->names() : std::vector<std::string>{});
  Bindings state;
  std::map<std::string, const StateEntry*> entries;
  for (size_t i = 0; i < forward.entries.size(); ++i) {
    const StateEntry& entry = forward.entries[i];
    if (!forward.state[i]) continue;
    const TensorType& type = forward.state[i].type();
    state.emplace(entry.name, DeviceTensor(device, type))
        .first->second.upload(in_device_layout(entry, start, type.dtype));
    if (!entry.is_trained()) continue;
    forward.named[entry.name] = forward.state[i];
    entries[entry.name] = entries[state_names::gradient_of + entry.name] = &entry;
  }
  add_outputs(options.patterns, forward.named, model.head().add_loss(forward, {boxes}, loss).total);

  inputs.merge(encode_unlabelled(graph, batch.labels));
  if (auto keys = dropout_keys(graph, config.seed, 0, {})) inputs[dropout_keys_input] = std::move(*keys);
  HostTensor& images = inputs["images"] = HostTensor(graph.values()[graph.sources().at("images")].type);
  std::ranges::copy(std::as_bytes(std::span(batch.pixels)), images.bytes().begin());
  NamedTensors tensors = evaluate(std::move(graph), device, inputs, state);
  for (auto& [name, tensor] : tensors) {
    if (entries.contains(name)) {
      tensor = in_pytorch_layout(*entries.at(name), tensor);
    } else if (tensor.shape().size() == 4) {
      tensor = tensor.permuted({0, 3, 1, 2});
    }
  }
  return tensors;
}

}  // namespace yoke
