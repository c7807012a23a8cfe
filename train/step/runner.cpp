#include "train/step/runner.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "engine/host_memory.h"
#include "engine/io/console.h"
#include "engine/io/files.h"
#include "ops/collective/op.h"
#include "ops/optimizer/op.h"
#include "tasks/task.h"
#include "train/step/buckets.h"
#include "train/step/graphs.h"

namespace yoke {
namespace {

/// Large enough that small float16 gradients do not vanish. The first few steps lower it until none
/// overflows.
constexpr double first_loss_scale = 65536;

constexpr size_t label_upload_bytes = 1 << 20;

constexpr size_t most_headroom = size_t{4} << 30;

struct RanShort : std::runtime_error {
  using std::runtime_error::runtime_error;
};

constexpr const char* saved_weights = "training/weights/";
/// For each buffer in the velocity.
constexpr std::array saved_moments{"training/velocity/", "training/square/"};
constexpr const char* saved_scaler = "training/scaler";

void add_share(const HostTensor& parts, double share, LossTerms& total) {
  const std::vector<double> values = parts.to_doubles();
  total.resize(values.size());
  for (size_t i = 0; i < total.size(); ++i) total.at(i) += share * values[i];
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

Plan without_gradient_sums(Plan plan) {
  for (size_t step = 0; step < plan.kernels.size(); ++step) {
    if (plan.graph.nodes()[step].op.is<AllReduceStart>())
      plan.kernels[step].run = [](const Operands& /*operands*/) {};
  }
  return plan;
}

}  // namespace

Runner::Runner(const Model& model, Device& device, RunPlan plan, StateDict start, bool replay)
    : model_(model),
      sharding_(plan.sharding),
      average_(device, model.layout().state_type(real_of(model.dtype()))),
      executor_(device) {
  const DType real = average_.type().dtype;
  if (model.dtype() != real) narrow_.emplace(device, narrow_type(model));
  // On a CPU `start` counts against the budget, and the plan has no room for it beside the training state.
  if (device.is_host()) {
    model.layout().load(start, average_);
    std::erase_if(start, [](const auto& entry) { return !entry.first.starts_with("training/"); });
    release_freed_memory();
  }
  if (plan.update) {
    const TensorType trained = model.layout().trained_type(real);
    training_ = Training{{device, average_.type()},
                         {device, trained},
                         {device, velocity_type(model, plan.optimizer)},
                         {device, {real, {OptimizerStep::scaler_count}}}};
  }
  if (!device.is_host()) {
    load(start);
    start_on_gpu(std::move(plan), replay);
    // Warming up has trained on blank images.
    load(start);
    return;
  }
  if (training_) {
    std::memcpy(training_->weights.data(), average_.data(), average_.type().bytes());
    start_optimizer(start);
  }
  add_programs(plan);
  start.clear();
  release_freed_memory();
  executor_.allocate();
}

void Runner::start_on_gpu(RunPlan plan, bool replay) {
  Device& device = executor_.device();
  for (size_t more_headroom = 2 * gpu_headroom;; more_headroom *= 2) {
    add_programs(plan);
    try {
      together([&] {
        try {
          device.reserve_uploads(plan.batch_bytes + label_upload_bytes);
          executor_.allocate();
        } catch (const std::runtime_error& error) {
          throw RanShort(error.what());
        }
      });
      if (training_) warm_up(replay);
      together([&] {
        if (device.used_bytes() > plan.limit) throw RanShort("its libraries took it past --memory-limit");
      });
      return;
    } catch (const RanShort& shortage) {
      ensure(plan.plan_again && more_headroom <= most_headroom, "{}", shortage.what());
      say("Planning again with less memory, since {}.", shortage.what());
    }
    executor_.clear();
    device.reserve_uploads(0);
    // What the libraries have loaded by now is measured too. The state stays, but a plan counts it itself.
    Budget budget = Budget::of(device, plan.limit);
    budget.base = budget.base + more_headroom - plan.weight_bytes - plan.optimizer_bytes;
    plan = plan.plan_again(budget);
  }
}

void Runner::together(const std::function<void()>& work) const {
  std::optional<std::string> shortage;
  try {
    work();
    executor_.device().synchronize();
  } catch (const RanShort& error) {
    shortage = error.what();
  } catch (const std::runtime_error& error) {
    if (!may_have_run_short(executor_.device())) throw;
    shortage = error.what();
    // The other ranks' sums may need the work that is still queued.
    executor_.device().synchronize();
  }
  if (sharding_.agree(shortage ? 1 : 0) == 0) return;
  throw RanShort(
      shortage ? fmt::format("{} ran short of memory at start-up: {}", executor_.device().name(), *shortage)
               : "another rank's GPU ran short of memory at start-up");
}

void Runner::add_programs(RunPlan& plan) {
  planned_bytes_ = plan.total_bytes();
  parts_.clear();
  if (plan.update) update_ = &executor_.add(std::move(*plan.update), bindings(true));
  if (plan.averaging) averaging_ = &executor_.add(std::move(*plan.averaging), bindings(true));
  for (const bool for_training : {false, true}) {
    if (for_training && !training_) continue;
    const Bindings bound = bindings(for_training);
    if (narrow_) {
      narrowings_[for_training] =
          &executor_.add(make_plan(narrowing_graph(model_), executor_.device()), bound);
    }
    for (SizePlan& size : plan.sizes) {
      if (size.training == for_training) add_parts(size, bound);
    }
  }
}

void Runner::add_parts(SizePlan& size, const Bindings& bound) {
  const BatchSharding sharding = size.training ? sharding_ : BatchSharding{};
  std::map<int, std::pair<const Program*, const Program*>> programs;
  for (auto& [images, plan] : size.plans) {
    const Program* unsummed =
        sharding.ranks > 1 ? &executor_.add(without_gradient_sums(plan), bound) : nullptr;
    const Program* program = &executor_.add(std::move(plan), bound);
    programs[images] = {program, unsummed != nullptr ? unsummed : program};
  }
  int first = 0;
  for (const int all_images : size.parts) {
    const int own = sharding.own(all_images);
    // A synchronised loss is already divided by all ranks' images.
    const int counted = sharding.synchronizes && own > 0 ? all_images : own;
    const auto [program, unsummed] = programs.at(all_images);
    parts_[{size.shape, size.training}].push_back({program, unsummed, first, std::max(own, 1), all_images,
                                                   static_cast<double>(counted) / size.shape.images});
    first += std::max(own, 1);
  }
}

void Runner::warm_up(bool replay) {
  using Stage = std::function<void(const std::function<void()>&)>;
  const Stage with_all_ranks = [this](const std::function<void()>& work) { together(work); };
  const Stage alone = [](const std::function<void()>& work) { work(); };
  const auto warm = [&](const Program& program, const Stage& stage, const std::function<void()>& feed) {
    stage([&] {
      feed();
      program.run_to_the_end();
    });
    if (replay) stage([&] { program.record(); });
  };
  const auto warm_parts = [&](bool for_training, const Stage& stage) {
    std::set<const Program*> warmed;
    for (const auto& [key, split] : parts_) {
      if (key.second != for_training) continue;
      const BatchShape shape{split.back().first + split.back().images, key.first.height, key.first.width};
      const Batch blank{shape, std::vector<uint8_t>(shape.bytes()), std::vector<Instances>(shape.images)};
      for (const Part& part : split) {
        for (const Program* program : {part.program, part.unsummed}) {
          if (warmed.insert(program).second) warm(*program, stage, [&] { upload(*program, part, blank); });
        }
      }
    }
  };
  // Ranks validate different shapes, so they can only meet after all of those.
  together([&] {
    for (const auto& [for_training, narrowing] : narrowings_) warm(*narrowing, alone, [] {});
    warm_parts(false, alone);
  });
  warm_parts(true, with_all_ranks);
  if (averaging_ != nullptr) warm(*averaging_, with_all_ranks, [] {});
  warm(*update_, with_all_ranks, [this] { upload_settings({}); });
}

void Runner::load(const StateDict& start) {
  model_.layout().load(start, average_);
  narrowed_for_training_.reset();
  if (!training_) return;
  model_.layout().load(start, training_->weights);
  start_optimizer(start);
}

void Runner::start_optimizer(const StateDict& start) {
  training().gradient.clear();
  training().velocity.clear();
  load_scaler({});
  if (start.contains(saved_scaler)) restore(lazily(start));
}

void Runner::restore(const LazyTensors& saved) {
  require(saved.contains(saved_scaler), "the weights lack {}", saved_scaler);
  model_.layout().load(saved, training().weights, saved_weights);
  for (size_t i = 0; i < training().moments().size(); ++i)
    model_.layout().load(saved, training().moments()[i], saved_moments.at(i));
  load_scaler(saved.at(saved_scaler).fetch().to_doubles());
  narrowed_for_training_.reset();
}

void Runner::load_scaler(std::vector<double> scaler) const {
  // Format 1 has no count of the steps taken, which SGD does not need.
  scaler.resize(OptimizerStep::scaler_count);
  double& scale = scaler.at(OptimizerStep::loss_scale);
  if (model_.dtype() != DType::f16 || scale <= 1) scale = model_.dtype() == DType::f16 ? first_loss_scale : 1;
  training().scaler.upload(HostTensor(training().scaler.type(), scaler));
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

void Runner::upload(const Program& program, const Part& part, const Batch& batch) const {
  const size_t image_bytes = batch.shape.image_bytes();
  program.upload(
      "images",
      std::as_bytes(std::span(batch.pixels)).subspan(part.first * image_bytes, part.images * image_bytes));
  for (const auto& [name, tensor] : task_of(model_).encode_targets(
           std::span(batch.labels).subspan(part.first, part.images), average_.type().dtype)) {
    program.upload(name, tensor.bytes());
  }
}

BatchRequest Runner::own_part(const BatchRequest& whole) const {
  BatchRequest own{{}, {0, whole.shape.height, whole.shape.width}};
  auto next = whole.examples.begin();
  // The smaller parts come last, and so do the blanks.
  for (const Part& part : parts(whole.shape, true)) {
    const auto first = next + sharding_.before(part.all_images);
    own.examples.insert(own.examples.end(), first, first + sharding_.own(part.all_images));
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

std::function<LossTerms()> Runner::add_gradient(const Batch& batch, const BatchShape& whole, bool sums) {
  choose_weights(true);
  std::vector<std::pair<std::function<HostTensor()>, double>> losses;
  const std::vector<Part>& split = parts(whole, true);
  for (const Part& part : split) {
    const Program& program = sums && &part == &split.back() ? *part.program : *part.unsummed;
    upload(program, part, batch);
    start_(program);
    losses.emplace_back(program.download_later("loss"), part.share);
  }
  return [losses] {
    LossTerms total{};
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

void Runner::upload_settings(const StepSettings& settings) const {
  const std::array<double, OptimizerStep::setting_count> values{
      settings.rates[0], settings.rates[1], settings.rates[2], settings.momentum, settings.ema_decay};
  update_->upload("settings",
                  HostTensor({average_.type().dtype, {OptimizerStep::setting_count}}, values).bytes());
}

void Runner::step(const StepSettings& settings) {
  average_statistics();
  upload_settings(settings);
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

LossTerms Runner::predict(
    const Batch& batch, const std::function<void(int first_image, std::vector<CandidateRows> images)>& use) {
  choose_weights(false);
  LossTerms loss{};
  for (const Part& part : parts(batch.shape, false)) {
    upload(*part.program, part, batch);
    start_(*part.program);
    add_share(part.program->download("loss"), part.share, loss);
    use(part.first, candidates_of(*part.program, executor_.device()));
  }
  return loss;
}

}  // namespace yoke
