#include "api/research/subjects.h"

#include <fmt/ranges.h>
#include <strings.h>

#include <algorithm>

#include "data/random_batch.h"
#include "engine/spelling.h"
#include "graph/modules.h"
#include "ops/activation/op.h"
#include "ops/arithmetic/op.h"
#include "ops/box_overlap/op.h"
#include "ops/concat/op.h"
#include "ops/detection/iou_kind.h"
#include "ops/elementwise/op.h"
#include "ops/examples.h"
#include "ops/layout/op.h"
#include "tasks/random_labels.h"
#include "tasks/task.h"
#include "train/step/runner.h"

namespace yoke {
namespace {

const TensorType probe_map{DType::f32, {2, 8, 8, 64}};

Subject op_subject(std::string title, const std::function<Value(Value)>& build) {
  return {std::move(title), [build](Graph& graph, const TensorType& map) {
            return Subject::Use{build(graph.input("x", map))};
          }};
}

Subject overlap_subject(size_t variant) {
  return {fmt::format("the overlap {}", iou_names()[variant]),
          [variant](Graph& graph, const TensorType& map) {
            const TensorType type{map.dtype, {map.rows(), 4}};
            const auto boxes = [&](const char* name) { return upcast(graph.input(name, type)) * 0.75 + 1; };
            const Value moving = boxes("x");
            return Subject::Use{emit(BoxOverlap{variant}, {moving, boxes("target")}), {}, {"target"}};
          }};
}

/// A module as layer 1 of a model, on maps of stride 8.
struct ModuleUse {
  std::string name, arguments;
  int inputs = 1;
  const Dialect* dialect = nullptr;
  /// For a head.
  std::optional<LossSettings> loss = {};

  ModelFile model_file() const {
    return ModelFile(
        {"--args",
         fmt::format("nc: 3\n{}backbone: [[-1, 1, {}], [-1, 1, {}, {}]]\nhead: [[[0], 1, Detect, [nc]]]\n",
                     dialect == &ultralytics_dialect ? "" : "anchors: [[10, 14, 24, 20]]\n",
                     // CBFuse looks up the pieces of the layer that it reads.
                     name == "CBFuse" ? "CBLinear, [[64]]" : "Conv, [64]", name, arguments)},
        {}, dialect);
  }

  Value score(const Forward& forward, const ModelFile& file, DType dtype, Subject::Use& use) const {
    constexpr int boxes = 4;
    const Batch batch =
        with_random_labels(random_batch({forward.grid.images, 1, 1}, file.classes, boxes, 0), file);
    const auto format =
        TargetFormat::of(file, dtype, {1, forward.image_height, forward.image_width}, loss->hyperparameters);
    for (const auto& [input, tensor] : task_named(file.head->task()).encode_targets(batch.labels, format)) {
      use.given[input] = tensor;
      use.constants.push_back(input);
    }
    return file.head->add_loss(forward, {int64_t{boxes} * forward.grid.images, boxes}, *loss).total;
  }

  Subject::Use operator()(Graph& graph, const TensorType& map) const {
    ModelFile file = model_file();
    const Head& own_head = head_of(name, *file.dialect);
    if (std::exchange(file.head, &own_head) != &own_head)
      own_head.read_model_keys(YamlFile(file.source), file);
    const Module& module = *find_module(name);
    const Arguments& given = file.layers[1].arguments;
    given.allow_at_most(module.max_arguments);
    Forward forward;
    forward.image_height = static_cast<int>(8 * map.shape[1]);
    forward.image_width = static_cast<int>(8 * map.shape[2]);
    Values maps(inputs);
    for (int i = 0; i < inputs; ++i) maps[i] = graph.input(i == 0 ? "x" : fmt::format("x{}", i + 1), map);
    forward.layers = {maps[0]};
    Subject::Use use{module.build({Scope(file, graph, forward, true, map.dtype).layer(1), maps, given})};
    if (loss) use.result = score(forward, file, map.dtype, use);
    if (!use.result) use.result = joined_heads(forward);

    // Fresh weights hide mistakes behind their ones and zeros.
    StateDict state = initial_state(forward.entries, 0);
    for (const StateEntry& entry : forward.entries) {
      if (entry.role == Role::counter) continue;
      if (!entry.is_trained()) use.constants.push_back(entry.name);
      if (entry.is_trained() && !entry.is_filter())
        state[entry.name] = noise(entry.name, {DType::f32, entry.shape});
      use.given[entry.name] = in_device_layout(entry, state, DType::f32);
    }
    return use;
  }

  /// Without the channels that pad them in 16 bits.
  static Value joined_heads(const Forward& forward) {
    Values heads = forward.box_outputs;
    const int64_t channels =
        forward.output_channels > 0 ? forward.output_channels : forward.outputs.at(0).channels();
    for (const Values* some : {&forward.outputs, &forward.auxiliary_outputs}) {
      for (const Value& head : *some) heads.push_back(emit(Slice{0, channels}, {head}));
    }
    return concat(heads);
  }
};

/// Such a head is checked together with its loss. The losses of `Detect` are subjects of their own.
bool has_own_loss(std::string_view module) {
  return &head_of(module, ultralytics_dialect) != &family_head(ultralytics_dialect);
}

/// With the first of the usual arguments and numbers of inputs that it accepts.
Subject module_subject(const std::string& name, const std::optional<std::string>& arguments) {
  const std::vector<std::string> usual{"[]",
                                       "[64]",
                                       "[64, 3]",
                                       "[3]",
                                       "[nc, anchors]",
                                       "[None, 2, nearest]",
                                       "[1]",
                                       "[64, 96, 5, 1, 1, 1]",
                                       "[64, 3, 2]",
                                       "[64, 32, 16]",
                                       "[[64]]",
                                       "[[0]]"};
  // A random divisor would be near zero.
  const std::vector<int> input_counts = name == "Concat"   ? std::vector{2}
                                        : name == "Divide" ? std::vector{1}
                                                           : std::vector{1, 2, 3};
  std::string reason;
  for (const std::string& tried : arguments ? std::vector{*arguments} : usual) {
    for (const int inputs : input_counts) {
      ModuleUse use{name, tried, inputs};
      if (find_module(name)->only_in == &ultralytics_dialect) use.dialect = &ultralytics_dialect;
      if (has_own_loss(name)) {
        use.dialect = &ultralytics_dialect;
        use.loss = LossSettings{};
      }
      try {
        Graph graph;
        use(graph, probe_map);
        return {fmt::format("the module {} {}", name, tried), use, !has_own_loss(name)};
      } catch (const InputError& error) {
        if (reason.empty()) reason = error.what();
      }
    }
  }
  refuse("{}: {}; give its arguments with --args, such as '[64, 3]'", name, reason);
}

std::vector<Subject> loss_subjects() {
  return {
      {"the anchor loss", ModuleUse{"Detect", "[nc, anchors]", 1, &yolov5_dialect, LossSettings{}}, false},
      {"the anchor loss with SimOTA",
       ModuleUse{"Detect", "[nc, anchors]", 1, &yolov7_dialect, LossSettings{}}, false},
      {"the anchor-free loss", ModuleUse{"Detect", "[nc]", 1, &ultralytics_dialect, LossSettings{}}, false}};
}

Subject example_subject(const OpExample& example) {
  return op_subject(fmt::format("the op {}", example.name), example.build);
}

bool has_op(const Subject& subject, const std::string& op) {
  Graph graph;
  const Value result = subject.build(graph, probe_map).result;
  grad(result, [&] {
    Values sources;
    for (const auto& [name, id] : graph.sources()) {
      if (name == "x" || name.starts_with("operand")) sources.push_back({&graph, id});
    }
    return sources;
  }());
  return std::ranges::any_of(graph.nodes(), [&](const Node& node) { return node.op.name() == op; });
}

std::optional<Subject> own_subject(const std::string& name, const std::optional<std::string>& arguments) {
  if (find_module(name) != nullptr) return module_subject(name, arguments);
  for (const OpExample& example : op_examples()) {
    require_unique_op(example.name);
    if (example.name == name) return example_subject(example);
  }
  for (const Activation& function : all_activations()) {
    if (function.name != name) continue;
    return op_subject("the activation " + name,
                      [function](Value x) { return emit(Activate{function}, {x * 8}); });
  }
  const std::vector<std::string_view> overlaps = iou_names();
  const auto overlap = std::ranges::find(overlaps, name);
  if (overlap != overlaps.end()) return overlap_subject(overlap - overlaps.begin());
  return {};
}

}  // namespace

HostTensor noise(const std::string& name, const TensorType& type, double bound) {
  Random random(0, name);
  std::vector<double> values(type.elements());
  for (double& value : values) value = random.uniform(-bound, bound);
  return {type, values};
}

std::vector<std::string> subject_names() {
  std::vector<std::string> names;
  for (const OpExample& example : op_examples()) names.emplace_back(example.name);
  for (const Activation& function : all_activations()) names.emplace_back(function.name);
  for (const auto& some : {iou_names(), module_names()}) names.insert(names.end(), some.begin(), some.end());
  return names;
}

Subject find_subject(const std::string& name, const std::optional<std::string>& arguments) {
  const std::vector<std::string> names = subject_names();
  auto known = std::ranges::find(names, name);
  if (known == names.end()) {
    known = std::ranges::find_if(
        names, [&](const std::string& one) { return strcasecmp(one.c_str(), name.c_str()) == 0; });
  }
  if (known != names.end()) {
    require(!arguments || find_module(*known) != nullptr, "--args is for modules, and {} is not one", *known);
    if (auto subject = own_subject(*known, arguments)) return *subject;
  }
  std::vector<Subject> wholes = loss_subjects();
  wholes.insert(wholes.begin(), overlap_subject(0));
  for (const OpExample& example : op_examples()) wholes.insert(wholes.begin(), example_subject(example));
  for (const std::string_view module : module_names()) {
    if (has_own_loss(module))
      wholes.push_back({fmt::format("the loss of {}", module),
                        ModuleUse{std::string(module), "[nc]", 1, &ultralytics_dialect, LossSettings{}},
                        false});
  }
  for (Subject& whole : wholes) {
    if (!has_op(whole, name)) continue;
    whole.title = fmt::format("{}, as part of {}", name, whole.title);
    return whole;
  }
  const auto distance = [&](const std::string& one) { return edit_distance(one, name.substr(0, 100)); };
  refuse(
      "no op with an example, activation, overlap or module is named {}; the nearest is {}. An op from a "
      "plugin needs --plugin and RegisterExamples",
      name, *std::ranges::min_element(names, {}, distance));
}

}  // namespace yoke
