#include "api/keywords/known_keys.h"

#include <algorithm>

#include "api/keywords/translator.h"
#include "data/read/text_lines.h"
#include "engine/io/log.h"
#include "train/config/upstream_paths.h"
#include "train/recipe/recipe.h"

namespace yoke {
namespace key_conversions {
namespace {

/// A flag's name as a template argument.
template <size_t size>
struct Flag {
  char name[size];
  // NOLINTNEXTLINE(google-explicit-constructor): a literal converts to it.
  constexpr Flag(const char (&text)[size]) { std::ranges::copy(text, name); }
};

template <Flag flag>
void renamed(const Keyword& keyword, Translator& to) {
  to.pass(keyword, flag.name);
}

/// False turns the switch on.
template <Flag flag>
void inverted(const Keyword& keyword, Translator& to) {
  to.add_if(keyword, false, flag.name);
}

/// For a key whose every value asks for what yoke does anyway, and for those that translation.cpp reads.
void accepted(const Keyword& /*keyword*/, Translator& /*to*/) {}

void unused(const Keyword& keyword, Translator& to) {
  to.pass_over(keyword);
}

bool is_at_default(const Keyword& keyword) {
  return keyword.value.is_none() || find_known_key(keyword.name)->is_default(keyword.value);
}

bool has_ultralytics_recipe(const Translator& to) {
  return to.model() == nullptr || to.model()->dialect == &ultralytics_dialect;
}

void batch(const Keyword& keyword, Translator& to) {
  // Only a new run chooses its batch by memory.
  const bool is_new_run = to.mode() == in_train && !to.keywords().is_true("resume");
  if (!is_new_run && keyword.value.number().value_or(1) < 1) return;
  to.pass(keyword, "batch_size");
}

void image_size(const Keyword& keyword, Translator& to) {
  const std::vector<std::string> sides = keyword.value.items();
  if (sides.size() != 2 || (to.mode() & (in_predict | in_export)) != 0) return to.pass(keyword, "img_size");
  const std::optional<double> height = parse_number(sides[0]);
  const std::optional<double> width = parse_number(sides[1]);
  if (!height || !width) refuse("expected a side, or a height and a width");
  to.add("img_size", {fmt::format("{}", std::max(*height, *width))});
  if (height != width && to.mode() == in_train) {
    say("As in Ultralytics, training takes the longer side of imgsz. For samples that are not square, give "
        "imgsz={}x{}.",
        *width, *height);
  }
}

void device(const Keyword& keyword, Translator& to) {
  // -1 asks for any idle GPU.
  if (keyword.value.is_none() || keyword.value.items() == std::vector<std::string>{"-1"}) return;
  require(!keyword.is_bare, "it needs a value, as in device=0");
  std::string devices;
  for (const std::string& item : keyword.value.items())
    devices += (devices.empty() ? "" : ",") + lower_case(item);
  to.add("device", {devices});
}

void cache(const Keyword& keyword, Translator& to) {
  // Every complete file says False, which is no reason to give up a cache that yoke uses only if it fits.
  if (keyword.value.number() == 0) return keyword.is_typed() ? to.add("cache_images", {"none"}) : void();
  to.pass(keyword, "cache_images");
}

void patience(const Keyword& keyword, Translator& to) {
  const Keyword* validates = to.keywords().find("val");
  const bool has_no_scores = (validates != nullptr && validates->value.number() == 0) ||
                             to.keywords().is_true("noval") || to.keywords().is_true("notest") ||
                             to.keywords().is_true("evolve");
  has_no_scores ? to.pass_over(keyword) : to.pass(keyword, "patience");
}

void optimizer(const Keyword& keyword, Translator& to) {
  if (!is_at_default(keyword)) to.pass(keyword, "optimizer");
}

/// With `optimizer=auto`, Ultralytics replaces these three values. Its defaults are for SGD, and would ruin a
/// run with AdamW. Any other value is the user's own choice, and is used.
void optimizer_value(const Keyword& keyword, Translator& to) {
  const std::string chosen = lower_case(to.keywords().text("optimizer"));
  const bool is_automatic = (chosen.empty() || chosen == "auto") && !to.keywords().is_true("adam");
  if (!is_automatic || !has_ultralytics_recipe(to) || !is_at_default(keyword))
    return to.pass_by_name(keyword);
  if (keyword.is_typed())
    say("{} is Ultralytics' default, which optimizer=auto replaces. To use it, name an optimiser.",
        keyword.describe());
}

/// A file's defaults for the gains and for closing the mosaic are not meant for a model with anchors.
void recipe_value(const Keyword& keyword, Translator& to) {
  const bool is_from_ultralytics = !keyword.is_typed() && to.keywords().find("dfl") != nullptr;
  if (has_ultralytics_recipe(to) || !is_from_ultralytics || !is_at_default(keyword)) to.pass_by_name(keyword);
}

/// Ultralytics' loss never used these keys, though its files had them.
void anchor_loss_key(const Keyword& keyword, Translator& to) {
  if (has_ultralytics_recipe(to)) return to.pass_over(keyword);
  to.pass_by_name(keyword);
}

void cosine_schedule(const Keyword& keyword, Translator& to) {
  to.add_if(keyword, true, "cos_lr");
  if (to.model() != nullptr && recipe_of(*to.model()->dialect).cosine_schedule)
    to.add_if(keyword, false, "linear_lr");
}

void freeze(const Keyword& keyword, Translator& to) {
  const KeywordValue& value = keyword.value;
  if (value.number() == 0) return;
  // A list names layers, but one number alone counts them.
  if (value.list && value.list->size() == 1) return to.add("freeze", {value.list->at(0), value.list->at(0)});
  to.pass(keyword, "freeze");
}

void multi_scale(const Keyword& keyword, Translator& to) {
  if (keyword.value.number() != 0) to.pass(keyword, "multi_scale");
}

void unless_default(const Keyword& keyword, Translator& to) {
  if (!is_at_default(keyword)) to.pass_by_name(keyword);
}

void time_in_hours(const Keyword& keyword, Translator& to) {
  if (keyword.value.number() == 0) return;
  if (!to.has_flag("time") || !keyword.value.number()) return to.pass_by_name(keyword);
  to.add("time", {keyword.value.text + "h"});
}

void teacher(const Keyword& keyword, Translator& to) {
  to.has_flag("teacher") ? to.pass(keyword, "teacher") : to.pass_by_name(keyword);
}

void mixed_precision(const Keyword& keyword, Translator& to) {
  if (is_at_default(keyword)) return;
  to.add("precision", {keyword.value.number() == 0 ? "fp32" : lower_case(keyword.value.text)});
}

void quantize(const Keyword& keyword, Translator& to) {
  const std::string form = lower_case(keyword.value.text);
  const auto is = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, form) > 0;
  };
  if (keyword.value.is_none()) return;
  if (is({"16", "fp16", "w16a16"})) return to.mode() == in_train ? to.pass_over(keyword) : to.add("half");
  if (is({"32", "fp32", "w32a32"})) {
    if ((to.mode() & (in_val | in_predict)) != 0) to.add("precision", {"fp32"});
    return;
  }
  require(is({"8", "int8", "w8a8"}) && to.has_flag("int8"), "yoke takes only 16 or 32 here");
  to.add("int8");
}

void rectangular(const Keyword& keyword, Translator& to) {
  if (to.mode() == in_train) return to.pass(keyword, "rect");
  // In a file, False is the default for training.
  if (keyword.is_typed() && to.mode() == in_predict) to.add_if(keyword, false, "no_rect");
}

/// Prediction and export take the names of the classes from the weights.
void data(const Keyword& keyword, Translator& to) {
  if (to.mode() == in_predict || !to.has_flag("data")) return to.pass_over(keyword);
  require(!keyword.is_bare, "it needs a value, as in data=data.yaml");
  if (!keyword.value.is_none()) to.add("data", {data_file_meant_by(keyword.value.text)});
}

void split(const Keyword& keyword, Translator& to) {
  to.pass(keyword, to.mode() == in_val ? "task" : "split");
}

void source(const Keyword& keyword, Translator& to) {
  require(!keyword.is_bare, "it needs a value, as in source=photos/");
  std::error_code absent;
  // A file's name may have commas and brackets.
  const bool is_list = keyword.value.list && !fs::exists(keyword.value.text, absent);
  if (!keyword.value.is_none())
    to.add("source", is_list ? *keyword.value.list : std::vector{keyword.value.text});
}

/// `nms=False` asks for the one-to-one head, if the model has one. The older `end2end` overrules it.
bool is_nms_free(const Translator& to) {
  if (to.model() == nullptr || !to.model()->has_one_to_one) return false;
  const Keywords& keywords = to.keywords();
  const std::string format = lower_case(keywords.text("format"));
  if (to.mode() == in_export && (format == "pt" || format == "safetensors")) return false;
  if (!keywords.text("end2end").empty()) return keywords.is_true("end2end");
  return !keywords.text("nms").empty() && !keywords.is_true("nms");
}

void head_choice(const Keyword& keyword, Translator& to) {
  require(keyword.value.is_none() || keyword.value.number(), "expected True, False or None");
  if (is_nms_free(to)) return to.add("nms_free");
  if (keyword.name == "nms" && to.mode() == in_export) return to.pass(keyword, "nms");
  if (keyword.name == "end2end") to.pass_over(keyword);
}

/// An exported file has thresholds only if it has NMS, and a one-to-one head has no overlap to limit.
template <Flag flag>
void nms_setting(const Keyword& keyword, Translator& to) {
  const bool is_export = to.mode() == in_export;
  const bool applies = is_nms_free(to) ? keyword.name != "iou" && !(is_export && keyword.name == "conf")
                                       : !is_export || to.keywords().is_true("nms");
  if (!applies) return to.pass_over(keyword);
  to.pass(keyword, flag.name);
}

/// Every complete file names Ultralytics' default tracker, for which ByteTrack stands in.
void tracker(const Keyword& keyword, Translator& to) {
  if (!to.has_flag("tracker")) return to.pass_over(keyword);
  if (keyword.is_typed() || !is_at_default(keyword)) to.pass(keyword, "tracker");
}

void export_format(const Keyword& keyword, Translator& to) {
  // Every complete file names TorchScript.
  if (keyword.is_typed() || !is_at_default(keyword))
    to.pass({keyword.name, {lower_case(keyword.value.text)}}, "include");
}

constexpr unsigned in_inference = in_val | in_predict;
constexpr unsigned in_all = in_train | in_inference | in_export;
constexpr std::string_view box_tasks = "detect|segment|pose|obb";

constexpr KnownKey lacking(std::string_view name, std::string_view defaults, unsigned modes,
                           std::string_view why) {
  return {.name = name, .defaults = defaults, .modes = modes, .why_lacking = why};
}

constexpr KnownKey keys[] = {
    // translation.cpp reads these together.
    {"task", "detect", in_all, accepted},
    {"mode", "train", in_all, accepted},
    {"model", "None", in_all, accepted},
    {"pretrained", "True", in_all, accepted},
    {"resume", "False", in_train, accepted},
    {"project", "None", in_train | in_inference, accepted},
    {"name", "None", in_train | in_inference, accepted},
    {"exist_ok", "False", in_train | in_inference, accepted},
    {"save_dir", "None", in_train | in_inference, accepted},
    {"cfg", "None", in_all, accepted},

    // Training
    {"data", "None", in_all, data},
    {"epochs", "100", in_train},
    {"time", "None", in_train, time_in_hours, {}, "yoke has no time budget"},
    {"patience", "100|50", in_train, patience},
    {"batch", "16", in_train | in_val | in_export, batch},
    {"imgsz", "640", in_all, image_size},
    {"save", "True", in_train | in_predict, inverted<"nosave">},
    {"save_period", "-1", in_train},
    {"cache", "False", in_train, cache},
    {"device", "None", in_train | in_inference, device},
    {"workers", "8", in_train | in_inference},
    {"cls_remap", "True", in_train, unless_default},
    {"optimizer", "auto", in_train, optimizer},
    {"verbose", "True", in_all, accepted},
    {"seed", "0", in_train},
    {"deterministic", "True", in_all, accepted},
    {"single_cls", "False", in_train | in_val},
    {"rect", "False", in_train | in_inference, rectangular},
    {"cos_lr", "False", in_train, cosine_schedule},
    {"close_mosaic", "10", in_train, recipe_value, box_tasks},
    {"amp", "True", in_train, mixed_precision},
    {"fraction", "1.0", in_train | in_val, unless_default},
    lacking("profile", "False", in_train, "yoke does not time exported models while it trains"),
    {"freeze", "None", in_train, freeze},
    {"multi_scale", "0.0", in_train, multi_scale},
    lacking("compile", "False", in_train | in_inference, "yoke does not use PyTorch's compiler"),
    lacking("channels_last", "None|True|False", in_train | in_inference,
            "yoke's tensors are always channels last"),
    {"overlap_mask", "True", in_train | in_val, unless_default, "segment"},
    {"mask_ratio", "4", in_train, unless_default, "segment"},
    {"dropout", "0.0", in_train, nullptr, "classify"},
    {"val", "True", in_train, inverted<"noval">},

    // Validation and prediction
    {"split", "val", in_train | in_val, split},
    {"save_json", "False", in_val},
    {"conf", "None", in_all, nms_setting<"conf_thres">, box_tasks},
    {"iou", "0.7", in_all, nms_setting<"iou_thres">, box_tasks},
    {"max_det", "300", in_all, nms_setting<"max_det">, box_tasks},
    {"agnostic_nms", "False", in_all, nms_setting<"agnostic_nms">, box_tasks},
    {"quantize", "None", in_all, quantize},
    lacking("dnn", "False", in_inference, "yoke does not run ONNX files"),
    {"plots", "True", in_train | in_val, inverted<"noplots">},
    {"nms", "None|False", in_all, head_choice},
    {"source", "None", in_predict, source},
    {"vid_stride", "1", in_predict},
    {"stream_buffer", "False", in_predict, accepted},
    lacking("visualize", "False", in_inference, "yoke does not draw feature maps"),
    {"augment", "False", in_inference},
    {"classes", "None", in_train | in_inference, nullptr, box_tasks},
    {"retina_masks", "False", in_predict, nullptr, "segment"},
    lacking("embed", "None", in_predict, "`yoke dump` writes a layer's output"),
    lacking("show", "False", in_predict, "yoke saves its pictures and opens no windows"),
    {"save_frames", "False", in_predict},
    {"save_txt", "False", in_inference},
    {"save_conf", "False", in_inference},
    {"save_crop", "False", in_predict, nullptr, box_tasks},
    {"show_labels", "True", in_predict, inverted<"hide_labels">},
    {"show_conf", "True", in_predict, inverted<"hide_conf">},
    {"show_boxes", "True", in_predict, inverted<"hide_boxes">},
    {"line_width", "None", in_predict, renamed<"line_thickness">},
    {"tracker", "tracktrack.yaml|botsort.yaml", in_predict, tracker},

    // Export
    {"format", "torchscript", in_export, export_format},
    lacking("optimize", "False", in_export, "it is for a format that yoke does not write"),
    {"dynamic", "False", in_export},
    {"simplify", "True", in_export, accepted},
    {"opset", "None", in_export},
    lacking("workspace", "None|4", in_export, "it is for a format that yoke does not write"),

    // Hyperparameters
    {"lr0", "0.01", in_train, optimizer_value},
    {"lrf", "0.01", in_train},
    {"momentum", "0.937", in_train, optimizer_value},
    {"weight_decay", "0.0005", in_train},
    {"warmup_epochs", "3.0", in_train},
    {"warmup_momentum", "0.8", in_train},
    {"warmup_bias_lr", "0.1", in_train, optimizer_value},
    {"distill_model", "None", in_train, teacher, {}, "yoke has no distillation"},
    {"dis", "6.0", in_train},
    {"box", "7.5", in_train, recipe_value},
    {"cls", "0.5", in_train, recipe_value},
    {"cls_pw", "0.0", in_train, recipe_value},
    {"dfl", "1.5", in_train, recipe_value},
    {"pose", "12.0", in_train, nullptr, "pose"},
    {"kobj", "1.0", in_train, nullptr, "pose"},
    {"rle", "1.0", in_train, nullptr, "pose"},
    {"angle", "1.0", in_train, nullptr, "obb"},
    {"dlog", "1.0", in_train, nullptr, "depth"},
    {"dgrad", "0.5", in_train, nullptr, "depth"},
    {"dlam", "1.0", in_train, nullptr, "depth"},
    {"nbs", "64", in_train},
    {"hsv_h", "0.015", in_train},
    {"hsv_s", "0.7", in_train},
    {"hsv_v", "0.4", in_train},
    {"degrees", "0.0", in_train},
    {"translate", "0.1", in_train},
    {"scale", "0.5", in_train},
    {"shear", "0.0", in_train},
    {"perspective", "0.0", in_train},
    {"flipud", "0.0", in_train},
    {"fliplr", "0.5", in_train},
    {"bgr", "0.0", in_train},
    {"mosaic", "1.0", in_train},
    {"mixup", "0.0", in_train},
    {"cutmix", "0.0", in_train},
    {"copy_paste", "0.0", in_train},
    {"copy_paste_mode", "flip", in_train},
    {"auto_augment", "randaugment", in_train, nullptr, "classify"},
    {"erasing", "0.4", in_train, nullptr, "classify"},
    lacking("augmentations", "None", in_train, "yoke does not run Albumentations"),

    // Keys of earlier releases
    {"half", "False", in_inference | in_export},
    lacking("int8", "False", in_export, "yoke does not quantise models"),
    {"end2end", "None|False", in_all, head_choice},
    lacking("keras", "False", in_export, "it is for a format that yoke does not write"),
    {"label_smoothing", "0.0", in_train, anchor_loss_key},
    {"fl_gamma", "0.0", in_train, anchor_loss_key},
    {"iou_t", "0.2", in_train, accepted},
    {"image_weights", "False", in_train},
    {"save_hybrid", "False", in_val},
    {"boxes", "True", in_predict, inverted<"hide_boxes">},
    {"hide_labels", "False", in_predict},
    {"hide_conf", "False", in_predict},
    {"line_thickness", "3", in_predict},
    {"crop_fraction", "1.0", in_train, unused},
    {"min_memory", "False", in_train, unused},
    {"v5loader", "False", in_train, unused},
    {"hydra", "None", 0},
    // From the fork that published YOLOv10.
    {"val_period", "1", in_train},
};

}  // namespace
}  // namespace key_conversions

namespace {

bool has_alternative(std::string_view alternatives, const auto& matches) {
  for (size_t start = 0; start <= alternatives.size();) {
    const size_t end = std::min(alternatives.find('|', start), alternatives.size());
    if (matches(alternatives.substr(start, end - start))) return true;
    start = end + 1;
  }
  return false;
}

}  // namespace

bool KnownKey::is_default(const KeywordValue& value) const {
  return has_alternative(defaults,
                         [&](std::string_view one) { return value.means(KeywordValue::parse(one)); });
}

bool KnownKey::is_for_task(std::string_view task) const {
  // A plugin's task is scored and drawn like detection.
  const std::string_view known = is_task_word(task) ? task : "detect";
  return tasks.empty() || has_alternative(tasks, [&](std::string_view one) { return one == known; });
}

std::span<const KnownKey> known_keys() {
  return key_conversions::keys;
}

const KnownKey* find_known_key(std::string_view name) {
  const std::span<const KnownKey> keys = known_keys();
  const auto found = std::ranges::find(keys, name, &KnownKey::name);
  return found == keys.end() ? nullptr : &*found;
}

}  // namespace yoke
