// Scores a network on a split. Validation during training and `yoke val` both use it, each with its own way
// of running the network.
//
//   const Evaluator evaluator(predictor.task(), examples, {.classes = 80, .image_size = 640});
//   Loader loader(workers, evaluator.largest_batch().bytes());
//   const auto network = [&](const BatchRequest&, const Batch& batch, const auto& use) {
//     std::vector<Candidates> found = predictor.run(batch.shape, batch.pixels);
//     use({0, batch.shape.images, [&](int image) { return std::move(found[image]); }});
//   };
//   const EvalResult result = evaluator.run(loader, network);
#pragma once

#include <functional>

#include "data/images.h"
#include "data/loader.h"
#include "tasks/eval_result.h"
#include "tasks/task.h"

namespace yoke {

class ProcessGroup;

/// What a network predicted for a run of consecutive images of a batch.
struct NetworkOutput {
  int first_image, images;
  /// Called once for each of those images, counted from 0, on the loader's workers.
  std::function<Candidates(int image)> take_candidates;
  /// Whether that still works after the network has gone on to other images. If so, the workers score these
  /// images meanwhile.
  bool is_lasting = false;
};

class Evaluator {
 public:
  struct Settings {
    int classes;
    /// The longer side that images are scaled to.
    int image_size;
    /// The scores do not depend on it.
    int batch_size = 1;
    /// The network's inputs must have sides that are multiples of this.
    int size_step = 32;
    Protocol protocol = {};
    NmsSettings nms = {};
    /// Whether `OnImage` gets masks at the image's own resolution. The scores stay the same.
    bool passes_retina_masks = false;
    /// If not zero, the network sees tiles of this side, scaled to `image_size`. `batches` and `images` are
    /// then of the tiles, and all else is of the whole images.
    int tile = 0;
  };

  using UseOutput = std::function<void(NetworkOutput)>;
  /// Runs a batch, and passes on the output for all its images, in order.
  using Network = std::function<void(const BatchRequest&, const Batch&, const UseOutput&)>;
  /// Gets each image's predictions in its own pixels, one image at a time. They are null if it is unreadable.
  using OnImage = std::function<void(int example, const Instances* predictions)>;

  Evaluator(const Task& task, const Split& examples, Settings settings);

  /// Its limit is the most predictions that an image may have.
  const NmsSettings& nms() const { return settings_.nms; }
  const std::vector<BatchRequest>& batches() const { return batches_; }
  /// Leaves the other batches to other ranks. The ranks must take consecutive runs in order; the scores then
  /// do not depend on the number of ranks.
  void keep_batches(int first, int count);
  /// The shape with the most bytes.
  BatchShape largest_batch() const;

  ImageStore& images() { return images_; }
  const ImageStore& images() const { return images_; }
  /// The most bytes that the task's metrics and the result take.
  size_t metric_bytes() const;

  /// With a `group`, every rank must call this, and only rank 0's result covers the whole split.
  EvalResult run(Loader& loader, const Network& network, const OnImage& on_image = {},
                 ProcessGroup* group = nullptr) const;

 private:
  struct Totals;

  void score(const NetworkOutput& output, const BatchRequest& request, const ThreadPool& workers,
             const OnImage& on_image, Totals& totals) const;
  void score_tiles(const NetworkOutput& output, const BatchRequest& request, const ThreadPool& workers,
                   const OnImage& on_image, Totals& totals) const;
  /// The predictions are null if the image is lost. `retina_masks` are those for `on_image`.
  void add_image(int example, Instances* predictions, std::vector<Mask> retina_masks, const OnImage& on_image,
                 Totals& totals) const;

  const Task& task_;
  Settings settings_;
  NmsSettings review_nms_, tile_nms_;
  const Split& examples_;
  /// Null unless the images are tiled.
  std::shared_ptr<const Split> tiles_;
  ImageStore images_;
  std::vector<BatchRequest> batches_;
};

}  // namespace yoke
