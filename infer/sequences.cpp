#include "infer/sequences.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "data/distinct_names.h"
#include "engine/io/files.h"
#include "infer/frames.h"

namespace yoke {
namespace {

bool are_one_sequence(const Source& a, const Source& b) {
  return a.kind == Source::Kind::image && b.kind == Source::Kind::image &&
         fs::path(a.path).parent_path() == fs::path(b.path).parent_path();
}

std::string name_of_sequence(const Source& first) {
  if (first.kind != Source::Kind::image) return first.stem;
  fs::path folder = fs::absolute(first.path).lexically_normal().parent_path();
  // MOTChallenge keeps a sequence's frames in NAME/img1, and its scorers look for NAME.txt.
  if (folder.filename() == "img1") folder = folder.parent_path();
  return first.pixels.empty() && folder.has_filename() ? folder.filename().string() : "images";
}

}  // namespace

void put_frames_in_order(std::span<Source> sources) {
  const auto is_earlier = [](const Source& a, const Source& b) {
    return strverscmp(a.path.c_str(), b.path.c_str()) < 0;
  };
  for (auto first = sources.begin(); first != sources.end();) {
    const auto end = std::find_if_not(first + 1, sources.end(),
                                      [&](const Source& source) { return are_one_sequence(*first, source); });
    if (std::ranges::is_sorted(first, end, {}, &Source::path)) std::sort(first, end, is_earlier);
    first = end;
  }
}

std::vector<std::string> sequence_names(std::span<const Source> sources) {
  std::vector<std::string> names;
  std::vector<size_t> sequences;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (i == 0 || !are_one_sequence(sources[i - 1], sources[i]))
      names.push_back(name_of_sequence(sources[i]));
    sequences.push_back(names.size() - 1);
  }
  names = made_distinct(std::move(names));
  std::vector<std::string> by_source(sources.size());
  std::ranges::transform(sequences, by_source.begin(), [&](size_t sequence) { return names[sequence]; });
  return by_source;
}

SequenceTracker::SequenceTracker(const TrackingOptions& options, std::span<const Source> sources)
    : sources_(sources),
      names_(sequence_names(options.persists && !sources.empty() ? sources.first(1) : sources)),
      tracker_(options.tracker ? options.tracker : std::make_shared<ByteTracker>(options.settings)) {
  tracker_->configure(options.settings);
  if (!names_.empty()) names_.resize(sources.size(), std::string(names_.front()));
}

void SequenceTracker::update(Frame& frame) {
  const size_t source = frame.source - sources_.data();
  if (names_[source] != names_[source_]) {
    tracker_->reset();
    last_frame_ = 0;
  }
  if (std::exchange(source_, source) != source) earlier_frames_ = last_frame_;
  // An image that cannot be read keeps its number, so that the later ones keep theirs.
  last_frame_ = earlier_frames_ + (frame.source->kind == Source::Kind::image ? 1 : frame.number);
  frame.sequence = names_[source];
  frame.number_in_sequence = last_frame_;
  if (frame.fault.empty()) tracker_->update(frame.detections);
}

}  // namespace yoke
