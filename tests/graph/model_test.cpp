#include "graph/model.h"

#include <cmath>
#include <numeric>

#include "graph/shipped.h"
#include "graph/upgrade.h"
#include "tests/support/testing.h"

namespace yoke {
namespace {

/// A model whose third layer, on line 7, is `layer`.
Model model_with(const std::string& layer, const std::string& anchors = "[[10, 13]]") {
  return Model(
      ModelFile({"net.yaml", fmt::format("nc: 2\nanchors: {}\nbackbone:\n  - [-1, 1, Conv, [8, 3, 2]]\n"
                                         "  - [-1, 1, Conv, [8, 3, 2]]\nhead:\n  - {}\n"
                                         "  - [[-1], 1, Detect, [nc, anchors]]\n",
                                         anchors, layer)}));
}

TEST_CASE("a fault in a layer is refused by file and line") {
  const std::map<std::string, std::string> faults{
      {"[-1, 1, Convv, [8]]", "unknown module Convv"},
      {"[2, 1, Conv, [8]]", "'from'"},
      {"[-3, 1, Conv, [8]]", "'from'"},
      {"[[0, 1], 1, Conv, [8]]", "reads one layer"},
      {"[[0, 1], 1, Concat, [1]]", "384x384 and 192x192"},
      {"[-1, 1, Conv]", "[from, number, module, args]"},
      {"[-1, 1, Conv, []]", "argument 1"},
      {"[-1, 1, Conv, [eight]]", "eight"},
      {"[-1, 1, Conv, [8, 3, 0]]", "argument 3"},
      {"[-1, 1, Conv, [65536, 65535]]", "weights"},
      {"[-1, 1, Conv, [8, 1, 1, None, 3]]", "3 groups"},
      {"[-1, 200, nn.Upsample, [None, 4096, nearest]]", "absurdly large"},
      {"[-1, 1, Conv, [8, 3, [1, 3]]]", "height and width"},
      {"[-1, 1, Conv, [8, 1, 1, None, 1, nn.Tanh()]]", "Tanh"},
      {"[-1, 100000, Conv, [8]]", "'number'"},
      {"[-1, 1, nn.Upsample, [None, 2, bicubic]]", "nearest"},
      {"[[-1], 1, Detect, [nc, anchors]]", "last layer"},
  };
  for (const auto& [layer, mention] : faults) {
    check_refused([&, text = layer] { model_with(text); }, {"net.yaml:7", mention});
  }
  check_refused([] { model_with("[-1, 1, Conv, [8]]", "[[1, 2], [3, 4]]"); }, {"net.yaml:8", "2 levels"});
  check_refused([] { model_with("[-1, 1, Conv, [8]]", "[[1, 2, 3]]"); }, {"net.yaml:2", "pairs"});
  check_refused([] { model_with("[-1, 1, Conv, [8]"); }, {"net.yaml:", "not valid YAML"});
  check_refused([] { ModelFile({"net.yaml", "a: 1\nnc:\u00A02\nb: 3"}); }, {"net.yaml:3", "nc:\\xa02"});
  check_refused([] { find_model_file("models/none.yaml"); }, {"models/none.yaml", "yolov7-tiny"});
}

TEST_CASE("stacked copies, widths and the shortcut are named and sized as in PyTorch") {
  std::map<std::string, Shape> shapes;
  const Model model = model_with("[-1, 2, RepConv, [13]]");
  for (const StateEntry& entry : model.layout().entries()) shapes[entry.name] = entry.shape;
  CHECK(model.dialect().name == "yolov7");
  CHECK(shapes.at("model.2.0.rbr_dense.0.weight") == Shape{16, 8, 3, 3});
  CHECK_FALSE(shapes.contains("model.2.0.rbr_identity.weight"));
  CHECK(shapes.at("model.2.1.rbr_identity.weight") == Shape{16});
  CHECK(shapes.at("model.3.m.0.bias") == Shape{7});
}

TEST_CASE("SE and CBAM take their layer's channels or a kernel first") {
  // The layer has 128 channels: 1024, cut to 512 and scaled.
  const auto model_of = [](const std::string& layer) {
    return Model(ModelFile(
        {"net.yaml",
         fmt::format("nc: 2\nscales: {{n: [1, 0.25, 512]}}\nbackbone:\n  - [-1, 1, Conv, [1024, 3, 2]]\n"
                     "  - [-1, 1, {}]\nhead: [[[-1], 1, Detect, [nc]]]\n",
                     layer)}));
  };
  // Hidden units, and the kernel.
  const std::map<std::string, Shape> meanings{{"SE, []", {8}},
                                              {"SE, [1024]", {8}},
                                              {"SE, [512]", {8}},
                                              {"SE, [128]", {8}},
                                              {"SE, [4]", {32}},
                                              {"SE, [1024, 4]", {32}},
                                              {"SE, [None, 128]", {1}},
                                              {"CBAM, []", {8, 7}},
                                              {"CBAM, [1024]", {8, 7}},
                                              {"CBAM, [3]", {8, 3}},
                                              {"CBAM, [7]", {8, 7}},
                                              {"CBAM, [1024, 3]", {8, 3}},
                                              {"CBAM, [128, 4]", {32, 7}},
                                              {"CBAM, [4, 5]", {32, 5}},
                                              {"CBAM, [None, 5]", {8, 5}},
                                              {"CBAM, [1024, 4, 3]", {32, 3}}};
  for (const auto& [layer, expected] : meanings) {
    const std::string row = layer;
    INFO(row);
    const Model model = model_of(row);
    Shape sizes;
    for (const StateEntry& entry : model.layout().entries()) {
      if (entry.name == "model.1.fc1.weight") sizes.push_back(entry.shape[0]);
      if (entry.name == "model.1.conv.weight") sizes.push_back(entry.shape[3]);
    }
    CHECK(sizes == expected);
  }
  check_refused([&] { model_of("SE, [256]"); }, {"net.yaml:5", "128 channels"});
  check_refused([&] { model_of("SE, [256, 4]"); }, {"net.yaml:5", "128 channels"});
}

TEST_CASE("a layer is scaled even if its width equals the head's outputs") {
  for (const auto& [name, classes] : {std::pair{"yolov8n", 256}, {"yolov5n6", 251}}) {
    const auto parameters = [file = find_model_file(name)](int count) {
      return Model(ModelFile(file, count)).parameters();
    };
    CHECK(parameters(classes) - parameters(classes - 1) == parameters(classes + 1) - parameters(classes));
  }
}

TEST_CASE("Ultralytics' SPPF is linear at first only if it is given its number of pools") {
  for (const auto& [arguments, expected] : {std::pair{"[16, 5]", "SiLU"}, {"[16, 5, 3]", "Identity"}}) {
    const Model model(ModelFile(
        {"net.yaml",
         fmt::format("nc: 2\nbackbone: [[-1, 1, SPPF, {}]]\nhead: [[[-1], 1, Detect, [nc]]]", arguments)}));
    Graph graph;
    CHECK(model.build(graph, {1, 8, 8}, true).activations.at("model.0.cv1").name ==
          std::string_view(expected));
  }
}

TEST_CASE("C3k2 has C3k blocks from size m up, and in stored models that had no sizes") {
  const std::string text = "nc: 2\nbackbone: [[-1, 1, C3k2, [16, False]]]\nhead: [[[-1], 1, Detect, [nc]]]\n";
  const auto nests = [](const NamedText& file) {
    const Model model{ModelFile(file)};
    Graph graph;
    return model.build(graph, {1, 8, 8}, true).activations.contains("model.0.m.0.cv3");
  };
  CHECK_FALSE(nests({"net.yaml", text}));
  CHECK_FALSE(nests({"yolo11s-mine.yaml", text}));
  CHECK(nests({"yolo11m-mine.yaml", text}));
  CHECK(nests({"net.yaml", text + "scale: x"}));
  CHECK(nests({"net.yaml", upgraded_model_text({"net.yaml", text + "scale: n"}, 2)}));
}

/// An anchor-free model whose second layer is `layer`.
std::string anchor_free_with(const std::string& layer) {
  return fmt::format(
      "nc: 2\nbackbone:\n  - [-1, 1, Conv, [64, 3, 2]]\n  - {}\nhead:\n  - [[-1], 1, Detect, [nc]]\n", layer);
}

const StateEntry& entry_of(const Model& model, const std::string& name) {
  const auto found = std::ranges::find(model.layout().entries(), name, &StateEntry::name);
  REQUIRE(found != model.layout().entries().end());
  return *found;
}

TEST_CASE("BottleneckCSP has each family's first kernel, and keeps the one that 0.2.0 stored") {
  const auto kernel = [](const Model& model, int layer) {
    return entry_of(model, fmt::format("model.{}.m.0.cv1.conv.weight", layer)).shape[2];
  };
  const NamedText text{"net.yaml", anchor_free_with("[-1, 1, BottleneckCSP, [16]]")};
  CHECK(kernel(Model(ModelFile(text)), 1) == 3);
  CHECK(kernel(model_with("[-1, 1, BottleneckCSP, [16]]"), 2) == 1);
  const ModelFile upgraded({"net.yaml", upgraded_model_text(text, 2)});
  CHECK(kernel(Model(upgraded), 1) == 1);
  CHECK(kernel(Model(ModelFile(upgraded.portable_source())), 1) == 1);
}

TEST_CASE("A2C2f starts with small weights, and has a residual and a narrower MLP at the large sizes") {
  const std::string text = anchor_free_with("[-1, 1, A2C2f, [64, True, 4]]");
  const Model small(ModelFile({"net.yaml", text}));
  const Model large(ModelFile({"yolo12l-mine.yaml", text}));
  CHECK(entry_of(small, "model.1.m.0.1.mlp.0.conv.weight").shape[0] == 64);
  CHECK(entry_of(large, "model.1.m.0.1.mlp.0.conv.weight").shape[0] == 38);
  CHECK(!initial_state(small.layout().entries(), 0).contains("model.1.gamma"));
  const StateDict state = initial_state(large.layout().entries(), 0);
  CHECK(state.at("model.1.gamma").to_doubles() == Doubles(64, 0.01F));
  const Doubles filter = state.at("model.1.m.0.0.attn.qkv.conv.weight").to_doubles();
  const double squares = std::inner_product(filter.begin(), filter.end(), filter.begin(), 0.0);
  CHECK(std::sqrt(squares / static_cast<double>(filter.size())) ==
        doctest::Approx(0.02).scale(0).epsilon(0.1));
}

TEST_CASE("mistakes in the newer families' layers are named") {
  const std::string pieces = "[-1, 1, CBLinear, [[8, 64]]]\n  - ";
  for (const auto& [layer, mention] : std::map<std::string, std::string>{
           {"[-1, 1, A2C2f, [48, True, 1]]", "heads of 32"},
           {"[-1, 1, A2C2f, [64, True, 5]]", "5 equal areas"},
           {"[-1, 1, A2C2f, [128, True, 1, True]]", "must keep"},
           {"[-1, 1, PSA, [32]]", "must keep"},
           {"[-1, 1, RepNCSPELAN4, [32, 15, 8]]", "halved"},
           {"[[0, 0], 1, CBFuse, [[0]]]", "must be a CBLinear"},
           {pieces + "[[1, 0], 1, CBFuse, [[2]]]", "has 2 pieces"},
           {pieces + "[[1, 0], 1, CBFuse, [[0]]]", "cannot add"},
           {pieces + "[[1, 0], 1, CBFuse, [[1, 1]]]", "the index of a piece"}}) {
    check_refused(
        [text = anchor_free_with(layer)] {
          Model(ModelFile({"net.yaml", text}));
        },
        {"net.yaml:", mention});
  }
}

TEST_CASE("a variant replaces layers by their numbers") {
  const Scratch folder;
  const auto variant = [&](const std::string& rows) {
    return find_model_file(folder.write("mine.yaml", "based_on: yolo11\nlayers: " + rows));
  };
  const ModelFile file(variant("{10: [-1, 1, PSA, [1024]], 11: [-1, 1, nn.Upsample, [None, 2]]}"));
  CHECK(file.layers.size() == 24);
  CHECK(file.layers[10].module == "PSA");
  CHECK(file.layers[11].arguments.size() == 2);
  check_refused([&] { variant("{24: [-1, 1, PSA, [1024]]}"); }, {"mine.yaml:2", "23"});
  check_refused([&] { variant("[1]"); }, {"mine.yaml:2", "numbers of layers"});
}

TEST_CASE("a new model starts as upstream's does") {
  const Model model(ModelFile(shipped_file("yolov7-tiny"), 3));
  const StateDict state = initial_state(model.layout().entries(), 0);
  const auto values = [&](const std::string& name) { return state.at("model." + name).to_doubles(); };
  const auto mean = [](const Doubles& v) {
    return std::accumulate(v.begin(), v.end(), 0.0) / static_cast<double>(v.size());
  };

  const double bound = 1 / std::sqrt(256.0 * 9);
  CHECK(std::ranges::max(values("76.conv.weight")) == doctest::Approx(bound).scale(0).epsilon(1e-3));
  CHECK(std::abs(mean(values("76.conv.weight"))) < bound / 100);
  CHECK(values("0.bn.running_var")[0] == doctest::Approx(0.9));
  CHECK(std::abs(mean(values("77.im.0.implicit")) - 1) < 0.02);
  CHECK(std::abs(mean(values("77.ia.2.implicit"))) < 0.004);
  CHECK(values("77.anchors")[0] == 10.0 / 8);
  CHECK(values("77.anchor_grid")[17] == 326);
  const Doubles bias = values("77.m.2.bias");
  const double noise = 1 / std::sqrt(512.0);
  CHECK(std::abs(bias[8]) <= noise);
  CHECK(std::abs(bias[12] - std::log(8.0 / 400)) <= noise);
  CHECK(std::abs(bias[13] - std::log(0.6 / 2.01)) <= noise);
  CHECK(values("0.conv.weight") !=
        initial_state(model.layout().entries(), 1).at("model.0.conv.weight").to_doubles());
}

TEST_CASE("state survives the flat buffer, with and without padded channels") {
  for (const DType dtype : {DType::f32, DType::bf16}) {
    const Model model(ModelFile(shipped_file("yolov5n"), 2), dtype);
    const StateDict state = initial_state(model.layout().entries(), 0);
    const DeviceTensor flat(cpu(), model.layout().state_type(DType::f32));
    model.layout().load(state, flat);
    const StateDict saved = fetch_all(model.layout().save(flat));
    REQUIRE(saved.size() == state.size());
    for (const auto& [name, tensor] : state) {
      CHECK(saved.at(name).type() == tensor.type());
      CHECK(saved.at(name).to_doubles() == tensor.to_doubles());
    }
  }
}

}  // namespace
}  // namespace yoke
