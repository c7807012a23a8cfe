#include "infer/evaluator.h"

#include <algorithm>
#include <future>

#include "data/augment/samples.h"
#include "data/sampler.h"
#include "data/stacks.h"
#include "engine/io/packing.h"
#include "engine/process_group.h"
#include "engine/session_context.h"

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

}  // namespace

/// What a pass has gathered so far.
struct Evaluator::Totals {
  MetricList metrics;
  EvalResult result;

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
      images_(examples, settings_.image_size, true, settings_.protocol.framing(task.framing())),
      batches_(validation_batches(examples, settings_.batch_size, settings_.image_size, settings_.size_step,
                                  images_.framing())) {}

void Evaluator::keep_batches(int first, int count) {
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
  const size_t examples = images_.examples().size();
  size_t bytes = examples * sizeof(Instances);
  for (const auto& metric : task_.metrics(settings_.classes))
    bytes += metric->memory_needed(examples, settings_.nms.max_detections);
  return bytes;
}

void Evaluator::score(const NetworkOutput& output, const BatchRequest& request, const ThreadPool& workers,
                      const OnImage& on_image, Totals& totals) const {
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
    if (images_.is_lost(example)) {
      totals.result.lost.push_back(example);
      if (on_image) on_image(example, nullptr);
      continue;
    }
    const Example& labelled = images_.examples()[example];
    const Instances ground_truth = ground_truth_of(labelled);
    for (const auto& metric : totals.metrics) metric->update(predictions[image], ground_truth);
    if (!on_image) continue;
    if (!clips) predictions[image].clip(labelled.width, labelled.height);
    if (settings_.passes_retina_masks) predictions[image].masks = std::move(retina_masks[image]);
    on_image(example, &predictions[image]);
  }
}

EvalResult Evaluator::run(Loader& loader, const Network& network, const OnImage& on_image,
                          ProcessGroup* group) const {
  const size_t examples = images_.examples().size();
  Totals totals{following(settings_.protocol.scores, task_.metrics(settings_.classes)),
                {{}, std::vector<Instances>(examples), {}, review_nms_.confidence}};
  for (const auto& metric : totals.metrics) metric->prepare(images_.examples());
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
  if (!result.lost.empty()) images_.require_few_lost(result.lost.size(), result.lost[0]);
  result.metrics = compute_metrics(totals.metrics);
  result.metrics.images = static_cast<int64_t>(examples - result.lost.size());
  return std::move(result);
}

}  // namespace yoke
