#include "train/step/runner.h"

#include <array>

#include "graph/modules/dropout.h"
#include "infer/prototypes.h"
#include "ops/optimizer/op.h"
#include "tasks/unlabelled_inputs.h"

namespace yoke {
namespace {

void add_weighted(const HostTensor& terms, double weight, LossTerms& total) {
  const std::vector<double> values = terms.to_doubles();
  total.resize(values.size());
  for (size_t i = 0; i < total.size(); ++i) total.at(i) += weight * values[i];
}

std::vector<CandidateRows> candidates_of(const Program& program, const Device& device) {
  const TensorView& all = program.output_view("candidates");
  const HostTensor counts = program.download("counts");
  std::vector<CandidateRows> images;
  for (const int count : counts.as<int>()) {
    const int64_t first_row = std::ssize(images) * all.type.shape[1];
    if (device.is_host() && all.type.dtype == DType::f32) {
      const float* first = static_cast<const float*>(all.data) + first_row * all.pitch;
      images.push_back({{first, first + count * all.pitch}, nullptr});
      continue;
    }
    HostTensor rows = program.download_rows("candidates", first_row, count);
    const auto owner = std::make_shared<const HostTensor>(
        all.type.dtype == DType::f32 ? std::move(rows) : rows.cast(DType::f32));
    images.push_back({owner->as<float>(), owner});
  }
  return images;
}

}  // namespace

void Runner::prepare_half_weights(bool for_training) {
  if (!half_weights_ || half_weights_are_trained_ == for_training) return;
  casts_.at(for_training)->run();
  half_weights_are_trained_ = for_training;
}

const std::vector<Runner::MicroBatch>& Runner::micro_batches(const BatchShape& shape,
                                                             bool for_training) const {
  const auto found = micro_batches_.find({shape, for_training});
  ensure(found != micro_batches_.end(), "no plan was made for {} images of {}x{}", shape.images, shape.width,
         shape.height);
  return found->second;
}

void Runner::upload(const Program& program, const MicroBatch& micro, const Batch& batch) const {
  const size_t image_bytes = batch.shape.image_bytes();
  program.upload(
      "images",
      std::as_bytes(std::span(batch.pixels)).subspan(micro.first * image_bytes, micro.images * image_bytes));
  const std::span labels = std::span(batch.labels).subspan(micro.first, micro.images);
  NamedTensors targets = task_of(model_).encode_targets(labels, target_format(batch.shape));
  targets.merge(encode_unlabelled(program.plan().graph, labels));
  for (const auto& [name, tensor] : targets) program.upload(name, tensor.bytes());
  const std::span slots =
      std::span(samples_.slots).subspan(std::min<size_t>(micro.first, samples_.slots.size()));
  if (const auto keys = dropout_keys(program.plan().graph, samples_.seed, samples_.epoch, slots))
    program.upload(dropout_keys_input, keys->bytes());
  if (program.plan().graph.sources().contains(epoch_input)) {
    const std::array epoch{static_cast<double>(samples_.epoch)};
    program.upload(epoch_input, HostTensor({ema_.type().dtype, {1}}, epoch).bytes());
  }
}

BatchRequest Runner::own_part(const BatchRequest& whole) const {
  BatchRequest own{{}, whole.shape.with_images(0)};
  auto next = whole.examples.begin();
  // The smaller micro-batches come last, so any blank images come after all real ones.
  for (const MicroBatch& micro : micro_batches(whole.shape, true)) {
    const auto first = next + sharding_.before(micro.all_images);
    own.examples.insert(own.examples.end(), first, first + sharding_.own(micro.all_images));
    own.shape.images += micro.images;
    next += micro.all_images;
  }
  return own;
}

std::string Runner::find_non_finite(const Batch& batch, const BatchShape& whole) {
  const Node* first = nullptr;
  const auto usual = std::exchange(launch_, [&](const Program& program) {
    const Node* found = program.run_to_find_non_finite();
    if (first == nullptr) first = found;
  });
  add_gradient(batch, whole, false);
  launch_ = usual;
  if (first == nullptr) return {};
  return fmt::format("{} ({}, in the {} pass)", first->label, first->op.name(),
                     first->is_backward ? "backward" : "forward");
}

std::function<LossTerms()> Runner::add_gradient(const Batch& batch, const BatchShape& whole,
                                                bool all_reduces) {
  prepare_half_weights(true);
  std::vector<std::pair<std::function<HostTensor()>, double>> losses;
  const std::vector<MicroBatch>& split = micro_batches(whole, true);
  for (const MicroBatch& micro : split) {
    const bool is_last = &micro == &split.back();
    const Program& program = all_reduces && is_last ? *micro.program : *micro.without_all_reduce;
    upload(program, micro, batch);
    launch_(program);
    losses.emplace_back(program.download_later("loss"), micro.loss_weight);
  }
  return [losses] {
    LossTerms total{};
    for (const auto& [loss, weight] : losses) add_weighted(loss(), weight, total);
    return total;
  };
}

void Runner::average_statistics() {
  if (average_statistics_ != nullptr) launch_(*average_statistics_);
}

void Runner::upload_settings(const StepSettings& settings) const {
  const std::array<double, OptimizerStep::setting_count> values{
      settings.rates[0], settings.rates[1], settings.rates[2], settings.momentum, settings.ema_decay};
  update_->upload("settings",
                  HostTensor({ema_.type().dtype, {OptimizerStep::setting_count}}, values).bytes());
}

void Runner::step(const StepSettings& settings) {
  average_statistics();
  upload_settings(settings);
  launch_(*update_);
  half_weights_are_trained_ = true;
}

void Runner::discard_gradient() {
  training().gradient.clear();
}

int64_t Runner::dropped_steps() const {
  return static_cast<int64_t>(training().scaler.download().to_doubles()[OptimizerStep::dropped_steps]);
}

double Runner::loss_scale() const {
  return training().scaler.download().to_doubles()[OptimizerStep::loss_scale];
}

LossTerms Runner::predict(
    const Batch& batch, const std::function<void(int first_image, std::vector<CandidateRows> images)>& use) {
  prepare_half_weights(false);
  LossTerms loss{};
  for (const MicroBatch& micro : micro_batches(batch.shape, false)) {
    upload(*micro.program, micro, batch);
    launch_(*micro.program);
    add_weighted(micro.program->download("loss"), micro.loss_weight, loss);
    std::vector<CandidateRows> images = candidates_of(*micro.program, executor_.device());
    for (int image = 0; CandidateRows & rows : images) {
      rows.prototypes =
          prototypes_of(*micro.program, model_.prediction_layout(), image++, rows.owner == nullptr);
    }
    use(micro.first, std::move(images));
  }
  return loss;
}

}  // namespace yoke
