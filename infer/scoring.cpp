#include "infer/scoring.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "data/augment/samples.h"
#include "data/pixel_range.h"
#include "data/read/label_finder.h"
#include "data/sampler.h"
#include "data/warnings.h"
#include "engine/host_memory.h"
#include "engine/io/console.h"
#include "infer/class_names.h"
#include "infer/label_files.h"
#include "report/reporter.h"
#include "tasks/detect/coco_results.h"
#include "train/validation.h"

namespace yoke {
namespace {

/// On a CPU, a few images keep their maps in cache; a GPU needs many to be busy.
constexpr int host_batch_size = 2, gpu_batch_size = 32;
constexpr int host_workers = 8;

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
  const ClassMatch match(trained, dataset.names());
  require(!match.is_empty(), "{} has {} classes and {} has {}, and no name is in both{}", weights,
          trained.size(), data, dataset.names().size(), trained.size() == 1 ? "; add --single-cls" : "");
  predictor.renumber(match.ids);
  if (!match.renaming.empty()) {
    say("Warning: {} and {}: {}", weights, data, match.renaming);
    return trained;
  }
  if (trained == dataset.names()) return trained;
  const size_t shared = trained.size() - std::ranges::count(match.ids, -1);
  say("Classes are matched by name: {} are in both, {} only in {} and not scored, and {} only in {} and "
      "counted as missed.",
      shared, trained.size() - shared, weights, dataset.names().size() - shared, data);
  return dataset.names();
}

/// Text labels there would replace the split's own, or be read in place of its XML.
void require_apart_from_labels(const fs::path& labels, const Split& examples) {
  std::error_code unreachable;
  const fs::path target = weakly_canonical(labels, unreachable);
  std::set<fs::path> folders;
  for (const Example& example : examples) {
    if (!folders.insert(example.image.parent_path()).second) continue;
    for (const fs::path& place : {fs::path(LabelFinder::usual_folder(example.image.native())),
                                  example.image.parent_path() / "labels"}) {
      require(weakly_canonical(place, unreachable) != target,
              "the results would replace the dataset's labels in {}; choose another folder", labels.string());
    }
  }
}

std::vector<Detection> hybrid(std::span<const GroundTruth> ground_truths,
                              std::span<const Detection> detections, float overlap) {
  std::vector<Detection> all;
  for (const GroundTruth& truth : ground_truths) all.push_back({truth.box, 1, truth.class_id});
  std::ranges::copy_if(detections, std::back_inserter(all), [&](const Detection& found) {
    return std::ranges::none_of(ground_truths, [&](const GroundTruth& truth) {
      return truth.class_id == found.class_id && iou(truth.box, found.box) > overlap;
    });
  });
  return all;
}

/// Takes each image's detections, for the scores and for the files that were asked for.
class Tally {
 public:
  Tally(const ScoringOptions& options, const Split& examples, const LabelScheme& scheme)
      : options_(options),
        examples_(examples),
        classes_(scheme.is_merged ? 1 : scheme.classes),
        scorer_(classes_) {
    found_.confident.resize(examples.size());
    if (options.saves_json || options.coco_metrics) coco_.emplace(examples, scheme);
  }

  /// What it will hold when it has every image.
  size_t memory_needed() const {
    const int most = options_.predictor.nms.max_detections;
    // COCO's metrics also keep a pointer to each detection, its outcome, and its share of a group.
    const size_t each = sizeof(Detection) + (coco_ ? 3 * sizeof(CocoDetection) : 0);
    return DetectionMetric::memory_needed(classes_, examples_.size(), most) + examples_.size() * most * each;
  }

  /// Refuses, before anything is written, if a result would replace a file that is not yoke's.
  const fs::path& open_folder() {
    folder_ = options_.location.open();
    if (options_.saves_labels || options_.saves_hybrid) {
      require_apart_from_labels(folder_->path() / "labels", examples_);
      for (const Example& example : examples_) stems_.push_back(example.image.stem());
      stems_ = made_distinct(std::move(stems_));
    }
    for (const std::string& stem : stems_) folder_->require_free(label_file_name(stem));
    if (options_.saves_json) {
      for (const std::string& name : coco_->file_names(weights().stem())) folder_->require_free(name);
    }
    for (const std::string& name : Reporter::file_names(!options_.skips_plots, false))
      folder_->require_free(name);
    return folder_->path();
  }

  void add(int index, ImageDetections detections) {
    const Example& example = examples_[index];
    const std::vector<GroundTruth> ground_truths = truths_of(example);
    const std::vector<Detection>& scored = detections.scored;
    scorer_.add_image(scored, ground_truths);
    found_.confident[index] = std::move(detections.confident);
    if (coco_) coco_->add(index, scored);
    if (stems_.empty()) return;
    save_labels(*folder_, stems_[index],
                options_.saves_hybrid ? hybrid(ground_truths, scored, options_.predictor.nms.iou) : scored,
                example.width, example.height, options_.saves_scores);
  }

  void leave_out(int index) {
    found_.lost.push_back(index);
    if (coco_) coco_->leave_out(index);
  }

  EvalResult take_findings() {
    std::ranges::sort(found_.lost);
    found_.metrics = scorer_.finish();
    return std::move(found_);
  }

  void finish(ScoringSummary& scoring, const ThreadPool& workers) {
    const EvalResult found = take_findings();
    scoring.metrics = found.metrics;
    if (options_.coco_metrics) scoring.coco = coco_->score(workers);
    if (!folder_) return;
    if (options_.saves_json) coco_->save(*folder_, weights().stem());
    Reporter(*folder_, scoring.names, examples_, !options_.skips_plots)
        .finish(fmt::format("{} on the {} split of {}, at {} pixels.", weights().string(), options_.split,
                            options_.data.string(), scoring.image_size),
                "", found);
  }

 private:
  const fs::path& weights() const { return options_.predictor.weights[0]; }

  const ScoringOptions& options_;
  const Split& examples_;
  int classes_;
  DetectionMetric scorer_;
  EvalResult found_;
  std::optional<CocoResults> coco_;
  std::unique_ptr<OutputFolder> folder_;
  std::vector<std::string> stems_;
};

/// One pass of a predictor over a split.
class Pass {
 public:
  Pass(const ScoringOptions& options, Predictor& predictor, const Split& examples, int image_size)
      : predictor_(predictor),
        images_(examples, image_size, true),
        batches_(validation_batches(
            examples,
            options.batch_size.value_or(predictor.device().is_host() ? host_batch_size : gpu_batch_size),
            image_size, predictor.size_step())) {}

  /// Returns how many of `workers` fit a --memory-limit on the CPU, and refuses if not even one does.
  int fit_workers(int workers, size_t tally_bytes, bool draws) {
    const BatchShape image = largest([](const BatchShape& shape) { return shape.image_bytes(); });
    const size_t room = predictor_.host_room({1, image.height, image.width});
    const auto needed = [&](int count) {
      // A worker holds an image at its scored size twice.
      return tally_bytes + 2 * largest(&BatchShape::bytes).bytes() + images_.decoding_bytes(count) +
             2 * count * image.image_bytes() +
             largest(&BatchShape::images).images * Candidates::memory_needed;
    };
    // The report comes when the network has been freed. Its page and its pictures are drawn at the same time.
    const size_t report = draws ? tally_bytes + 2 * Reporter::memory_needed + images_.decoding_bytes(2) : 0;
    require(std::max(needed(1), report) <= room,
            "the images and the scores need {} beside the program and the network, and {} is left; raise "
            "--memory-limit{}",
            format_bytes(std::max(needed(1), report)), format_bytes(room),
            needed(1) <= room ? ", or add --noplots" : "");
    while (needed(workers) > room) --workers;
    predictor_.set_aside(needed(workers));
    return workers;
  }

  /// `scoring` gets the times.
  void run(const ThreadPool& workers, Tally& tally, ScoringSummary& scoring) {
    const Stopwatch whole;
    ProgressBar bar;
    int done = 0;
    const auto render = [&](int example, cv::Mat& image) {
      return render_unless_lost(images_, example, image);
    };
    Loader(workers, largest(&BatchShape::bytes).bytes())
        .for_each(batches_, render, [&](const BatchRequest& request, const Batch& batch) {
          const Stopwatch network;
          const std::vector<Candidates> candidates = predictor_.predict(batch.shape, batch.pixels);
          scoring.network_seconds += network.seconds();
          const std::vector<int>& indices = request.examples;
          std::vector<ImageDetections> found(indices.size());
          workers.run(std::ssize(found), [&](int64_t i, int /*thread*/) {
            found[i] = {candidates[i], predictor_.nms(), images_, indices[i], batch.shape};
          });
          for (size_t i = 0; i < found.size(); ++i)
            images_.is_lost(indices[i]) ? tally.leave_out(indices[i])
                                        : tally.add(indices[i], std::move(found[i]));
          done += static_cast<int>(found.size());
          bar.show("Scoring", done, static_cast<int>(images_.examples().size()), "");
          return true;
        });
    scoring.seconds = whole.seconds();
  }

 private:
  BatchShape largest(const std::function<size_t(const BatchShape&)>& measure) const {
    return std::ranges::max_element(batches_, {}, [&](const BatchRequest& one) { return measure(one.shape); })
        ->shape;
  }

  Predictor& predictor_;
  ImageStore images_;
  std::vector<BatchRequest> batches_;
};

Split read_split(const ScoringOptions& options, const DatasetFile& dataset, const Predictor& predictor,
                 int workers) {
  std::vector<std::string> warnings;
  Split examples = scan_split(dataset, options.split,
                              ThreadPool(scan_threads(options.predictor.memory_limit, workers)), warnings);
  say_warnings(warnings);
  if (const std::optional<PixelRange> own = examples.front().pixel_range; own && !predictor.pixel_range()) {
    say("These 16-bit images take the values from {}. The weights have no such range, so they get the top "
        "eight "
        "bits; weights that yoke trains on these images get the whole range.",
        fmt::join(*own, " to "));
  }
  use_pixel_range(predictor.pixel_range(), examples);
  return examples;
}

}  // namespace

ScoringSummary score_weights(const ScoringOptions& options, Device& device) {
  PredictorOptions settings = options.predictor;
  settings.nms.agnostic = options.single_class;
  std::optional<Predictor> predictor(std::in_place, std::move(settings), device);
  const DatasetFile dataset(options.data, options.single_class);
  ScoringSummary scoring{match_classes(options, dataset, *predictor), {}};
  const int default_workers = device.is_host() ? host_workers : core_count();
  int workers = std::clamp(options.workers < 0 ? default_workers : options.workers, 1, core_count());
  const Split examples = read_split(options, dataset, *predictor, workers);

  scoring.image_size = predictor->usable_size(options.image_size.value_or(predictor->image_size()));
  Tally tally(options, examples, dataset.scheme());
  Pass pass(options, *predictor, examples, scoring.image_size);
  const bool writes = !options.location.project.empty();
  if (predictor->limits_host())
    workers = pass.fit_workers(workers, tally.memory_needed(), writes && !options.skips_plots);
  if (writes) scoring.folder = tally.open_folder();
  say("Scoring at {} pixels on {}.", scoring.image_size, device.name());
  const ThreadPool threads(workers);
  pass.run(threads, tally, scoring);
  predictor.reset();
  release_freed_memory();
  tally.finish(scoring, threads);
  return scoring;
}

EvalResult findings_of_weights(const PredictorOptions& weights, const Split& examples, Device& device) {
  Predictor predictor(weights, device);
  const ScoringOptions options;
  ScoringSummary scoring{predictor.names(), {}};
  Tally tally(options, examples, {static_cast<int>(scoring.names.size())});
  Pass(options, predictor, examples, predictor.image_size())
      .run(ThreadPool(scan_threads(weights.memory_limit, core_count())), tally, scoring);
  return tally.take_findings();
}

}  // namespace yoke
