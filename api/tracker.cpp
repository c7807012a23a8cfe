#include "api/public_errors.h"
#include "api/yoke.h"
#include "engine/error.h"
#include "infer/tracking/byte_track.h"

namespace yoke::api {
namespace {

TrackerSettings checked_settings(const TrackerOptions& options) {
  const TrackerSettings settings{.high_score = options.track_high_thresh,
                                 .low_score = options.track_low_thresh,
                                 .new_track_score = options.new_track_thresh,
                                 .buffer = options.track_buffer,
                                 .highest_cost = options.match_thresh,
                                 .fuses_score = options.fuse_score};
  settings.check();
  return settings;
}

Instances boxes_to_track(const Detections& detections) {
  Instances found;
  for (const Detection& one : detections) {
    require(one.rotated.has_value() == detections[0].rotated.has_value(),
            "either all detections of a frame are rotated, or none is");
    found.classes.push_back(one.class_id);
    found.scores.push_back(one.confidence);
    if (const auto& box = one.rotated) {
      found.boxes.push_back(BoundingBox::around(box->x, box->y, box->width, box->height));
      found.angles.push_back(static_cast<float>(box->angle));
    } else {
      found.boxes.push_back({one.left, one.top, one.right, one.bottom});
    }
  }
  return found;
}

}  // namespace

class Tracker::Implementation : public ByteTracker {
 public:
  using ByteTracker::ByteTracker;
};

Tracker::Tracker(const TrackerOptions& options)
    : implementation_(
          with_public_errors([&] { return std::make_unique<Implementation>(checked_settings(options)); })) {}

Tracker::Tracker(Tracker&& other) noexcept = default;
Tracker& Tracker::operator=(Tracker&& other) noexcept = default;
Tracker::~Tracker() = default;

Detections Tracker::update(Detections detections) {
  return with_public_errors([&] {
    const std::vector<int64_t> ids = implementation_->identify(boxes_to_track(detections));
    for (size_t i = 0; i < ids.size(); ++i) detections[i].id = ids[i];
    std::erase_if(detections, [](const Detection& one) { return one.id == 0; });
    return std::move(detections);
  });
}

void Tracker::reset() {
  implementation_->reset();
}

}  // namespace yoke::api
