#include "report/track_files.h"

#include "data/rotated_box.h"
#include "engine/error.h"

namespace yoke {

void TrackFiles::add(const Frame& frame) {
  if (!draft_ || frame.sequence != sequence_) {
    finish();
    sequence_ = frame.sequence;
    draft_.emplace(folder_.draft(name_for(sequence_)));
    file_.open(draft_->path(), std::ios::binary);
  }
  const Instances& found = frame.detections;
  for (size_t i = 0; i < found.size(); ++i) {
    const BoundingBox box = RotatedBox::of(found, i).bounds();
    // The last three are a place in the world. TrackEval refuses a file that has classes there.
    file_ << fmt::format("{},{},{:.2f},{:.2f},{:.2f},{:.2f},{:.4f},-1,-1,-1\n", frame.number_in_sequence,
                         found.ids[i], box.left, box.top, box.width(), box.height(), found.scores[i]);
  }
  require_written();
}

void TrackFiles::finish() {
  if (!draft_) return;
  file_.close();
  require_written();
  draft_->commit();
  draft_.reset();
}

void TrackFiles::require_written() const {
  ensure(file_.good(), "cannot write {}; the disk may be full",
         (folder_.path() / name_for(sequence_)).string());
}

}  // namespace yoke
