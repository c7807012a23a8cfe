#include "train/data_identity.h"

#include <algorithm>
#include <array>

#include "engine/io/log.h"

namespace yoke {
namespace {

constexpr size_t sample_size = 64;

uint64_t digest_of_split(const Split& examples) {
  uint64_t digest = 0;
  for (const Example& example : examples) {
    digest = digest_of(std::as_bytes(std::span(&example.fingerprint, 1)), digest);
    for (const Label& label : example.labels) {
      const std::array<double, 5> values{static_cast<double>(label.class_id), label.x, label.y, label.width,
                                         label.height};
      digest = digest_of(std::as_bytes(std::span(values)), digest);
    }
    for (const auto& points : example.keypoints) digest = digest_of(std::as_bytes(std::span(points)), digest);
    for (const auto& corners : example.polygons)
      digest = digest_of(std::as_bytes(std::span(corners)), digest);
    digest = digest_of_unlabelled(example.unlabelled, digest);
  }
  return digest;
}

std::vector<uint64_t> sorted_fingerprints(const Split& examples) {
  std::vector<uint64_t> fingerprints(examples.size());
  std::ranges::transform(examples, fingerprints.begin(), &Example::fingerprint);
  std::ranges::sort(fingerprints);
  return fingerprints;
}

}  // namespace

DataIdentity DataIdentity::of(const RunData& data) {
  const std::vector<uint64_t> all = sorted_fingerprints(data.training);
  return {{all.data(), all.data() + std::min(all.size(), sample_size)},
          digest_of_split(data.training),
          digest_of_split(data.validation)};
}

void DataIdentity::require_continued_by(const RunData& data, const fs::path& file,
                                        const std::vector<std::string>& names,
                                        int64_t training_images) const {
  constexpr auto remedy = "name the run's own dataset with --data, or train on this one with --weights";
  require(names.size() == data.names.size(), "--resume: the run had {} classes, but {} has {}; {}",
          names.size(), file.string(), data.names.size(), remedy);
  if (const auto [ours, theirs] = std::ranges::mismatch(names, data.names); ours != names.end()) {
    refuse("--resume: the run's class {} was '{}', but in {} it is '{}'; {}", ours - names.begin(), *ours,
           file.string(), *theirs, remedy);
  }
  // An image that goes bad during a run is left out by the next scan, and must not cost the run.
  const int64_t lost = training_images - std::ssize(data.training);
  const int64_t most_lost = sample.empty() ? 0 : std::max<int64_t>(1, training_images / 100);
  require(lost >= 0 && lost <= most_lost, "--resume: the run had {} training images, but {} now has {}; {}",
          training_images, file.string(), data.training.size(), remedy);
  if (sample.empty()) return;

  const std::vector<uint64_t> all = sorted_fingerprints(data.training);
  const int64_t missing =
      std::ranges::count_if(sample, [&](uint64_t one) { return !std::ranges::binary_search(all, one); });
  const int64_t most_missing = std::max<int64_t>(1, std::ssize(sample) / 10);
  require(missing < std::ssize(sample) && missing <= most_missing,
          "--resume: {} has other training images than the run had; {}", file.string(), remedy);
  if (lost > 0) {
    say("Warning: the run goes on without {} of its {} training images.", lost, training_images);
  } else if (training != digest_of_split(data.training)) {
    say("Warning: the training labels or images have changed since the run stopped. It goes on with the "
        "edited ones.");
  }
  if (validation != digest_of_split(data.validation)) {
    say("Warning: the validation labels or images have changed since the run stopped. It goes on with the "
        "edited ones, and scores its best weights again.");
  }
}

}  // namespace yoke
