#include <doctest/doctest.h>

#include <numbers>
#include <set>

#include "engine/random.h"
#include "infer/audit/label_audit.h"
#include "tasks/task.h"

namespace yoke {
namespace {

/// Images of 1000 pixels square, with objects in the cells of a grid, and a model that sees them all.
struct AuditScene {
  Split examples;
  std::vector<Instances> predictions;
  Random random{1, "scene"};

  /// The classes are 0, 1 and 2 in turn.
  void add_image(int objects) {
    Example& example = examples.emplace_back(Example{"image", 1000, 1000, {}});
    Instances& found = predictions.emplace_back();
    for (int i = 0; i < objects; ++i) {
      const int row = i / 8;
      const Label label{i % 3, 0.1F + 0.11F * (i % 8), 0.1F + 0.11F * row, 0.08F, 0.04F};
      example.labels.push_back(label);
      found.classes.push_back(label.class_id);
      found.boxes.push_back(BoundingBox::around(1000 * label.x + random.uniform(-2, 2),
                                                1000 * label.y + random.uniform(-2, 2), 80, 40));
      found.scores.push_back(0.9F - 0.004F * i);
    }
  }
  AuditScene(int images, int objects) {
    for (int i = 0; i < images; ++i) add_image(objects);
  }

  void remove_label(int example, int index) {
    std::vector<Label>& labels = examples[example].labels;
    labels.erase(labels.begin() + index);
  }
  std::vector<Suspect> audit(const char* task = "detect",
                             std::vector<bool> known = {true, true, true}) const {
    LabelAudit audit(task_named(task), examples, std::move(known), {});
    for (int i = 0; i < std::ssize(examples); ++i) audit.add(i, predictions[i]);
    return audit.ranked();
  }
};

std::set<std::pair<int, LabelError>> places_of(const std::vector<Suspect>& suspects) {
  std::set<std::pair<int, LabelError>> places;
  for (const Suspect& suspect : suspects) places.emplace(suspect.example, suspect.kind);
  REQUIRE(places.size() == suspects.size());
  return places;
}

TEST_CASE("an audit finds each kind of error once, in few images or many, and nothing in right labels") {
  for (const int images : {4, 60}) {
    AuditScene scene(images, 6);
    CHECK(scene.audit().empty());
    scene.remove_label(0, 1);
    scene.examples[1].labels.push_back({0, 0.5F, 0.8F, 0.08F, 0.04F});
    scene.examples[2].labels[0].class_id = 2;
    scene.examples[3].labels[0].y += 0.016F;
    const std::vector<Suspect> suspects = scene.audit();
    CHECK(places_of(suspects) == std::set<std::pair<int, LabelError>>{{0, LabelError::missing},
                                                                      {1, LabelError::spurious},
                                                                      {2, LabelError::wrong_class},
                                                                      {3, LabelError::loose}});
    CHECK(std::ranges::is_sorted(suspects, std::greater<>(), &Suspect::score));
  }
}

TEST_CASE("an audit weighs a disagreement by its class's record, and not by its image's crowd") {
  AuditScene scene(40, 6);
  // Half of class 0 is never labelled, though the model is surer of that class.
  for (int example = 1; example < 40; ++example) scene.remove_label(example, 0);
  scene.remove_label(0, 1);
  scene.add_image(60);
  scene.remove_label(40, 1);
  const std::vector<Suspect> suspects = scene.audit();
  REQUIRE(suspects.size() == 41);
  CHECK(std::set{suspects[0].example, suspects[1].example} == std::set{0, 40});
  CHECK(suspects[0].score == doctest::Approx(suspects[1].score));
  CHECK(suspects[1].score > 2 * suspects[2].score);
}

TEST_CASE("a label that repeats another is spurious") {
  AuditScene scene(10, 3);
  std::vector<Label>& labels = scene.examples[3].labels;
  labels.push_back(labels[0]);
  labels.back().x += 0.001F;
  CHECK(places_of(scene.audit()) == std::set{std::pair(3, LabelError::spurious)});
}

TEST_CASE("an image without labels comes up first with its surest object") {
  AuditScene scene(20, 12);
  scene.examples[7].labels.clear();
  const std::vector<Suspect> suspects = scene.audit();
  REQUIRE(suspects.size() == 12);
  CHECK(suspects[0].prediction->box == scene.predictions[7].boxes[0]);
}

TEST_CASE("an audit passes over difficult labels, unlabelled regions and classes that the model lacks") {
  AuditScene scene(10, 3);
  scene.examples[0].labels[0].class_id = 1;
  scene.examples[1].labels[0].class_id = 2;
  scene.remove_label(2, 0);
  REQUIRE(scene.audit().size() == 3);
  scene.examples[0].is_difficult = {true, false, false};
  scene.examples[2].unlabelled.push_back(UnlabelledRegion::whole_image(class_list({0})));
  CHECK(scene.audit("detect", {true, true, false}).empty());
}

TEST_CASE("an audit compares rotated boxes with their angles") {
  const auto turned = [](double x, double width, double height, double angle) {
    const RotatedBox box{x, 0, width, height, angle};
    return AuditedObject{0, box.bounds(), box};
  };
  constexpr double quarter = std::numbers::pi / 2;
  CHECK(overlap_of(turned(0, 2, 2, 0.3), turned(0, 2, 2, 0.3 + quarter / 2)) ==
        doctest::Approx(std::sqrt(0.5)));
  CHECK(overlap_of(turned(0, 4, 1, 0.3), turned(0, 4, 1, 0.3 + quarter)) == doctest::Approx(1.0 / 7));
  CHECK(overlap_of(turned(0, 4, 1, 0), turned(2, 1, 4, quarter)) == doctest::Approx(1.0 / 3));
  CHECK(overlap_of(turned(0, 9, 1, 0.8), turned(3, 9, 1, 0.8)) == 0);

  AuditScene scene(10, 3);
  for (Instances& found : scene.predictions) found.angles.resize(found.size());
  scene.predictions[4].angles[1] = 1.2F;
  CHECK(places_of(scene.audit("obb")) == std::set{std::pair(4, LabelError::loose)});
}

TEST_CASE("an audit of a classifier ranks wrong classes by its confidence") {
  AuditScene scene(30, 1);
  for (int i = 0; i < 30; ++i) {
    scene.examples[i].labels[0].class_id = i % 3;
    const float sure = i == 5 ? 0.7F : 0.97F;
    scene.predictions[i] = {.classes = {i % 3, (i + 1) % 3, (i + 2) % 3},
                            .boxes = std::vector<BoundingBox>(3),
                            .scores = {sure, (1 - sure) * 0.6F, (1 - sure) * 0.4F}};
  }
  scene.examples[5].labels[0].class_id = 1;
  scene.examples[8].labels[0].class_id = 1;
  const std::vector<Suspect> suspects = scene.audit("classify");
  CHECK(places_of(suspects) == std::set{std::pair(5, LabelError::wrong_class), {8, LabelError::wrong_class}});
  CHECK(suspects.at(0).example == 8);
  CHECK(suspects[0].prediction->class_id == 2);
}

TEST_CASE("logistic regression recovers weights and offsets, and keeps the usual ones without samples") {
  const Features usual{5, -5};
  CHECK(fit_logistic({}, usual, 2).weights[1] == -5);
  Random random(1, "logistic");
  std::vector<LogisticSample> samples(8000);
  for (LogisticSample& sample : samples) {
    sample = {{1, static_cast<float>(random.normal())}, random.below(2)};
    sample.is_positive = random.chance(1 / (1 + std::exp(1 - 2 * sample.features[1] - sample.class_id)));
  }
  const LogisticModel model = fit_logistic(samples, usual, 2);
  CHECK(std::abs(model.weights[1] - 2) < 0.2);
  CHECK(std::abs(model.log_odds({{1, 0}, 0}) + 1) < 0.2);
  CHECK(std::abs(model.log_odds({{1, 0}, 1})) < 0.2);
}

}  // namespace
}  // namespace yoke
