#include "data/stacks.h"

#include <fmt/ranges.h>
#include <opencv2/core.hpp>

#include <cstring>

#include "api/yoke.h"
#include "data/augment/samples.h"
#include "data/dataset_channels.h"
#include "data/read/stack_file.h"
#include "data/resampling.h"
#include "data/shapes_dataset.h"
#include "engine/random.h"
#include "graph/weights/input_channels.h"
#include "tests/data/small_dataset.h"

namespace yoke {
namespace {

std::string npy_file(const std::string& type, bool is_fortran, const std::vector<int>& shape,
                     const std::string& samples) {
  const std::string header = fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': ({}), }}  \n", type,
                                         is_fortran ? "True" : "False", fmt::join(shape, ", "));
  return std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + header + samples;
}

/// A whole number from 1 to 127 as a little-endian sample of a type such as "f4".
std::string npy_sample(const std::string& type, int value) {
  const int exponent = std::ilogb(value);
  uint64_t bits = value;
  if (type == "f2") bits = (exponent + 15) << 10 | (value << (10 - exponent) & 1023);
  if (type == "f4") bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  if (type == "f8") bits = std::bit_cast<uint64_t>(static_cast<double>(value));
  std::string bytes;
  for (int i = 0; i < type[1] - '0'; ++i) bytes += static_cast<char>(bits >> 8 * i);
  return bytes;
}

TEST_CASE("an array is read in any type, order and layout, and never past its end") {
  const std::vector<std::string> types{"u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"};
  const auto value_at = [](int y, int x, int channel) { return 1 + (31 * y + 7 * x + 50 * channel) % 127; };
  for (int seed = 0; seed < 300; ++seed) {
    Random random(seed, "arrays");
    const int channels = 1 + random.below(7);
    const cv::Size size(8 + random.below(4), 8 + random.below(4));
    const std::string& type = types[random.below(static_cast<int>(types.size()))];
    const bool is_big = random.chance(0.5);
    const bool is_fortran = random.chance(0.5);
    const int first = random.chance(0.5) ? 1 : 0;
    const std::vector<int> shape = first == 1 ? std::vector{channels, size.height, size.width}
                                              : std::vector{size.height, size.width, channels};
    std::string samples;
    for (int i = 0; i < size.area() * channels; ++i) {
      const std::array at = is_fortran
                                ? std::array{i % shape[0], i / shape[0] % shape[1], i / shape[0] / shape[1]}
                                : std::array{i / shape[2] / shape[1], i / shape[2] % shape[1], i % shape[2]};
      std::string sample = npy_sample(type, value_at(at[first], at[first + 1], at[(first + 2) % 3]));
      if (is_big) std::ranges::reverse(sample);
      samples += sample;
    }
    std::string file = npy_file((is_big ? ">" : "<") + type, is_fortran, shape, samples);
    const cv::Mat stack = scaled_stack(decode_npy(file, channels), ChannelRanges(channels, {0, 65535}));
    REQUIRE(stack.size() == size);
    int wrong = 0;
    for (int i = 0; i < size.area() * channels; ++i)
      wrong += stack.ptr<uint16_t>()[i] !=
               value_at(i / channels / size.width, i / channels % size.width, i % channels);
    CHECK_MESSAGE(wrong == 0, seed);

    check_refused([&] { decode_npy(file.substr(0, random.below(static_cast<int>(file.size()))), channels); },
                  {"cut off"});
    file[6 + random.below(64)] = static_cast<char>(random.bits());
    try {
      CHECK(ranges_within(decode_npy(file, channels)).size() == static_cast<size_t>(channels));
    } catch (const InputError&) {
      continue;
    }
  }
  check_refused([] { decode_npy(npy_file("<c8", false, {1, 1}, "12345678"), 1); }, {"neither integers"});
  check_refused([] { decode_npy(npy_file("|u1", false, {8}, "12345678"), 1); }, {"shape (8)"});
  check_refused([] { decode_npy(npy_file("|u1", false, {1 << 30, 1 << 30, 1 << 30}, "1"), 1); }, {"cut off"});
}

TEST_CASE("a channel's range leaves out hot pixels and missing data, and keeps small objects") {
  cv::Mat_<double> plane(20, 20, 1e9);
  plane(cv::Rect(3, 3, 3, 3)) = 1e9 + 0.5;
  plane(10, 10) = 1e9 + 1000;
  plane.row(15) = NAN;
  plane(18, 18) = -3.4e38;
  const ChannelRange range = ranges_within(RawStack::of(plane))[0];
  CHECK(range[0] == 1e9);
  CHECK(range[1] - 1e9 == doctest::Approx(0.5));
  plane(cv::Rect(3, 3, 3, 3)) = 1e9;
  CHECK(ranges_within(RawStack::of(plane))[0] == ChannelRange{1e9, 1e9 + 1000});
  for (const double fill : {0.0, -9999.0}) {
    plane.colRange(0, 2) = fill;
    CHECK(ranges_within(RawStack::of(plane))[0] == ChannelRange{1e9, 1e9 + 1000});
  }
  // In a mask, zero is data.
  cv::Mat_<uint16_t> mask(20, 20, uint16_t{0});
  mask.rowRange(0, 5) = 4000;
  CHECK(ranges_within(RawStack::of(mask))[0] == ChannelRange{0, 4000});
}

/// Channel `i` of the result is channel `i % 3` of the picture, in 16 bits.
cv::Mat repeated_channels(const cv::Mat& rgb, int channels) {
  RawStack raw = RawStack::of(rgb);
  while (std::ssize(raw.channels) < channels) raw.channels.push_back(raw.channels[raw.channels.size() - 3]);
  return scaled_stack(raw, ChannelRanges(channels, byte_range));
}

TEST_CASE("a stack is augmented and resized as RGB is") {
  constexpr int side = 64, channels = 7;
  SmallDataset scratch;
  const fs::path data =
      ShapesDataset{.training_images = 6, .validation_images = 1, .side = 90}.write(scratch / "a");
  Split rgb = scan_split(DatasetFile(data), "train", ThreadPool(), scratch.warnings);
  for (Example& example : rgb) {
    for (const Label& box : example.labels)
      example.polygons.push_back(
          {{box.x, box.y - box.height / 2}, {box.x - box.width / 2, box.y}, {box.x, box.y}});
  }
  Split stacks = rgb;
  for (Example& example : stacks) {
    const cv::Mat stack =
        repeated_channels(read_image_part(example.image, {}, {90, 90}, {}, {0, 0, 1, 1}), channels);
    example.image = scratch.write(
        example.image.filename(),
        npy_file("<u2", false, {90, 90, channels}, std::string(stack.datastart, stack.dataend)));
  }
  use_channel_ranges(ChannelRanges(channels, {0, 65535}), stacks);
  // RGB rounds to bytes after every step, and its positions to 1/256 of a pixel.
  const auto check_alike = [](const cv::Mat& bytes, const cv::Mat& stack) {
    CHECK(cv::norm(repeated_channels(bytes, channels), stack, cv::NORM_INF) <= stack_level(3));
  };
  const Augmentation all{.mosaic = 0.7,
                         .mixup = 0.5,
                         .fliplr = 0.5,
                         .degrees = 20,
                         .translate = 0.1,
                         .scale = 0.7,
                         .perspective = 0.001,
                         .copy_paste = 0.5,
                         .cutmix = 0.5};
  cv::Mat bytes(side, side, CV_8UC3);
  cv::Mat stack(side, side, pixel_type(channels));
  for (const Framing framing : {Framing::letterbox, Framing::crop}) {
    const ImageStore rgb_store(rgb, side, false, framing);
    const ImageStore stack_store(stacks, side, false, framing);
    for (int slot = 0; slot < 18; ++slot) {
      TrainingSamples(rgb_store, all, 0, slot / 6).render(slot % 6, bytes);
      TrainingSamples(stack_store, all, 0, slot / 6).render(slot % 6, stack);
      check_alike(bytes, stack);
    }
    render_letterboxed(ImageStore(rgb, 50, true, framing), 0, bytes);
    render_letterboxed(ImageStore(stacks, 50, true, framing), 0, stack);
    check_alike(bytes, stack);
  }
}

TEST_CASE("adapted filters give an image of like channels what it got before") {
  for (const char* layer : {"Conv, [8, 3, 8]", "Focus, [8, 3, 4]"}) {
    const auto text = [&](int channels) {
      return NamedText{"a.yaml",
                       fmt::format("nc: 1\nch: {}\nbackbone: [[-1, 1, {}]]\nhead: [[[-1], 1, Detect, [nc]]]",
                                   channels, layer)};
    };
    for (const auto& [before, after] : {std::pair{3, 1}, {3, 2}, {3, 5}, {3, 10}, {5, 3}}) {
      Checkpoint weights{text(before), {"a"}};
      weights.state = initial_state(Model(weights.model_file()).layout().entries(), 0);
      const std::string name = layer[0] == 'F' ? "model.0.conv.conv.weight" : "model.0.conv.weight";
      const auto sums_over_channels = [&](int channels) {
        const std::span<const float> filter = weights.state.at(name).as<float>();
        Doubles sums(filter.size() / channels);
        for (size_t i = 0; i < filter.size(); ++i) sums[i / 9 / channels * 9 + i % 9] += filter[i];
        return sums;
      };
      const Doubles expected = sums_over_channels(before);
      adapt_input_filters(weights, Model(ModelFile(text(after))));
      REQUIRE(weights.state.at(name).shape()[1] == (layer[0] == 'F' ? 4 : 1) * after);
      CHECK(relative_error(sums_over_channels(after), expected) < 1e-6);
    }
  }
}

TEST_CASE("the library takes an array of any channels, with its own values") {
  SmallDataset scratch;
  cv::Mat pixels(32, 32, CV_32FC(5));
  cv::RNG(1).fill(pixels.reshape(1), cv::RNG::UNIFORM, 30000, 30300);
  cv::Mat whole_numbers;
  pixels.convertTo(whole_numbers, CV_16U);
  whole_numbers.convertTo(pixels, CV_32F);
  scratch.write("images/a.npy",
                npy_file("<f4", false, {32, 32, 5}, std::string(pixels.datastart, pixels.dataend)));
  scratch.write("labels/a.txt", two_lines);
  const fs::path data = scratch.write("data.yaml", "train: images\nval: images\nchannels: 5\n" + cat_and_dog);
  api::Model model = api::Model::load(fs::path(YOKE_TESTS_FOLDER) / "formats/0.2.0/stopped.safetensors",
                                      {.device = "cpu", .threads = 1});
  const api::Image floats{
      .pixels = pixels.data, .width = 32, .height = 32, .channels = 5, .type = api::SampleType::f32};
  CHECK_THROWS_WITH(model.predict(floats), doctest::Contains("5 channels of 32 bits"));
  model.train(
      {{"data", data}, {"project", scratch / "runs"}, {"imgsz", "32"}, {"epochs", "1"}, {"noplots", "true"}});
  const api::Detections found = model.predict(floats, {.confidence = 0.0001F});
  CHECK(!found.empty());
  api::Image image = floats;
  image.pixels = whole_numbers.data;
  image.type = api::SampleType::u16;
  CHECK(model.predict(image, {.confidence = 0.0001F}) == found);
  image.channels = 4;
  CHECK_THROWS_WITH(model.predict(image), doctest::Contains("the model takes 5"));
}

}  // namespace
}  // namespace yoke
