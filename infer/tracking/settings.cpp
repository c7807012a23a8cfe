#include "infer/tracking/settings.h"

#include <map>

#include "engine/io/yaml_file.h"

namespace yoke {
namespace {

const std::map<std::string, double TrackerSettings::*> tracker_thresholds{
    {"track_high_thresh", &TrackerSettings::high_score},
    {"track_low_thresh", &TrackerSettings::low_score},
    {"new_track_thresh", &TrackerSettings::new_track_score},
    {"match_thresh", &TrackerSettings::highest_cost}};

void read_tracker_key(const YamlFile& file, const YAML::Node& key, const YAML::Node& value,
                      TrackerSettings& settings) {
  const std::string name = file.text(key, "a key");
  if (const auto found = tracker_thresholds.find(name); found != tracker_thresholds.end()) {
    settings.*found->second = file.number(value, name, 0, 1);
  } else if (name == "track_buffer") {
    settings.buffer = file.integer(value, name, 0, TrackerSettings::longest_buffer);
  } else if (name == "fuse_score") {
    require(YAML::convert<bool>::decode(value, settings.fuses_score), "{}: fuse_score must be True or False",
            file.where(key));
  } else {
    require(name == "tracker_type",
            "{}: ByteTrack has no key {:.80}; it has track_high_thresh, track_low_thresh, new_track_thresh, "
            "track_buffer, match_thresh and fuse_score",
            file.where(key), name);
  }
}

}  // namespace

TrackerSettings TrackerSettings::read(const std::string& path) {
  std::error_code absent;
  if (!fs::exists(path, absent)) {
    require(path == "bytetrack.yaml" || path == "bytetrack",
            "--tracker: {} is no file, and the only tracker that yoke has is bytetrack.yaml", path);
    return {};
  }
  const YamlFile file(NamedText::read(path));
  if (file.has("tracker_type")) {
    const YAML::Node type = file.at("tracker_type");
    require(file.text(type, "tracker_type") == "bytetrack", "{}: the only tracker that yoke has is bytetrack",
            file.where(type));
  }
  TrackerSettings settings;
  for (const auto& entry : file.root()) read_tracker_key(file, entry.first, entry.second, settings);
  return settings;
}

void TrackerSettings::check() const {
  for (const auto& [name, member] : tracker_thresholds)
    require(this->*member >= 0 && this->*member <= 1, "{} must be from 0 to 1, not {}", name, this->*member);
  require(buffer >= 0 && buffer <= longest_buffer, "track_buffer must be from 0 to {}, not {}",
          longest_buffer, buffer);
  require(low_score <= high_score, "track_low_thresh is {}, which is above the track_high_thresh of {}",
          low_score, high_score);
}

}  // namespace yoke
