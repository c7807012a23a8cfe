#include "data/held_out.h"

#include <algorithm>
#include <cmath>

#include "data/dataset_file.h"
#include "data/read/folders.h"
#include "engine/io/log.h"

namespace yoke {
namespace {

/// A number from 0 to 1 that looks random. Roboflow names its augmented copies of a photo PHOTO.rf.HASH.jpg,
/// and they all get the photo's number.
double lot_of(const Example& example) {
  const std::string_view name = name_of_file(example.image.native());
  const size_t mark = name.find(".rf.");
  const uint64_t digest =
      mark != std::string_view::npos ? digest_of(name.substr(0, mark)) : example.fingerprint;
  return static_cast<double>(digest >> 11) * 0x1p-53;
}

/// The images whose lot is below this are held out.
double lot_limit(std::vector<double> lots, double share) {
  std::ranges::sort(lots);
  const double wanted = share * static_cast<double>(lots.size());
  const auto last = static_cast<double>(lots.size() - 1);
  const auto fewest = static_cast<size_t>(std::min(std::ceil(wanted / 2), last));
  const auto most = static_cast<size_t>(std::min(std::floor(1.5 * wanted), last));
  return std::clamp(share, lots[fewest], lots[std::max(fewest, most)]);
}

}  // namespace

TrainingSplits hold_out(Split examples, double share) {
  std::vector<double> lots;
  std::vector<double> labelled;
  for (const Example& example : examples) {
    lots.push_back(lot_of(example));
    if (!example.labels.empty()) labelled.push_back(lots.back());
  }
  if (labelled.empty()) return {std::move(examples), {}};
  const auto [lowest, highest] = std::ranges::minmax(labelled);
  if (lowest == highest) return {std::move(examples), {}};
  const double limit = lot_limit(lots, share);
  // Both sides keep what the split says about all its images.
  std::vector<Example> all;
  all.swap(examples);
  examples.is_share = true;
  TrainingSplits splits{examples, examples};
  for (size_t i = 0; i < all.size(); ++i) {
    const bool is_held_out = lots[i] == lowest || (lots[i] < limit && lots[i] != highest);
    (is_held_out ? splits.validation : splits.training).push_back(std::move(all[i]));
  }
  return splits;
}

TrainingSplits read_training_splits(const DatasetFile& dataset, const ReadSplit& read, bool needs_scores) {
  const std::optional<DatasetFile::HeldOut>& held_out = dataset.held_out();
  if (!held_out) return {read("train"), read("val")};
  Split all = read("train");
  if (!needs_scores && !held_out->is_chosen) {
    Split scored = hold_out(all, held_out->share).validation;
    if (scored.empty()) scored = all;
    say("Warning: {}, and with --noval all images are trained on. The final scores are of {} training "
        "images, "
        "so they are too high.",
        held_out->reason, scored.size());
    return {std::move(all), std::move(scored), true};
  }
  const size_t count = all.size();
  TrainingSplits splits = hold_out(std::move(all), held_out->share);
  if (splits.validation.empty()) {
    say("Warning: {}, and too few images have labels to hold any out. The scores are of the training images, "
        "so they are too high.",
        held_out->reason);
    return {splits.training, splits.training, true};
  }
  say("{}, so {} of the {} train images are held out as val, the same ones every time.{}", held_out->reason,
      splits.validation.size(), count,
      held_out->is_chosen || dataset.is_class_folders() ? "" : " `val: 0.2` would hold out a fifth.");
  return splits;
}

Split read_named_split(const DatasetFile& dataset, const std::string& name, const ReadSplit& read) {
  if (!dataset.held_out() || (name != "train" && name != "val")) return read(name);
  TrainingSplits splits = read_training_splits(dataset, read);
  return std::move(name == "train" ? splits.training : splits.validation);
}

}  // namespace yoke
