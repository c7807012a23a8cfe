#include "infer/scoring.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "data/dataset_channels.h"
#include "data/pixel_range.h"
#include "data/scan.h"
#include "data/warnings.h"
#include "engine/host_memory.h"
#include "engine/io/log.h"
#include "engine/process_group.h"
#include "infer/class_names.h"
#include "infer/evaluator.h"
#include "infer/scoring_files.h"
#include "tasks/detect/review.h"

namespace yoke {
namespace {

/// On a CPU, a few images keep their maps in cache; a GPU needs many to be busy.
constexpr int host_batch_size = 2, gpu_batch_size = 32;
constexpr int host_workers = 8;
/// For `keeps_faint_detections`.
constexpr int64_t least_faint_limit = 1000, detections_per_label = 4;

/// Has the predictor report the dataset's class numbers, and returns the names to show for them.
std::vector<std::string> match_classes(const ScoringOptions& options, const DatasetFile& dataset,
                                       Predictor& predictor) {
  const std::vector<std::string>& trained = predictor.names();
  if (options.single_class) {
    predictor.renumber(std::vector<int>(trained.size(), 0));
    return trained.size() > 1 ? std::vector<std::string>{"item"} : trained;
  }
  const std::string weights = options.predictor.weights[0];
  const std::string data = options.data;
  const ClassMatch match = ClassMatch::of_weights(trained, predictor.own_classes(), dataset.names());
  require(!match.is_empty(), "{} has {} classes and {} has {}, and no name is in both{}", weights,
          trained.size(), data, dataset.names().size(), trained.size() == 1 ? "; add --single-cls" : "");
  std::vector<int> ids = match.ids;
  if (!options.subset.classes.empty()) {
    const std::vector<int> chosen = class_numbers(options.subset.classes, dataset.names());
    std::ranges::replace_if(
        ids, [&](int id) { return !std::ranges::binary_search(chosen, id); }, -1);
  }
  // A classifier that guesses a class which the dataset lacks is wrong, so that guess must not be dropped.
  if (!predictor.task().locates_objects() && options.subset.classes.empty() && match.renaming.empty()) {
    std::vector<std::string> names = dataset.names();
    for (size_t id = 0; id < ids.size(); ++id) {
      if (ids[id] >= 0) continue;
      ids[id] = static_cast<int>(names.size());
      names.push_back(trained[id]);
    }
    predictor.renumber(ids);
    if (names.size() > trained.size())
      say("Warning: {} lacks {} of the classes of {}, whose images count as wrong.", weights,
          names.size() - trained.size(), data);
    return names;
  }
  predictor.renumber(ids);
  if (!match.renaming.empty()) {
    say("Warning: {} and {}: {}", weights, data, match.renaming);
    return {trained.begin(), trained.begin() + std::ssize(dataset.names())};
  }
  if (trained == dataset.names()) return trained;
  const size_t in_both = trained.size() - std::ranges::count(match.ids, -1);
  say("Classes are matched by name: {} are in both, {} only in {} and not scored, and {} only in {} and "
      "counted as missed.",
      in_both, trained.size() - in_both, weights, dataset.names().size() - in_both, data);
  return dataset.names();
}

void refuse_box_options(const ScoringOptions& options) {
  const NmsRequest& nms = options.predictor.nms;
  for (const auto& [is_given, flag] : {std::pair{nms.confidence.has_value(), "--conf-thres"},
                                       {nms.max_detections.has_value(), "--max-det"},
                                       {options.has_yolov5_curve, "--v5-metric"},
                                       {options.coco_metrics, "--coco-metrics"},
                                       {options.saves_json, "--save-json"},
                                       {options.saves_hybrid, "--save-hybrid"}}) {
    require(!is_given, "{} does not apply to the scores of a classifier; leave it out", flag);
  }
}

/// Without tiles, it has only the longer side of the input.
Tiling input_for(const Predictor& predictor, std::optional<int> side) {
  const Tiling tiling = predictor.tiling(side ? std::optional(ImageSize{*side, *side}) : std::nullopt);
  return tiling ? tiling : Tiling{0, predictor.usable_size(side.value_or(predictor.image_size()))};
}

Evaluator evaluator_for(const Predictor& predictor, const ScoringOptions& options, const Split& examples,
                        int classes, Tiling input) {
  Protocol protocol = predictor.protocol();
  if (options.has_yolov5_curve) protocol.scores.precision_tail.reset();
  require(!options.separates_masks || predictor.has_masks(),
          "--no-overlap-mask: these weights predict no masks");
  if (options.separates_masks) protocol.scores.stacks_masks = false;
  NmsSettings nms = predictor.nms();
  protocol.fits_limit_to_labels |= options.keeps_faint_detections && predictor.task().locates_objects();
  int64_t room = most_boxes(examples, 1);
  if (options.keeps_faint_detections) room = std::max(least_faint_limit, detections_per_label * room);
  nms.max_detections = options.predictor.nms.for_scoring(protocol, room).max_detections;
  return {predictor.task(),
          examples,
          {.classes = classes,
           .image_size = input.input,
           .batch_size =
               options.batch_size.value_or(predictor.device().is_host() ? host_batch_size : gpu_batch_size),
           .size_step = predictor.size_step(),
           .protocol = protocol,
           .nms = nms,
           .passes_retina_masks =
               options.coco_metrics || options.saves_json || options.saves_labels || options.saves_hybrid,
           .tile = input.size}};
}

/// Returns how many of `workers` fit a --memory-limit on the CPU, and refuses if not even one does.
/// `result_bytes` is what the scores and the predictions take, and `drawing_bytes` is the report's.
int workers_that_fit(const Evaluator& evaluator, Predictor& predictor, int workers, size_t result_bytes,
                     size_t drawing_bytes) {
  BatchShape image{1, 0, 0};
  int most_images = 0;
  for (const BatchRequest& batch : evaluator.batches()) {
    if (batch.shape.image_bytes() > image.bytes()) image = batch.shape.with_images(1);
    most_images = std::max(most_images, batch.shape.images);
  }
  const ImageStore& images = evaluator.images();
  const size_t fixed =
      result_bytes + 2 * evaluator.largest_batch().bytes() + most_images * predictor.candidate_bytes(image);
  // A worker holds an image at its scored size twice.
  const auto needed = [&](int count) {
    return fixed + images.decoding_bytes(count) + 2 * count * image.bytes();
  };
  // The report comes when the network has been freed. Its page and its pictures are drawn at the same time.
  const size_t report = drawing_bytes > 0 ? result_bytes + 2 * drawing_bytes + images.decoding_bytes(2) : 0;
  const size_t room = predictor.host_room(image);
  require(std::max(needed(1), report) <= room,
          "the images and the scores need {} beside the program and the network, and {} is left; raise "
          "--memory-limit{}",
          format_bytes(std::max(needed(1), report)), format_bytes(room),
          needed(1) <= room ? ", or add --noplots" : "");
  while (needed(workers) > room) --workers;
  predictor.set_aside(needed(workers));
  return workers;
}

/// One pass of the predictor, with a progress bar. Adds the time in the network to `network_seconds`.
EvalResult run_evaluator(const Evaluator& evaluator, Predictor& predictor, const ThreadPool& workers,
                         const Evaluator::OnImage& on_image, double& network_seconds,
                         const std::stop_token& stop = {}) {
  ProgressBar bar;
  int done = 0;
  const auto network = [&](const BatchRequest& request, const Batch& batch, const Evaluator::UseOutput& use) {
    if (stop.stop_requested()) throw Stopped(fmt::format("interrupted after {} images", done));
    const Stopwatch clock;
    std::vector<Candidates> candidates = predictor.run(batch.shape, batch.pixels);
    network_seconds += clock.seconds();
    use({0, batch.shape.images, [&](int image) { return std::move(candidates[image]); }});
    done += static_cast<int>(request.examples.size());
    bar.show("Scoring", done, static_cast<int>(evaluator.images().examples().size()), "");
  };
  Loader loader(workers, evaluator.largest_batch().bytes());
  return evaluator.run(loader, network, on_image);
}

Split read_scored_split(const ScoringOptions& options, const DatasetFile& dataset, const Predictor& predictor,
                        int workers) {
  std::vector<std::string> warnings;
  require_channels_of(dataset, predictor.channel_ranges(), options.predictor.weights[0]);
  const ThreadPool threads(scan_threads(options.predictor.memory_limit, workers));
  Split examples =
      SplitReader(predictor.task(), dataset, options.subset, threads, warnings).named(options.split);
  say_warnings(warnings);
  use_channel_ranges(predictor.channel_ranges(), examples);
  warn_of_other_values(examples);
  if (const std::optional<PixelRange> own = examples.front().pixel_range; own && !predictor.pixel_range()) {
    say("These 16-bit images take the values from {}. The weights have no such range, so they get the top "
        "eight bits; weights that yoke trains on these images get the whole range.",
        fmt::join(*own, " to "));
  }
  use_pixel_range(predictor.pixel_range(), examples);
  return examples;
}

}  // namespace

ScoringSummary score_weights(const ScoringOptions& options, Device& device, const ScoringReport& report) {
  PredictorOptions settings = options.predictor;
  settings.nms.agnostic |= options.single_class;
  settings.is_scoring = true;
  std::optional<Predictor> predictor(std::in_place, settings, device);
  if (!predictor->task().locates_objects()) refuse_box_options(options);
  if (options.has_detection_thresholds && predictor->task().locates_objects()) {
    settings.nms.confidence = predictor->protocol().detection.confidence;
    if (!settings.model.nms_free) settings.nms.iou = predictor->protocol().detection.iou;
    predictor->set_nms(settings.nms);
  }
  if (options.augments_if_possible) predictor->augment_if_possible();
  const Task& task = predictor->task();
  const DatasetFile dataset(options.data, options.single_class);
  ScoringSummary summary{match_classes(options, dataset, *predictor), {}};
  summary.task = name_of(task);
  const int default_workers = device.is_host() ? host_workers : core_count();
  int workers = std::clamp(options.workers < 0 ? default_workers : options.workers, 1, core_count());
  const Split examples = read_scored_split(options, dataset, *predictor, workers);

  const Tiling input = input_for(*predictor, options.image_size);
  summary.image_size = input.input;
  const int classes = options.single_class ? 1 : static_cast<int>(summary.names.size());
  const Evaluator evaluator = evaluator_for(*predictor, options, examples, classes, input);
  ScoredPredictions predictions(options, evaluator.nms(), task, examples, dataset);
  if (report.start) report.start({*predictor, examples, summary.names, evaluator.nms()});
  const bool writes = !options.location.project.empty();
  if (predictor->limits_host()) {
    const size_t confident_bytes =
        examples.size() * evaluator.nms().max_detections * Instances::detection_bytes;
    const size_t result_bytes = evaluator.metric_bytes() + confident_bytes + predictions.memory_needed() +
                                count_boxes(examples) * report.bytes_per_label;
    workers =
        workers_that_fit(evaluator, *predictor, workers, result_bytes, writes ? report.drawing_bytes : 0);
  }
  const std::unique_ptr<OutputFolder> folder = writes ? options.location.open() : nullptr;
  if (folder) {
    predictions.save_into(*folder, summary.names);
    for (const std::string& name : report.file_names) folder->require_free(name);
    summary.folder = folder->path();
  }

  say("Scoring {} on {}.", input ? "in " + input.describe() : fmt::format("at {} pixels", input.input),
      device.name());
  const ThreadPool threads(workers);
  const Stopwatch clock;
  const EvalResult result = run_evaluator(
      evaluator, *predictor, threads,
      [&](int example, const Instances* objects) {
        predictions.add(example, objects);
        if (objects != nullptr && report.on_image) report.on_image(example, *objects);
      },
      summary.network_seconds, options.stop);
  summary.seconds = clock.seconds();
  summary.metrics = result.metrics;
  if (options.counts_confusion) summary.confusion = Review(task, examples, result).confusion;
  predictor.reset();
  release_freed_memory();
  summary.coco = predictions.finish(threads);
  if (folder && report.write) report.write(*folder, task, summary, examples, result);
  if (report.finish) report.finish(folder.get(), task, summary, examples);
  return summary;
}

EvalResult evaluate_weights(PredictorOptions weights, const Split& examples, int classes,
                            std::span<const int> ids, Device& device) {
  weights.is_scoring = true;
  Predictor predictor(weights, device);
  if (!ids.empty()) predictor.renumber(ids);
  const ThreadPool workers(scan_threads(weights.memory_limit, core_count()));
  double network_seconds = 0;
  return run_evaluator(
      evaluator_for(predictor, {.predictor = weights, .data = {}, .image_size = {}, .batch_size = {}},
                    examples, classes, input_for(predictor, {})),
      predictor, workers, {}, network_seconds);
}

}  // namespace yoke
