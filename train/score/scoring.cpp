#include "train/score/scoring.h"

#include <algorithm>

#include "data/sampler.h"
#include "data/samples.h"
#include "data/warnings.h"
#include "engine/io/console.h"
#include "train/detect/label_files.h"
#include "train/report/reporter.h"
#include "train/score/coco_results.h"
#include "train/score/validation.h"

namespace yoke {
namespace {

/// On a CPU, a few images keep their maps in cache; a GPU needs many to be busy.
constexpr int host_batch_size = 2, gpu_batch_size = 32;

void compare_names(const ScoringOptions& options, const std::vector<std::string>& trained,
                   const std::vector<std::string>& listed, std::vector<std::string>& warnings) {
  require(trained.size() == listed.size(), "{} has {} classes, but {} has {}{}",
          options.predictor.weights[0].string(), trained.size(), options.data.string(), listed.size(),
          trained.size() == 1 ? "; add --single-cls" : "");
  const auto [ours, theirs] = std::ranges::mismatch(trained, listed);
  if (ours == trained.end()) return;
  warnings.push_back(
      fmt::format("class {} is '{}' in the checkpoint but '{}' in {}; classes are compared by number",
                  ours - trained.begin(), *ours, *theirs, options.data.string()));
}

std::vector<Detection> hybrid(std::span<const Truth> truths, std::span<const Detection> detections,
                              float overlap) {
  std::vector<Detection> all;
  for (const Truth& truth : truths) all.push_back({truth.box, 1, truth.class_id});
  std::ranges::copy_if(detections, std::back_inserter(all), [&](const Detection& found) {
    return std::ranges::none_of(truths, [&](const Truth& truth) {
      return truth.class_id == found.class_id && iou(truth.box, found.box) > overlap;
    });
  });
  return all;
}

/// Takes each image's detections, for the scores and for the files that were asked for.
class Tally {
 public:
  Tally(const ScoringOptions& options, const Split& examples, int classes, fs::path folder)
      : options_(options),
        examples_(examples),
        folder_(std::move(folder)),
        scorer_(classes),
        confident_(examples.size()) {
    if (options.saves_json || options.coco_metrics) coco_.emplace(examples, classes);
    if (!options.saves_labels && !options.saves_hybrid) return;
    for (const Example& example : examples) stems_.push_back(example.image.stem());
    stems_ = made_distinct(std::move(stems_));
    create_directories(folder_ / "labels");
  }

  void add(int index, const std::vector<Detection>& detections) {
    const Example& example = examples_[index];
    const std::vector<Truth> truths = truths_of(example);
    scorer_.add_image(detections, truths);
    confident_[index] = confident_part(detections);
    if (coco_) coco_->add(index, detections);
    if (stems_.empty()) return;
    save_labels(folder_ / "labels" / (stems_[index] + ".txt"),
                options_.saves_hybrid ? hybrid(truths, detections, options_.predictor.nms.iou) : detections,
                example.width, example.height, options_.saves_scores);
  }

  Findings findings() { return {scorer_.finish(), std::move(confident_)}; }

  void finish(ScoringSummary& scoring, const ThreadPool& workers) {
    const Findings found = findings();
    scoring.metrics = found.metrics;
    if (options_.coco_metrics) scoring.coco = coco_->score(workers);
    const fs::path& weights = options_.predictor.weights[0];
    if (options_.saves_json) coco_->save(folder_ / (weights.stem().string() + "_predictions.json"));
    if (folder_.empty()) return;
    OutputFolder folder(folder_);
    Reporter(folder, scoring.names, examples_, !options_.skips_plots)
        .finish(fmt::format("{} on the {} split of {}, at {} pixels.", weights.string(), options_.split,
                            options_.data.string(), scoring.image_size),
                "", found);
  }

 private:
  const ScoringOptions& options_;
  const Split& examples_;
  fs::path folder_;
  Scorer scorer_;
  std::vector<std::vector<Detection>> confident_;
  std::optional<CocoResults> coco_;
  std::vector<std::string> stems_;
};

/// At the image size of `scoring`, which gets the times.
void predict_split(const ScoringOptions& options, Predictor& predictor, const Split& examples,
                   const ThreadPool& workers, Tally& tally, ScoringSummary& scoring) {
  const ImageStore images(examples, scoring.image_size, true);
  const int batch_size =
      options.batch_size.value_or(predictor.device().is_host() ? host_batch_size : gpu_batch_size);
  const auto batches = validation_batches(examples, batch_size, scoring.image_size, predictor.size_step());
  const Stopwatch whole;
  ProgressBar bar;
  int done = 0;
  const auto largest =
      std::ranges::max(batches, {}, [](const BatchRequest& one) { return one.shape.bytes(); });
  const auto render = [&](int example, cv::Mat& image) { return render_plain(images, example, image); };
  Loader(workers, largest.shape.bytes())
      .for_each(batches, render, [&](const BatchRequest& request, const Batch& batch) {
        const Stopwatch network;
        const std::vector<Candidates> candidates = predictor.predict(batch.shape, batch.pixels);
        scoring.network_seconds += network.seconds();
        std::vector<std::vector<Detection>> found(request.examples.size());
        workers.run(std::ssize(found), [&](int64_t image, int /*thread*/) {
          found[image] = in_own_pixels(predictor.suppress(candidates[image]), images, request.examples[image],
                                       batch.shape);
          for (Detection& detection : found[image])
            detection.class_id = options.single_class ? 0 : detection.class_id;
        });
        for (size_t image = 0; image < found.size(); ++image)
          tally.add(request.examples[image], found[image]);
        done += static_cast<int>(found.size());
        bar.show("Scoring", done, static_cast<int>(images.examples().size()), "");
        return true;
      });
  scoring.seconds = whole.seconds();
}

}  // namespace

ScoringSummary score_weights(const ScoringOptions& options, Device& device) {
  PredictorOptions settings = options.predictor;
  settings.nms.agnostic = options.single_class;
  Predictor predictor(std::move(settings), device);
  const DatasetFile dataset(options.data, options.single_class);
  std::vector<std::string> warnings;
  if (!options.single_class) compare_names(options, predictor.names(), dataset.names(), warnings);
  const ThreadPool workers(std::max(options.workers, 1));
  const Split examples = scan_split(dataset, options.split, workers, warnings);
  say_warnings(warnings);

  ScoringSummary scoring{options.single_class && predictor.names().size() > 1
                             ? std::vector<std::string>{"item"}
                             : predictor.names(),
                         {}};
  scoring.image_size = predictor.usable_size(options.image_size.value_or(predictor.image_size()));
  say("Scoring at {} pixels on {}.", scoring.image_size, device.name());
  if (!options.location.project.empty()) scoring.folder = options.location.create();
  Tally tally(options, examples, static_cast<int>(scoring.names.size()), scoring.folder);
  predict_split(options, predictor, examples, workers, tally, scoring);
  tally.finish(scoring, workers);
  return scoring;
}

Findings findings_of_weights(const PredictorOptions& weights, const Split& examples, Device& device) {
  Predictor predictor(weights, device);
  const ScoringOptions options;
  ScoringSummary scoring{predictor.names(), {}};
  scoring.image_size = predictor.image_size();
  Tally tally(options, examples, static_cast<int>(scoring.names.size()), {});
  predict_split(options, predictor, examples, ThreadPool(), tally, scoring);
  return tally.findings();
}

}  // namespace yoke
