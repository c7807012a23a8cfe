#include "tools/yoke/flags.h"

#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <fmt/ranges.h>

#include <cmath>
#include <cstdio>
#include <cstring>
#include <regex>

#include "engine/backends.h"
#include "engine/io/console.h"
#include "engine/plugins.h"
#include "engine/threads.h"
#include "graph/shipped.h"
#include "tools/yoke/usage.h"

namespace yoke {
namespace {

size_t parse_bytes(const std::string& text) {
  static const std::regex form(R"((\d{1,15}(?:\.\d+)?) ?(?:([KMGT])(iB|B)?|B)?)", std::regex::icase);
  std::smatch parts;
  require(text.size() < 40 && std::regex_match(text, parts, form),
          "--memory-limit: expected a size such as 10.76GiB or 800MB, not '{}'", text);
  const size_t power =
      parts[2].matched ? std::string_view("KMGT").find(static_cast<char>(std::toupper(parts.str(2)[0]))) + 1
                       : 0;
  const double unit = std::pow(parts.length(3) == 1 ? 1000 : 1024, power);
  return static_cast<size_t>(std::min(std::stod(parts[1]) * unit, 0x1p62));
}

void set_image_sizes(const std::vector<std::string>& sizes, JobOptions& job) {
  const auto side = [&](const std::string& text) {
    int value = 0;
    require(CLI::detail::lexical_cast(text, value) && value >= 1 && value <= max_image_size,
            "--img-size: expected sides from 1 to {}, as in 640 or 1280x736, not '{}'", max_image_size,
            fmt::join(sizes, " "));
    return value;
  };
  const auto sides = [&](const std::string& text) {
    const size_t cross = text.find_first_of("xX");
    return std::pair(side(text.substr(0, cross)), side(text.substr(cross + 1)));
  };
  const auto [width, height] = sides(sizes.front());
  job.image_size = std::max(width, height);
  job.image_shape = width == height ? std::pair(0, 0) : std::pair(width, height);
  job.validation_size = std::max(sides(sizes.back()).first, sides(sizes.back()).second);
}

void add_data_flags(CLI::App& command, JobOptions& job) {
  command.add_flag("--single-cls", job.single_class, "Treat every object as one class");
  command.add_flag("--quad", job.quad, "Make one image of twice the sides from every four samples");
  command
      .add_option_function<std::string>(
          "--cache-images,--cache",
          [&job](const std::string& place) {
            require(place.empty() || place == "ram" || place == "disk" || place == "none",
                    "--cache-images: expected nothing, ram, disk or none, not '{}'", place);
            job.image_caching = place == "disk"   ? ImageCaching::disk
                                : place == "none" ? ImageCaching::none
                                                  : ImageCaching::ram;
          },
          "Where to keep decoded images. Default: in RAM if they fit comfortably")
      ->expected(0, 1)
      ->type_name("[ram|disk|none]");
}

}  // namespace

void DeviceFlags::add_to(CLI::App& command) {
  begin_group(command, "Device");
  command.add_option("--device", device,
                     "cpu, or GPUs such as 0 or 0,1,2,3. Default: GPU 0 if it is usable, else the CPU");
  command
      .add_option("--threads", threads, "CPU compute threads of each rank. Default: its share of the cores")
      ->check(CLI::Range(1, 4096));
}

void add_dialect_flag(CLI::App& command, const Dialect*& dialect) {
  command.add_option_function<std::string>(
      "--dialect", [&dialect](const std::string& name) { dialect = &find_dialect(name, "--dialect"); },
      "The model's family, such as yolov7. Default: told from its file");
}

void add_precision_flag(CLI::App& command, std::optional<DType>& precision) {
  begin_group(command, "Device");
  command
      .add_option_function<std::string>(
          "--precision",
          [&precision](const std::string& name) {
            precision = name == "fp64"   ? DType::f64
                        : name == "fp32" ? DType::f32
                        : name == "bf16" ? DType::bf16
                                         : DType::f16;
          },
          "Of activations. Default: the fastest that is safe on the device")
      ->check(CLI::IsMember({"fp32", "bf16", "fp16", "fp64"}));
}

void add_memory_flags(CLI::App& command, std::optional<DType>& precision,
                      std::optional<size_t>& memory_limit) {
  add_precision_flag(command, precision);
  command.add_option_function<std::string>(
      "--memory-limit", [&memory_limit](const std::string& text) { memory_limit = parse_bytes(text); },
      "The device's budget, such as 10.76GiB. Default: what is free");
}

// Flags with several values act as they are parsed, so that a repeated one replaces the earlier whole.
void add_batch_flags(CLI::App& command, JobOptions& job) {
  begin_group(command, "Model");
  command.add_option("--cfg", job.model, "A model file, or a built-in name such as yolov7-tiny");
  add_dialect_flag(command, job.dialect);
  command.add_option("--weights", job.weights,
                     "A .safetensors, .pt or .weights file to start from; '' for none");
  begin_group(command, "Training");
  command.add_option_function<std::string>(
      "--hyp", [&job](const std::string& path) { job.hyperparameters = find_hyperparameter_file(path); },
      "A hyperparameter file, or a built-in name. Default: the model family's");
  command
      .add_option_function<int>(
          "--batch-size,--batch",
          [&job](int size) {
            require(size == -1 || (size > 0 && size <= max_batch_size),
                    "--batch-size: expected 1 to {}, or -1, not {}", max_batch_size, size);
            job.batch_size = size;
          },
          "Images in a batch, over all ranks; -1 for the most that fit")
      ->default_str(std::to_string(job.batch_size));
  command
      .add_option_function<std::vector<std::string>>(
          "--img-size,--img,--imgsz",
          [&job](const std::vector<std::string>& sizes) { set_image_sizes(sizes, job); },
          "The longer side or WIDTHxHEIGHT for training, and optionally the longer side for validation")
      ->type_name("SIZE")
      ->expected(1, 2)
      ->multi_option_policy(CLI::MultiOptionPolicy::Throw)
      ->trigger_on_parse()
      ->default_str(std::to_string(job.image_size));
  command.add_option("--seed", job.seed, "Decides every random draw")->capture_default_str();
}

void add_freeze_flag(CLI::App& command, JobOptions& job) {
  begin_group(command, "Training");
  command
      .add_option("--freeze", job.frozen,
                  "Do not train the first N layers or, given several numbers, those layers")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->check(CLI::Range(0, 100000));
}

void add_step_flags(CLI::App& command, JobOptions& job) {
  add_batch_flags(command, job);
  add_freeze_flag(command, job);
  static std::map<std::string, Optimizer> methods;
  for (size_t i = 0; i < optimizer_names.size(); ++i)
    methods[optimizer_names.at(i)] = static_cast<Optimizer>(i);
  command
      .add_option_function<std::string>(
          "--optimizer", [&job](const std::string& name) { job.optimizer = methods.at(name); },
          "Default: that of --hyp; else SGD, or for a short run of YOLOv8 or YOLO11, AdamW")
      ->transform(CLI::IsMember(methods, CLI::ignore_case));
  command.add_flag_callback(
      "--adam", [&job] { job.optimizer = Optimizer::adam; }, "--optimizer Adam");
  command.add_flag("--sync-bn", job.sharding.synchronizes,
                   "Normalise over all ranks, so that their number does not change the result");
  add_memory_flags(command, job.precision, job.memory_limit);
}

void add_size_flags(CLI::App& command, JobOptions& job) {
  begin_group(command, "Data");
  command
      .add_option_function<std::vector<std::string>>(
          "--multi-scale",
          [&job](const std::vector<std::string>& range) {
            std::pair<double, double> sizes{0.5, 1.5};
            if (range.size() > 1 || !range.front().empty()) {
              require(range.size() == 2 && CLI::detail::lexical_cast(range[0], sizes.first) &&
                          CLI::detail::lexical_cast(range[1], sizes.second) && sizes.first > 0 &&
                          sizes.first <= sizes.second && sizes.second <= max_image_size,
                      "--multi-scale: expected nothing, or the smallest and largest size, such as 480 800 or "
                      "0.75 1.25");
            }
            job.multi_scale = sizes;
          },
          "Vary the size by batch: by 50% either way, or between two sizes")
      ->expected(0, 2)
      ->multi_option_policy(CLI::MultiOptionPolicy::Throw)
      ->trigger_on_parse()
      ->type_name("[MIN MAX]");
  command.add_flag("--rect", job.rectangular,
                   "Batch images by their proportions, with little padding and no mosaic");
  command.add_flag("--image-weights", job.image_weights,
                   "Draw images more often the rarer and less learned their classes");
  add_data_flags(command, job);
  add_workers_flag(command, job.workers);
}

void add_workers_flag(CLI::App& command, int& workers) {
  command.add_option("--workers", workers, "The most data-loading threads")
      ->default_str(workers < 0 ? "all cores with a GPU, else 8" : std::to_string(workers))
      ->check(CLI::Range(0, 4096));
}

void add_location_flags(CLI::App& command, RunLocation& location) {
  begin_group(command, "Results");
  command.add_option("--project", location.project, "Results go to PROJECT/NAME")
      ->default_str(location.project);
  command.add_option("--name", location.name, "Gets a number if it is taken")->capture_default_str();
  command.add_flag("--exist-ok", location.reuse, "Write into PROJECT/NAME even if it exists");
}

void add_gpu_flags(CLI::App& command, DeviceFlags& device, bool& replay) {
  begin_group(command, "Device");
  command.add_flag("--autotune", device.autotune,
                   "Time cuDNN's engines, and keep the choices in ~/.cache/yoke");
  command.add_flag_callback(
      "--no-cuda-graphs", [&replay] { replay = false; }, "Launch each kernel by itself");
}

void set_action(CLI::App& command, std::function<Json()> run) {
  begin_group(command, "Options");
  command
      .add_option_function<std::string>("--plugin", load_plugin,
                                        "Load ops and modules from this library; may be repeated")
      ->trigger_on_parse();
  const CLI::Option* json =
      command.add_flag("--json")->description("Print the result as one JSON object on standard output");
  command.callback([json, run = std::move(run)] {
    const Json result = run();
    if (result.is_null()) return;
    if (*json) std::puts(result.dump(-1, ' ', false, Json::error_handler_t::replace).c_str());
    ensure(result.value("passed", true), "a check failed");
    require(!result.contains("cut_off") || result["cut_off"].empty(),
            "a video is cut off or damaged, so its results are incomplete");
  });
}

}  // namespace yoke
