#include "graph/weights/pytorch_export.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "engine/io/log.h"
#include "graph/module_tree.h"
#include "graph/modules.h"
#include "graph/weights/python_package.h"
#include "graph/weights/torch_writer.h"

namespace yoke {
namespace {

constexpr std::string_view other_formats = "Export it as .onnx, or as a state dict in .safetensors";

/// The whole of `text` as a number of that type.
template <class Number>
std::optional<Number> number_in(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

/// As Python's YAML reader gives it. Aliases can make a small file unfold without end, so `budget` counts
/// down.
Pickle pickled_yaml(const YAML::Node& node, int& budget, int depth = 0) {
  budget -= 1 + static_cast<int>(node.IsScalar() ? node.Scalar().size() : 0);
  require(budget > 0 && depth < 32, "its model file is impossibly large or deep");
  if (node.IsSequence()) {
    Pickles items;
    for (const YAML::Node& item : node) items.push_back(pickled_yaml(item, budget, depth + 1));
    return pickling::list(items);
  }
  if (node.IsMap()) {
    PickleItems items;
    for (const auto& entry : node)
      items.emplace_back(pickling::text(entry.first.Scalar()), pickled_yaml(entry.second, budget, depth + 1));
    return pickling::dict(items);
  }
  if (!node.IsScalar()) return pickling::none();
  const std::string& text = node.Scalar();
  if (const auto whole = number_in<int64_t>(text)) return pickling::integer(*whole);
  if (const auto number = number_in<double>(text)) return pickling::real(*number);
  if (const auto flag = parse_flag(text)) return pickling::boolean(*flag);
  return pickling::text(text);
}

DeclaredModule activation_module(const Activation& activation) {
  if (activation == activations::relu) return {"nn.ReLU", {{"inplace", false}}};
  DeclaredModule module{fmt::format("nn.{}", activation.name), {{"inplace", false}}};
  if (activation.name == "LeakyReLU") module.attributes["negative_slope"] = activation.argument;
  if (activation.name == "ELU") module.attributes["alpha"] = activation.argument;
  if (activation.name == "ReLU6") module.attributes.insert({{"min_val", 0.0}, {"max_val", 6.0}});
  if (activation.name == "GELU") module.attributes = {{"approximate", std::string("none")}};
  if (activation == activations::identity || activation == activations::sigmoid) module.attributes.clear();
  return module;
}

/// An nn.Module on its way into the file.
struct TorchModule {
  std::string name, path;
  DeclaredModule declared = {};
  /// Attributes that are pickled already.
  PickleItems extras = {};
  std::vector<const StateEntry*> state = {};
  /// In the order of their weights, since upstream takes a model's first parameter for its first filter.
  std::vector<TorchModule> children = {};

  /// Adds the descendant if it is new.
  TorchModule& at(std::string_view relative_path) {
    if (relative_path.empty()) return *this;
    const std::string first(relative_path.substr(0, relative_path.find('.')));
    auto child = std::ranges::find(children, first, &TorchModule::name);
    if (child == children.end())
      child = children.insert(child, {first, path.empty() ? first : fmt::format("{}.{}", path, first)});
    return child->at(relative_path.substr(std::min(first.size() + 1, relative_path.size())));
  }

  void name_class_if_none(std::string_view class_name) {
    if (declared.class_name.empty()) declared.class_name = class_name;
  }

  int64_t parameters() const {
    int64_t count = 0;
    for (const StateEntry* entry : state) count += entry->is_parameter() ? elements_of(entry->shape) : 0;
    for (const TorchModule& child : children) count += child.parameters();
    return count;
  }
};

class PytorchExporter {
 public:
  PytorchExporter(const Checkpoint& checkpoint, const Model& model, const LazyTensors& state,
                  const PythonPackage& package)
      : checkpoint_(checkpoint),
        model_(model),
        state_(state),
        package_(package),
        yaml_(YamlFile(model.file().portable_source()).root()) {}

  std::string run() {
    using namespace pickling;
    require_known_layers();
    TorchModule root = module_tree();
    const std::vector<std::string> lost = lost_in_rebuilding();
    describe_model(root);
    const Pickle settings =
        dict({{text("task"), text(model_.head().task())}, {text("imgsz"), integer(checkpoint_.image_size)}});
    root.extras.emplace_back(text("args"), settings);
    // An epoch of -1 and no optimiser mark a finished run.
    PickleItems items{
        {text("model"), pickled(root)}, {text("train_args"), settings}, {text("epoch"), integer(-1)}};
    for (const char* key : {"ema", "updates", "optimizer", "best_fitness"})
      items.emplace_back(text(key), none());
    if (const auto& range = checkpoint_.pixel_range)
      items.emplace_back(text("pixel_range"), sizes({(*range)[0], (*range)[1]}));
    Pickles ranges;
    for (const auto& [low, high] : checkpoint_.channel_ranges)
      ranges.push_back(tuple({real(low), real(high)}));
    if (!ranges.empty()) items.emplace_back(text("channel_ranges"), list(ranges));
    if (checkpoint_.tile > 0) items.emplace_back(text("yoke_tile"), integer(checkpoint_.tile));
    if (!lost.empty()) {
      say("Warning: {0} predicts with this file as yoke does. To train, though, it builds the model anew, "
          "and "
          "that model will differ, since {0} does not read {1}.",
          package_.name, fmt::join(lost, " or "));
    }
    return file_.finish(dict(items));
  }

 private:
  void require_known_layers() const {
    const std::vector<LayerSpec>& layers = model_.file().layers;
    for (size_t index = 0; index < layers.size(); ++index) {
      const std::string& module = layers[index].module;
      require(!model_.file().own_modules.contains(module),
              "layer {} is {}, a block of the model's own, and a .pt file would need its Python class. {}",
              index, module, other_formats);
      // Ultralytics has another RepConv than YOLOv7's.
      const Dialect* only_in = model_.file().module(module).only_in;
      require(!package_.path_of(module).empty() && (only_in == nullptr || only_in == package_.dialect) &&
                  (module != "nn.Conv2d" || package_.scales_plain_convolutions) &&
                  (module != "nn.ConvTranspose2d" || model_.file().dialect != &yolov7_dialect),
              "layer {} is {}, which {} does not have in yoke's form, so it could not load a .pt file. {}",
              index, module, package_.name, other_formats);
    }
  }

  TorchModule module_tree() const {
    Graph graph;
    // Auxiliary heads are built only for training.
    const Forward forward = model_.build(graph, {1, model_.size_step(), model_.size_step()}, true);
    TorchModule root;
    for (const StateEntry& entry : model_.layout().entries()) {
      if (entry.is_stored) root.at(entry.name.substr(0, entry.name.rfind('.'))).state.push_back(&entry);
    }
    for (const auto& [path, activation] : forward.activations)
      root.at(path + ".act").declared = activation_module(activation);
    for (const auto& [path, declared] : forward.modules->modules) root.at(path).declared = declared;
    return root;
  }

  /// What of the model file has no effect in the package.
  std::vector<std::string> lost_in_rebuilding() const {
    std::vector<std::string> lost;
    for (const std::string& key : package_.unread_keys) {
      if (yaml_[key]) lost.push_back(fmt::format("`{}`", key));
    }
    const ModelFile& file = model_.file();
    ModelFile theirs = file;
    theirs.unscaled_width =
        package_.has_unscaled_width ? model_.head().output_channels(file, file.classes) : 0;
    const auto differs = [&](int width) {
      return width > 0 && file.has_layer_of_width(width) &&
             file.scaled_width(width) != theirs.scaled_width(width);
    };
    if (differs(file.unscaled_width) || differs(theirs.unscaled_width))
      lost.emplace_back("the layers' widths as yoke does (see `unscaled_width`)");
    return lost;
  }

  /// The model file, from which the package builds the model anew when it trains.
  Pickle model_definition() {
    const ModelFile& file = model_.file();
    // yoke finds these in the weights again. Left here, they would outlive a training that changes them.
    for (const char* key : {"activations", "class_branch_width", "unscaled_width", "ch", "channels"})
      yaml_.remove(key);
    yaml_["nc"] = file.classes;
    yaml_[std::string(package_.channels_key)] = file.input_channels;
    // Releases of Ultralytics disagree on what C3k2 is without a size letter, and agree on "n".
    if (file.scale.empty() && file.dialect == &ultralytics_dialect) yaml_["scale"] = "n";
    for (const char* key : {"depth_multiple", "width_multiple"}) {
      if (!yaml_[key] && package_.has_unscaled_width) yaml_[key] = 1;
    }
    return pickled_yaml(yaml_, yaml_budget_);
  }

  /// Adds what upstream's parser notes on each layer, and returns the layers whose outputs later ones read.
  Pickle describe_layers(TorchModule& layers) {
    using namespace pickling;
    std::set<int> saved;
    int index = 0;
    for (const char* section : {"backbone", "head"}) {
      for (const YAML::Node& row : yaml_[section]) {
        const LayerSpec& spec = model_.file().layers[index];
        TorchModule& layer = layers.at(std::to_string(index));
        if (spec.repeats > 1 && find_module(spec.module)->kind == Module::Kind::stacked) {
          for (int copy = 0; copy < spec.repeats; ++copy)
            layer.at(std::to_string(copy)).name_class_if_none(spec.module);
        } else {
          layer.name_class_if_none(spec.module);
        }
        layer.declared.attributes.insert(
            {{"i", index}, {"np", layer.parameters()}, {"type", package_.path_of(spec.module)}});
        const YAML::Node from = row[0];
        layer.extras.emplace_back(text("f"), pickled_yaml(from, yaml_budget_));
        for (size_t i = 0; i < spec.from.size(); ++i) {
          if ((from.IsSequence() ? from[i] : from).Scalar() != "-1") saved.insert(spec.from[i]);
        }
        ++index;
      }
    }
    return pickled(std::vector(saved.begin(), saved.end()));
  }

  void describe_model(TorchModule& root) {
    using namespace pickling;
    root.name_class_if_none(package_.model_class);
    root.declared.attributes.insert(
        {{"nc", model_.file().classes}, {"inplace", true}, {"task", std::string(model_.head().task())}});
    Pickles names;
    PickleItems numbered_names;
    for (const std::string& name : checkpoint_.names) {
      numbered_names.emplace_back(integer(std::ssize(names)), text(name));
      names.push_back(text(name));
    }
    const Pickle saved = describe_layers(root.at(model_.dialect().root));
    root.extras = {{text("save"), saved},
                   {text("names"), package_.numbers_names ? dict(numbered_names) : list(names)},
                   {text("yaml"), model_definition()}};
  }

  static Pickle pickled(std::monostate /*none*/) { return pickling::none(); }
  static Pickle pickled(bool value) { return pickling::boolean(value); }
  static Pickle pickled(int value) { return pickling::integer(value); }
  static Pickle pickled(int64_t value) { return pickling::integer(value); }
  static Pickle pickled(double value) { return pickling::real(value); }
  static Pickle pickled(const std::string& value) { return pickling::text(value); }
  static Pickle pickled(const Shape& value) { return pickling::sizes(value); }
  Pickle pickled(const HostTensor& value) { return file_.tensor(value); }
  template <class Item>
  Pickle pickled(const std::vector<Item>& values) {
    Pickles items;
    for (const Item& value : values) items.push_back(pickled(value));
    return pickling::list(items);
  }

  /// Also puts numbered children in order. nn.Sequential serves for nn.ModuleList too.
  std::string class_path(TorchModule& module) const {
    const auto number = [](const TorchModule& child) { return number_in<int>(child.name); };
    if (!module.children.empty() && std::ranges::all_of(module.children, [&](const TorchModule& child) {
          return number(child).has_value();
        })) {
      std::ranges::sort(module.children, {}, number);
      module.name_class_if_none("nn.Sequential");
    }
    const std::string& class_name = module.declared.class_name;
    std::string path = package_.path_of(class_name);
    require(!path.empty(), "{} is {}, which {} does not have, so it could not load a .pt file. {}",
            module.path, class_name.empty() ? "a block of no declared class" : class_name, package_.name,
            other_formats);
    return path;
  }

  Pickle pickled(TorchModule& module) {
    using namespace pickling;
    const std::string path = class_path(module);
    PickleItems parameters;
    PickleItems buffers;
    std::set<std::string> own;
    for (const StateEntry* entry : module.state) {
      const std::string& name = *own.insert(entry->name.substr(module.path.size() + 1)).first;
      const Pickle tensor = file_.tensor(state_.at(entry->name).fetch());
      if (entry->is_parameter()) {
        parameters.emplace_back(text(name), parameter(tensor));
      } else {
        buffers.emplace_back(text(name), tensor);
      }
    }
    // torch.nn's layers register the bias that they lack.
    if (own.contains("weight") && !own.contains("bias")) parameters.emplace_back(text("bias"), none());
    PickleItems children;
    for (TorchModule& child : module.children) children.emplace_back(text(child.name), pickled(child));

    // When it loads a module, PyTorch adds the kinds of hook that are missing here.
    PickleItems attributes{
        {text("training"), boolean(false)},         {text("_parameters"), ordered_dict(parameters)},
        {text("_buffers"), ordered_dict(buffers)},  {text("_modules"), ordered_dict(children)},
        {text("_forward_hooks"), ordered_dict({})}, {text("_backward_hooks"), ordered_dict({})}};
    for (const auto& [name, value] : module.declared.attributes)
      attributes.emplace_back(text(name), std::visit([&](const auto& held) { return pickled(held); }, value));
    attributes.insert(attributes.end(), module.extras.begin(), module.extras.end());
    return object(path, attributes);
  }

  const Checkpoint& checkpoint_;
  const Model& model_;
  const LazyTensors& state_;
  const PythonPackage& package_;
  YAML::Node yaml_;
  int yaml_budget_ = 8 << 20;
  TorchWriter file_;
};

}  // namespace

std::string export_pytorch(const Checkpoint& checkpoint, const Model& model, const LazyTensors& state) {
  const PythonPackage* package = python_package(model.dialect());
  require(package != nullptr,
          "yoke writes .pt files for Ultralytics, YOLOv5 and YOLOv7, and {} is of the family {}. {}",
          checkpoint.definition.name, model.dialect().name, other_formats);
  try {
    return PytorchExporter(checkpoint, model, state, *package).run();
  } catch (const InputError& error) {
    refuse("{}: {}", checkpoint.definition.name, error.what());
  }
}

}  // namespace yoke
