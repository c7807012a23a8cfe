// A dataset in memory. data/scan.h reads one.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "data/geometry/labels.h"
#include "data/instances.h"
#include "data/read/image_facts.h"
#include "data/read/keypoint_layout.h"
#include "data/read/label_frame.h"
#include "data/read/label_kind.h"
#include "data/tile.h"
#include "engine/io/files.h"
#include "graph/channel_ranges.h"

namespace yoke {

struct LabelScheme;

/// One image of a dataset, and its labels.
struct Example {
  fs::path image;
  /// Of the tile, if it is one.
  int width = 0, height = 0;
  std::vector<Label> labels;
  /// Empty, or one for each label, which is itself empty where the label is only a box.
  std::vector<Polygon> polygons{};
  /// Equal for image files with the same bytes.
  uint64_t fingerprint = 0;
  /// Empty, or for each label whether it is not scored: the difficult objects of Pascal VOC and DOTA, and
  /// COCO's people without keypoints.
  std::vector<bool> is_difficult{};
  ImageFacts facts{};
  /// How a 16-bit image is scaled to eight bits. All examples of a split have the same range.
  std::optional<PixelRange> pixel_range{};
  /// The picture that its label file was measured on. `labels` and `polygons` are always those of the image
  /// as it is shown.
  LabelFrame label_frame{};
  /// If it is only a tile of the image. Fractions of the image are then fractions of the tile.
  std::optional<Tile> tile{};
  /// Its place among the split's `coco_files` and among that file's images, or -1.
  int coco_file = -1, coco_image = -1;
  /// Empty, or those of each label, in fractions of the image.
  std::vector<std::vector<Keypoint>> keypoints{};
  /// Null unless the image is read as a stack. All examples of a split have the same ranges.
  std::shared_ptr<const ChannelRanges> channel_ranges{};
  /// In fractions of the image. A label that is not trained on has one too.
  std::vector<UnlabelledRegion> unlabelled{};
  /// Its place among the `sources` of its data.yaml, or -1.
  int part = -1;

  int stack_channels() const { return channel_ranges ? static_cast<int>(channel_ranges->size()) : 0; }
  /// False for a difficult object. A person without keypoints is only left out of the scores.
  bool is_trained(size_t label) const {
    return is_difficult.empty() || !is_difficult[label] || !keypoints.empty();
  }
  /// The place of a label, for every class: its rotated box if those are `wanted`, or else its box.
  UnlabelledRegion region_of(size_t label, UnlabelledRegion::Cause cause, LabelKind wanted) const;
  void keep_labels(const std::vector<bool>& is_kept);
};

/// The example's objects, in fractions of its image.
Instances labels_of(const Example& example);
/// The same in the image's own pixels, which is what metrics compare predictions with.
Instances ground_truth_of(const Example& example);

struct Split : std::vector<Example> {
  using std::vector<Example>::vector;

  std::vector<fs::path> coco_files;
  /// For each of those, how its categories become classes, or null if their names are the dataset's.
  std::vector<std::shared_ptr<const LabelScheme>> coco_schemes;
  /// Whether it has only a share of the images in those files, as a held-out split does.
  bool is_share = false;
  /// Its `count` is zero unless keypoints were read.
  KeypointLayout keypoints;

  /// As in `BatchShape`.
  int stack_channels() const { return empty() ? 0 : front().stack_channels(); }
};

bool has_polygons(const Split& examples);
bool has_unlabelled(const Split& examples);
int64_t count_boxes(const Split& examples);
/// The most boxes that any `images` different examples have together.
int64_t most_boxes(const Split& examples, int images);

}  // namespace yoke
