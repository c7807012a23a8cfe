#include "train/validation.h"

#include <algorithm>

#include "data/sampler.h"
#include "data/samples.h"
#include "train/ranks/group.h"
#include "train/ranks/packing.h"

namespace yoke {
namespace {

constexpr int sample_count = 16;

void merge_ranks(Group& group, Scorer& scorer, ValidationResult& result) {
  if (group.size() == 1) return;
  Packer packer;
  packer.put(result.loss).put(result.samples.size());
  for (const auto& [index, detections] : result.samples) packer.put(index).put(detections);
  const std::vector<std::string> parts =
      group.gather(group.rank() == 0 ? "" : packer.bytes + scorer.to_bytes());
  for (size_t rank = 1; rank < parts.size(); ++rank) {
    Unpacker unpacker{parts[rank]};
    std::ranges::transform(result.loss, unpacker.take<LossParts>(), result.loss.begin(), std::plus<>());
    for (auto left = unpacker.take<size_t>(); left > 0; --left) {
      const int index = unpacker.take<int>();
      result.samples[index] = unpacker.take_list<Detection>();
    }
    scorer.merge(unpacker.rest);
  }
}

}  // namespace

std::vector<Truth> truths_of(const Example& example) {
  const auto width = static_cast<float>(example.width);
  const auto height = static_cast<float>(example.height);
  std::vector<Truth> truths;
  truths.reserve(example.labels.size());
  for (const Label& label : example.labels) {
    truths.push_back(
        {Corners::around(label.x * width, label.y * height, label.width * width, label.height * height),
         label.class_id});
  }
  return truths;
}

Validator::Validator(const Model& model, const Split& examples, int image_size, int batch_size,
                     NmsSettings nms, const Division& division)
    : classes_(model.file().classes),
      nms_(nms),
      images_(examples, image_size, true),
      batches_(validation_batches(examples, static_cast<int>(ceil_div(batch_size, division.ranks)),
                                  image_size, model.size_step())) {
  const auto count = static_cast<int>(batches_.size());
  batches_.erase(batches_.begin(), batches_.begin() + division.before(count));
  batches_.resize(division.own(count));
  nms_.one_class_scores_objectness = model.dialect().one_class_scores_objectness;
}

Workload::Pass Validator::pass() const {
  Workload::Pass pass{{},
                      [&examples = images_.examples()](int images) { return most_boxes(examples, images); }};
  for (const BatchRequest& batch : batches_) pass.shapes.insert(batch.shape);
  return pass;
}

std::vector<Detection> Validator::detect(const Example& example, const BatchShape& shape,
                                         const HostTensor& candidates) const {
  const cv::Rect2f shown = centred(fitted_size(example, images_.side()), {shape.width, shape.height});
  const auto across = [&](float x) {
    return std::clamp((x - shown.x) / shown.width, 0.0F, 1.0F) * static_cast<float>(example.width);
  };
  const auto down = [&](float y) {
    return std::clamp((y - shown.y) / shown.height, 0.0F, 1.0F) * static_cast<float>(example.height);
  };
  std::vector<Detection> detections = suppress(candidates.as<float>(), classes_, nms_);
  for (Detection& detection : detections) {
    const Corners box = detection.box;
    detection.box = {across(box.left), down(box.top), across(box.right), down(box.bottom)};
  }
  return detections;
}

ValidationResult Validator::run(Runner& runner, Loader& loader, Group* group) const {
  const Split& examples = images_.examples();
  const int sample_step = std::max(1, static_cast<int>(examples.size()) / sample_count);
  Scorer scorer(classes_);
  ValidationResult result;
  const auto render = [&](int example, cv::Mat& image) { return render_plain(images_, example, image); };
  loader.for_each(batches_, render, [&](const BatchRequest& request, const Batch& batch) {
    const LossParts loss = runner.predict(batch, [&](int image, const HostTensor& candidates) {
      if (image >= std::ssize(request.examples)) return;
      const int index = request.examples[image];
      const std::vector<Detection> detections = detect(examples[index], batch.shape, candidates);
      scorer.add_image(detections, truths_of(examples[index]));
      if (index % sample_step == 0 && index / sample_step < sample_count) result.samples[index] = detections;
    });
    const double share = static_cast<double>(request.examples.size()) / static_cast<double>(examples.size());
    for (size_t i = 0; i < loss.size(); ++i) result.loss.at(i) += share * loss.at(i);
    return true;
  });
  if (group != nullptr) merge_ranks(*group, scorer, result);
  result.metrics = scorer.finish();
  return result;
}

}  // namespace yoke
