// Blocks, heads and losses whose builders are Python functions, for api/python/yoke/research.py.
//
// Graphs are built on any of a session's threads, while the caller has released the GIL. So a builder takes
// the GIL for its call, and holds no reference that would need it later.

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "api/python/bindings.h"
#include "api/python/research/graph_handle.h"
#include "api/python/research/op_table.h"
#include "graph/added_modules.h"
#include "graph/custom_loss.h"
#include "graph/shipped.h"
#include "ops/layout/op.h"
#include "train/config/settings.h"
#include "train/recipe/hyperparameters.h"
#include "train/step/graphs.h"

namespace yoke::python {
namespace {

using Ids = std::vector<ValueId>;
using ArgumentText = std::variant<std::string, std::vector<std::string>>;
using PythonHyperparameters = std::vector<std::pair<std::string, double>>;

/// What a Python builder is given. It refers to the caller's objects, and so expires with its graph's handle.
template <class Subject>
struct Lent {
  std::shared_ptr<GraphHandle> handle;
  const Subject* subject;

  const Subject& get() const {
    handle->graph();
    return *subject;
  }
};

/// A batch as `Head::decode` sees it, or with `loss` as a loss does.
struct BatchView {
  const Forward& forward;
  const HeadMaps& maps;
  const CustomLoss::Inputs* loss = nullptr;

  const CustomLoss::Inputs& labelled() const {
    require(loss != nullptr, "decoding has no labels and no hyperparameters; only the loss does");
    return *loss;
  }
};

/// A Python function that returns the ids of values. It lives as long as the interpreter.
class PythonBuilder {
 public:
  explicit PythonBuilder(const nb::callable& function) : function_(function.inc_ref()) {}

  template <class Subject>
  Values operator()(Graph& graph, const Subject& subject) const {
    const nb::gil_scoped_acquire gil;
    const auto handle = std::make_shared<GraphHandle>(graph);
    const auto expire = [](GraphHandle* lent) { lent->expire(); };
    const std::unique_ptr<GraphHandle, decltype(expire)> loan(handle.get(), expire);
    return handle->values(nb::cast<Ids>(function_(Lent<Subject>{handle, &subject})));
  }

 private:
  nb::handle function_;
};

std::vector<LossTerm> terms_named(const std::vector<std::string>& names) {
  std::vector<LossTerm> terms;
  terms.reserve(names.size());
  for (const std::string& name : names) terms.push_back({name});
  return terms;
}

std::vector<HeadHyperparameter> keys_with_defaults(const PythonHyperparameters& defaults) {
  const std::vector<HyperparameterRow> rows = hyperparameter_rows(family_head(ultralytics_dialect));
  std::vector<HeadHyperparameter> keys;
  for (const auto& [name, value] : defaults) {
    const auto row = std::ranges::find(rows, name, &HyperparameterRow::name);
    require(find_setting(name) == nullptr && (row == rows.end() || row->member == nullptr),
            "{} is already a training setting; give the hyperparameter another name", name);
    keys.push_back({name, value});
    require(value >= 0 && value <= keys.back().highest, "the hyperparameter {} must be from 0 to {}, not {}",
            name, keys.back().highest, value);
  }
  return keys;
}

CustomLoss python_loss(const nb::callable& function, const std::vector<std::string>& terms,
                       const PythonHyperparameters& defaults, bool replaces) {
  const auto build = [builder = PythonBuilder(function)](const CustomLoss::Inputs& inputs) {
    return builder(*inputs.targets.rows.graph, BatchView{inputs.forward, inputs.maps, &inputs});
  };
  return {terms_named(terms), build, keys_with_defaults(defaults), replaces};
}

class PythonHead : public Head {
 public:
  PythonHead(CustomLoss loss, PythonBuilder decode) : loss_(std::move(loss)), decode_(decode) {}

  std::vector<LossTerm> loss_terms() const override { return loss_.terms; }
  std::vector<HeadHyperparameter> hyperparameters() const override { return loss_.hyperparameters; }
  Loss loss(const Forward& forward, const Targets& targets, const LossSettings& settings) const override {
    return Loss::of(forward, loss_.build({forward, forward, targets, settings, {}}));
  }
  Predictions decode(const Forward& forward) const override {
    const Values parts = decode_(*forward.outputs.at(0).graph, BatchView{forward, forward});
    return Predictions::of(parts.at(0), parts.at(1));
  }

 private:
  CustomLoss loss_;
  PythonBuilder decode_;
};

void add_python_block(const std::string& name, const std::string& origin, const nb::callable& function,
                      size_t max_arguments, bool takes_repeats) {
  const auto build = [builder = PythonBuilder(function)](const Layer& layer) {
    return builder(*layer.inputs[0].graph, layer).at(0);
  };
  add_module(
      name, {name, build, max_arguments, takes_repeats ? Module::Kind::repeats_inside : Module::Kind::stacked,
             nullptr, nullptr, origin});
}

void add_python_head(const std::string& name, const std::string& origin, const nb::callable& layers,
                     size_t max_arguments, const nb::callable& decode, const nb::callable& loss,
                     const std::vector<std::string>& terms, const PythonHyperparameters& defaults) {
  const auto build = [builder = PythonBuilder(layers)](const Layer& layer) {
    for (const Value map : builder(*layer.inputs[0].graph, layer)) {
      require(map.type().shape.size() == 4, "each level's output must be a map, not {}", map.type().str());
      add_level(layer.scope, map);
    }
    return Value{};
  };
  const auto head =
      std::make_shared<PythonHead>(python_loss(loss, terms, defaults, true), PythonBuilder(decode));
  add_module(name, {name, build, max_arguments, Module::Kind::head, nullptr,
                    [head](const Dialect&) -> const Head& { return *head; }, origin});
}

std::vector<ArgumentText> argument_texts(const Lent<Layer>& layer) {
  const Arguments& arguments = layer.get().arguments;
  std::vector<ArgumentText> texts;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Argument& argument = arguments.at(i);
    std::vector<std::string> items;
    for (const Argument& item : argument.items.value_or(std::vector<Argument>{})) items.push_back(item.text);
    texts.push_back(argument.items ? ArgumentText(items) : ArgumentText(argument.text));
  }
  return texts;
}

ValueId add_inner_module(const Lent<Layer>& lent, const std::string& name, const std::string& module,
                         const Ids& inputs, const std::vector<ArgumentText>& texts, int repeats) {
  const Layer& layer = lent.get();
  const Values maps = lent.handle->values(inputs);
  require(!maps.empty() && repeats >= 1 && repeats <= 200, "a module needs an input, and 1 to 200 repeats");
  for (const Value map : maps)
    require(map.type().shape.size() == 4, "{} reads maps of four axes, not {}", module, map.type().str());
  std::vector<Argument> arguments;
  for (const ArgumentText& text : texts) {
    if (const auto* word = std::get_if<std::string>(&text)) {
      arguments.push_back({*word});
      continue;
    }
    std::vector<Argument> items;
    for (const std::string& item : std::get<1>(text)) items.push_back({item});
    arguments.push_back({Arguments(items).str(), items});
  }
  const Scope scope = name.empty() ? layer.scope : layer.scope / name;
  const Module& inner = scope.file().module(module);
  require(repeats == 1 || inner.kind != Module::Kind::stacked,
          "{} has no inner blocks to repeat; call it in a loop, with a name for each copy", module);
  try {
    return scope.named(layer.build_inside(scope, inner, maps, Arguments(std::move(arguments)), repeats)).id;
  } catch (const InputError& error) {
    refuse("{} ({}): {}", scope.path(), module, error.what());
  }
}

ValueId add_parameter(const Lent<Layer>& lent, const std::string& name, const Shape& shape,
                      std::vector<double> starts, double spread, bool decays) {
  require_usable_shape(shape);
  const int64_t count = elements_of(shape);
  require(starts.size() == 1 || std::ssize(starts) == count, "{} needs 1 or {} starting values", name, count);
  const Role role = decays ? Role::weight : name.ends_with("bias") ? Role::bias : Role::gain;
  const auto initial = [starts = std::move(starts), spread](Random& random, int64_t index) {
    return starts[starts.size() == 1 ? 0 : index] + (spread > 0 ? random.uniform(-spread, spread) : 0);
  };
  // It is held flat, since state of four axes is a convolution's filter, in that layout and precision.
  const Value flat = lent.get().scope.state(name, role, shape, {count}, initial);
  return (shape.size() == 1 ? flat : reshape(flat, shape)).id;
}

void bind_layer(nb::module_& module) {
  using namespace nb::literals;
  using Self = const Lent<Layer>&;
  nb::class_<Lent<Layer>>(module, "LayerHandle")
      .def_ro("graph", &Lent<Layer>::handle)
      .def_prop_ro("inputs", [](Self self) { return ids_of(self.get().inputs); })
      .def_prop_ro("arguments", argument_texts)
      .def_prop_ro("repeats", [](Self self) { return self.get().repeats; })
      .def_prop_ro("path", [](Self self) { return self.get().scope.path(); })
      .def_prop_ro("training", [](Self self) { return self.get().scope.training(); })
      .def_prop_ro("classes", [](Self self) { return self.get().scope.file().classes; })
      .def_prop_ro("conv_takes_dilation",
                   [](Self self) { return self.get().scope.file().dialect->conv_takes_dilation; })
      .def(
          "scaled", [](Self self, int channels) { return self.get().scaled(channels); }, "channels"_a)
      .def("module", add_inner_module, "name"_a, "module"_a, "inputs"_a, "arguments"_a, "repeats"_a)
      .def("parameter", add_parameter, "name"_a, "shape"_a, "starts"_a, "spread"_a, "decays"_a);
}

/// Without the channels that pad them in 16 bits. A count of 0 keeps them all.
Ids unpadded_maps(const Values& maps, int64_t channels) {
  Ids ids;
  for (const Value map : maps) ids.push_back((channels > 0 ? slice(map, 3, 0, channels) : map).id);
  return ids;
}

void bind_batch(nb::module_& module) {
  using namespace nb::literals;
  using Self = const Lent<BatchView>&;
  nb::class_<Lent<BatchView>>(module, "BatchHandle")
      .def_ro("graph", &Lent<BatchView>::handle)
      .def("maps",
           [](Self self) {
             return unpadded_maps(self.get().maps.outputs, self.get().forward.output_channels);
           })
      .def("box_maps",
           [](Self self) {
             return unpadded_maps(self.get().maps.box_outputs, int64_t{4} * self.get().forward.reg_max);
           })
      .def("layers", [](Self self) { return ids_of(self.get().forward.layers); })
      .def("is_rotated",
           [](Self self) {
             return self.get().forward.extras.width > 0 &&
                    self.get().forward.extras.kind == PointExtras::Kind::angle;
           })
      .def("image_size",
           [](Self self) {
             return std::pair(self.get().forward.image_height, self.get().forward.image_width);
           })
      .def("hyperparameters", [](Self self) { return self.get().labelled().settings.hyperparameters; })
      .def("target_rows", [](Self self) { return self.get().labelled().targets.rows.id; })
      .def("padded_targets",
           [](Self self) {
             const PaddedTargets padded = self.get().labelled().targets.padded(self.get().forward);
             return ids_of({padded.boxes, padded.classes, padded.mask});
           })
      .def("assignment",
           [](Self self) {
             std::map<std::string, ValueId> ids;
             for (const auto& [name, value] : self.get().labelled().assignment) ids[name] = value.id;
             return ids;
           })
      .def(
          "normalizer",
          [](Self self, ValueId count) {
            return Loss::normalizer(self.get().forward, self.handle->value(count)).id;
          },
          "count"_a);
}

std::vector<std::string> describe_step(const std::string& model_file, int image_size, int images,
                                       bool is_half) {
  constexpr int64_t boxes_per_image = 16;
  require(image_size >= 1 && image_size <= 16384 && images >= 1 && images <= 4096,
          "imgsz must be from 1 to 16384, and batch from 1 to 4096");
  const Model model(ModelFile(find_model_file(model_file)), is_half ? DType::bf16 : DType::f32);
  require(model.file().why_untrainable.empty(), "{}", model.file().why_untrainable);
  const auto side = static_cast<int>(round_up(image_size, model.size_step()));
  Graph graph = gradient_graph(model, {.image_size = side}, {images, side, side},
                               {boxes_per_image * images, boxes_per_image}, {});
  graph.prune();
  std::vector<std::string> lines;
  for (const Node& node : graph.nodes()) lines.push_back(node.describe());
  return lines;
}

}  // namespace

void bind_registration(nb::module_& module) {
  using namespace nb::literals;
  bind_layer(module);
  bind_batch(module);
  module.def("add_block", add_python_block, "name"_a, "origin"_a, "build"_a, "max_arguments"_a,
             "takes_repeats"_a);
  module.def("add_head", add_python_head, "name"_a, "origin"_a, "build"_a, "max_arguments"_a, "decode"_a,
             "loss"_a, "terms"_a, "hyperparameters"_a);
  module.def(
      "add_loss",
      [](const std::string& name, const nb::callable& build, const std::vector<std::string>& terms,
         const PythonHyperparameters& defaults,
         bool replaces) { add_custom_loss(name, python_loss(build, terms, defaults, replaces)); },
      "name"_a, "build"_a, "terms"_a, "hyperparameters"_a, "replaces"_a);
  module.def("describe_step", describe_step, "model"_a, "image_size"_a, "images"_a, "is_half"_a);
}

}  // namespace yoke::python
