#include "infer/evaluator.h"

#include <algorithm>
#include <future>

#include "data/augment/samples.h"
#include "data/augment/tile_labels.h"
#include "data/geometry/mask_joining.h"
#include "data/sampler.h"
#include "data/stacks.h"
#include "engine/io/packing.h"
#include "engine/portable.h"
#include "engine/process_group.h"
#include "engine/session_context.h"
#include "infer/tile_merger.h"

namespace yoke {
namespace {

template <class List>
void pack_list(Packer& packer, const List& list) {
  packer.put(list);
}

void pack_list(Packer& packer, const std::vector<Mask>& masks) {
  packer.put(masks.size());
  for (const Mask& mask : masks) packer.put(mask.grid).put(mask.runs);
}

template <class T>
void unpack_into(Unpacker& unpacker, T& value) {
  value = unpacker.take<T>();
}

void unpack_into(Unpacker& unpacker, Mask& mask) {
  mask = {unpacker.take<MaskGrid>(), unpacker.take_list<Mask::Run>()};
}

template <class T>
void unpack_into(Unpacker& unpacker, std::vector<T>& values) {
  for (auto left = unpacker.take<size_t>(); left > 0; --left) {
    T value{};
    unpack_into(unpacker, value);
    values.push_back(std::move(value));
  }
}

/// A classifier's mistakes are those of its first guess.
NmsSettings review_settings_of(const Task& task, const Evaluator::Settings& settings) {
  NmsSettings review = settings.protocol.review(settings.nms);
  if (!task.locates_objects()) review.max_detections = 1;
  return review;
}

std::shared_ptr<const Split> tiles_to_score(const Task& task, const Split& examples, int tile) {
  if (tile == 0) return nullptr;
  return std::make_shared<const Split>(cut_into_tiles(examples, tile, task.augmentation({}).keeps_angles));
}

/// The tiles from `first` up to `end` in order, in batches of one shape.
std::vector<BatchRequest> tile_batches(int first, int end, BatchShape shape) {
  std::vector<BatchRequest> batches;
  for (int tile = first; tile < end; ++tile) {
    if ((tile - first) % shape.images == 0) batches.push_back({{}, shape});
    batches.back().examples.push_back(tile);
  }
  return batches;
}

/// The limit for each tile's worth of the largest image. Matching compares every prediction with every label,
/// so for a huge image the limit grows only with its labels.
int limit_for_tiled_images(const Split& examples, int tile, int per_tile) {
  int64_t most_tiles = 1;
  for (const Example& example : examples)
    most_tiles = std::max(most_tiles, ceil_div(example.width, tile) * ceil_div(example.height, tile));
  const int64_t enough = std::max<int64_t>(Candidates::most, 3 * most_boxes(examples, 1));
  return static_cast<int>(std::min(most_tiles * per_tile, enough));
}

/// Masks are scored on cells of four input pixels, as they are without tiles.
void use_cells_of_prototypes(const Tile& tile, int input_side, std::vector<Mask>& masks) {
  const double cell = 4.0 * tile.size / input_side;
  const MaskGrid grid{cvCeil(tile.image_width / cell), cvCeil(tile.image_height / cell), 0, 0, cell, cell};
  for (Mask& mask : masks) mask = on_grid(mask, grid);
}

}  // namespace

/// What a pass has gathered so far.
struct Evaluator::Totals {
  MetricList metrics;
  EvalResult result;
  /// For the image whose tiles are being scored, by the thresholds of scoring and of the review.
  TileMerger scored_tiles, confident_tiles;

  std::string pack() const {
    Packer packer;
    packer.put(result.lost);
    for (const Instances& objects : result.confident)
      Instances::for_each_list([&](const auto& list) { pack_list(packer, list); }, objects);
    for (const auto& metric : metrics) packer.put(metric->state());
    return packer.bytes;
  }

  /// Each example has objects on one rank at most, so the lists can simply be joined.
  void merge(std::string_view packed) {
    Unpacker unpacker{packed};
    unpack_into(unpacker, result.lost);
    for (Instances& objects : result.confident)
      Instances::for_each_list([&](auto& list) { unpack_into(unpacker, list); }, objects);
    for (const auto& metric : metrics) metric->merge(unpacker.take_list<double>());
  }
};

Evaluator::Evaluator(const Task& task, const Split& examples, Settings settings)
    : task_(task),
      settings_(std::move(settings)),
      review_nms_(review_settings_of(task, settings_)),
      tile_nms_(settings_.nms),
      examples_(examples),
      tiles_(tiles_to_score(task, examples, settings_.tile)),
      images_(tiles_ ? *tiles_ : examples, settings_.image_size, true,
              settings_.protocol.framing(task.framing())) {
  const int side = settings_.image_size;
  if (!tiles_) {
    batches_ =
        validation_batches(examples, settings_.batch_size, side, settings_.size_step, images_.framing());
    return;
  }
  const auto count = static_cast<int>(tiles_->size());
  batches_ =
      tile_batches(0, count, {std::min(count, settings_.batch_size), side, side, examples.stack_channels()});
  if (tile_nms_.limits_whole_image) return;
  // A family may have raised the limit to the objects of the fullest image, and a tile has far fewer.
  tile_nms_.max_detections = static_cast<int>(std::min<int64_t>(
      tile_nms_.max_detections,
      std::max<int64_t>(settings_.protocol.scoring.max_detections, most_boxes(*tiles_, 1))));
  settings_.nms.max_detections = limit_for_tiled_images(examples, settings_.tile, tile_nms_.max_detections);
}

void Evaluator::keep_batches(int first, int count) {
  if (tiles_ && !batches_.empty()) {
    // One rank must have all the tiles of an image, so each takes the images that begin in its batches.
    const BatchShape shape = batches_[0].shape;
    const auto next_image_from = [&](int batch) {
      int64_t tile = std::min(int64_t{batch} * shape.images, std::ssize(*tiles_));
      while (tile < std::ssize(*tiles_) && (*tiles_)[tile].tile->number > 0) ++tile;
      return static_cast<int>(tile);
    };
    batches_ = tile_batches(next_image_from(first), next_image_from(first + count), shape);
    return;
  }
  batches_.erase(batches_.begin(), batches_.begin() + first);
  batches_.resize(count);
}

BatchShape Evaluator::largest_batch() const {
  BatchShape largest{};
  for (const BatchRequest& batch : batches_) {
    if (batch.shape.bytes() > largest.bytes()) largest = batch.shape;
  }
  return largest;
}

size_t Evaluator::metric_bytes() const {
  const size_t examples = examples_.size();
  size_t bytes = examples * sizeof(Instances);
  for (const auto& metric : task_.metrics(settings_.classes))
    bytes += metric->memory_needed(examples, settings_.nms.max_detections);
  return bytes;
}

void Evaluator::score(const NetworkOutput& output, const BatchRequest& request, const ThreadPool& workers,
                      const OnImage& on_image, Totals& totals) const {
  if (tiles_) return score_tiles(output, request, workers, on_image, totals);
  // The last batch may be filled up with blank images.
  const int count =
      std::clamp(static_cast<int>(request.examples.size()) - output.first_image, 0, output.images);
  const bool clips = settings_.protocol.clips_before_matching;
  std::vector<Instances> predictions(count);
  std::vector<std::vector<Mask>> retina_masks(count);
  workers.run(count, [&](int64_t image, int /*thread*/) {
    const int example = request.examples[output.first_image + image];
    if (images_.is_lost(example)) return;
    const Candidates candidates = output.take_candidates(static_cast<int>(image));
    const Letterbox letterbox = images_.letterbox(example, {request.shape.width, request.shape.height});
    predictions[image] =
        task_.postprocess_for_image(candidates, settings_.nms, clips ? letterbox : letterbox.unclipped());
    totals.result.confident[example] = task_.postprocess_for_image(candidates, review_nms_, letterbox);
    if (!settings_.passes_retina_masks || predictions[image].masks.empty()) return;
    NmsSettings retina = settings_.nms;
    retina.mask_resolution = MaskResolution::image;
    retina_masks[image] = task_.postprocess_for_image(candidates, retina, letterbox).masks;
  });
  // The metrics get the images in a fixed order, since that decides between equal scores.
  for (int image = 0; image < count; ++image) {
    const int example = request.examples[output.first_image + image];
    add_image(example, images_.is_lost(example) ? nullptr : &predictions[image],
              std::move(retina_masks[image]), on_image, totals);
  }
}

void Evaluator::score_tiles(const NetworkOutput& output, const BatchRequest& request,
                            const ThreadPool& workers, const OnImage& on_image, Totals& totals) const {
  const int count =
      std::clamp(static_cast<int>(request.examples.size()) - output.first_image, 0, output.images);
  std::vector<Instances> scored(count);
  std::vector<Instances> confident(count);
  workers.run(count, [&](int64_t image, int /*thread*/) {
    const Candidates candidates = output.take_candidates(static_cast<int>(image));
    scored[image] = totals.scored_tiles.postprocess(candidates);
    confident[image] = totals.confident_tiles.postprocess(candidates);
  });
  for (int image = 0; image < count; ++image) {
    const int index = request.examples[output.first_image + image];
    const Tile& tile = (*tiles_)[index].tile.value();
    totals.scored_tiles.add(tile, std::move(scored[image]));
    totals.confident_tiles.add(tile, std::move(confident[image]));
    if (!tile.is_last()) continue;

    Instances predictions = totals.scored_tiles.finish(settings_.nms.max_detections);
    Instances shown = totals.confident_tiles.finish();
    std::vector<Mask> retina_masks = settings_.passes_retina_masks ? predictions.masks : std::vector<Mask>();
    for (Instances* objects : {&predictions, &shown})
      use_cells_of_prototypes(tile, settings_.image_size, objects->masks);
    const bool is_lost = images_.is_lost(index);
    if (!is_lost) totals.result.confident[tile.example] = std::move(shown);
    add_image(tile.example, is_lost ? nullptr : &predictions, std::move(retina_masks), on_image, totals);
  }
}

void Evaluator::add_image(int example, Instances* predictions, std::vector<Mask> retina_masks,
                          const OnImage& on_image, Totals& totals) const {
  if (predictions == nullptr) {
    totals.result.lost.push_back(example);
    if (on_image) on_image(example, nullptr);
    return;
  }
  const Example& labelled = examples_[example];
  const Instances ground_truth = ground_truth_of(labelled);
  for (const auto& metric : totals.metrics) metric->update(*predictions, ground_truth);
  if (!on_image) return;
  if (!settings_.protocol.clips_before_matching) predictions->clip(labelled.width, labelled.height);
  if (settings_.passes_retina_masks) predictions->masks = std::move(retina_masks);
  on_image(example, predictions);
}

EvalResult Evaluator::run(Loader& loader, const Network& network, const OnImage& on_image,
                          ProcessGroup* group) const {
  const size_t examples = examples_.size();
  const Tiling tiling{settings_.tile, settings_.image_size};
  Totals totals{following(settings_.protocol.scores, task_.metrics(settings_.classes)),
                {{}, std::vector<Instances>(examples), {}, review_nms_.confidence},
                {task_, tiling, tile_nms_},
                {task_, tiling, review_nms_}};
  for (const auto& metric : totals.metrics) metric->prepare(examples_);
  const auto render = [&](int example, cv::Mat& image) {
    try {
      return render_letterboxed(images_, example, image);
    } catch (const ImageLost&) {
      // The image keeps its place in the batch, and `score` passes over it.
      fill_channels(image, padding_grey);
      return Instances();
    }
  };
  std::future<void> scoring;
  loader.for_each(batches_, render, [&](const BatchRequest& request, const Batch& batch) {
    network(request, batch, [&](NetworkOutput output) {
      if (scoring.valid()) scoring.get();
      if (!output.is_lasting) return score(output, request, loader.workers(), on_image, totals);
      scoring = async_in_session(std::launch::async, [&, own = std::move(output)]() mutable {
        // Taken out of the closure, so that its memory is freed as soon as it is scored.
        score(std::exchange(own, {}), request, loader.workers(), on_image, totals);
      });
    });
    return true;
  });
  if (scoring.valid()) scoring.get();

  if (group != nullptr && group->size() > 1) {
    const std::vector<std::string> states = group->gather(group->rank() == 0 ? "" : totals.pack());
    for (size_t rank = 1; rank < states.size(); ++rank) totals.merge(states[rank]);
  }
  EvalResult& result = totals.result;
  std::ranges::sort(result.lost);
  // The image store of each rank has counted only its own losses.
  if (!result.lost.empty()) images_.require_few_lost(result.lost.size(), examples_[result.lost[0]].image);
  result.metrics = compute_metrics(totals.metrics);
  result.metrics.images = static_cast<int64_t>(examples - result.lost.size());
  return std::move(result);
}

}  // namespace yoke
