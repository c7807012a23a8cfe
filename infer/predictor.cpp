#include "infer/predictor.h"

#include <algorithm>
#include <cmath>

#include "data/stacks.h"
#include "engine/host_memory.h"
#include "engine/io/log.h"
#include "graph/fusing.h"
#include "infer/augmented_view.h"
#include "infer/budget.h"
#include "infer/class_names.h"
#include "infer/input_pixels.h"
#include "infer/prototypes.h"
#include "infer/tiled_prediction.h"
#include "ops/candidates/op.h"

namespace yoke {

namespace {

/// An ensemble of classifiers averages its probabilities, so the threshold must wait for the average.
NmsSettings candidate_settings(NmsSettings settings, const Task& task, size_t networks) {
  if (networks > 1 && !task.locates_objects()) settings.confidence = 0;
  return settings;
}

}  // namespace

struct Predictor::Network {
  std::shared_ptr<const Checkpoint> checkpoint;
  Model model;
  Bindings state = {};
  /// The number of each of its classes in the ensemble.
  std::vector<int> ensemble_ids = {};
  /// The number that each is reported under, or -1.
  std::vector<int> ids = {};
  /// Null for a batch that is too large for the budget.
  std::map<BatchShape, const Program*> programs = {};

  Network(std::shared_ptr<const Checkpoint> weights, const ModelChoice& choice, DType dtype)
      : checkpoint(std::move(weights)), model(checkpoint->model_file(choice), dtype) {}

  FoldedGraph graph_for(const BatchShape& shape, Device& device) const {
    return fuse_for(device, fold_model(model, checkpoint->state, shape));
  }

  /// How many of `rows` predictions come from the levels before `level`.
  int64_t rows_before(size_t level, int64_t rows) const {
    double before = 0;
    double all = 0;
    for (size_t i = 0; i < model.strides().size(); ++i) {
      const double cells = std::pow(model.strides()[i], -2.0);
      all += cells;
      before += i < level ? cells : 0;
    }
    return std::llround(static_cast<double>(rows) * before / all);
  }
};

Predictor::Predictor(PredictorOptions options, Device& device)
    : options_(std::move(options)), executor_(device) {
  require(!options_.weights.empty(), "a predictor needs weights");
  require(!options_.model.nms_free || (options_.weights.size() == 1 && !options_.augment),
          "{} finds each object several times, so it needs NMS; leave out --nms-free",
          options_.augment ? "--augment" : "an ensemble");
  const DType dtype = options_.precision.value_or(DType::f32);
  require(device.computes_in(dtype), "{} cannot compute in {}", device.name(), name_of(dtype));
  require(dtype != DType::f64, "--precision: fp64 is for checking training; use fp32");
  const Budget budget = Budget::of(device, options_.memory_limit, 1);
  size_t fixed_bytes = budget.base;
  std::vector<const Checkpoint*> checkpoints;
  for (const fs::path& path : options_.weights) {
    const Network& network = load_network(path, dtype);
    checkpoints.push_back(network.checkpoint.get());
    for (const auto& [name, tensor] : network.state) fixed_bytes += tensor.type().bytes();
  }
  require_exact_models(checkpoints, options_.model);
  arena_limit_ = budget.limit - std::min(fixed_bytes, budget.limit);
  protocol_ = protocol_of(networks_[0]->model, options_.family);
  set_nms(options_.nms);
}

Predictor::Network& Predictor::load_network(const fs::path& path, DType dtype) {
  const auto require_room = [&](size_t bytes) {
    if (!limits_host()) return;
    release_freed_memory();
    require(resident_bytes() + bytes <= *options_.memory_limit,
            "loading {} takes at least {}; raise --memory-limit", path.string(),
            format_bytes(resident_bytes() + bytes));
  };
  std::error_code absent;
  const size_t file_bytes = file_size(path, absent);
  require_room(absent ? 0 : file_bytes);
  const bool is_read = options_.checkpoint && networks_.empty();
  const auto own = is_read ? nullptr : std::make_shared<Checkpoint>(Checkpoint::read(path, options_.model));
  Network& network = *networks_.emplace_back(
      std::make_unique<Network>(own ? own : options_.checkpoint, options_.model, dtype));
  require_feedable(network.model);
  join_ensemble(network, path);

  // The folded weights are the same for every input shape.
  const int side = network.model.size_step();
  FoldedGraph smallest = network.graph_for(input_shape(1, {side, side}), executor_.device());
  size_t folded_bytes = 0;
  size_t largest_bytes = 0;
  for (const auto& [name, tensor] : smallest.state) {
    folded_bytes += tensor.type.bytes();
    largest_bytes = std::max(largest_bytes, tensor.type.bytes());
  }
  // A filter is copied as it is laid out, folded and packed, and the allocator keeps some of the copies.
  require_room(folded_bytes + folded_bytes / 4 + 3 * largest_bytes);
  network.state = upload_all(std::move(smallest.state), executor_.device());
  if (own) own->state.clear();
  return network;
}

void Predictor::set_nms(const NmsRequest& request) {
  require(!request.retina_masks || has_masks(), "--retina-masks: {} predicts no masks",
          options_.weights[0].string());
  require(task_->locates_objects() || !(request.iou || request.agnostic),
          "{} does not apply to a classifier, which has no NMS; leave it out",
          request.iou ? "--iou-thres" : "--agnostic-nms or --single-cls");
  require(!options_.model.nms_free || !request.iou,
          "--iou-thres is a setting of NMS, so it cannot go with --nms-free");
  NmsSettings nms = request.over(options_.is_scoring ? protocol_.scoring : protocol_.detection);
  for (const int id : nms.classes) {
    require(id >= 0 && id < std::ssize(names_), "--classes: the weights have classes 0 to {}, and not {}",
            names_.size() - 1, id);
  }
  // On a GPU, the confidence threshold is part of each program.
  if (!device().is_host() && nms.confidence != nms_.confidence) drop_programs();
  nms_ = std::move(nms);
  for (const auto& network : networks_) network->ids = network->ensemble_ids;
  renumber(kept_ids(static_cast<int>(names_.size()), nms_));
}

void Predictor::join_ensemble(Network& network, const fs::path& path) {
  const std::vector<std::string>& own = network.checkpoint->names;
  const std::string first = options_.weights[0];
  const Task& task = task_of(network.model);
  require(task_ == nullptr || task_ == &task, "--weights: {} and {} are for different tasks", path.string(),
          first);
  task_ = &task;
  require(!options_.augment || task.merges_views(),
          "--augment merges only upright boxes, and {} is for the task {}; leave the flag out", path.string(),
          network.model.head().task());
  const ClassMatch match(own, names_);
  require(names_.empty() || !match.is_empty(), "--weights: {} has none of the classes of {}", path.string(),
          first);
  require(
      network.checkpoint->pixel_range == pixel_range(),
      "--weights: {} and {} were trained on different ranges of 16-bit values, so they cannot share images",
      path.string(), first);
  if (networks_.size() == 1) channel_ranges_ = network.checkpoint->input_ranges();
  require(network.checkpoint->input_ranges() == channel_ranges_,
          "--weights: {} and {} take different channels, or different ranges of them, so they cannot share "
          "images",
          path.string(), first);
  if (!match.renaming.empty()) say("Warning: {} and {}: {}", path.string(), first, match.renaming);
  network.ensemble_ids = match.ids;
  for (size_t id = 0; id < own.size(); ++id) {
    if (network.ensemble_ids[id] >= 0) continue;
    network.ensemble_ids[id] = static_cast<int>(names_.size());
    names_.push_back(own[id]);
  }
}

void Predictor::renumber(std::span<const int> ids) {
  for (const auto& network : networks_) {
    for (int& id : network->ids) id = id < 0 ? id : ids[id];
  }
}

Predictor::~Predictor() = default;

const std::optional<PixelRange>& Predictor::pixel_range() const {
  return networks_.at(0)->checkpoint->pixel_range;
}

int Predictor::own_classes() const {
  return networks_.size() == 1 ? networks_[0]->checkpoint->own_classes() : static_cast<int>(names_.size());
}

int Predictor::image_size() const {
  return networks_.at(0)->checkpoint->image_size;
}

const Predictor::Network& Predictor::coarsest() const {
  return **std::ranges::max_element(networks_, {}, [](const auto& one) { return one->model.size_step(); });
}

int Predictor::size_step() const {
  return coarsest().model.size_step();
}

int Predictor::usable_size(int size) const {
  return yoke::usable_size(size, coarsest().model);
}

Tiling Predictor::tiling(std::optional<ImageSize> wanted) const {
  const Checkpoint& first = *networks_.at(0)->checkpoint;
  for (const auto& network : networks_) {
    require(options_.tile || network->checkpoint->tile == first.tile,
            "--weights: the ensemble's models were trained with different --tile, so give one for all, or 0");
  }
  const Tiling chosen = Tiling::choose(options_.tile, wanted ? std::optional(wanted->width) : std::nullopt,
                                       {first.tile, first.image_size}, size_step());
  require(!chosen || task_->locates_objects(), "--tile: {} classifies whole images; leave the flag out",
          options_.weights[0].string());
  require(!chosen || !wanted || wanted->width == wanted->height,
          "--img-size must be one number, since tiles are square; for whole images, give --tile 0");
  return chosen;
}

cv::Size Predictor::input_limit(std::optional<ImageSize> wanted) const {
  if (const Tiling tiles = tiling(wanted)) return {tiles.input, tiles.input};
  const auto [width, height] = wanted.value_or(ImageSize{image_size(), image_size()});
  require(width > 0 && height > 0, "the image size must be positive, and is {}x{}", width, height);
  const int usable_height = usable_size(height);
  // A square is rounded once, so that the user is told once.
  return {width == height ? usable_height : usable_size(width), usable_height};
}

Plan Predictor::plan_for(const Network& network, const BatchShape& shape, size_t room) const {
  Graph graph = network.graph_for(shape, executor_.device()).graph;
  // A GPU drops the rows below the threshold before they are downloaded. A CPU reads all rows in place.
  if (!device().is_host()) {
    const float threshold = candidate_settings(nms_, *task_, networks_.size()).confidence;
    for (const HeadOutput& head : network.model.head_outputs()) {
      const Values kept = graph.add(KeepCandidates{PredictionLayout::confidence_column, threshold},
                                    {{&graph, graph.outputs().at(head.name("predictions"))}});
      graph.output(head.name("candidates"), kept[0]);
      graph.output(head.name("counts"), kept[1]);
    }
  }
  Plan plan = make_plan(std::move(graph), executor_.device(), {.arena_limit = room});
  require(
      shape.images > 1 || plan.arena_bytes <= room,
      "one image of {}x{} needs {} beside the program and the weights, and {} is left; lower --img-size{}",
      shape.width, shape.height, format_bytes(plan.arena_bytes), format_bytes(room),
      options_.memory_limit ? " or raise --memory-limit" : "");
  return plan;
}

size_t Predictor::host_room(const BatchShape& largest) {
  const size_t limit = options_.memory_limit.value();
  require(peak_resident_bytes() <= limit, "reading the weights and the images takes {}; raise --memory-limit",
          format_bytes(peak_resident_bytes()));
  release_freed_memory();
  // Room for the code that has not run yet, the threads' stacks, and a plan for each shape.
  constexpr size_t running_bytes = 16 << 20;
  const size_t views_bytes = options_.augment ? 2 * largest.bytes() : 0;
  arena_limit_ =
      std::min(arena_limit_, limit - std::min(limit, resident_bytes() + running_bytes + views_bytes));
  size_t arena = 0;
  for (const auto& network : networks_)
    arena = std::max(arena, plan_for(*network, largest, arena_limit_).arena_bytes);
  return arena_limit_ - arena;
}

bool Predictor::has_masks() const {
  return networks_.at(0)->model.prediction_layout().prototypes > 0;
}

size_t Predictor::candidate_bytes(const BatchShape& image) const {
  size_t bytes = Candidates::memory_needed;
  // The rows' coefficients and the masks take less than the prototypes do.
  for (const auto& network : networks_) {
    for (const HeadOutput& head : network->model.head_outputs())
      bytes += 2 * head.layout.prototype_bytes(image.height, image.width);
  }
  return bytes;
}

void Predictor::drop_programs() {
  for (const auto& network : networks_) network->programs.clear();
  executor_.clear();
}

const Program* Predictor::program(Network& network, const BatchShape& shape) {
  if (const auto known = network.programs.find(shape); known != network.programs.end()) return known->second;
  // A GPU stages two batches of images beside the arena.
  const size_t staged = device().is_host() ? 0 : 2 * std::max(upload_bytes_, shape.bytes());
  const size_t room = arena_limit_ - std::min(arena_limit_, staged);
  // A GPU checks its convolution engines while it plans, in the arena's room.
  if (!device().is_host()) executor_.release();
  Plan plan = plan_for(network, shape, room);
  const Program* planned =
      plan.arena_bytes <= room ? &executor_.add(std::move(plan), network.state) : nullptr;
  network.programs[shape] = planned;
  if (planned != nullptr && shape.bytes() > upload_bytes_) {
    upload_bytes_ = shape.bytes();
    executor_.device().reserve_uploads(upload_bytes_);
  }
  return planned;
}

void Predictor::add_view(Network& network, const AugmentedView& view, const BatchShape& shape,
                         std::span<const uint8_t> pixels, std::span<Candidates> results) {
  const BatchShape seen = view.shape_of(shape, network.model.size_step());
  const Program* planned = program(network, seen);
  if (planned == nullptr) {
    // The batch does not fit, so its halves run in turn.
    const BatchShape half = shape.with_images(shape.images / 2);
    add_view(network, view, half, pixels.first(half.bytes()), results.first(half.images));
    return add_view(network, view, shape.with_images(shape.images - half.images),
                    pixels.subspan(half.bytes()), results.subspan(half.images));
  }
  const std::vector<uint8_t> scaled =
      view.scale == 1 ? std::vector<uint8_t>() : view.render(shape, pixels, seen);
  executor_.allocate(true);
  planned->upload("images", std::as_bytes(view.scale == 1 ? pixels : std::span(scaled)));
  planned->run();
  for (const HeadOutput& head : network.model.head_outputs())
    collect_candidates(network, head, view, *planned, shape, results);
}

void Predictor::collect_candidates(const Network& network, const HeadOutput& head, const AugmentedView& view,
                                   const Program& finished, const BatchShape& shape,
                                   std::span<Candidates> results) const {
  const TensorView& predictions = finished.output_view(head.name("predictions"));
  const int64_t rows = predictions.type.shape[1];
  const size_t levels = network.model.strides().size();
  const PredictionLayout& layout = head.layout;
  std::vector<int> ids = head.ids;
  for (int& id : ids) id = id < 0 ? id : network.ids[id];
  const bool drops = levels > 1 && layout.augment_drops_levels;
  const int64_t first = drops && view.drops_first_level ? network.rows_before(1, rows) : 0;
  const int64_t end = drops && view.drops_last_level ? network.rows_before(levels - 1, rows) : rows;
  const int64_t width = predictions.type.channels();
  for (int image = 0; layout.prototypes > 0 && image < shape.images; ++image)
    results[image].use_prototypes(prototypes_of(finished, layout, image, false, head.name("prototypes")));
  const NmsSettings settings = candidate_settings(nms_, *task_, networks_.size());
  const auto add_rows = [&](const float* values, int64_t count, int64_t pitch, Candidates& candidates) {
    for (int64_t i = 0; i < count; ++i) {
      const std::span<const float> row(values + i * pitch, width);
      if (row[PredictionLayout::confidence_column] > settings.confidence)
        candidates.add(row, layout, view.box_of(row, shape.width), ids, settings);
    }
  };
  if (device().is_host()) {
    const auto* values = static_cast<const float*>(predictions.data);
    for (int image = 0; image < shape.images; ++image)
      add_rows(values + (image * rows + first) * predictions.pitch, end - first, predictions.pitch,
               results[image]);
    return;
  }
  const HostTensor counts = finished.download(head.name("counts"));
  for (int image = 0; image < shape.images; ++image) {
    // A view that drops a level needs all the rows, since the filtered ones no longer show their level.
    const HostTensor found =
        end - first == rows
            ? finished.download_rows(head.name("candidates"), image * rows, counts.as<int>()[image])
            : finished.download_rows(head.name("predictions"), image * rows + first, end - first);
    add_rows(found.as<float>().data(), std::ssize(found.as<float>()) / width, width, results[image]);
  }
}

std::vector<Candidates> Predictor::run(const BatchShape& shape, std::span<const uint8_t> pixels) {
  ensure(shape.stack_channels == std::ssize(channel_ranges_), "the images are not those of the weights");
  std::vector<Candidates> results(shape.images);
  try {
    for (const auto& network : networks_) {
      for (const AugmentedView& view : AugmentedView::all(options_.augment)) {
        add_view(*network, view, shape, pixels, results);
      }
    }
  } catch (const InputError&) {
    throw;
  } catch (const std::runtime_error&) {
    // A GPU loads kernels and graphs beside the arena as new shapes come.
    if (!may_have_run_short(device()) || executor_.arena_bytes() == 0) throw;
    arena_limit_ = executor_.arena_bytes() / 2;
    say("Planning again with less memory, since {} ran short.", device().name());
    drop_programs();
    return run(shape, pixels);
  }
  return results;
}

Instances Predictor::postprocess(const Candidates& candidates, const Letterbox& letterbox) const {
  return task_->postprocess_for_image(candidates, nms_, letterbox);
}

std::vector<Instances> Predictor::predict(std::span<const cv::Mat> images, std::optional<ImageSize> size,
                                          ChannelOrder order) {
  const cv::Size limit = input_limit(size);
  std::vector<Letterbox> letterboxes;
  for (const cv::Mat& image : images) {
    require_usable_pixels(image, channel_ranges_);
    letterboxes.push_back(
        Letterbox::fit(image.size(), limit, size_step(), protocol_.framing(task_->framing())));
  }
  // One image at a time keeps its maps in a CPU's cache. A GPU needs several to be busy.
  const size_t most_in_batch = device().is_host() ? 1 : 32;
  std::vector<Instances> results;
  if (const Tiling tiles = tiling(size)) {
    const ThreadPool workers(tiles_per_batch(device()));
    for (const cv::Mat& image : images)
      results.push_back(
          predict_in_tiles(*this, input_pixels(image, order, channel_ranges_), order, tiles, workers));
  }
  while (results.size() < images.size()) {
    const size_t first = results.size();
    const cv::Size input = letterboxes[first].input_size();
    size_t end = first + 1;
    while (end < std::min(images.size(), first + most_in_batch) && letterboxes[end].input_size() == input)
      ++end;

    const BatchShape shape = input_shape(static_cast<int>(end - first), input);
    const cv::Mat batch(shape.images * shape.height, shape.width, pixel_type(shape.stack_channels));
    for (int i = 0; i < shape.images; ++i) {
      cv::Mat pixels = batch.rowRange(i * shape.height, (i + 1) * shape.height);
      letterboxes[first + i].render(input_pixels(images[first + i], order, channel_ranges_), order, pixels);
    }
    for (const Candidates& candidates : run(shape, {batch.data, shape.bytes()}))
      results.push_back(postprocess(candidates, letterboxes[results.size()]));
  }
  return results;
}

}  // namespace yoke
