#include <cmath>
#include <numbers>

#include "api/yoke.h"
#include "engine/random.h"
#include "infer/tracking/assignment.h"
#include "infer/tracking/box_filter.h"
#include "infer/tracking/byte_track.h"
#include "tests/support/testing.h"
#include "tests/tracking/scenes.h"

namespace yoke {
namespace {

using TrackIds = std::vector<int64_t>;

/// Boxes of 20 by 40 pixels, each given by its centre's x and its score.
Instances upright_boxes(std::initializer_list<std::pair<double, float>> boxes) {
  Instances found;
  for (const auto& [x, score] : boxes) {
    found.classes.push_back(0);
    found.boxes.push_back(BoundingBox::around(x, 50, 20, 40));
    found.scores.push_back(score);
  }
  return found;
}

double best_gain_by_trial(std::span<const std::vector<Pairing>> rows, unsigned taken = 0) {
  if (rows.empty()) return 0;
  double best = best_gain_by_trial(rows.subspan(1), taken);
  for (const auto& [column, gain] : rows[0]) {
    if ((taken >> column & 1) == 0)
      best = std::max(best, gain + best_gain_by_trial(rows.subspan(1), taken | 1U << column));
  }
  return best;
}

TEST_CASE("the assignment is the best of all") {
  Random random(0, "assignment");
  for (int trial = 0; trial < 500; ++trial) {
    const int columns = random.below(7);
    std::vector<std::vector<Pairing>> rows(random.below(7));
    for (std::vector<Pairing>& row : rows) {
      for (int column = 0; column < columns; ++column) {
        // Whole gains give many ties.
        if (random.chance(0.6))
          row.push_back({column, trial % 2 == 0 ? 1 + random.below(3) : random.uniform(0.01, 1)});
      }
    }
    double total = 0;
    std::vector<int> uses(columns);
    for (size_t row = 0; const int column : best_assignment(rows, columns)) {
      const std::vector<Pairing>& allowed = rows[row++];
      if (column < 0) continue;
      const auto found = std::ranges::find(allowed, column, &Pairing::column);
      REQUIRE(found != allowed.end());
      total += found->gain;
      CHECK(++uses[column] == 1);
    }
    CHECK(total == doctest::Approx(best_gain_by_trial(rows)).epsilon(1e-12));
  }
}

TEST_CASE("a box filter learns the velocity, whichever form a rotated box comes in") {
  BoxFilter filter({0, 0, 60, 20, 0.3});
  for (int frame = 1; frame <= 60; ++frame) {
    filter.predict();
    const bool is_swapped = frame % 2 == 1;
    filter.correct({3.0 * frame, -2.0 * frame, is_swapped ? 20.0 : 60.0, is_swapped ? 60.0 : 20.0,
                    0.3 + frame % 4 * std::numbers::pi / 2},
                   0.9);
  }
  for (int frame = 0; frame < 10; ++frame) filter.predict();
  const RotatedBox box = filter.box();
  CHECK(relative_error({box.x, box.y, box.width, box.height, 100 * box.angle}, {210, -140, 60, 20, 30}) <
        1e-3);
}

TEST_CASE("a doubtful detection keeps a track, but starts none") {
  ByteTracker tracker({});
  CHECK(tracker.identify(upright_boxes({{50, 0.9F}, {200, 0.2F}})) == TrackIds{1, 0});
  CHECK(tracker.identify(upright_boxes({{200, 0.2F}, {52, 0.15F}})) == TrackIds{0, 1});
  CHECK(tracker.identify(upright_boxes({{54, 0.05F}})) == TrackIds{0});
}

TEST_CASE("a new track needs a second frame, and takes its id only then") {
  ByteTracker tracker({});
  tracker.identify(upright_boxes({}));
  CHECK(tracker.identify(upright_boxes({{50, 0.9F}, {200, 0.9F}})) == TrackIds{0, 0});
  CHECK(tracker.identify(upright_boxes({{200, 0.9F}})) == TrackIds{1});
  CHECK(tracker.identify(upright_boxes({{50, 0.9F}, {200, 0.9F}})) == TrackIds{0, 1});
  tracker.reset();
  CHECK(tracker.identify(upright_boxes({{400, 0.9F}})) == TrackIds{1});
}

TEST_CASE("a new track that is nested with another needs five frames") {
  ByteTracker tracker({});
  tracker.identify(upright_boxes({{50, 0.9F}}));
  for (int frame = 1; frame <= 5; ++frame)
    CHECK(tracker.identify(upright_boxes({{50, 0.9F}, {54, 0.8F}})) == TrackIds{1, frame < 5 ? 0 : 2});
}

TEST_CASE("a hidden object is found again where it was heading, within the buffer") {
  for (const int hidden : {12, 13}) {
    ByteTracker tracker({.buffer = 12});
    int frame = 0;
    for (; frame < 20; ++frame) tracker.identify(upright_boxes({{5.0 * frame, 0.9F}}));
    for (; frame < 20 + hidden; ++frame) tracker.identify(upright_boxes({}));
    CHECK(tracker.identify(upright_boxes({{5.0 * frame, 0.9F}})) == TrackIds{hidden <= 12 ? 1 : 0});
  }
}

TEST_CASE("boxes that have no size or place get no id, and harm no other") {
  Instances found = upright_boxes({{50, 0.9F}, {NAN, 0.9F}, {INFINITY, 0.9F}, {200, NAN}, {300, 0.9F}});
  found.boxes[4].bottom = found.boxes[4].top;
  ByteTracker tracker({});
  for (int frame = 0; frame < 3; ++frame) CHECK(tracker.identify(found) == TrackIds{1, 0, 0, 0, 0});
}

TEST_CASE("tracking has fewer identity switches than Ultralytics' ByteTrack, and tracks as much") {
  // Those of Ultralytics 8.4.190 on the same scenes, from tools/peer/tracking.py --seeds 3.
  const std::map<std::string_view, IdentityScore> peer{
      {"street", {.switches = 28, .tracked = 12020}},   {"crowd", {.switches = 235, .tracked = 51677}},
      {"traffic", {.switches = 88, .tracked = 11081}},  {"sport", {.switches = 38, .tracked = 11289}},
      {"handheld", {.switches = 72, .tracked = 12165}}, {"distant", {.switches = 56, .tracked = 33693}},
      {"aerial", {.switches = 40, .tracked = 20199}}};
  for (const SceneKind& kind : scene_kinds) {
    IdentityScore score;
    for (uint64_t seed = 0; seed < 3; ++seed) {
      const std::vector<Instances> scene = generate_scene(kind, seed, 300);
      ByteTracker tracker({});
      std::vector<TrackIds> ids;
      ids.reserve(scene.size());
      for (const Instances& frame : scene) ids.push_back(tracker.identify(frame));
      score.add(scene, ids);
    }
    INFO(kind.name);
    CHECK(score.switches <= peer.at(kind.name).switches);
    CHECK(score.tracked >= peer.at(kind.name).tracked);
  }
}

TEST_CASE("the library's tracker keeps detections whole, and refuses bad settings") {
  const api::Detection person{
      .class_id = 3, .confidence = 0.8F, .right = 20, .bottom = 40, .keypoints = {{1, 2, 1}}};
  api::Detection doubtful = person;
  doubtful.confidence = 0.15F;
  api::Detection expected = person;
  expected.id = 1;
  api::Tracker tracker;
  CHECK(tracker.update({doubtful, person}) == api::Detections{expected});
  CHECK(tracker.update({doubtful}).at(0).id == 1);
  tracker.reset();
  CHECK(tracker.update({doubtful}).empty());
  CHECK_THROWS_AS(api::Tracker({.track_low_thresh = 0.5}), api::Error);
  CHECK_THROWS_AS(api::Tracker({.match_thresh = NAN}), api::Error);

  // Their upright boxes are the same, so only the angles tell them apart.
  const api::Detection rising{.confidence = 0.9F, .rotated = api::RotatedBox{50, 50, 60, 10, -0.7}};
  const api::Detection falling{.confidence = 0.9F, .rotated = api::RotatedBox{50, 50, 60, 10, 0.7}};
  tracker.reset();
  tracker.update({rising, falling});
  CHECK(tracker.update({falling, rising}).at(0).id == 2);
}

}  // namespace
}  // namespace yoke
