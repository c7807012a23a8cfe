#include "api/flags/detect_flags.h"

#include "api/flags/inference_flags.h"
#include "api/flags/usage.h"

namespace yoke {
namespace {

void add_detect_results(CLI::App& command, ResultFiles::Options& options) {
  add_location_flags(command, options.location);
  command.add_option_function<std::string>(
      "--output",
      [&options](const std::string& folder) {
        options.location = {folder, "", true};
      },
      "Write into this folder itself");
  command.add_flag("--nosave", options.skips_pictures, "Write no annotated images or videos");
  command.add_flag("--save-txt", options.saves_labels, "Write YOLO label files to labels/");
  command.add_flag("--save-conf", options.saves_scores, "End each line of those with its score");
  command
      .add_option_function<int>(
          "--save-format", [&options](int format) { options.saves_corners = format == 1; },
          "0 for each box's centre and size in those, or 1 for its corners")
      ->check(CLI::Range(0, 1));
  command.add_flag("--save-crop", options.saves_crops, "Write each detection's pixels to crops/CLASS/");
  command.add_flag("--save-csv", options.saves_table,
                   "Write each detection's class and score to predictions.csv");
  command.add_flag("--save-frames", options.saves_frames,
                   "Also write each annotated frame of a video as an image");
  command.add_option("--line-thickness", options.style.thickness, "In pixels. Default: by the image's size")
      ->check(CLI::Range(1, 100));
  command.add_flag_callback(
      "--hide-labels", [&options] { options.style.names = false; }, "Draw only the boxes");
  command.add_flag_callback(
      "--hide-conf", [&options] { options.style.scores = false; }, "Draw the names without scores");
  command.add_flag("--hide-boxes", options.hides_boxes, "Draw only masks and keypoints");
}

}  // namespace

void DetectFlags::add_to(CLI::App& command) {
  begin_group(command, "Input");
  add_list(command, "--source", options.sources,
           "Images, videos, folders, globs, a .txt list, an address or a camera")
      ->required();
  add_shape_flag(command, options.image_size,
                 "What images are fitted into. Default: the size of validation in training");
  command.add_flag("--no-rect", options.fills_size,
                   "Pad each image to all of that size, and not only to the stride");
  command.add_option("--vid-stride", options.video_stride, "Use every Nth frame of a video")
      ->check(CLI::Range(1, 1000000));
  command.add_option("--data", options.data, "A data.yaml whose class names replace those of the weights");
  add_predictor_flags(command, options.predictor, device);
  add_workers_flag(command, options.workers);
  begin_group(command, "Predictions");
  add_list(command, "--classes", options.classes, "Keep only the classes with these numbers or names");
  command.add_flag("--agnostic-nms", options.predictor.nms.agnostic,
                   "Boxes of different classes suppress each other");
  command.add_flag("--retina-masks", options.predictor.nms.retina_masks,
                   "Compute masks at the image's own resolution");
  add_detect_results(command, files);
  refuse_flag(command, "--view-img", "yoke opens no windows, and saves what it would show");
  refuse_flag(command, "--visualize", "yoke does not draw feature maps");
  refuse_flag(command, "--update", "yoke export writes weights without the optimiser's state");
}

void DetectFlags::add_with_tracking_to(CLI::App& command) {
  files.location.project = "runs/track";
  add_to(command);
  command.get_option("--conf-thres")->description("The lowest score kept. Default: --track-low-thresh");
  command.get_option("--nosave")->description("Write no annotated images or videos, and no tracks/");
  tracking.emplace().add_to(command);
  command.add_flag("--save-mot", files.saves_tracks, "Write tracks/ in MOT format even with --nosave");
}

void DetectFlags::complete() {
  if (tracking) {
    const TrackerSettings& settings = options.tracking.emplace(tracking->options()).settings;
    // The doubtful detections are what keeps a track through an occlusion.
    if (!options.predictor.nms.confidence) options.predictor.nms.confidence = settings.low_score;
    files.saves_tracks |= !files.skips_pictures;
  }
  require(!files.saves_corners || files.saves_labels, "--save-format is for label files; add --save-txt");
  require(!files.saves_frames || !files.skips_pictures, "--save-frames: --nosave writes no pictures");
}

}  // namespace yoke
