#include <algorithm>

#include "engine/random.h"
#include "ops/anchor_decode/op.h"
#include "ops/anchor_match/op.h"
#include "ops/candidates/op.h"
#include "ops/sim_ota/op.h"
#include "tests/ops/plain_detection.h"
#include "tests/support/check_op.h"

namespace yoke {
namespace {

using Kind = TestInput::Kind;
constexpr int spare_rows = 3;

/// A non-square batch whose middle image has no boxes.
struct Problem : PlainDetector {
  /// Anchors, targets, starts and then the heads.
  std::vector<TestInput> inputs;
  PlainHeads heads;

  /// The image is 48x80 times `zoom`. Box sides are in 64ths of it.
  Problem(int classes, int boxes_per_image, int seed, int zoom = 1, int largest_side = 40) {
    grid = {3, 2, classes, 2, {{{6 * zoom, 10 * zoom, 8}, {3 * zoom, 5 * zoom, 16}}}};
    anchors = {1, 1.5, 3, 2, 1.25, 1, 2, 2.5};
    Random random(seed, "problem");
    // Sixty-fourths are exact, and often put a centre on a grid line or on the border.
    const auto fraction = [&](int low, int high) { return (low + random.below(high - low + 1)) / 64.0; };
    for (int box = 0; box < 2 * boxes_per_image; ++box) {
      targets.insert(targets.end(), {box < boxes_per_image ? 0.0 : 2.0,
                                     static_cast<double>(random.below(classes)), fraction(0, 64),
                                     fraction(0, 64), fraction(2, largest_side), fraction(2, largest_side)});
    }
    Doubles padded = targets;
    padded.resize(targets.size() + size_t{6} * spare_rows, NAN);
    const double count = boxes_per_image;
    inputs = {{HostTensor({DType::f64, {2, 2, 2}}, anchors), Kind::constant},
              {HostTensor({DType::f64, {2 * boxes_per_image + spare_rows, 6}}, padded), Kind::constant},
              {HostTensor({DType::i32, {4}}, Doubles{0, count, count, 2 * count}), Kind::exact}};
    for (int level = 0; level < 2; ++level) {
      inputs.push_back(activation(grid.head_type(DType::f64, level).shape, seed));
      heads.push_back(inputs.back().values.to_doubles());
    }
  }

  Value candidates(const Values& v, double reach = 0.5) const {
    return emit(MatchAnchors{grid, 4, reach}, {v[0], v[1], v[2]});
  }

  void check_matches(const std::function<Value(const Values&)>& build, const PlainMatches& matches) const {
    std::vector<std::pair<int, int>> expected;
    for (const PlainMatch& match : matches) expected.emplace_back(grid.index(match.cell), match.target);
    for (Device* device : test_devices()) {
      for (const DType dtype : dtypes_of(*device)) {
        Graph graph;
        Values values;
        NamedTensors tensors;
        for (const TestInput& input : inputs) {
          const std::string name = std::to_string(values.size());
          tensors[name] = input.kind == Kind::exact
                              ? input.values
                              : input.values.cast(input.kind == Kind::activation ? dtype : real_of(dtype));
          values.push_back(graph.input(name, tensors[name].type()));
        }
        graph.output("matches", build(values));
        const HostTensor slots =
            run_guarded(make_plan(std::move(graph), *device), *device, tensors).at("matches");
        std::vector<std::pair<int, int>> actual;
        for (auto slot = slots.as<int>(); !slot.empty(); slot = slot.subspan(2)) {
          if (slot[0] >= 0) actual.emplace_back(slot[0], slot[1]);
        }
        CHECK_MESSAGE(actual == expected, device->name(), " ", name_of(dtype));
      }
    }
  }
};

TEST_CASE("match_anchors") {
  for (const int boxes : {0, 1, 9, 60}) {
    const Problem problem(3, boxes, boxes);
    for (const double reach : {0.5, 1.0}) {
      problem.check_matches([&](const Values& v) { return problem.candidates(v, reach); },
                            problem.match_anchors(4, reach));
    }
  }
}

TEST_CASE("sim_ota") {
  for (const int boxes : {0, 1, 9, 30}) {
    const Problem problem(boxes == 9 ? 1 : 4, boxes, boxes);
    for (const int top_ious : {10, 20}) {
      const PlainMatches expected = problem.sim_ota(problem.match_anchors(4, 0.5), problem.heads, top_ious);
      CHECK(std::ssize(expected) >= boxes);
      problem.check_matches(
          [&](const Values& v) {
            return emit(SimOta{problem.grid, 48, 80, top_ious},
                        {v[0], v[1], v[2], problem.candidates(v), v[3], v[4]});
          },
          expected);
    }
  }
}

TEST_CASE("sim_ota over many tiles") {
  struct Case {
    int classes, boxes, zoom, largest_side;
  };
  // Crowded small boxes; sparse ones, of which many overlap no candidate; and so many classes that their cost
  // outweighs the overlap's.
  for (const Case& sizes : {Case{3, 70, 3, 10}, Case{2, 12, 7, 14}, Case{150, 8, 3, 20}}) {
    const Problem problem(sizes.classes, sizes.boxes, 0, sizes.zoom, sizes.largest_side);
    const PlainMatches expected = problem.sim_ota(problem.match_anchors(4, 0.5), problem.heads, 10);
    CHECK(std::ssize(expected) > sizes.boxes / 2);
    problem.check_matches(
        [&](const Values& v) {
          return emit(SimOta{problem.grid, 48 * sizes.zoom, 80 * sizes.zoom},
                      {v[0], v[1], v[2], problem.candidates(v), v[3], v[4]});
        },
        expected);
  }
}

void check_loss(const Problem& problem, LossWeights weights) {
  weights.balance = {4, 1};
  const PlainMatches matches = problem.match_anchors(4, 0.5);
  check_op({problem.inputs,
            [&](const Values& v) {
              const Value slots = problem.candidates(v);
              const Value counts = emit(CountMatches{problem.grid}, {v[0], v[1], v[2], slots});
              return emit(AnchorLoss{problem.grid, weights}, {v[0], v[1], v[2], slots, counts, v[3], v[4]});
            },
            [&](const std::vector<Doubles>& in) {
              return Doubles{problem.loss(matches, {in[3], in[4]}, problem.heads, weights)};
            }});
}

TEST_CASE("anchor_loss") {
  check_loss({3, 0, 0}, {});
  check_loss({1, 4, 1}, {});
  check_loss({5, 40, 2}, {.box = 2});
  // More classes than a team has threads, and more cells than one team adds.
  check_loss({100, 2, 4, 2}, {});
  check_loss({3, 6, 3}, {.box = 1,
                         .positive_objectness = 1.75,
                         .positive_class = 0.6,
                         .focal_gamma = 1.5,
                         .label_smoothing = 0.1});
}

TEST_CASE("decode_anchors") {
  for (const int classes : {3, 14}) {
    const Problem problem(classes, 1, 0);
    check_op({problem.inputs,
              [&](const Values& v) {
                return emit(DecodeAnchors{problem.grid}, {v[0], v[3], v[4]});
              },
              [&](const std::vector<Doubles>& in) {
                return problem.decode({in[3], in[4]});
              },
              false});
  }
}

void check_candidates(Device* device, const HostTensor& rows) {
  const Doubles all = rows.to_doubles();
  Graph graph;
  const Values kept = graph.add(KeepCandidates{4, 0.5}, {graph.input("rows", rows.type())});
  graph.output("kept", kept[0]);
  graph.output("counts", kept[1]);
  const NamedTensors outputs = run_guarded(make_plan(std::move(graph), *device), *device, {{"rows", rows}});
  const Doubles actual = outputs.at("kept").to_doubles();
  for (ptrdiff_t image = 0; image < 3; ++image) {
    Doubles expected;
    for (auto row = all.begin() + image * 203 * 7; row < all.begin() + (image + 1) * 203 * 7; row += 7) {
      if (row[4] > 0.5) expected.insert(expected.end(), row, row + 7);
    }
    CHECK(outputs.at("counts").as<int>()[image] * 7 == std::ssize(expected));
    CHECK(std::equal(expected.begin(), expected.end(), actual.begin() + image * 203 * 7));
  }
}

TEST_CASE("keep_candidates") {
  for (Device* device : test_devices()) {
    for (const DType dtype : dtypes_of(*device)) {
      check_candidates(device, random_tensor({3, 203, 7}, 0).cast(dtype));
    }
  }
}

}  // namespace
}  // namespace yoke
