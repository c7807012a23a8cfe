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
constexpr int max_image_side = 8192;

template <class Use>
void for_each_entry(const Pickled& mapping, const Use& use) {
  for (size_t i = 0; mapping.is_mapping() && i + 1 < mapping.items.size(); i += 2)
    use(*mapping.items[i], *mapping.items[i + 1]);
}

bool is_module(const Pickled& object) {
  return object.attribute("_modules").is_mapping();
}

/// The EMA weights if there are any, as upstream's own loaders choose.
const Pickled& choose_model(const Pickled& root) {
  for (const char* key : {"ema", "model", "state_dict", "model_state_dict"}) {
    if (root[key].is_mapping() && !TorchFile::is_tensor(root[key])) return root[key];
  }
  return root;
}

/// Without what DataParallel and torch.compile put around a model.
const Pickled& unwrapped(const Pickled& model) {
  const Pickled* inner = &model;
  for (int depth = 0; depth < max_depth; ++depth) {
    const Pickled& wrapped = inner->class_name() == "OptimizedModule"
                                 ? inner->argument(0)
                                 : inner->attribute("_modules")["module"];
    if (!is_module(wrapped)) break;
    inner = &wrapped;
  }
  return *inner;
}

/// Ultralytics stores its settings as `train_args` and in the model, and YOLOv5 as `opt`.
std::optional<int> image_size_of(const Pickled& root, const Pickled& model) {
  for (const Pickled* settings : {&root["train_args"], &root["opt"], &model.attribute("args")}) {
    const Pickled& size = settings->state != nullptr ? settings->attribute("imgsz") : (*settings)["imgsz"];
    int64_t side = size.integer;
    for (const Pickled* item : size.items) side = std::max(side, item->integer);
    if (side > 0 && side <= max_image_side) return side;
  }
  return std::nullopt;
}

std::optional<std::array<int, 2>> pixel_range_of(const Pickled& root) {
  const Pickled& range = root["pixel_range"];
  if (range.kind != Kind::list || range.items.size() != 2) return std::nullopt;
  const int64_t low = range.items[0]->integer;
  const int64_t high = range.items[1]->integer;
  require(low >= INT16_MIN && low < high && high <= UINT16_MAX, "its pixel_range is damaged");
  return std::array{static_cast<int>(low), static_cast<int>(high)};
}

ChannelRanges channel_ranges_of(const Pickled& root) {
  ChannelRanges ranges;
  for (const Pickled* range : root["channel_ranges"].items) {
    require(range->items.size() == 2, "its channel_ranges are damaged");
    ranges.push_back({range->items[0]->real, range->items[1]->real});
  }
  require(are_valid(ranges), "its channel_ranges are damaged");
  return ranges;
}

/// As Python prints it, since YAML makes a bool of `yes` and a number of `0.5`. Empty for a container.
std::string printed(const Pickled& value) {
  switch (value.kind) {
    case Kind::none:
      return "None";
    case Kind::boolean:
      return value.integer != 0 ? "True" : "False";
    case Kind::integer:
      return std::to_string(value.integer);
    case Kind::real:
      return fmt::format("{}{}", value.real,
                         value.real == std::trunc(value.real) && std::abs(value.real) < 1e16 ? ".0" : "");
    case Kind::text:
      return std::string(value.text);
    default:
      return "";
  }
}

/// The result does not refer to the file.
std::function<Activation()> activation_of(const Pickled& module) {
  const std::string name(module.class_name().substr(0, 80));
  const Pickled& number = module.attribute(name == "ELU" ? "alpha" : "negative_slope");
  std::optional<double> argument;
  if (!number.is_none())
    argument = number.kind == Kind::real ? number.real : static_cast<double>(number.integer);
  const bool is_approximate = module.attribute("approximate").text == "tanh";
  return [name, argument, is_approximate] {
    require(!is_approximate, "yoke has GELU only in its exact form, and not with tanh");
    if (name == "MishCuda") return activations::mish;
    return name == "Swish" ? activations::silu : make_activation(name, argument);
  };
}

class Importer {
 public:
  explicit Importer(std::string_view bytes) : file_(bytes) {}

  ImportedWeights run() {
    const Pickled& model = unwrapped(choose_model(file_.root()));
    if (is_module(model)) {
      read_module(model, "", 0);
    } else {
      add_tensors(model, "");
    }
    require(!weights_.state.empty(), "it is a PyTorch file, but holds no model and no state dict");
    read_names(model.attribute("names"));
    weights_.image_size = image_size_of(file_.root(), model);
    weights_.pixel_range = pixel_range_of(file_.root());
    weights_.tile = static_cast<int>(std::clamp<int64_t>(file_.root()["yoke_tile"].integer, 0, INT32_MAX));
    weights_.channel_ranges = channel_ranges_of(file_.root());
    weights_.has_unfused_head = has_replaced_forward_ && !has_fused_head_;
    if (const Pickled& yaml = model.attribute("yaml"); yaml.kind == Kind::dict) {
      YAML::Emitter emitter;
      write_value(emitter, yaml, 0);
      weights_.definition = std::string(emitter.c_str()) + "\n";
      // Without a size letter, older releases of Ultralytics gave every C3k2 the blocks of the larger sizes.
      if (has_c3k2_ && !has_plain_c3k2_ && yaml["scales"].is_none() && yaml["scale"].text.empty()) {
        YAML::Node root = YAML::Load(weights_.definition);
        root["scale"] = "m";
        weights_.definition = YAML::Dump(root) + "\n";
      }
    }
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
      if (TorchFile::is_tensor(value)) weights_.state[name] = file_.tensor(value);
    });
  }

  void read_module(const Pickled& module, const std::string& path, int depth) {
    add_tensors(module.attribute("_parameters"), path);
    add_tensors(module.attribute("_buffers"), path);
    // Fusing gives each module that it changes a `forward` of its own.
    if (!module.attribute("forward").is_none()) {
      has_replaced_forward_ = true;
      has_fused_head_ |= is_module(module.attribute("_modules")["im"]);
    }
    if (module.class_name() == "C3k2") {
      has_c3k2_ = true;
      has_plain_c3k2_ |= module.attribute("_modules")["m"].attribute("_modules")["0"].class_name() != "C3k";
    }
    for_each_entry(module.attribute("_modules"), [&](const Pickled& key, const Pickled& child) {
      const std::string name = visit(key, depth);
      work_ += path.size();
      // RepVGG has a name of its own for the activation.
      if ((name == "act" || name == "nonlinearity") && !path.empty())
        weights_.activations[path.substr(0, path.size() - 1)] = activation_of(child);
      read_module(child, path + name + ".", depth + 1);
    });
  }

  void read_names(const Pickled& names) {
    require(names.items.size() <= 2 * max_classes, "it has over {} classes", max_classes);
    const auto name_of = [&](const Pickled& name, size_t id) {
      visit(name);
      const std::string text = printed(name);
      return text.empty() ? std::to_string(id) : text;
    };
    if (names.kind == Kind::list) {
      for (const Pickled* name : names.items) weights_.names.push_back(name_of(*name, weights_.names.size()));
    }
    if (names.kind != Kind::dict) return;
    weights_.names.resize(names.items.size() / 2);
    for_each_entry(names, [&](const Pickled& id, const Pickled& name) {
      require(id.integer >= 0 && id.integer < std::ssize(weights_.names), "its class ids do not run from 0");
      weights_.names[id.integer] = name_of(name, id.integer);
    });
  }

  void write_value(YAML::Emitter& yaml, const Pickled& value, int depth) {
    visit(value, depth);
    if (value.kind == Kind::list) {
      if (depth > 1) yaml << YAML::Flow;
      yaml << YAML::BeginSeq;
      for (const Pickled* item : value.items) write_value(yaml, *item, depth + 1);
      yaml << YAML::EndSeq;
    } else if (value.kind == Kind::dict) {
      yaml << YAML::BeginMap;
      for (size_t i = 0; i < value.items.size() / 2 * 2; ++i) write_value(yaml, *value.items[i], depth + 1);
      yaml << YAML::EndMap;
    } else {
      yaml << (value.is_mapping() ? "None" : printed(value));
    }
  }

  TorchFile file_;
  ImportedWeights weights_;
  bool has_replaced_forward_ = false, has_fused_head_ = false;
  bool has_c3k2_ = false, has_plain_c3k2_ = false;
  size_t work_ = 0;
};

}  // namespace

ImportedWeights read_pytorch_weights(std::string_view bytes) {
  return Importer(bytes).run();
}

}  // namespace yoke
