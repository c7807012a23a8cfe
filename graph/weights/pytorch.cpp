#include <algorithm>
#include <cmath>

#include "graph/weights/import.h"
#include "graph/weights/torch_file.h"
#include "ops/activation/op.h"

namespace yoke {
namespace {

using Kind = Pickled::Kind;

constexpr int max_depth = 32;
constexpr size_t max_name_bytes = 1000;

template <class Use>
void for_each_entry(const Pickled& mapping, const Use& use) {
  for (size_t i = 0; mapping.is_mapping() && i + 1 < mapping.items.size(); i += 2)
    use(*mapping.items[i], *mapping.items[i + 1]);
}

bool is_module(const Pickled& object) {
  return object.attribute("_modules").is_mapping();
}

/// The average if there is one, as upstream's own loaders choose.
const Pickled& choose_model(const Pickled& root) {
  for (const char* key : {"ema", "model", "state_dict", "model_state_dict"}) {
    const Pickled& found = root[key];
    // DataParallel wraps a model.
    const Pickled& wrapped = found.attribute("_modules")["module"];
    if (found.is_mapping() && !TorchFile::is_tensor(found)) return is_module(wrapped) ? wrapped : found;
  }
  return root;
}

class Importer {
 public:
  explicit Importer(std::string_view bytes) : file_(bytes) {}

  ImportedWeights run() {
    const Pickled& model = choose_model(file_.root());
    if (is_module(model)) {
      read_module(model, "", 0);
    } else {
      add_tensors(model, "");
    }
    require(!weights_.state.empty(), "it is a PyTorch file, but holds no model and no state dict");
    read_names(model.attribute("names"));
    if (model.attribute("yaml").kind == Kind::dict) write_definition(model);
    return std::move(weights_);
  }

 private:
  /// Shared parts can make a small pickle unfold without end.
  std::string visit(const Pickled& named, int depth = 0) {
    work_ += 16 + std::min(named.text.size(), max_name_bytes);
    require(work_ < 8 << 20 && depth < max_depth && named.text.size() <= max_name_bytes,
            "its model is impossibly large or deep");
    return std::string(named.text);
  }

  void add_tensors(const Pickled& mapping, const std::string& path) {
    for_each_entry(mapping, [&](const Pickled& key, const Pickled& value) {
      const std::string name = path + visit(key);
      work_ += path.size();
      if (TorchFile::is_tensor(value))
        weights_.state[name.starts_with("module.") ? name.substr(7) : name] = file_.tensor(value);
    });
  }

  void read_module(const Pickled& module, const std::string& path, int depth) {
    add_tensors(module.attribute("_parameters"), path);
    add_tensors(module.attribute("_buffers"), path);
    for_each_entry(module.attribute("_modules"), [&](const Pickled& key, const Pickled& child) {
      const std::string name = visit(key, depth);
      work_ += path.size();
      if (name == "act" && !path.empty()) activations_[path.substr(0, path.size() - 1)] = &child;
      read_module(child, path + name + ".", depth + 1);
    });
  }

  void read_names(const Pickled& names) {
    require(names.items.size() <= 2 * max_classes, "it has over {} classes", max_classes);
    const auto name_of = [&](const Pickled& name) {
      return name.kind == Kind::integer ? std::to_string(name.integer) : visit(name);
    };
    if (names.kind == Kind::list) {
      for (const Pickled* name : names.items) weights_.names.push_back(name_of(*name));
    }
    if (names.kind != Kind::dict) return;
    weights_.names.resize(names.items.size() / 2);
    for_each_entry(names, [&](const Pickled& id, const Pickled& name) {
      require(id.integer >= 0 && id.integer < std::ssize(weights_.names), "its class ids do not run from 0");
      weights_.names[id.integer] = name_of(name);
    });
  }

  void write_value(YAML::Emitter& yaml, const Pickled& value, int depth) {
    const std::string text = visit(value, depth);
    if (value.kind == Kind::list) {
      if (depth > 1) yaml << YAML::Flow;
      yaml << YAML::BeginSeq;
      for (const Pickled* item : value.items) write_value(yaml, *item, depth + 1);
      yaml << YAML::EndSeq;
    } else if (value.kind == Kind::dict) {
      yaml << YAML::BeginMap;
      for (size_t i = 0; i < value.items.size() / 2 * 2; ++i) write_value(yaml, *value.items[i], depth + 1);
      yaml << YAML::EndMap;
    } else if (value.kind == Kind::integer || value.kind == Kind::real) {
      yaml << (value.kind == Kind::real ? fmt::format("{}", value.real) : std::to_string(value.integer));
    } else {
      yaml << (value.kind == Kind::boolean ? value.integer != 0 ? "True" : "False"
               : value.kind == Kind::text  ? text
                                           : "None");
    }
  }

  static Activation activation_of(const Pickled& module) {
    const std::string_view name = module.class_name();
    if (name == "MishCuda") return activations::mish;
    if (name == "Swish") return activations::silu;
    const Pickled& number = module.attribute(name == "ELU" ? "alpha" : "negative_slope");
    if (number.is_none()) return make_activation(name.substr(0, 80));
    return make_activation(name.substr(0, 80),
                           number.kind == Kind::real ? number.real : static_cast<double>(number.integer));
  }

  void write_definition(const Pickled& model) {
    YAML::Emitter yaml;
    write_value(yaml, model.attribute("yaml"), 0);
    weights_.definition = std::string(yaml.c_str()) + "\n";

    // The YAML does not show which activations a release built, so those that differ from ours are listed.
    const Model built(ModelFile({"its model", weights_.definition}));
    Graph graph;
    std::string changed;
    for (const auto& [path, usual] :
         built.build(graph, {1, built.size_step(), built.size_step()}, true).activations) {
      const auto found = activations_.find(path);
      const std::string actual =
          constructor_of(found != activations_.end() ? activation_of(*found->second) : usual);
      if (actual != constructor_of(usual)) changed += fmt::format("  {}: {}\n", path, actual);
    }
    if (!changed.empty()) weights_.definition += "activations:\n" + changed;
    if (std::ssize(weights_.names) != built.file().classes) weights_.names.clear();
  }

  TorchFile file_;
  ImportedWeights weights_;
  std::map<std::string, const Pickled*> activations_;
  size_t work_ = 0;
};

}  // namespace

ImportedWeights read_pytorch_weights(std::string_view bytes) {
  return Importer(bytes).run();
}

}  // namespace yoke
