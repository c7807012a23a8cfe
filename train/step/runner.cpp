#include "train/step/runner.h"

#include <algorithm>
#include <cmath>

#include "engine/host_memory.h"
#include "engine/io/files.h"
#include "ops/collective/op.h"
#include "ops/optimizer/op.h"
#include "train/step/buckets.h"
#include "train/step/graphs.h"

namespace yoke {
namespace {

/// Large enough that small float16 gradients do not vanish. The first few steps lower it until none
/// overflows.
constexpr double first_loss_scale = 65536;

constexpr size_t label_upload_bytes = 1 << 20;

constexpr const char* saved_weights = "training/weights/";
/// For each buffer in the velocity.
constexpr std::array saved_moments{"training/velocity/", "training/square/"};
constexpr const char* saved_scaler = "training/scaler";

void add_share(const HostTensor& parts, double share, LossParts& total) {
  const std::vector<double> values = parts.to_doubles();
  for (size_t i = 0; i < total.size(); ++i) total.at(i) += share * values[i];
}

Plan without_gradient_sums(Plan plan) {
  for (size_t step = 0; step < plan.kernels.size(); ++step) {
    if (plan.graph.nodes()[step].op.is<StartSum>())
      plan.kernels[step].run = [](const Operands& /*operands*/) {};
  }
  return plan;
}

}  // namespace

NamedTensors label_tensors(std::span<const std::vector<Label>> labels, DType dtype) {
  std::vector<double> targets;
  std::vector<double> starts{0};
  for (const std::vector<Label>& image : labels) {
    const auto index = static_cast<double>(starts.size() - 1);
    for (const Label& label : image) {
      targets.insert(targets.end(), {index, static_cast<double>(label.class_id), label.x, label.y,
                                     label.width, label.height});
    }
    starts.push_back(starts.back() + static_cast<double>(image.size()));
  }
  return {{"targets", HostTensor({dtype, {std::ssize(targets) / target_columns, target_columns}}, targets)},
          {"starts", HostTensor({DType::i32, {std::ssize(starts)}}, starts)}};
}

Runner::Runner(const Model& model, Device& device, RunPlan plan, StateDict start, bool replay)
    : model_(model),
      division_(plan.division),
      average_(device, model.layout().state_type(real_of(model.dtype()))),
      executor_(device) {
  const DType real = average_.type().dtype;
  if (model.dtype() != real) narrow_.emplace(device, narrow_type(model));
  if (plan.update) {
    const TensorType trained = model.layout().trained_type(real);
    training_ = Training{{device, average_.type()},
                         {device, trained},
                         {device, velocity_type(model, plan.optimizer)},
                         {device, {real, {OptimizerStep::scaler_count}}}};
    update_ = &executor_.add(std::move(*plan.update), bindings(true));
    if (plan.averaging) averaging_ = &executor_.add(std::move(*plan.averaging), bindings(true));
  }
  add_programs(plan.sizes);
  load(start);
  if (device.is_host()) start.clear();
  release_freed_memory();
  device.reserve_uploads(plan.batch_bytes + label_upload_bytes);
  executor_.allocate(replay);
  if (device.is_host() || !training_) return;
  rehearse();
  load(start);
}

void Runner::add_programs(std::vector<SizePlan>& sizes) {
  for (const bool for_training : {false, true}) {
    if (for_training && !training_) continue;
    const Bindings bound = bindings(for_training);
    if (narrow_) {
      narrowings_[for_training] =
          &executor_.add(make_plan(narrowing_graph(model_), executor_.device()), bound);
    }
    for (SizePlan& size : sizes) {
      if (size.training == for_training) add_parts(size, bound);
    }
  }
}

void Runner::add_parts(SizePlan& size, const Bindings& bound) {
  const Division division = size.training ? division_ : Division{};
  std::map<int, std::pair<const Program*, const Program*>> programs;
  for (auto& [images, plan] : size.plans) {
    const Program* unsummed =
        division.ranks > 1 ? &executor_.add(without_gradient_sums(plan), bound) : nullptr;
    const Program* program = &executor_.add(std::move(plan), bound);
    programs[images] = {program, unsummed != nullptr ? unsummed : program};
  }
  int first = 0;
  for (const int all_images : size.parts) {
    const int own = division.own(all_images);
    // A synchronised loss is already divided by all ranks' images.
    const int counted = division.synchronizes && own > 0 ? all_images : own;
    const auto [program, unsummed] = programs.at(all_images);
    parts_[{size.shape, size.training}].push_back({program, unsummed, first, std::max(own, 1), all_images,
                                                   static_cast<double>(counted) / size.shape.images});
    first += std::max(own, 1);
  }
}

void Runner::rehearse() {
  for (const auto& [key, split] : parts_) {
    const BatchShape shape{split.back().first + split.back().images, key.first.height, key.first.width};
    const Batch blank{shape, std::vector<uint8_t>(shape.bytes()),
                      std::vector<std::vector<Label>>(shape.images)};
    choose_weights(key.second);
    // A program is recorded on its second run.
    for (int time = 0; time < 2; ++time) {
      for (const Part& part : split) {
        run(*part.program, part, blank);
        if (part.unsummed != part.program) run(*part.unsummed, part, blank);
      }
    }
  }
  for (int time = 0; time < 2; ++time) step({});
  executor_.device().synchronize();
}

void Runner::load(const StateDict& start) {
  model_.layout().load(start, average_);
  narrowed_for_training_.reset();
  if (!training_) return;
  const Training& made = *training_;
  made.gradient.clear();
  made.velocity.clear();
  const bool continues = start.contains(saved_scaler);
  model_.layout().load(start, made.weights, continues ? saved_weights : "");
  for (size_t i = 0; continues && i < made.moments().size(); ++i)
    model_.layout().load(start, made.moments()[i], saved_moments.at(i));

  std::vector<double> scaler =
      continues ? start.at(saved_scaler).to_doubles() : std::vector<double>(OptimizerStep::scaler_count);
  // Format 1 has no count of the steps taken, which SGD does not need.
  scaler.resize(OptimizerStep::scaler_count);
  double& scale = scaler.at(OptimizerStep::loss_scale);
  if (model_.dtype() != DType::f16 || scale <= 1) scale = model_.dtype() == DType::f16 ? first_loss_scale : 1;
  made.scaler.upload(HostTensor(made.scaler.type(), scaler));
}

LazyTensors Runner::training_state() const {
  LazyTensors state = model_.layout().save(training().weights, saved_weights);
  for (size_t i = 0; i < training().moments().size(); ++i)
    state.merge(model_.layout().save(training().moments()[i], saved_moments.at(i)));
  state[saved_scaler] = {training().scaler.type(),
                         [scaler = training().scaler] { return scaler.download(); }};
  return state;
}

std::vector<DeviceTensor> Runner::Training::moments() const {
  std::vector<DeviceTensor> parts;
  for (int64_t first = 0; first < velocity.type().elements(); first += gradient.type().elements()) {
    parts.push_back(velocity.part(first, gradient.type().shape));
  }
  return parts;
}

const Runner::Training& Runner::training() const {
  if (!training_) throw std::logic_error("this run was planned without training");
  return *training_;
}

Bindings Runner::bindings(bool for_training) const {
  const DeviceTensor& weights = for_training ? training().weights : average_;
  Bindings bound{{state_names::weights, weights}};
  model_.layout().bind(weights, "", bound);
  if (narrow_) {
    model_.layout().bind(*narrow_, "", bound);
    bound.emplace(state_names::narrow, *narrow_);
  }
  if (for_training) {
    model_.layout().bind(training().gradient, state_names::gradient_of, bound);
    bound.insert({{state_names::average, average_},
                  {state_names::gradient, training().gradient},
                  {state_names::velocity, training().velocity},
                  {state_names::scaler, training().scaler},
                  {state_names::loss_scale, training().scaler.part(OptimizerStep::loss_scale, {1})}});
    const auto bind_rows = [&](const std::string& name, const DeviceTensor& flat, int64_t first,
                               int64_t rows) {
      bound.emplace(name, flat.part(first * StateLayout::row_width, {rows, StateLayout::row_width}));
    };
    for (const Bucket& bucket : gradient_buckets(model_.layout())) {
      bind_rows(bucket.name, training().gradient, bucket.first_row, bucket.rows);
    }
    bind_rows(state_names::statistics, weights, model_.layout().rows_through(Role::frozen),
              statistics_type(model_).rows());
  }
  return bound;
}

void Runner::choose_weights(bool for_training) {
  if (narrow_ && std::exchange(narrowed_for_training_, for_training) != for_training) {
    narrowings_.at(for_training)->run();
  }
}

const std::vector<Runner::Part>& Runner::parts(const BatchShape& shape, bool for_training) const {
  const auto found = parts_.find({shape, for_training});
  ensure(found != parts_.end(), "no plan was made for {} images of {}x{}", shape.images, shape.width,
         shape.height);
  return found->second;
}

void Runner::run(const Program& program, const Part& part, const Batch& batch) const {
  const size_t image_bytes = batch.shape.image_bytes();
  program.upload(
      "images",
      std::as_bytes(std::span(batch.pixels)).subspan(part.first * image_bytes, part.images * image_bytes));
  for (const auto& [name, tensor] :
       label_tensors(std::span(batch.labels).subspan(part.first, part.images), average_.type().dtype)) {
    program.upload(name, tensor.bytes());
  }
  start_(program);
}

BatchRequest Runner::own_part(const BatchRequest& whole) const {
  BatchRequest own{{}, {0, whole.shape.height, whole.shape.width}};
  auto next = whole.examples.begin();
  // The smaller parts come last, and so do the blanks.
  for (const Part& part : parts(whole.shape, true)) {
    const auto first = next + division_.before(part.all_images);
    own.examples.insert(own.examples.end(), first, first + division_.own(part.all_images));
    own.shape.images += part.images;
    next += part.all_images;
  }
  return own;
}

std::string Runner::find_non_finite(const Batch& batch, const BatchShape& whole) {
  const Node* first = nullptr;
  const auto usual = std::exchange(start_, [&](const Program& program) {
    const Node* found = program.run_to_find_non_finite();
    if (first == nullptr) first = found;
  });
  add_gradient(batch, whole, false);
  start_ = usual;
  if (first == nullptr) return {};
  return fmt::format("{} ({}, in the {} pass)", first->label, first->op.name(),
                     first->is_backward ? "backward" : "forward");
}

std::function<LossParts()> Runner::add_gradient(const Batch& batch, const BatchShape& whole, bool sums) {
  choose_weights(true);
  std::vector<std::pair<std::function<HostTensor()>, double>> losses;
  const std::vector<Part>& split = parts(whole, true);
  for (const Part& part : split) {
    const Program& program = sums && &part == &split.back() ? *part.program : *part.unsummed;
    run(program, part, batch);
    losses.emplace_back(program.download_later("loss"), part.share);
  }
  return [losses] {
    LossParts total{};
    for (const auto& [loss, share] : losses) add_share(loss(), share, total);
    return total;
  };
}

void Runner::average_statistics() {
  if (averaging_ != nullptr) start_(*averaging_);
}

Runner::Inspection Runner::inspect_weights() const {
  constexpr int64_t piece_size = 1 << 17;
  const DeviceTensor& weights = training().weights;
  Inspection result;
  for (int64_t first = 0; first < weights.type().elements(); first += piece_size) {
    const HostTensor piece =
        weights.part(first, {std::min(piece_size, weights.type().elements() - first)}).download();
    result.digest = digest_of(piece.bytes(), result.digest);
    result.is_finite &=
        std::ranges::all_of(piece.to_doubles(), [](double value) { return std::isfinite(value); });
  }
  return result;
}

void Runner::step(const StepSettings& settings) {
  average_statistics();
  const std::array<double, OptimizerStep::setting_count> values{
      settings.rates[0], settings.rates[1], settings.rates[2], settings.momentum, settings.average_keep};
  update_->upload("settings",
                  HostTensor({average_.type().dtype, {OptimizerStep::setting_count}}, values).bytes());
  start_(*update_);
  narrowed_for_training_ = true;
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

LossParts Runner::predict(const Batch& batch,
                          const std::function<void(int image, const HostTensor& candidates)>& use) {
  choose_weights(false);
  LossParts loss{};
  for (const Part& part : parts(batch.shape, false)) {
    run(*part.program, part, batch);
    add_share(part.program->download("loss"), part.share, loss);
    const HostTensor counts = part.program->download("counts");
    const Graph& graph = part.program->plan().graph;
    const int64_t rows = graph.values()[graph.outputs().at("candidates")].type.shape[1];
    for (int image = 0; image < part.images; ++image) {
      use(part.first + image,
          part.program->download_rows("candidates", image * rows, counts.as<int>()[image]).cast(DType::f32));
    }
  }
  return loss;
}

}  // namespace yoke
