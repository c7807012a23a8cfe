#include "graph/head.h"

#include "engine/autograd.h"
#include "graph/model.h"
#include "graph/modules.h"
#include "ops/arithmetic/op.h"
#include "ops/layout/op.h"
#include "ops/reduce/op.h"
#include "tasks/nms.h"
#include "tests/support/testing.h"
#include "train/recipe/hyperparameters.h"

namespace yoke {
namespace {

/// Reads its map as box, two class scores and one extra value.
struct PlainHead : Head {
  std::vector<LossTerm> loss_terms() const override { return {{"map"}, {"boxes"}}; }
  std::vector<HeadHyperparameter> hyperparameters() const override { return {{"box", 3}}; }
  Loss loss(const Forward& forward, const Targets& targets, const LossSettings& settings) const override {
    const Value boxes = sum(targets.padded(forward).mask, {0, 1, 2}) * settings.hyperparameters.at("box");
    return Loss::of(forward, {sum(forward.outputs[0], {0, 1, 2, 3}), boxes});
  }
  Predictions decode(const Forward& forward) const override {
    const Value rows = reshape(forward.outputs[0], {0, -1, 7});
    return Predictions::of(slice(rows, 2, 0, 4), slice(rows, 2, 4, 2), {{"depth", slice(rows, 2, 6, 1)}});
  }
};

struct MiscountingHead : PlainHead {
  std::vector<LossTerm> loss_terms() const override { return {{"map"}}; }
};

/// Two images of 100x50 with two cells each, whose map is the input "map".
Forward two_cell_forward(Graph& graph) {
  Forward forward;
  forward.outputs = {graph.input("map", {DType::f32, {2, 1, 2, 7}})};
  forward.grid = {.images = 2, .anchors = 1, .classes = 2, .level_count = 1};
  forward.image_width = 100;
  forward.image_height = 50;
  return forward;
}

NamedTensors two_cell_inputs() {
  // The first image has no box, and the second has two.
  return {{"map", HostTensor({DType::f32, {2, 1, 2, 7}}, Doubles(28, 0.5))},
          {"targets", HostTensor({DType::f32, {2, 6}},
                                 Doubles{1, 1, 0.5, 0.5, 0.25, 0.5, 1, 0, 0.25, 0.75, 0.5, 0.125})},
          {"starts", HostTensor({DType::i32, {3}}, Doubles{0, 0, 2})}};
}

TEST_CASE("padded targets are in pixels, one-hot, and zero where there is no box") {
  for (Device* device : test_devices()) {
    Graph graph;
    const NamedTensors inputs = two_cell_inputs();
    const Targets targets{graph.input("targets", inputs.at("targets").type()),
                          graph.input("starts", inputs.at("starts").type()), 3};
    const PaddedTargets padded = targets.padded(two_cell_forward(graph));
    graph.output("boxes", padded.boxes);
    graph.output("classes", padded.classes);
    graph.output("mask", padded.mask);
    const NamedTensors outputs = run_guarded(make_plan(std::move(graph), *device), *device, inputs);
    CHECK(outputs.at("mask").to_doubles() == Doubles{0, 0, 0, 1, 1, 0});
    CHECK(outputs.at("classes").to_doubles() == Doubles{0, 0, 0, 0, 0, 0, 0, 1, 1, 0, 0, 0});
    Doubles boxes(12);
    boxes.insert(boxes.end(), {50, 25, 25, 25, 25, 37.5, 50, 6.25, 0, 0, 0, 0});
    CHECK(outputs.at("boxes").to_doubles() == boxes);
  }
}

TEST_CASE("a composed loss reports its terms, and differentiates their sum times the images") {
  for (const bool is_synchronized : {false, true}) {
    Graph graph;
    Forward forward = two_cell_forward(graph);
    forward.share = {2, 8, is_synchronized};
    const Loss loss = PlainHead().add_loss(forward, {2}, {});
    graph.output("terms", loss.terms);
    graph.output("gradient", grad(loss.total, forward.outputs)[0]);
    const NamedTensors outputs = evaluate(std::move(graph), cpu(), two_cell_inputs());
    CHECK(outputs.at("terms").to_doubles() == (is_synchronized ? Doubles{3.5, 1.5} : Doubles{14, 6}));
    CHECK(outputs.at("gradient").to_doubles() == Doubles(28, 2));
  }
  Graph graph;
  check_refused([&] { MiscountingHead().add_loss(two_cell_forward(graph), {2}, {}); },
                {"1 loss terms", "has 2"});
}

TEST_CASE("a box keeps its extras through NMS") {
  Graph graph;
  const Predictions predictions = PlainHead().decode(two_cell_forward(graph));
  graph.output("rows", predictions.rows);
  const Doubles map{10, 10, 4, 4, 0.0, 0.0, 1,   // under the threshold
                    30, 10, 4, 4, 0.5, 0.1, 2,   // suppressed by the last
                    60, 10, 4, 4, 0.1, 0.6, 3,   // kept
                    30, 10, 4, 4, 0.9, 0.1, 4};  // kept
  const HostTensor rows =
      evaluate(std::move(graph), cpu(), {{"map", HostTensor({DType::f32, {2, 1, 2, 7}}, map)}}).at("rows");
  const Candidates candidates = find_candidates(rows.as<float>(), predictions.layout, detect_defaults);
  std::vector<float> found;
  for (const Detection& detection : candidates.suppress(detect_defaults)) {
    REQUIRE(candidates.extras(detection).size() == 1);
    found.insert(found.end(), {detection.score, candidates.extras(detection)[0]});
  }
  CHECK(found == std::vector{0.9F, 4.0F, 0.6F, 3.0F});
}

TEST_CASE("a head's hyperparameters replace those of the family's own head") {
  Hyperparameters hyperparameters(ultralytics_dialect, PlainHead());
  CHECK(hyperparameters.head == HeadSettings{{"box", 3}});
  hyperparameters.read({"hyp.yaml", "box: 2"});
  CHECK(hyperparameters.to_yaml().find("\nbox: 2\n") != std::string::npos);
  check_refused([&] { hyperparameters.read({"hyp.yaml", "dfl: 1"}); }, {"hyp.yaml:1", "dfl"});
}

}  // namespace
}  // namespace yoke
