// The rows of the table of settings, by their headings in --help. `yoke settings > docs/settings.md` brings
// the reference up to date with them.
#include <climits>

#include "data/tile.h"
#include "graph/head.h"
#include "tasks/protocol.h"
#include "train/config/values.h"
#include "train/distributed/rank_info.h"
#include "train/recipe/recipe.h"

namespace yoke {
namespace setting_values {
namespace {

using C = TrainConfig;
using Rows = std::vector<Setting>;

/// The commands that build a model and batches, that plan a whole step, and that draw samples.
const std::vector every_command{Command::plan, Command::bench, Command::check, Command::dump};
const std::vector step_commands{Command::plan, Command::bench};
const std::vector sample_commands{Command::plan, Command::check};
const std::vector device_commands{Command::plan, Command::bench, Command::dump};

constexpr int most_epochs = 1000000;

Rows model_rows() {
  return {
      {.name = "cfg",
       .value = text(&C::model, "FILE"),
       .help = "The model to build: a model file, or a built-in name such as yolov7-tiny",
       .default_text = "the model that the weights hold",
       .also_for = every_command,
       .on_resume = OnResume::refused},
      {.name = "weights",
       .value = text(&C::weights, "FILE"),
       .help =
           "Start from the weights in this .safetensors, .pt or .weights file. '' starts from random weights",
       .also_for = every_command,
       .on_resume = OnResume::refused},
      {.name = "add_classes",
       .value = on_off(&C::adds_classes),
       .help =
           "Keep the classes of --weights as they are, and add the dataset's in a side branch. --img-size "
           "is then by default that of the weights, and --freeze N starts the branch at layer N"},
      {.name = "dialect",
       .value = family_name(),
       .help = "The model's family, such as yolov7, which decides how its file is read and how it is trained",
       .default_text = "told from the model file",
       .also_for = every_command,
       .on_resume = OnResume::refused},
      {.name = "resume",
       .value = checkpoint_to_resume(),
       .help = "Go on with a stopped run from its last.safetensors. Without a file, go on with the latest "
               "unfinished run under --project",
       .on_resume = OnResume::not_stored},
  };
}

Rows data_rows() {
  return {
      {.name = "data",
       .value = text(&C::data, "FILE"),
       .help = "The dataset's data.yaml",
       .also_for = {Command::plan, Command::check, Command::dump},
       .on_resume = OnResume::changeable},
      {.name = "classes",
       .value = class_list(),
       .help = "Train and score only on the objects of these classes. The model still has every class",
       .default_text = "all",
       .also_for = {Command::check}},
      {.name = "fraction",
       .value = split_fractions(),
       .help = "Use only this share or number of the training images. A second number is for the validation "
               "images, and a third for the test images",
       .default_text = "all",
       .also_for = {Command::check}},
      {.name = "img_size",
       .aliases = {"img", "imgsz"},
       .value = image_sizes(),
       .help =
           "The longer side of training images in pixels, or WIDTHxHEIGHT. A second size is the longer side "
           "for validation",
       .also_for = every_command,
       .key = "image_size",
       .more_fields = {stored_field(&C::image_shape, "image_shape", "the width and height of --img-size"),
                       stored_field(&C::validation_size, "validation_size", "--img-size for validation")}},
      {.name = "tile",
       .value = number(&C::tile, 0, largest_tile),
       .help = "Train and validate on overlapping tiles of this many pixels, at the images' own resolution. "
               "0 shrinks whole images",
       .default_text = "as --weights were trained, or 0",
       .also_for = sample_commands},
      {.name = "multi_scale",
       .value = size_range(),
       .help = "Draw a new image size for each batch: within 50% of --img-size, within another fraction of "
               "it, or between two sizes. Those are in pixels or, if at most 4, in multiples of --img-size",
       .also_for = sample_commands,
       .key = "size_range",
       .more_fields = {stored_field(&C::size_variation, "size_variation", "the fraction of --multi-scale")}},
      {.name = "rect",
       .value = on_off(&C::rectangular),
       .help = "Batch images of like proportions together, with little padding and no mosaic",
       .also_for = sample_commands},
      {.name = "image_weights",
       .value = on_off(&C::image_weights),
       .help = "Draw an image more often if its classes are rare or poorly learned",
       .also_for = sample_commands},
      {.name = "quad",
       .value = on_off(&C::quad),
       .help = "Join every four samples into one image of twice the width and height",
       .also_for = sample_commands},
      {.name = "single_cls",
       .value = on_off(&C::single_class),
       .help = "Treat all objects as one class",
       .also_for = sample_commands},
  };
}

Rows loader_rows() {
  return {
      {.name = "cache_images",
       .aliases = {"cache"},
       .value = cache_place(),
       .help = "Where to keep decoded images, so that each is decoded only once. Alone, it means ram",
       .default_text = "in RAM if they fit comfortably",
       .also_for = sample_commands,
       .on_resume = OnResume::changeable},
      {.name = "workers",
       .value = number(&C::workers, 0, 4096),
       .help = "The most threads that load and augment images",
       .default_text = "all cores with a GPU, else 8",
       .also_for = sample_commands,
       .on_resume = OnResume::changeable},
  };
}

Rows training_rows() {
  return {
      {.name = "epochs",
       .value = number(&C::epochs, 1, most_epochs),
       .help = "How many times to go through the training images. With --resume, the run's new total",
       .on_resume = OnResume::changeable,
       .is_same_on_all_ranks = true},
      {.name = "batch_size",
       .aliases = {"batch"},
       .value = batch_size(),
       .help =
           "The number of images in a batch, over all ranks. -1 picks the largest batch that fits in memory, "
           "and a share picks the largest that fits in that much of it",
       .also_for = every_command},
      {.name = "nbs",
       .value = number(&C::nominal_batch_size, 1, 1 << 20),
       .help = "The nominal batch size: gradients accumulate until they cover about this many images"},
      {.name = "hyp",
       .value = hyperparameter_file(),
       .help =
           "A file of hyperparameters, a built-in name such as hyp.scratch.tiny, or a settings file such as "
           "args.yaml",
       .family_default = [](const Dialect& family) { return std::string(family.default_hyperparameters); },
       .also_for = every_command,
       .on_resume = OnResume::refused},
      {.name = "patience",
       .value = number(&C::patience, 0, most_epochs),
       .help = "Stop after this many epochs without a better score. 0 never stops early"},
      {.name = "freeze",
       .value = layer_numbers(),
       .help = "Do not train the first N layers or, given a list, the layers and modules in it",
       .also_for = device_commands,
       .more_fields = {stored_field(&C::frozen_modules, "freeze_modules", "the modules of --freeze")}},
      {.name = "no_cls_remap",
       .value = off_on(&C::remaps_classes),
       .help = "Do not start each class from the one of the same name in --weights. Classes then carry over "
               "by position, and only if their number is the same",
       .key = "cls_remap"},
      {.name = "close_mosaic",
       .value = number(&C::close_mosaic, 0, most_epochs),
       .help = "Turn mosaic, mixup, CutMix and pasting off for this many of the last epochs",
       .family_default =
           [](const Dialect& family) { return std::to_string(recipe_of(family).close_mosaic); }},
      {.name = "label_smoothing",
       .value = number(&C::label_smoothing, 0.0, 1.0),
       .help = "Move the class targets away from 0 and 1 by half this amount",
       .default_text = "that of --hyp",
       .on_resume = OnResume::refused},
      {.name = keep_priors_setting.key, .value = on_off(&C::keeps_priors), .help = keep_priors_setting.help},
      {.name = "seed",
       .value = random_seed(),
       .help =
           "Decides every random draw: the starting weights, the order of the images and their augmentation",
       .also_for = every_command},
      {.name = "evolve",
       .value = generation_count(),
       .help = "Search for better hyperparameters by training N times, or 300 times if N is left out",
       .default_text = "no search",
       .on_resume = OnResume::not_stored},
  };
}

Rows optimizer_rows() {
  return {
      {.name = "optimizer",
       .value = optimizer_name(),
       .help = "The method that updates the weights",
       .default_text = "that of --hyp; else auto, which is SGD, or for Ultralytics' models AdamW or MuSGD",
       .also_for = step_commands},
      {.name = "adam",
       .value = adam_switch(),
       .help = "The same as --optimizer Adam",
       .also_for = step_commands,
       .shorthand_for = "optimizer"},
      {.name = "cos_lr",
       .value = on_off(&C::cosine_schedule),
       .help = "Lower the learning rate along a cosine",
       .family_default =
           [](const Dialect& family) { return recipe_of(family).cosine_schedule ? "true" : "false"; },
       .excludes = "linear_lr"},
      {.name = "linear_lr",
       .value = off_on(&C::cosine_schedule),
       .help = "Lower the learning rate along a straight line",
       .shorthand_for = "cos_lr",
       .excludes = "cos_lr"},
  };
}

Rows validation_rows() {
  return {
      {.name = "split", .value = split_name(), .help = "The split that the run is validated on"},
      {.name = "score_as",
       .value = scoring_family_name(),
       .help = "The family, such as yolov5, whose thresholds, metric and fitness validation follows",
       .default_text = "the model's own"},
      {.name = "conf_thres",
       .aliases = {"conf"},
       .value = number(&C::confidence, 0.0, 1.0),
       .help = "The lowest score that validation keeps",
       .family_default =
           [](const Dialect& family) { return fmt::to_string(protocol_of(family).scoring.confidence); }},
      {.name = "iou_thres",
       .aliases = {"iou"},
       .value = number(&C::iou, 0.0, 1.0),
       .help = "The overlap above which validation's NMS drops a box",
       .family_default =
           [](const Dialect& family) { return fmt::to_string(protocol_of(family).scoring.iou); }},
      {.name = "max_det",
       .value = number(&C::max_detections, 1, static_cast<int>(Candidates::most)),
       .help = "The most detections in a validation image",
       .family_default =
           [](const Dialect& family) { return fmt::to_string(protocol_of(family).scoring.max_detections); }},
      {.name = "agnostic_nms",
       .value = on_off(&C::agnostic_nms),
       .help = "In validation, boxes of different classes suppress each other"},
      {.name = "nms_free",
       .value = on_off(&C::nms_free),
       .help = "Validate the one-to-one head of YOLO26 or YOLOv10, which needs no NMS. Both heads are "
               "trained either way",
       .excludes = "iou_thres"},
  };
}

Rows result_rows() {
  return {
      {.name = "project",
       .value = text(&C::project, "FOLDER"),
       .help = "Results go to the folder PROJECT/NAME",
       .also_for = sample_commands,
       .on_resume = OnResume::not_stored,
       .excludes = "logdir"},
      {.name = "logdir",
       .value = text(&C::project, "FOLDER"),
       .help = "The same as --project",
       .shorthand_for = "project",
       .excludes = "project"},
      {.name = "name",
       .value = text(&C::name, "NAME"),
       .help = "The name of the run's folder. It gets a number if the name is taken",
       .also_for = {Command::check},
       .on_resume = OnResume::not_stored},
      {.name = "exist_ok",
       .value = on_off(&C::exist_ok),
       .help = "Write into PROJECT/NAME even if that folder exists",
       .also_for = {Command::check},
       .on_resume = OnResume::not_stored},
      {.name = "noval",
       .aliases = {"notest"},
       .value = on_off(&C::validate_last_only),
       .help = "Validate only after the last epoch"},
      {.name = "nosave",
       .value = on_off(&C::save_last_only),
       .help = "Save weights only after the last epoch",
       .on_resume = OnResume::changeable,
       .is_same_on_all_ranks = true},
      // Upstream's default, which scripts pass, is -1.
      {.name = "save_period",
       .value = number(&C::save_period, -1, INT_MAX),
       .help = "Also keep the weights of every Nth epoch. 0 and -1 keep none",
       .on_resume = OnResume::changeable},
      {.name = "noplots",
       .value = on_off(&C::skips_plots),
       .help = "Write no pictures and no report.html",
       .on_resume = OnResume::changeable},
  };
}

Rows device_rows() {
  SettingValue no_cuda_graphs = off_on(&C::cuda_graphs);
  no_cuda_graphs.field.label = "the use of CUDA graphs (--no-cuda-graphs)";
  return {
      {.name = "device",
       .value = text(&C::device, "DEVICE"),
       .help = "Where to compute: cpu, or GPUs by their numbers, such as 0 or 0,1,2,3",
       .default_text = "GPU 0 if it is usable, else the CPU",
       .also_for = device_commands,
       .on_resume = OnResume::changeable},
      {.name = "threads",
       .value = number(&C::threads, 1, 4096),
       .help = "The number of threads that each rank computes with on a CPU",
       .default_text = "the cores, divided among the ranks",
       .also_for = device_commands,
       .on_resume = OnResume::changeable},
      {.name = "precision",
       .value = precision_name(),
       .help = "The floating-point type of the activations",
       .default_text = "the fastest that is safe on the device",
       .also_for = device_commands,
       .on_resume = OnResume::changeable,
       .is_same_on_all_ranks = true},
      {.name = "memory_limit",
       .value = byte_count(),
       .help = "The most memory to use on the device, such as 10.76GiB",
       .default_text = "what is free",
       .also_for = step_commands,
       .on_resume = OnResume::changeable},
      {.name = "autotune",
       .value = on_off(&C::autotune),
       .help = "Time cuDNN's convolution engines to pick the fastest, and keep the choices in ~/.cache/yoke",
       .also_for = {Command::bench},
       .on_resume = OnResume::changeable},
      {.name = "no_cuda_graphs",
       .value = no_cuda_graphs,
       .help = "Launch each GPU kernel by itself, instead of replaying a CUDA graph",
       .also_for = {Command::bench},
       .on_resume = OnResume::changeable,
       .is_same_on_all_ranks = true,
       .key = "cuda_graphs"},
  };
}

Rows rank_rows() {
  return {
      {.name = "nproc_per_node",
       .value = number(&C::processes, 1, max_processes),
       .help = "The number of ranks, which are training processes, on this machine",
       .default_text = "one for each GPU that --device names",
       .also_for = step_commands,
       .on_resume = OnResume::changeable},
      {.name = "sync_bn",
       .value = on_off(&C::sync_batch_norm),
       .help =
           "Compute batch-norm statistics over all ranks, so that their number does not change the result",
       .also_for = step_commands},
      {.name = "hang_timeout",
       .value = number(&C::hang_timeout, 1.0, 1e6),
       .help = "End the job if a rank makes no progress, or does not answer, for this many seconds",
       .also_for = step_commands,
       .on_resume = OnResume::changeable},
  };
}

Rows all_rows() {
  Rows all;
  const auto add_group = [&](const char* heading, Rows rows) {
    for (Setting& row : rows) {
      row.group = heading;
      all.push_back(std::move(row));
    }
  };
  add_group("Model", model_rows());
  add_group("Data", data_rows());
  add_group("Data", loader_rows());
  add_group("Training", training_rows());
  add_group("Optimiser", optimizer_rows());
  add_group("Validation", validation_rows());
  add_group("Results", result_rows());
  add_group("Device", device_rows());
  add_group("Several ranks", rank_rows());
  return all;
}

}  // namespace
}  // namespace setting_values

const std::vector<Setting>& settings_table() {
  static const std::vector<Setting> table = setting_values::all_rows();
  return table;
}

}  // namespace yoke
