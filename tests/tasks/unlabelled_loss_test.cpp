#include <cmath>

#include "graph/modules.h"
#include "graph/scope.h"
#include "ops/arithmetic/op.h"
#include "tasks/detect/task.h"
#include "tasks/unlabelled_inputs.h"
#include "tests/support/check_op.h"

namespace yoke {
namespace {

/// More than one word of bits.
constexpr int partial_classes = 35;
constexpr int partial_images = 3;

/// Each image has one object. The first lacks three classes in its left half, its object's among them. The
/// second is ignored in its top half, and the third is fully labelled.
std::array<Instances, partial_images> partial_labels() {
  using enum UnlabelledRegion::Cause;
  return {
      Instances{.classes = {1},
                .boxes = {{0.2, 0.2, 0.7, 0.7}},
                .unlabelled = {UnlabelledRegion::of_box(source, {0, 0, 0.5, 1}, class_list({1, 31, 33}))}},
      Instances{.classes = {34},
                .boxes = {{0.3, 0.2, 0.8, 0.7}},
                .unlabelled = {UnlabelledRegion::of_box(ignored, {0, 0, 1, 0.5})}},
      Instances{.classes = {0}, .boxes = {{0.1, 0.1, 0.6, 0.6}}}};
}

bool is_hidden_at(const AnchorGrid& grid, const AnchorGrid::Cell& cell, int id) {
  const AnchorGrid::Level& map = grid.levels.at(cell.level);
  if (cell.image == 0) return 2 * cell.x < map.width && (id == 1 || id == 31 || id == 33);
  return cell.image == 1 && 2 * cell.y < map.height;
}

double probability_of(double logit) {
  return 1 / (1 + std::exp(-logit));
}

/// A family's loss on random logits. Those and their gradients are listed cell by cell.
struct PartialLoss {
  AnchorGrid grid;
  Doubles logits, slopes, terms, matches;
  size_t inputs = 0;

  PartialLoss(bool has_anchors, bool has_unlabelled, Device& device, DType dtype)
      : grid{partial_images, has_anchors ? 2 : 1, partial_classes, 2} {
    Graph graph;
    Forward forward;
    const auto labels = partial_labels();
    NamedTensors given = DetectionTask().encode_targets(labels, {real_of(dtype)});
    const auto feed = [&](const std::string& name, const HostTensor& values) {
      return graph.input(name, (given[name] = values).type());
    };
    for (int level = 0; level < 2; ++level) {
      const int height = 4 >> level;
      grid.levels.at(level) = {height, 2 * height, 8 << level};
      const auto map = [&](int channels) {
        return random_tensor({partial_images, height, int64_t{2} * height, channels}, level).cast(dtype);
      };
      const HostTensor own = map(has_anchors ? 2 * grid.logits() : partial_classes);
      std::ranges::copy(own.to_doubles(), std::back_inserter(logits));
      forward.outputs.push_back(feed(fmt::format("logits{}", level), own));
      if (!has_anchors)
        forward.box_outputs.push_back(feed(fmt::format("boxes{}", level), map(4 * default_reg_max)));
    }
    if (has_anchors)
      forward.anchors =
          feed("anchors", HostTensor({real_of(dtype), {2, 2, 2}}, Doubles{3, 2, 5, 3, 1, 1, 2, 1}));
    forward.grid = grid;
    const Loss loss = family_head(has_anchors ? yolov5_dialect : ultralytics_dialect)
                          .add_loss(forward, {partial_images}, {.has_unlabelled = has_unlabelled});
    const Values gradients = grad(loss.total, forward.outputs);
    for (size_t level = 0; level < 2; ++level) graph.output(fmt::format("slopes{}", level), gradients[level]);
    graph.output("terms", loss.terms);
    graph.output("matches", loss.assignment.at("matches"));
    NamedTensors bits = encode_unlabelled(graph, labels);
    inputs = bits.size();
    given.merge(bits);
    const NamedTensors outputs = run_guarded(make_plan(std::move(graph), device), device, given);
    for (const char* name : {"slopes0", "slopes1"})
      std::ranges::copy(outputs.at(name).to_doubles(), std::back_inserter(slopes));
    terms = outputs.at("terms").to_doubles();
    matches = outputs.at("matches").to_doubles();
  }
};

/// Checks the loss with regions against the plain one in float64, once `amend` has changed that.
void check_partial_loss(bool has_anchors, const std::function<void(PartialLoss&)>& amend) {
  PartialLoss expected(has_anchors, false, cpu(), DType::f64);
  CHECK(expected.inputs == 0);
  const Doubles plain_terms = expected.terms;
  amend(expected);
  CHECK(expected.terms[2] < 0.9 * plain_terms[2]);
  for (Device* device : test_devices()) {
    for (const DType dtype : dtypes_of(*device)) {
      const PartialLoss actual(has_anchors, true, *device, dtype);
      CHECK(relative_error(actual.slopes, expected.slopes) < tolerance_of(dtype));
      for (size_t i = 0; i < expected.terms.size(); ++i)
        CHECK(relative_error({actual.terms[i]}, {expected.terms[i]}) < tolerance_of(dtype));
      int taught = 0;
      for (size_t i = 0; i < actual.slopes.size(); ++i)
        taught += expected.slopes[i] == 0 && actual.slopes[i] != 0 ? 1 : 0;
      CHECK(taught == 0);
    }
  }
}

/// Takes the loss of a logit whose target is 0 out of a term. Returns what that loss was multiplied by.
double remove_negative(PartialLoss& loss, size_t index, int term) {
  const double gain = std::exchange(loss.slopes[index], 0) / probability_of(loss.logits[index]);
  loss.terms[term] -= gain * std::log1p(std::exp(loss.logits[index])) / partial_images;
  return gain;
}

TEST_CASE("the DFL loss skips unlabelled classes, apart from that of a point's own object") {
  check_partial_loss(false, [](PartialLoss& loss) {
    const auto labels = partial_labels();
    int kept = 0;
    for (int index = 0; index < loss.grid.cells(); ++index) {
      const AnchorGrid::Cell cell = loss.grid.locate(index);
      for (int id = 0; id < partial_classes; ++id) {
        if (!is_hidden_at(loss.grid, cell, id)) continue;
        if (loss.matches[index] >= 0 && id == labels.at(cell.image).classes[0]) {
          ++kept;
        } else {
          remove_negative(loss, index * partial_classes + id, 2);
        }
      }
    }
    CHECK(kept > 0);
  });
}

TEST_CASE("where classes are unlabelled, the anchor loss lowers only the best score of the others") {
  check_partial_loss(true, [](PartialLoss& loss) {
    const auto labels = partial_labels();
    for (int index = 0; index < loss.grid.cells(); ++index) {
      const AnchorGrid::Cell cell = loss.grid.locate(index);
      if (!is_hidden_at(loss.grid, cell, 1)) continue;
      const int first = index * loss.grid.logits() + first_class_logit;
      const bool is_matched = loss.slopes[first] != 0;
      int best = -1;
      for (int id = 0; id < partial_classes; ++id) {
        if (!is_hidden_at(loss.grid, cell, id)) {
          if (best < 0 || loss.logits[first + id] > loss.logits[best]) best = first + id;
        } else if (is_matched && id != labels.at(cell.image).classes[0]) {
          remove_negative(loss, first + id, 2);
        }
      }
      if (is_matched) continue;
      const int objectness = index * loss.grid.logits() + objectness_logit;
      const double gain = remove_negative(loss, objectness, 1);
      if (best < 0) continue;
      const double score = probability_of(loss.logits[objectness]) * probability_of(loss.logits[best]);
      loss.terms[1] -= gain * std::log1p(-score) / partial_images;
      for (const int logit : {objectness, best})
        loss.slopes[logit] = gain * score / (1 - score) * (1 - probability_of(loss.logits[logit]));
    }
  });
}

}  // namespace
}  // namespace yoke
