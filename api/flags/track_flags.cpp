#include "api/flags/track_flags.h"

#include <fmt/format.h>

#include "api/flags/usage.h"

namespace yoke {

void TrackFlags::add_to(CLI::App& command) {
  const TrackerSettings usual;
  const auto add = [&]<class T>(const char* name, std::optional<T>& value, T by_default, T highest,
                                const char* meaning) {
    command
        .add_option_function<T>(
            name, [&value](T given) { value = given; }, fmt::format("{}. Default: {}", meaning, by_default))
        ->check(CLI::Range(T{0}, highest));
  };
  begin_group(command, "Tracking");
  command.add_option("--tracker", file,
                     "A file of ByteTrack's settings, such as Ultralytics' bytetrack.yaml");
  add("--track-high-thresh", high_score, usual.high_score, 1.0,
      "Detections with this score are matched first");
  add("--track-low-thresh", low_score, usual.low_score, 1.0, "Those with no more than this are ignored");
  add("--new-track-thresh", new_track_score, usual.new_track_score, 1.0, "The score that a new track needs");
  add("--track-buffer", buffer, usual.buffer, TrackerSettings::longest_buffer,
      "For how many frames a lost track is kept");
  add("--match-thresh", highest_cost, usual.highest_cost, 1.0,
      "The highest cost of a match, 1 - IoU * score");
  command.add_flag("--no-fuse-score", skips_fusing, "Leave the score out of that cost");
  command.add_flag("--persist", persists, "Track all sources as one sequence, such as the parts of a video");
}

TrackingOptions TrackFlags::options() const {
  const TrackerSettings read = TrackerSettings::read(file);
  const TrackerSettings settings{.high_score = high_score.value_or(read.high_score),
                                 .low_score = low_score.value_or(read.low_score),
                                 .new_track_score = new_track_score.value_or(read.new_track_score),
                                 .buffer = buffer.value_or(read.buffer),
                                 .highest_cost = highest_cost.value_or(read.highest_cost),
                                 .fuses_score = read.fuses_score && !skips_fusing};
  settings.check();
  return {settings, persists};
}

}  // namespace yoke
