#include "data/images.h"

#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <atomic>
#include <numeric>
#include <thread>

#include "data/dataset_channels.h"
#include "data/shared_memory.h"
#include "data/stacks.h"
#include "data/tile_pixels.h"
#include "engine/error.h"
#include "engine/io/log.h"

namespace yoke {
namespace {

enum CacheState : uint8_t { absent, being_written, ready };

/// The rows after an image that let a row and eight bytes past its end be read, however narrow it is.
int spare_rows(int width) {
  return width < 3 ? 4 : 2;
}

/// The pixels that interpolation reads for `needed`.
cv::Rect pixels_around(const cv::Rect2d& needed, cv::Size whole) {
  constexpr int margin = 2;
  const cv::Point first(cvFloor(needed.x * whole.width) - margin, cvFloor(needed.y * whole.height) - margin);
  const cv::Point end(cvCeil(needed.br().x * whole.width) + margin,
                      cvCeil(needed.br().y * whole.height) + margin);
  return cv::Rect(first, end) & cv::Rect({}, whole);
}

/// Random crops are taken from an image whose shorter side is a quarter longer than theirs, so that few of
/// them are enlarged.
cv::Size size_for_random_crops(const Example& example, int side) {
  const double scale = std::min(1.0, 1.25 * side / std::min(example.width, example.height));
  return cv::Size2d(example.width, example.height) * scale;
}

}  // namespace

cv::Size image_size_of(const Example& example) {
  return example.tile ? cv::Size(example.tile->image_width, example.tile->image_height)
                      : cv::Size(example.width, example.height);
}

cv::Size fitted_size(const Example& example, int side, Framing framing) {
  const int64_t longer = std::max(example.width, example.height);
  const auto scaled = [&](int64_t length) {
    if (framing == Framing::ultralytics_letterbox)
      return std::min(side, cvCeil(static_cast<double>(length) * (side / static_cast<double>(longer))));
    return static_cast<int>(std::max<int64_t>(1, length * side / longer));
  };
  return {scaled(example.width), scaled(example.height)};
}

ImageStore::ImageStore(const Split& examples, int side, bool validates, Framing framing)
    : examples_(examples),
      side_(side),
      validates_(validates),
      framing_(framing),
      offsets_{examples.size() * sizes()},
      is_lost_(examples.size()) {
  const size_t pixel_bytes = CV_ELEM_SIZE(pixel_type(examples.stack_channels()));
  // A stack's values must lie at even addresses.
  if (examples.stack_channels() > 0) offsets_[0] += offsets_[0] % 2;
  for (size_t entry = 0; entry < examples.size() * sizes(); ++entry) {
    const cv::Size size = stored_size(static_cast<int>(entry / sizes()), entry % sizes() == 1);
    offsets_.push_back(offsets_.back() + pixel_bytes * size.width * (size.height + spare_rows(size.width)));
  }
  for (int index = 0; index < std::ssize(examples); ++index)
    images_ += first_of_image(index) == index ? 1 : 0;
  if (!examples.empty() && examples.front().tile) tile_cutter_ = std::make_shared<TileCutter>();
}

cv::Size ImageStore::stored_size(int index, bool halved) const {
  const Example& example = examples_[index];
  if (framing_ == Framing::crop)
    return validates_ ? cv::Size(side_, side_) : size_for_random_crops(example, side_);
  const cv::Size size = fitted_size(
      example, validates_ ? side_ : std::min(side_, std::max(example.width, example.height)), framing_);
  return halved ? cv::Size((size.width + 1) / 2, (size.height + 1) / 2) : size;
}

Letterbox ImageStore::letterbox(int index, cv::Size input) const {
  return {{examples_[index].width, examples_[index].height}, stored_size(index), input};
}

// Validation must score the same pixels as other trainers, so it decodes images at their full size. Only a
// very large image shrinks while it is decoded, since averaging it down in two steps gives nearly the same
// pixels.
cv::Size ImageStore::least_size(const Example& example, cv::Size whole) const {
  if (example.tile) return {};
  if (!validates_) return whole;
  if (framing_ == Framing::crop) return Letterbox::least_size_for_crop(whole);
  return int64_t{example.width} * example.height > large_image_pixels ? whole * 2 : cv::Size();
}

size_t ImageStore::decoding_bytes(int workers, size_t other_work) const {
  std::vector<size_t> bytes(examples_.size());
  for (int index = 0; index < std::ssize(bytes); ++index) {
    const Example& example = examples_[index];
    size_t own = yoke::decoding_bytes(example.facts, least_size(example, stored_size(index)));
    if (example.tile) own = example.tile->number == 0 ? ImagePyramid::with_levels(own) : 0;
    bytes[index] = std::max(own, other_work);
  }
  if (bytes.empty()) return 0;
  // Several mosaics can need the same image at once.
  if (!validates_) return workers * std::ranges::max(bytes);
  const auto end = bytes.begin() + std::min<ptrdiff_t>(workers, std::ssize(bytes));
  std::ranges::nth_element(bytes, end, std::greater<>());
  return std::accumulate(bytes.begin(), end, size_t{0});
}

void ImageStore::require_few_lost(size_t count, const fs::path& image) const {
  if (count <= std::min(images_ / 2, std::max<size_t>(2, images_ / 1000))) return;
  throw DatasetLost(fmt::format("{} images that were there at the start can no longer be read, such as {}",
                                count, image.string()));
}

cv::Mat ImageStore::read(const Example& example, cv::Size whole, const cv::Rect2d& needed) const {
  const auto read_part = [&](const cv::Rect2d& part) {
    if (example.channel_ranges) return read_stack(example);
    return read_image_part(example.image, example.pixel_range, image_size_of(example),
                           least_size(example, whole), part);
  };
  if (!example.tile) return read_part(needed);
  // Filling the cache and validating both go through all of an image's tiles.
  return tile_cutter_->cut(*example.tile, cache_ || validates_ ? sizes() : 0, read_part);
}

void ImageStore::decode(int index, cv::Size whole, cv::Rect part, cv::Mat& pixels) const {
  const Example& example = examples_[index];
  const cv::Rect2d needed(1.0 * part.x / whole.width, 1.0 * part.y / whole.height,
                          1.0 * part.width / whole.width, 1.0 * part.height / whole.height);
  cv::Mat image;
  try {
    if (is_lost(index)) refuse("{} can no longer be read", example.image.string());
    image = read(example, whole, needed);
  } catch (const InputError& error) {
    const bool is_new = std::atomic_ref(is_lost_[first_of_image(index)]).exchange(1) == 0;
    const std::atomic_ref lost_count(lost_);
    if (is_new) ++lost_count;
    require_few_lost(lost_count, example.image);
    if (is_new) say("Warning: an image that was there at the start is left out: {}", error.what());
    throw ImageLost(index, error.what());
  }
  const bool crops = framing_ == Framing::crop;
  if (crops && validates_) {
    return Letterbox::fit({example.width, example.height}, whole, 1, framing_)
        .render(image, ChannelOrder::rgb, pixels);
  }
  if (image.size() != whole) {
    const bool averages =
        (crops || (validates_ && framing_ == Framing::letterbox)) && whole.area() < image.size().area();
    resize_channels(cv::Mat(image), image, whole, averages ? cv::INTER_AREA : cv::INTER_LINEAR);
  }
  image(part).copyTo(pixels);
}

cv::Mat ImageStore::cache_entry(size_t entry) const {
  return {stored_size(static_cast<int>(entry / sizes()), entry % sizes() == 1),
          pixel_type(examples_.stack_channels()), cache_->data() + offsets_[entry]};
}

// The state of the image's first entry stands for all. Other threads and processes wait, since each that
// decoded a huge image for itself would need the time and the memory again.
void ImageStore::cache_tiles(int index) const {
  const size_t first = static_cast<size_t>(first_of_image(index)) * sizes();
  const size_t end = first + static_cast<size_t>(examples_[index].tile->count) * sizes();
  const std::atomic_ref state(cache_->data()[first]);
  for (uint8_t found = absent; !state.compare_exchange_strong(found, being_written); found = absent) {
    if (found == ready) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  try {
    for (size_t entry = first; entry < end; ++entry) {
      cv::Mat pixels = cache_entry(entry);
      decode(static_cast<int>(entry / sizes()), pixels.size(), {{}, pixels.size()}, pixels);
      cache_->page_out(offsets_[entry], offsets_[entry + 1] - offsets_[entry]);
    }
  } catch (...) {
    state = absent;
    throw;
  }
  state = ready;
}

ImagePatch ImageStore::patch(int index, bool halved, const cv::Rect2d& needed) const {
  const cv::Size whole = stored_size(index, halved);
  const int type = pixel_type(examples_.stack_channels());
  const cv::Rect part = pixels_around(needed, whole);
  const auto blank_part = [&] {
    return cv::Mat(part.height + spare_rows(part.width), part.width, type).rowRange(0, part.height);
  };
  if (cache_) {
    const size_t entry = static_cast<size_t>(index) * sizes() + (halved ? 1 : 0);
    cv::Mat pixels = cache_entry(entry);
    if (tile_cutter_) {
      cache_tiles(index);
      if (!cache_->is_on_disk()) return {pixels, {}, whole};
      // Tiles go to the disk when memory is short, so their pages must not pile up in the process.
      cv::Mat copy = blank_part();
      pixels(part).copyTo(copy);
      cache_->page_out(offsets_[entry], offsets_[entry + 1] - offsets_[entry]);
      return {copy, part.tl(), whole};
    }
    const std::atomic_ref state(cache_->data()[entry]);
    uint8_t found = state.load();
    if (found == absent && state.compare_exchange_strong(found, being_written)) {
      // If this throws, the entry is never ready, and each later use fails as this one did.
      decode(index, whole, {{}, whole}, pixels);
      found = ready;
      state = ready;
    }
    // Rather than wait for another thread or process, this one decodes its own copy.
    if (found == ready) return {pixels, {}, whole};
  }
  cv::Mat pixels = blank_part();
  decode(index, whole, part, pixels);
  return {pixels, part.tl(), whole};
}

}  // namespace yoke
