#include <cmath>
#include <numeric>

#include "graph/added_modules.h"
#include "graph/expression.h"
#include "graph/model.h"
#include "ops/arithmetic/op.h"
#include "tests/support/testing.h"

namespace yoke {
namespace {

/// A model with those blocks, from line 4 on, and then `layers` after a convolution of 8 channels.
Model model_defining(const std::string& blocks, const std::string& layers) {
  return Model(ModelFile({"net.yaml", fmt::format("nc: 2\nscales: {{n: [0.5, 0.25, 1024]}}\nmodules:\n{}\n"
                                                  "backbone: [[-1, 1, Conv, [32, 3, 2]], {}]\n"
                                                  "head: [[[-1], 1, Detect, [nc]]]\n",
                                                  blocks, layers)}));
}

/// Every node and every starting weight.
std::vector<std::string> nodes_and_weights(const Model& model) {
  Graph graph;
  model.build(graph, {2, 32, 32}, true);
  std::vector<std::string> lines;
  for (const Node& node : graph.nodes())
    lines.push_back(
        fmt::format("{} reads {}", node.describe(), std::reduce(node.inputs.begin(), node.inputs.end())));
  for (const auto& [name, tensor] : initial_state(model.layout().entries(), 0))
    lines.push_back(fmt::format("{} {} {}", name, tensor.type().str(), tensor.to_doubles().back()));
  return lines;
}

TEST_CASE("C2f and its bottleneck, defined in the file, give the built-in graph and weights") {
  const std::string blocks = R"(
  Mine:
    args: c1, c2, n=1, shortcut=False, g=1, e=0.5
    let: {c: int(c2 * e)}
    layers:
      cv1: [x, 1, Conv, [2 * c]]
      half: [-1, 1, Chunk, [2, 1]]
      m: [half, n, Neck, [c, shortcut, g, (3, 3), 1.0]]
      all: [[cv1, m.*], 1, Concat, []]
      cv2: [all, 1, Conv, [c2]]
  Neck:
    args: [c2, shortcut=True, g=1, k=(3, 3), e=0.5]
    layers:
      cv1: [-1, 1, Conv, [max(int(c2 * e), 1), 'k[0]']]
      cv2: [-1, 1, Conv, [c2, 'k[1]', 1, None, g]]
      out: [[cv2, x], shortcut and c1 == c2, Add, []])";
  const auto layers = [](const char* wide, const char* narrow) {
    return fmt::format("[-1, 6, {0}, [128, True]], [-1, 1, {0}, [64, False, 2, 1]], [-1, 4, {1}, [64]]", wide,
                       narrow);
  };
  const Model built_in = model_defining("", layers("C2f", "Bottleneck"));
  CHECK(nodes_and_weights(model_defining(blocks, layers("Mine", "Neck"))) == nodes_and_weights(built_in));
}

TEST_CASE("a block's widths are scaled once, and its definition travels with the model") {
  const Model model = model_defining(R"(
  SPPF:
    args: c2, c3, inner, plain=40
    widths: [c2, c3]
    inputs: [a, b]
    layers:
      p: [b, 2, inner, [c3 + i]]
      q: [a, False, Conv, [1000]]
      gamma: [q, 1, Scale, [0.5, [1, q.channels, 1, 1]]]
      r: [[gamma, p], 1, Concat, []]
      s: [r, 1, Conv, [plain]]
      t: [s, 1, Conv, [c2]]
  Pair:
    args: c2
    layers: [[-1, 1, Conv, [c2]], [0, 1, nn.Linear, [c2]]])",
                                     "[-1, 1, Conv, [64]], [[0, 1], 1, SPPF, [96, 128, Pair]]");
  std::map<std::string, Shape> shapes;
  for (const StateEntry& entry : model.layout().entries()) shapes[entry.name] = entry.shape;
  CHECK(shapes.at("model.2.p.0.0.conv.weight") == Shape{32, 16, 1, 1});
  CHECK(shapes.at("model.2.p.1.1.weight") == Shape{33, 33});
  CHECK(shapes.at("model.2.gamma") == Shape{1, 8, 1, 1});
  CHECK(shapes.at("model.2.s.conv.weight") == Shape{40, 41, 1, 1});
  CHECK(shapes.at("model.2.t.conv.weight") == Shape{24, 40, 1, 1});
  CHECK(nodes_and_weights(Model(ModelFile(model.file().portable_source()))) == nodes_and_weights(model));
}

TEST_CASE("expressions mean what they do in Python") {
  const std::map<std::string, std::string> results{
      {"1 + 2 * 3 - 4", "3"},
      {"10 - 3 - 2", "5"},
      {"2 ** 3 ** 2", "512"},
      {"-2 ** 2", "-4"},
      {"2 ** -1", "0.5"},
      {"-7 // 2", "-4"},
      {"-7 % 3", "2"},
      {"1 // 0.1", "9"},
      {"c / 8 * 2", "5"},
      {"int(c * 0.33)", "6"},
      {"round(2.5) + round(3.5)", "6"},
      {"1e-2 + .5", "0.51"},
      {"math.ceil(log2(c))", "5"},
      {"make_divisible(c, 8)", "24"},
      {"gcd(c, 12) + min(c, 3, 9)", "7"},
      {"None or c", "20"},
      {"0 and 1 / 0", "0"},
      {"not c == 20.0 or c < 3", "False"},
      {"1 if c > 20 else 2 if c >= 20 else 3", "2"},
      {"c is not None", "True"},
      {"True + True", "2"},
      {"(c, c // 4)[-1]", "5"},
      {"[1, (2)]", "[1, 2]"},
      {"'a b' == \"a b\"", "True"},
      {"nn.LeakyReLU(0.1) if c else False", "nn.LeakyReLU(0.1)"}};
  const auto evaluated = [](const std::string& text) {
    return parse_expression(text, {"c"})({{"c", {"20"}}}).text;
  };
  for (const auto& [text, result] : results) CHECK_MESSAGE(evaluated(text) == result, text);
  const std::map<std::string, std::string> faults{{"d + 1", "d is unknown"},
                                                  {"c // 0", "division by zero"},
                                                  {"9 ** 9 ** 9", "too large"},
                                                  {"1 < c < 3", "nothing more"},
                                                  {"(1", "')'"},
                                                  {"c if c", "'else'"},
                                                  {"None + 1", "None is not a number"},
                                                  {"c[0]", "no item 0"},
                                                  {"[[1], 2]", "cannot hold"},
                                                  {"open('f')", "no function open"},
                                                  {"max(1)", "1 values"},
                                                  {"'a", "closing"},
                                                  {"", "at the end"},
                                                  {std::string(500, '('), "400 characters"}};
  for (const auto& [text, mention] : faults) check_refused([&, t = text] { evaluated(t); }, {mention});
}

TEST_CASE("a fault in a block is refused by file and line") {
  const std::map<std::string, std::string> faults{
      {"{layers: [[x, 1, Convv, [8]]]}", "unknown module Convv; the nearest are Conv,"},
      {"{layers: [[x, 1, C2f_Faster, [8]]]}", "the nearest are C2f,"},
      {"{layers: [[y, 1, Conv, [8]]]}", "which are x, and not y"},
      {"{layers: [[-2, 1, Conv, [8]]]}", "'from'"},
      {"{layers: [[x.*, 1, Conv, [8]]]}", "'from'"},
      {"{layers: [[x, 1, Conv, [c3 * 2]]]}", "c3 is unknown"},
      {"{layers: [[x, 1, Conv, [c3]]]}", "not c3"},
      {"{layers: [[x, 1, Conv, [c1 / 3]]]}", "whole number"},
      {"{layers: [[x, n, Conv, [8]]]}", "n is unknown"},
      {"{layers: [[x, c1 / 3, Conv, [8]]]}", "'number'"},
      {"{layers: [[x, 1, Detect, [nc]]]}", "a head cannot"},
      {"{layers: [[x, 1, Conv]]}", "[from, number, module, args]"},
      {"{layers: [[[x, x], 1, Add, [512]]]}", "takes no argument"},
      {"{layers: [[x, 1, Chunk, [2, 2]]]}", "no part 2"},
      {"{layers: [[x, 1, Slice, [4, 9]]]}", "8 channels"},
      {"{layers: [[x, 1, Scale, [1, [3]]]]}", "8 channels"},
      {"{layers: {m: [x, 2, Conv, [8]], m.0: [x, 1, Conv, [8]]}}", "m.0 clashes with m"},
      {"{layers: {a/b: [x, 1, Conv, [8]]}}", "a/b"},
      {"{layers: []}", "1 to 100 layers"},
      {"{arg: k, layers: [[x, 1, Conv, [8]]]}", "'arg'"},
      {"{args: k, widths: [c], layers: [[x, 1, Conv, [8]]]}", "'widths' names c"},
      {"{layers: [[x, 1, A, []]]}", "A uses A"},
      {"{layers: [[x, 1, B, []]]}\n  B: {layers: [[x, 0, A, []]]}", "A uses B uses A"},
  };
  for (const auto& [block, mention] : faults) {
    check_refused([&, text = block] { model_defining("  A: " + text, "[-1, 1, A, []]"); },
                  {block.find('\n') == std::string::npos ? "net.yaml:4" : "net.yaml:5", mention});
  }
  const std::string block = "  A: {args: k, inputs: [a], layers: [[a, 1, k, [k]]]}";
  check_refused([&] { model_defining(block, "[-1, 1, A, []]"); },
                {"net.yaml:5", "argument 1, k, is missing"});
  check_refused([&] { model_defining(block, "[-1, 1, A, [1, 2]]"); }, {"net.yaml:5", "at most 1"});
  check_refused([&] { model_defining(block, "[[0, 0], 1, A, [SE]]"); }, {"net.yaml:5", "reads 1 layers"});
  check_refused([&] { model_defining(block, "[-1, 1, A, [A]]"); }, {"16 deep"});
  check_refused([&] { model_defining(block, "[-1, 1, Z, []]"); }, {"unknown module Z", "`modules:`"});
}

TEST_CASE("blocks that would unfold without end are refused") {
  std::string blocks = "  B0: {layers: [[x, 0, Conv, []]]}";
  for (int level = 1; level <= 12; ++level)
    blocks += fmt::format("\n  B{}: {{layers: [[x, 200, B{}, []]]}}", level, level - 1);
  check_refused([&] { model_defining(blocks, "[-1, 1, B12, []]"); }, {"over 20000 layers"});
}

TEST_CASE("the small modules compute what their namesakes in PyTorch do") {
  // Two pixels of four channels.
  const Doubles x{1, 2, 3, 4, 8, 6, -2, 0};
  const double e = std::exp(1);
  const std::vector<std::tuple<std::string, int, Doubles>> cases{
      {"Add, []", 3, {3, 6, 9, 12, 24, 18, -6, 0}},
      {"Subtract, [1]", 1, {0, 1, 2, 3, 7, 5, -3, -1}},
      {"Multiply, []", 2, {1, 4, 9, 16, 64, 36, 4, 0}},
      {"Divide, [2]", 1, {0.5, 1, 1.5, 2, 4, 3, -1, 0}},
      {"Chunk, [2, 1]", 1, {3, 4, -2, 0}},
      {"Slice, [1]", 1, {2, 3, 4, 6, -2, 0}},
      {"ChannelShuffle, [2]", 1, {1, 3, 2, 4, 8, -2, 6, 0}},
      {"Mean, [1]", 1, {2.5, 3}},
      {"Max, [2, 3]", 1, {8, 6, 3, 4}},
      {"Sum, [3]", 1, {9, 8, 1, 4}},
      {"nn.AdaptiveAvgPool2d, [1]", 1, {4.5, 4, 0.5, 2}},
      {"nn.AdaptiveMaxPool2d, [[None, 1]]", 1, {8, 6, 3, 4}},
      {"nn.AdaptiveMaxPool2d, [[1, None]]", 1, x},
      {"Softmax, [2]", 1, Doubles(8, 1)},
      {"nn.LeakyReLU, [0.5, True]", 1, {1, 2, 3, 4, 8, 6, -1, 0}},
      {"nn.ELU, [True]", 1, {1, 2, 3, 4, 8, 6, 1 / (e * e) - 1, 0}},
  };
  for (const auto& [layer, inputs, expected] : cases) {
    const ModelFile file(
        {"net.yaml", fmt::format("nc: 1\nbackbone: [[-1, 1, {}]]\nhead: [[[0], 1, Detect, [nc]]]", layer)});
    Graph graph;
    Forward forward;
    forward.image_height = forward.image_width = 2;
    const TensorType type{DType::f64, {1, 1, 2, 4}};
    const LayerSpec& spec = file.layers[0];
    graph.output("y", build_module(file.module(spec.module),
                                   {Scope(file, graph, forward, true, type.dtype),
                                    Values(inputs, graph.input("x", type)), spec.arguments}));
    const Doubles y = evaluate(std::move(graph), cpu(), {{"x", HostTensor(type, x)}}).at("y").to_doubles();
    REQUIRE_MESSAGE(y.size() == expected.size(), layer);
    CHECK_MESSAGE(relative_error(y, expected) < 1e-12, layer);
  }
}

TEST_CASE("a model that uses a module of the program's says so, and keeps the one that it was read with") {
  const auto add_scaling = [](const std::string& name, int nodes) {
    const auto build = [nodes](const Layer& layer) {
      Value x = layer.x();
      for (int i = 0; i < nodes; ++i) x = x * 2;
      return x;
    };
    add_module(name, {.name = {}, .build = build, .max_arguments = 0, .origin = "mine." + name});
  };
  add_scaling("Twice", 1);
  add_scaling("Unused", 1);
  const Model model = model_defining("  A: {args: m, layers: [[x, 1, m, []]]}", "[-1, 1, A, [Twice]]");
  const std::vector<std::string> before = nodes_and_weights(model);
  add_scaling("Twice", 2);
  CHECK(nodes_and_weights(model) == before);
  std::string stored = model.file().portable_source().text;
  CHECK(stored.find("Unused") == std::string::npos);
  CHECK(nodes_and_weights(Model(ModelFile({"last", stored}))).size() == before.size() + 1);
  stored.replace(stored.find("Twice: "), 5, "Other");
  check_refused([&] { ModelFile({"last", stored}); }, {"last needs Python code", "Other (mine.Twice)"});
  check_refused([&] { add_scaling("Conv", 1); }, {"built-in"});
}

}  // namespace
}  // namespace yoke
