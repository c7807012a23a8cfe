#include "train/validation.h"

#include <algorithm>
#include <future>

#include "data/augment/samples.h"
#include "data/sampler.h"
#include "engine/process_group.h"
#include "engine/session_context.h"
#include "train/distributed/packing.h"

namespace yoke {
namespace {

void merge_ranks(ProcessGroup& group, DetectionMetric& scorer, ValidationResult& result) {
  if (group.size() == 1) return;
  Packer packer;
  packer.put(result.loss).put(result.lost);
  for (const std::vector<Detection>& detections : result.confident) packer.put(detections);
  const std::vector<std::string> parts =
      group.gather(group.rank() == 0 ? "" : packer.bytes + scorer.to_bytes());
  for (size_t rank = 1; rank < parts.size(); ++rank) {
    Unpacker unpacker{parts[rank]};
    std::ranges::transform(result.loss, unpacker.take<LossParts>(), result.loss.begin(), std::plus<>());
    std::ranges::copy(unpacker.take_list<int>(), std::back_inserter(result.lost));
    for (std::vector<Detection>& detections : result.confident) {
      std::ranges::copy(unpacker.take_list<Detection>(), std::back_inserter(detections));
    }
    scorer.merge(unpacker.rest);
  }
}

std::vector<Detection> in_own_pixels(std::vector<Detection> detections, const ImageStore& images, int example,
                                     const BatchShape& shape) {
  const Example& own = images.examples()[example];
  const cv::Rect2f shown = centred(fitted_size(own, images.side()), {shape.width, shape.height});
  const auto across = [&](float x) {
    return std::clamp((x - shown.x) / shown.width, 0.0F, 1.0F) * static_cast<float>(own.width);
  };
  const auto down = [&](float y) {
    return std::clamp((y - shown.y) / shown.height, 0.0F, 1.0F) * static_cast<float>(own.height);
  };
  for (Detection& detection : detections) {
    const Corners box = detection.box;
    detection.box = {across(box.left), down(box.top), across(box.right), down(box.bottom)};
  }
  return detections;
}

}  // namespace

ImageDetections::ImageDetections(const Candidates& candidates, const NmsSettings& nms,
                                 const ImageStore& images, int example, const BatchShape& shape)
    : scored(in_own_pixels(candidates.suppress(nms), images, example, shape)),
      confident(in_own_pixels(candidates.suppress(review_settings(nms)), images, example, shape)) {}

Validator::Validator(const Model& model, const Split& examples, int image_size, int batch_size,
                     const BatchSharding& sharding)
    : classes_(model.file().classes),
      images_(examples, image_size, true),
      batches_(validation_batches(examples, static_cast<int>(ceil_div(batch_size, sharding.ranks)),
                                  image_size, model.size_step())) {
  const auto count = static_cast<int>(batches_.size());
  batches_.erase(batches_.begin(), batches_.begin() + sharding.before(count));
  batches_.resize(sharding.own(count));
  nms_.one_class_scores_objectness = model.dialect().one_class_scores_objectness;
}

Workload::Pass Validator::pass() const {
  Workload::Pass pass{{},
                      [&examples = images_.examples()](int images) { return most_boxes(examples, images); }};
  for (const BatchRequest& batch : batches_) pass.shapes.insert(batch.shape);
  return pass;
}

size_t Validator::memory_needed(int workers) const {
  const size_t images = images_.examples().size();
  return images == 0 ? 0
                     : images_.decoding_bytes(workers) +
                           DetectionMetric::memory_needed(classes_, images, nms_.max_detections) +
                           std::min<size_t>(workers, images) * Candidates::memory_needed;
}

ValidationResult Validator::run(Runner& runner, Loader& loader, ProcessGroup* group) const {
  const Split& examples = images_.examples();
  DetectionMetric scorer(classes_);
  ValidationResult result;
  result.confident.resize(examples.size());
  const auto render = [&](int example, cv::Mat& image) {
    return render_unless_lost(images_, example, image);
  };
  const auto score = [&](std::span<const int> indices, const BatchShape& shape,
                         const std::vector<CandidateRows>& images) {
    std::vector<ImageDetections> found(indices.size());
    loader.workers().run(std::ssize(indices), [&](int64_t i, int /*thread*/) {
      found[i] = {find_candidates(images[i].values, classes_, nms_), nms_, images_, indices[i], shape};
    });
    for (size_t i = 0; i < indices.size(); ++i) {
      if (images_.is_lost(indices[i])) {
        result.lost.push_back(indices[i]);
        continue;
      }
      scorer.add_image(found[i].scored, truths_of(examples[indices[i]]));
      result.confident[indices[i]] = std::move(found[i].confident);
    }
  };
  // The workers score one batch while the device runs the next.
  std::future<void> scoring = async_in_session(std::launch::deferred, [] {});
  loader.for_each(batches_, render, [&](const BatchRequest& request, const Batch& batch) {
    const LossParts loss = runner.predict(batch, [&](int first, std::vector<CandidateRows> images) {
      // Blank images fill up the last batch.
      const std::span<const int> rest =
          std::span(request.examples).subspan(std::min<size_t>(first, request.examples.size()));
      const std::span<const int> indices = rest.first(std::min(rest.size(), images.size()));
      if (images.front().owner == nullptr) return score(indices, batch.shape, images);
      scoring.get();
      scoring = async_in_session(std::launch::async, score, indices, batch.shape, std::move(images));
    });
    const double share = static_cast<double>(request.examples.size()) / static_cast<double>(examples.size());
    for (size_t i = 0; i < loss.size(); ++i) result.loss.at(i) += share * loss.at(i);
    return true;
  });
  scoring.get();
  if (group != nullptr) merge_ranks(*group, scorer, result);
  std::ranges::sort(result.lost);
  // Each rank has counted only its own.
  if (!result.lost.empty()) images_.require_few_lost(result.lost.size(), result.lost[0]);
  result.metrics = scorer.finish();
  return result;
}

}  // namespace yoke
