#include "graph/defined_blocks.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <regex>

#include "graph/expression.h"
#include "graph/modules.h"

namespace yoke {
namespace {

constexpr size_t max_blocks = 200;
/// Of one block's layers, of its `let`, and of one layer's `from`.
constexpr size_t max_block_entries = 100;
constexpr size_t max_name_length = 64;
constexpr int max_copies = 200;
/// Copies of blocks that hold copies of blocks multiply, even where they add no operation to the graph.
constexpr size_t max_named_values = 20000;
/// All of `let` is evaluated at each of those copies.
constexpr size_t max_let_length = 1000;

struct InnerLayer {
  std::string where, name;
  /// Names of inputs and earlier layers. One that ends in ".*" stands for every copy of that layer.
  std::vector<std::string> from;
  Expression number;
  /// Whether `number` is a plain 1. Any other count numbers its copies, even if it comes to 1.
  bool is_single = true;
  /// A module, or a variable that holds one.
  std::string module;
  bool is_module_variable = false;
  std::vector<Expression> arguments;
};

struct BlockDefinition {
  std::string name;
  /// Without `c1` and `n`, which a layer's arguments do not give.
  std::vector<BlockParameter> parameters = {};
  bool takes_repeats = false;
  /// The parameters that `width_multiple` scales.
  std::vector<std::string> widths = {};
  /// If it is empty, `x` stands for all of the inputs.
  std::vector<std::string> inputs = {};
  std::vector<std::pair<std::string, Expression>> lets = {};
  std::vector<InnerLayer> layers = {};
};

/// One use of a block.
class BlockExpansion {
 public:
  BlockExpansion(const BlockDefinition& block, const Layer& layer) : block_(block), layer_(layer) {}

  Value build() {
    bind_inputs();
    bind_arguments();
    for (const InnerLayer& inner : block_.layers) {
      try {
        build_inner(inner);
      } catch (const InputError& error) {
        refuse("{}: {} ({}): {}", inner.where, inner.name, inner.module, error.what());
      }
    }
    return maps_.at(block_.layers.back().name).front();
  }

 private:
  void bind_map(const std::string& name, const Values& maps) {
    maps_[name] = maps;
    variables_[name + ".channels"] = {std::to_string(maps.front().channels())};
  }

  void bind_inputs() {
    const Values& given = layer_.inputs;
    require(block_.inputs.empty() || block_.inputs.size() == given.size(),
            "it reads {} layers, but 'from' names {}", block_.inputs.size(), given.size());
    if (block_.inputs.empty()) bind_map("x", given);
    for (size_t i = 0; i < block_.inputs.size(); ++i) bind_map(block_.inputs[i], {given[i]});
    variables_["c1"] = {std::to_string(given.front().channels())};
  }

  void bind_arguments() {
    const Arguments& given = layer_.arguments;
    variables_["nc"] = {std::to_string(layer_.scope.file().classes)};
    variables_["n"] = {std::to_string(layer_.repeats)};
    for (size_t i = 0; i < block_.parameters.size(); ++i) {
      const BlockParameter& parameter = block_.parameters[i];
      require(i < given.size() || parameter.default_value, "argument {}, {}, is missing", i + 1,
              parameter.name);
      // Only what the layer gives is scaled, since a default such as `c2=c1` is in the model's own channels.
      if (given.has(i) && std::ranges::count(block_.widths, parameter.name) > 0) {
        variables_[parameter.name] = {std::to_string(layer_.scaled(given.integer(i)))};
      } else {
        variables_[parameter.name] = i < given.size() ? given.at(i) : parameter.default_value(variables_);
      }
    }
    for (const auto& [name, expression] : block_.lets) {
      try {
        variables_[name] = expression(variables_);
      } catch (const InputError& error) {
        refuse("{}: {}", name, error.what());
      }
    }
  }

  Arguments arguments_of(const InnerLayer& inner, int copy) {
    variables_["i"] = {std::to_string(copy)};
    std::vector<Argument> values;
    values.reserve(inner.arguments.size());
    for (const Expression& argument : inner.arguments) values.push_back(argument(variables_));
    return Arguments(std::move(values));
  }

  static Value counted(const Scope& scope, Value output) {
    require(scope.forward().named.size() < max_named_values, "the model's blocks unfold to over {} layers",
            max_named_values);
    return scope.named(output);
  }

  void build_inner(const InnerLayer& inner) {
    Values inputs;
    for (const std::string& source : inner.from)
      std::ranges::copy(maps_.at(source), std::back_inserter(inputs));
    require(!inputs.empty() && inputs.size() <= 2 * size_t{max_copies}, "'from' comes to {} layers",
            inputs.size());
    const Argument number = inner.number(variables_);
    std::optional<double> count = parse_argument_number(number.text);
    const bool is_condition = !count;
    if (is_condition) count = parse_flag(number.text);
    require(count && *count >= 0 && *count <= max_copies && *count == static_cast<int>(*count),
            "'number' must be True, False or a whole number from 0 to {}, not {}", max_copies, number.text);

    const Scope scope = layer_.scope / inner.name;
    Values& copies = maps_[inner.name + ".*"];
    const int repeats = static_cast<int>(*count);
    if (repeats > 0) {
      const Module& module =
          scope.file().module(inner.is_module_variable ? variables_.at(inner.module).text : inner.module);
      if (module.kind != Module::Kind::stacked || inner.is_single || is_condition) {
        copies.push_back(layer_.build_inside(scope, module, inputs, arguments_of(inner, 0), repeats));
      } else {
        for (int copy = 0; copy < repeats; ++copy) {
          const Scope own = scope / copy;
          inputs = {counted(own, layer_.build_inside(own, module, inputs, arguments_of(inner, copy)))};
          copies.push_back(inputs[0]);
        }
      }
    }
    bind_map(inner.name, {counted(scope, copies.empty() ? inputs.front() : copies.back())});
  }

  const BlockDefinition& block_;
  const Layer& layer_;
  Variables variables_;
  std::map<std::string, Values> maps_;
};

class BlockReader {
 public:
  BlockReader(const YamlFile& file, const std::string& name) : file_(file), block_{name} {}

  BlockDefinition read(const YAML::Node& node) {
    require(node.IsMap() && node["layers"], "{}: the block {} must be a mapping with the key 'layers'",
            file_.where(node), block_.name);
    std::set<std::string> unread{"args", "inputs", "layers", "let", "widths"};
    for (const auto& entry : node) {
      require(unread.erase(entry.first.Scalar()) == 1,
              "{}: a block has the keys args, widths, inputs, let and layers, each once, and not this '{}'",
              file_.where(entry.first), entry.first.Scalar());
    }
    read_inputs(node["inputs"]);
    read_parameters(node["args"], node["widths"]);
    read_lets(node["let"]);
    const YAML::Node layers = node["layers"];
    require(layers.size() > 0 && layers.size() <= max_block_entries,
            "{}: 'layers' must be a list or a mapping of 1 to {} layers", file_.where(layers),
            max_block_entries);
    for (const auto& entry : layers) {
      if (layers.IsMap()) {
        read_inner(read_name(file_, entry.first), entry.second);
      } else {
        read_inner(std::to_string(block_.layers.size()), entry);
      }
    }
    return std::move(block_);
  }

  /// Names become parts of the weights' names.
  static std::string read_name(const YamlFile& file, const YAML::Node& node) {
    static const std::regex form(R"(\w+(\.\w+)*)");
    const std::string name = file.text(node, "a name");
    require(name.size() <= max_name_length && std::regex_match(name, form),
            "{}: a name has up to {} letters, digits, underscores and inner dots, unlike '{}'",
            file.where(node), max_name_length, name.substr(0, 2 * max_name_length));
    return name;
  }

 private:
  static bool is_given(const YAML::Node& node) { return node && !node.IsNull(); }

  /// YAML splits a list at every comma, even that of `max(a, b)`, so its items are joined again for parsing.
  std::string flat_text(const YAML::Node& node, bool is_outermost) const {
    if (node.IsNull()) return "None";
    if (!node.IsSequence()) return file_.text(node, "an expression");
    std::vector<std::string> items;
    for (const YAML::Node& item : node) items.push_back(flat_text(item, false));
    return is_outermost ? fmt::format("{}", fmt::join(items, ", "))
                        : fmt::format("[{}]", fmt::join(items, ", "));
  }

  template <class Parse>
  auto parsed(const YAML::Node& node, bool is_list, const Parse& parse) {
    const std::string text = flat_text(node, is_list);
    try {
      return parse(text, variables_);
    } catch (const InputError& error) {
      refuse("{}: {}", file_.where(node), error.what());
    }
  }

  /// A name that continues another, as `m.0` does `m`, could be given to two weights.
  void add_map(const std::string& name, const YAML::Node& node) {
    for (const std::string& other : maps_) {
      require(!(name + ".").starts_with(other + ".") && !other.starts_with(name + "."),
              "{}: the name {} clashes with {}", file_.where(node), name, other);
    }
    maps_.push_back(name);
    variables_.insert(name + ".channels");
  }

  void read_inputs(const YAML::Node& node) {
    if (!is_given(node)) return add_map("x", YAML::Node());
    for (const YAML::Node& item : checked_list(file_, node, "'inputs'", 1, max_block_entries)) {
      block_.inputs.push_back(read_name(file_, item));
      add_map(block_.inputs.back(), item);
    }
  }

  void read_parameters(const YAML::Node& args, const YAML::Node& widths) {
    if (is_given(args)) block_.parameters = parsed(args, true, parse_parameters);
    const auto has = [&](const std::string& name) {
      return std::ranges::count(block_.parameters, name, &BlockParameter::name) > 0;
    };
    require(!has("i"), "{}: i is the number of a layer's copy, so give the argument another name",
            block_.parameters.empty() ? "" : file_.where(args));
    block_.takes_repeats = has("n");
    std::erase_if(block_.parameters, [](const BlockParameter& parameter) {
      return parameter.name == "c1" || parameter.name == "n";
    });
    if (!is_given(widths)) {
      block_.widths = {"c2"};
      return;
    }
    for (const YAML::Node& item : checked_list(file_, widths, "'widths'", 0, max_block_entries)) {
      block_.widths.push_back(read_name(file_, item));
      require(has(block_.widths.back()), "{}: 'widths' names {}, which a layer's arguments do not give",
              file_.where(item), block_.widths.back());
    }
  }

  void read_lets(const YAML::Node& node) {
    if (!is_given(node)) return;
    require(node.IsMap() && node.size() <= max_block_entries,
            "{}: 'let' must map up to {} names to expressions", file_.where(node), max_block_entries);
    size_t length = 0;
    for (const auto& entry : node) {
      length += flat_text(entry.second, false).size();
      require(length <= max_let_length, "{}: the expressions of 'let' have over {} characters",
              file_.where(entry.first), max_let_length);
      const std::string name = read_name(file_, entry.first);
      require(name != "i", "{}: i is the number of a layer's copy, so choose another name",
              file_.where(entry.first));
      block_.lets.emplace_back(name, parsed(entry.second, false, parse_expression));
      variables_.insert(name);
    }
  }

  /// Adds what one item of a `from` stands for.
  void read_source(const YAML::Node& node, std::vector<std::string>& from) const {
    const std::string source = file_.text(node, "'from'");
    const auto earlier = static_cast<int>(block_.layers.size());
    const auto first_layer = maps_.end() - earlier;
    if (source.starts_with('-')) {
      const int back = -file_.integer(node, "'from'", -earlier - 1, -1);
      if (back > earlier) {
        from.insert(from.end(), maps_.begin(), first_layer);
      } else {
        from.push_back(*(maps_.end() - back));
      }
      return;
    }
    const bool is_known = source.ends_with(".*")
                              ? std::count(first_layer, maps_.end(), source.substr(0, source.size() - 2)) > 0
                              : std::ranges::count(maps_, source) > 0;
    require(is_known, "{}: 'from' must name an input or an earlier layer of {}, which are {}, and not {}",
            file_.where(node), block_.name, fmt::join(maps_, ", "), source.substr(0, max_name_length));
    from.push_back(source);
  }

  void read_inner(const std::string& name, const YAML::Node& node) {
    require(node.IsSequence() && node.size() == 4 && node[3].IsSequence(),
            "{}: a layer must be [from, number, module, args]; put a number that has a comma in quotes",
            file_.where(node));
    InnerLayer inner;
    inner.where = file_.where(node);
    inner.name = name;
    if (node[0].IsSequence()) {
      for (const YAML::Node& item : checked_list(file_, node[0], "'from'", 1, max_block_entries))
        read_source(item, inner.from);
    } else {
      read_source(node[0], inner.from);
    }
    inner.number = parsed(node[1], false, parse_expression);
    inner.is_single = node[1].Scalar() == "1";
    inner.module = read_name(file_, node[2]);
    inner.is_module_variable = variables_.contains(inner.module);
    variables_.insert("i");
    inner.arguments = parsed(node[3], true, parse_expressions);
    variables_.erase("i");
    add_map(name, node);
    block_.layers.push_back(std::move(inner));
  }

  const YamlFile& file_;
  BlockDefinition block_;
  VariableNames variables_{"c1", "nc"};
  /// The inputs, and then the layers so far.
  std::vector<std::string> maps_;
};

using BlockDefinitions = std::map<std::string, std::shared_ptr<const BlockDefinition>>;

/// A depth-first search from the last block of `path`, which takes the blocks that it clears from
/// `unchecked`.
void refuse_recursion(BlockDefinitions& unchecked, std::vector<std::string> path) {
  const auto found = unchecked.find(path.back());
  if (found == unchecked.end()) return;
  for (const InnerLayer& inner : found->second->layers) {
    if (inner.is_module_variable) continue;
    const bool is_open = std::ranges::count(path, inner.module) > 0;
    path.push_back(inner.module);
    require(!is_open, "{}: a block cannot contain itself, but {}", inner.where, fmt::join(path, " uses "));
    if (unchecked.contains(inner.module)) refuse_recursion(unchecked, path);
    path.pop_back();
  }
  unchecked.erase(found);
}

Module module_of(const std::shared_ptr<const BlockDefinition>& block) {
  return {block->name, [block](const Layer& layer) { return BlockExpansion(*block, layer).build(); },
          block->parameters.size(),
          block->takes_repeats ? Module::Kind::repeats_inside : Module::Kind::stacked};
}

}  // namespace

void read_defined_blocks(const YamlFile& file, ModelFile& model) {
  if (!file.has("modules")) return;
  const YAML::Node listed = file.at("modules");
  require(listed.IsMap() && listed.size() <= max_blocks, "{}: 'modules' must map up to {} names to blocks",
          file.where(listed), max_blocks);
  BlockDefinitions blocks;
  for (const auto& entry : listed) {
    const std::string name = BlockReader::read_name(file, entry.first);
    require(!blocks.contains(name), "{}: the block {} is defined twice", file.where(entry.first), name);
    blocks[name] = std::make_shared<BlockDefinition>(BlockReader(file, name).read(entry.second));
    model.own_modules[name] = std::make_shared<Module>(module_of(blocks[name]));
  }
  for (const auto& [name, block] : blocks) {
    for (const InnerLayer& inner : block->layers) {
      if (!inner.is_module_variable) model.module(inner.module, inner.where);
    }
  }
  while (!blocks.empty()) refuse_recursion(blocks, {blocks.begin()->first});
}

}  // namespace yoke
