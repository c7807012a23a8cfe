// A libFuzzer target for the parsers that yoke wrote itself, which tools/fuzz builds. A parser may refuse any
// input, but must not crash, hang or throw anything else. An input's first byte chooses the parser, and
// seeds.py lists them in the same order.

#include <opencv2/core.hpp>
#include <unistd.h>

#include <array>
#include <fstream>

#include "api/keywords/settings_file.h"
#include "data/class_map.h"
#include "data/read/coco_file.h"
#include "data/read/cvat_file.h"
#include "data/read/darknet_data.h"
#include "data/read/image_file.h"
#include "data/read/label_file.h"
#include "data/read/labelme_file.h"
#include "data/read/stack_file.h"
#include "data/read/text_lines.h"
#include "data/stacks.h"
#include "engine/io/output_folder.h"
#include "engine/io/safetensors.h"
#include "graph/darknet_file.h"
#include "graph/weights/import.h"
#include "graph/weights/torch_file.h"
#include "infer/containers.h"
#include "infer/tracking/settings.h"

namespace yoke {
namespace {

const LabelScheme fuzzed_classes{.classes = 2, .ids = {{"cat", 0}, {"dog", 1}}};
constexpr ImageSize fuzzed_image_size{64, 48};

/// For parsers that take a path. The file has the name of a record, so that its folder is an output folder.
fs::path saved(std::string_view bytes) {
  static const fs::path path = fs::path(fmt::format("input-{}", getpid())) / OutputRecord::file_name;
  fs::create_directories(path.parent_path());
  fs::remove(path);
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

void fuzz_pytorch(std::string_view bytes) {
  if (TorchFile::starts_like_one(bytes)) read_pytorch_weights(bytes);
}

void fuzz_pickle(std::string_view bytes) {
  PickleReader().read(bytes);
}

void fuzz_cfg(std::string_view bytes) {
  if (!is_darknet_file(bytes)) return;
  const Model model(ModelFile({"input", std::string(bytes)}, {},
                              bytes.size() % 2 == 0 ? &native_darknet_dialect : nullptr));
  model.file().portable_source();
}

/// The bytes are the value of `modules`.
void fuzz_defined_blocks(std::string_view bytes) {
  const Model model(
      ModelFile({"input", fmt::format("nc: 2\nbackbone: [[-1, 1, Conv, [8, 3, 8]], [-1, 2, A, [16]]]\n"
                                      "head: [[[-1], 1, Detect, [nc]]]\nmodules:\n{}",
                                      bytes)}));
  model.file().portable_source();
}

/// This opens the file lazily and then fetches each tensor, so it covers both ways of reading.
void fuzz_safetensors(std::string_view bytes) {
  Safetensors::read(saved(bytes));
}

void fuzz_output_record(std::string_view bytes) {
  const OutputRecord record(saved(bytes).parent_path());
  for (const fs::path& name : record.names()) {
    ensure(name.is_relative() && *name.lexically_normal().begin() != "..", "a name leads out of the folder");
    record.is_free(name);
  }
}

void require_valid_labels(const LabelFile& file) {
  ensure(file.keypoints.empty() || file.keypoints.size() == file.labels.size(),
         "a label lacks its keypoints");
  for (const Label& label : file.labels) {
    ensure(label.class_id >= 0 && label.class_id < fuzzed_classes.classes, "a class is out of range");
    ensure(label.width > 0 && label.width <= 1 && label.height > 0 && label.height <= 1,
           "a box is out of range");
  }
}

/// Keypoints are read only for pose, which a tab at the end of the input asks for.
LabelScheme with_any_keypoints(std::string_view bytes, LabelScheme scheme) {
  if (!bytes.ends_with('\t')) return scheme;
  scheme.wanted = LabelKind::keypoints;
  scheme.keypoints = KeypointLayout::of_shape(2, bytes.ends_with(" \t") ? 2 : 3);
  return scheme;
}

void fuzz_yolo_labels(std::string_view bytes) {
  require_valid_labels(
      read_yolo_labels(saved(bytes), with_any_keypoints(bytes, fuzzed_classes), fuzzed_image_size));
}

void fuzz_voc_labels(std::string_view bytes) {
  require_valid_labels(read_voc_labels(saved(bytes), fuzzed_classes, fuzzed_image_size));
}

/// Masks are decoded only for segmentation.
LabelScheme scheme_for(std::string_view bytes) {
  LabelScheme scheme = fuzzed_classes;
  if (bytes.size() % 2 == 0) scheme.wanted = LabelKind::polygon;
  return with_any_keypoints(bytes, scheme);
}

void fuzz_coco_labels(std::string_view bytes) {
  CocoFile file(saved(bytes));
  file.match_categories(fuzzed_classes);
  for (size_t image = 0; image < file.images.size(); ++image)
    require_valid_labels(file.take_labels(image, scheme_for(bytes), fuzzed_image_size));
}

void fuzz_labelme_labels(std::string_view bytes) {
  if (const auto file = read_labelme_labels(saved(bytes), scheme_for(bytes), fuzzed_image_size))
    require_valid_labels(*file);
}

void fuzz_cvat_labels(std::string_view bytes) {
  const CvatFile file(saved(bytes));
  for (size_t image = 0; image < std::min<size_t>(file.images().size(), 100); ++image)
    require_valid_labels(file.labels(image, scheme_for(bytes), fuzzed_image_size));
}

void fuzz_darknet_data(std::string_view bytes) {
  read_darknet_data(saved(bytes));
}

void fuzz_video_container(std::string_view bytes) {
  inspect_container(saved(bytes));
}

void fuzz_image(std::string_view bytes) {
  const fs::path path = saved(bytes);
  try {
    const ImageFacts facts = inspect_image(path);
    ensure(read_image(path).size() == cv::Size(facts.width, facts.height),
           "an image is not of its stated size");
  } catch (const std::runtime_error& error) {
    // A small file may hold a large image, and tools/fuzz lets large allocations fail.
    if (!std::string_view(error.what()).starts_with("out of memory")) throw;
  }
}

/// The last byte chooses the number of channels.
void fuzz_stack(std::string_view bytes) {
  if (bytes.empty()) return;
  const int channels = 1 + static_cast<uint8_t>(bytes.back()) % 8;
  try {
    const RawStack stack = read_raw_stack(saved(bytes), channels);
    ensure(std::ssize(stack.channels) == channels && !stack.size.empty(),
           "a stack is not of the wanted shape");
    if (stack.size.area() > 1 << 16) return;
    ranges_within(stack);
    scaled_stack(stack, ChannelRanges(channels, byte_range));
  } catch (const cv::Exception& error) {
    if (error.code != cv::Error::StsNoMem) throw;
  }
}

/// Each line is one word of a command.
void fuzz_keywords(std::string_view bytes) {
  const std::vector<std::string_view> lines = lines_of(bytes);
  const std::vector<std::string> words(lines.begin(), lines.end());
  is_keyword_form(words);
  for (const Keyword& keyword : parse_keywords(words).all) {
    ensure(keyword.value.means(keyword.value), "a value differs from itself");
    ensure(keyword.describe().find('\n') == std::string::npos, "a message has several lines");
    keyword.value.items();
  }
}

void fuzz_settings_file(std::string_view bytes) {
  const NamedText source{"input", std::string(bytes)};
  if (is_settings_file(source)) read_settings_file(source);
}

void fuzz_tracker_file(std::string_view bytes) {
  TrackerSettings::read(saved(bytes)).check();
}

/// The rules apply twice, as those of a source and then of the whole dataset.
void fuzz_class_rules(std::string_view bytes) {
  const YamlFile file({"input", std::string(bytes)});
  const ClassRules rules = ClassRules::read(file, file.root());
  ClassMapping map({"cat", "dog"}, {rules, rules});
  std::vector<std::string> names;
  map.add_names_to(names);
  map.resolve(names, rules.drops_others);
  for (const int target : map.file_scheme(false).targets)
    ensure(target != ClassMapping::unknown && target < std::ssize(names), "a class has no place");
}

constexpr std::array fuzzed_parsers{
    fuzz_pytorch,         fuzz_pickle,      fuzz_cfg,          fuzz_safetensors,
    fuzz_output_record,   fuzz_yolo_labels, fuzz_voc_labels,   fuzz_coco_labels,
    fuzz_video_container, fuzz_image,       fuzz_keywords,     fuzz_settings_file,
    fuzz_labelme_labels,  fuzz_cvat_labels, fuzz_darknet_data, fuzz_tracker_file,
    fuzz_defined_blocks,  fuzz_stack,       fuzz_class_rules};

}  // namespace
}  // namespace yoke

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0 || data[0] >= yoke::fuzzed_parsers.size()) return -1;
  try {
    yoke::fuzzed_parsers.at(data[0])({reinterpret_cast<const char*>(data) + 1, size - 1});
  } catch (const yoke::InputError&) {
    return 0;
  }
  return 0;
}
