#include "train/detect/predictor.h"

#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <array>
#include <cmath>

#include "data/images.h"
#include "engine/io/console.h"
#include "graph/fusing.h"
#include "ops/candidates/op.h"
#include "train/step/budget.h"
#include "train/step/self_check.h"

namespace yoke {

struct Predictor::Network {
  Checkpoint checkpoint;
  Model model;
  Bindings state = {};
  std::map<BatchShape, const Program*> programs = {};

  Network(const fs::path& path, const ModelChoice& choice, DType dtype)
      : checkpoint(Checkpoint::read(path, choice)), model(checkpoint.model_file(), dtype) {}

  FoldedGraph graph_for(const BatchShape& shape, Device& device) const {
    return fuse_for(device, fold_model(model, checkpoint.state, shape));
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

/// One of the ways in which an augmented prediction looks at an image.
struct Predictor::View {
  double scale = 1;
  bool mirrored = false;
  /// YOLOv5 leaves large objects to the small views, and small ones to the large.
  bool drops_first_level = false, drops_last_level = false;

  BatchShape shape_of(const BatchShape& shape, int step) const {
    const auto side = [&](int length) { return static_cast<int>(std::ceil(length * scale / step)) * step; };
    return {shape.images, side(shape.height), side(shape.width)};
  }

  /// Each image in the top left corner of one of `seen`.
  std::vector<uint8_t> render(const BatchShape& shape, std::span<const uint8_t> pixels,
                              const BatchShape& seen) const {
    std::vector<uint8_t> result(seen.bytes(), padding_grey);
    const cv::Rect area(0, 0, static_cast<int>(shape.width * scale), static_cast<int>(shape.height * scale));
    for (int image = 0; image < shape.images; ++image) {
      const cv::Mat from(shape.height, shape.width, CV_8UC3,
                         const_cast<uint8_t*>(&pixels[image * shape.image_bytes()]));
      cv::Mat to = cv::Mat(seen.height, seen.width, CV_8UC3, &result[image * seen.image_bytes()])(area);
      cv::resize(from, to, area.size());
      if (mirrored) cv::flip(to, to, 1);
    }
    return result;
  }

  void restore(std::span<float> row, int width) const {
    for (float& value : row.first(4)) value /= static_cast<float>(scale);
    if (mirrored) row[0] = static_cast<float>(width) - row[0];
  }
};

Predictor::Predictor(PredictorOptions options, Device& device)
    : options_(std::move(options)), executor_(device) {
  const DType dtype = choose_precision(options_.precision, device);
  require(dtype != DType::f64, "--precision: fp64 is for checking training; use fp32");
  const Budget budget = Budget::of(device, options_.memory_limit, 1);
  size_t fixed = budget.base;
  std::vector<const Checkpoint*> checkpoints;
  for (const fs::path& path : options_.weights) {
    Network& network = *networks_.emplace_back(std::make_unique<Network>(path, options_.model, dtype));
    checkpoints.push_back(&network.checkpoint);
    require_feedable(network.model);
    require(network.checkpoint.names.size() == names().size(), "--weights: {} has {} classes, but {} has {}",
            path.string(), network.checkpoint.names.size(), options_.weights[0].string(), names().size());
    const int side = network.model.size_step();
    FoldedGraph smallest = network.graph_for({1, side, side}, device);
    network.state = upload_all(std::move(smallest.state), device);
    for (const auto& [name, tensor] : network.state) fixed += tensor.type().bytes();
    network.checkpoint.state.clear();
  }
  require_exact_models(checkpoints, options_.model);
  options_.nms.one_class_scores_objectness = networks_.at(0)->model.dialect().one_class_scores_objectness;
  arena_limit_ = budget.limit - std::min(fixed, budget.limit);
}

Predictor::~Predictor() = default;

const std::vector<std::string>& Predictor::names() const {
  return networks_.at(0)->checkpoint.names;
}

int Predictor::image_size() const {
  return networks_.at(0)->checkpoint.image_size;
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

const Program* Predictor::program(Network& network, const BatchShape& shape) {
  const auto [entry, is_new] = network.programs.try_emplace(shape);
  if (!is_new) return entry->second;
  Graph graph = network.graph_for(shape, executor_.device()).graph;
  const Values kept = graph.add(KeepCandidates{objectness_logit, options_.nms.confidence},
                                {{&graph, graph.outputs().at("predictions")}});
  graph.output("candidates", kept[0]);
  graph.output("counts", kept[1]);
  // A GPU stages two batches of images beside the arena.
  const size_t staged = device().is_host() ? 0 : 2 * std::max(upload_bytes_, shape.bytes());
  const size_t room = arena_limit_ - std::min(arena_limit_, staged);
  Plan plan = make_plan(std::move(graph), executor_.device(), {.arena_limit = room});
  if (plan.arena_bytes > room) {
    require(
        shape.images > 1,
        "one image of {}x{} needs {} beside the program and the weights, and {} is left; lower --img-size{}",
        shape.width, shape.height, format_bytes(plan.arena_bytes), format_bytes(room),
        options_.memory_limit ? " or raise --memory-limit" : "");
    return nullptr;
  }
  entry->second = &executor_.add(std::move(plan), network.state);
  if (shape.bytes() > upload_bytes_) executor_.device().reserve_uploads(upload_bytes_ = shape.bytes());
  executor_.allocate(true);
  return entry->second;
}

void Predictor::add_view(Network& network, const View& view, const BatchShape& shape,
                         std::span<const uint8_t> pixels, std::span<Candidates> results) {
  const BatchShape seen = view.shape_of(shape, network.model.size_step());
  const Program* planned = program(network, seen);
  if (planned == nullptr) {
    const BatchShape half{shape.images / 2, shape.height, shape.width};
    add_view(network, view, half, pixels.first(half.bytes()), results.first(half.images));
    return add_view(network, view, {shape.images - half.images, shape.height, shape.width},
                    pixels.subspan(half.bytes()), results.subspan(half.images));
  }
  const std::vector<uint8_t> scaled =
      view.scale == 1 ? std::vector<uint8_t>() : view.render(shape, pixels, seen);
  planned->upload("images", std::as_bytes(view.scale == 1 ? pixels : std::span(scaled)));
  planned->run();

  const Graph& graph = planned->plan().graph;
  const int64_t rows = graph.values()[graph.outputs().at("predictions")].type.shape[1];
  const size_t levels = network.model.strides().size();
  const bool drops = levels > 1 && network.model.dialect().views_drop_levels;
  const int64_t first = drops && view.drops_first_level ? network.rows_before(1, rows) : 0;
  const int64_t end = drops && view.drops_last_level ? network.rows_before(levels - 1, rows) : rows;
  const HostTensor counts = planned->download("counts");
  for (int image = 0; image < shape.images; ++image) {
    // Candidates no longer say which level they are from.
    HostTensor found = end - first == rows
                           ? planned->download_rows("candidates", image * rows, counts.as<int>()[image])
                           : planned->download_rows("predictions", image * rows + first, end - first);
    const std::span<float> values = found.as<float>();
    for (size_t at = 0; at < values.size(); at += found.type().channels()) {
      const std::span<float> row = values.subspan(at, found.type().channels());
      if (!(row[objectness_logit] > options_.nms.confidence)) continue;
      view.restore(row, shape.width);
      results[image].insert(results[image].end(), row.begin(), row.end());
    }
  }
}

std::vector<Candidates> Predictor::predict(const BatchShape& shape, std::span<const uint8_t> pixels) {
  static const std::vector<View> plain{{}};
  static const std::vector<View> augmented{{.drops_last_level = true},
                                           {.scale = 0.83, .mirrored = true},
                                           {.scale = 0.67, .drops_first_level = true}};
  std::vector<Candidates> results(shape.images);
  try {
    for (const auto& network : networks_) {
      for (const View& view : options_.augment ? augmented : plain) {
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
    for (const auto& network : networks_) network->programs.clear();
    executor_.clear();
    return predict(shape, pixels);
  }
  return results;
}

std::vector<Detection> Predictor::suppress(const Candidates& candidates) const {
  return yoke::suppress(candidates, static_cast<int>(names().size()), options_.nms);
}

}  // namespace yoke
