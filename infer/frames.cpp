#include "infer/frames.h"

#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "data/read/image_file.h"
#include "data/read/stack_file.h"
#include "data/stacks.h"
#include "engine/backends.h"
#include "engine/error.h"
#include "engine/io/log.h"
#include "infer/containers.h"
#include "infer/input_pixels.h"

namespace yoke {
namespace {

/// Call it when a file gives no more frames. The stated number of frames proves nothing alone: a whole file
/// has fewer if it was trimmed, if its frame rate varies, or if its sound is longer than its picture.
void require_whole(const Source& source, Video& video) {
  if (!fs::is_regular_file(source.path)) return;
  const int64_t read = video.frames_read();
  const int64_t stated = video.frames_stated();
  const bool lacks_many = 10 * (read + 1) < 9 * stated;
  const ContainerState container = inspect_container(source.path);
  const bool ends_early = container == ContainerState::cut_off ||
                          (container == ContainerState::suspicious && lacks_many) ||
                          video.has_frames_after_failure();
  require(!ends_early, "{} is cut off or damaged: it ends after {} frames{}", source.name(), read,
          stated > read ? fmt::format(" of the {} that it states", stated) : "");
}

}  // namespace

cv::Mat bgr_copy(const cv::Mat& pixels) {
  require_usable_pixels(pixels, {});
  if (pixels.channels() == 3) return pixels.clone();
  cv::Mat copy;
  cv::cvtColor(pixels, copy, pixels.channels() == 1 ? cv::COLOR_GRAY2BGR : cv::COLOR_BGRA2BGR);
  return copy;
}

std::shared_ptr<Video> open_video(const Source& source) {
  void* entry = module_symbol("video", "yoke_open_video");
  require(entry != nullptr, "{} is a video, and this yoke was built without OpenCV's videoio", source.name());
  // FFmpeg would take what comes before a colon in a file's name for a protocol.
  const std::string path = source.is_file() ? fs::absolute(source.path).string() : source.path;
  std::shared_ptr<Video> video(
      reinterpret_cast<decltype(&yoke_open_video)>(entry)(path.c_str(), source.kind == Source::Kind::camera));
  require(video != nullptr, "{} cannot be opened as a video", source.name());
  return video;
}

FrameReader::FrameReader(const std::vector<Source>& sources, const Settings& settings)
    : sources_(sources), settings_(settings) {
  // FFmpeg would print its own messages, which quote addresses and parts of their passwords. -8 is its
  // AV_LOG_QUIET.
  const auto is_image = [](const Source& source) { return source.kind == Source::Kind::image; };
  if (!std::ranges::all_of(sources, is_image)) setenv("OPENCV_FFMPEG_LOGLEVEL", "-8", 0);
  const size_t channels = settings.channel_ranges.size();
  for (const Source& source : sources) {
    if (!source.pixels.empty()) require_usable_pixels(source.pixels, settings.channel_ranges);
    require(is_image(source) || channels <= 1 || channels == 3,
            "{} is a video, whose frames have 3 channels, and the model takes {}", source.name(), channels);
  }
}

void FrameReader::letterbox(const cv::Mat& pixels, cv::Size size, ChannelOrder order, Frame& frame) const {
  if (settings_.tile_size > 0) {
    frame.letterbox = {size, size, size};
    frame.input = pixels;
    frame.tile_size = settings_.tile_size;
    return;
  }
  frame.letterbox = Letterbox::fit(size, settings_.limit, settings_.size_step, settings_.framing);
  frame.input.create(frame.letterbox.input_size(),
                     pixel_type(static_cast<int>(settings_.channel_ranges.size())));
  frame.letterbox.render(pixels, order, frame.input);
}

void FrameReader::prepare_stack(Frame& frame) const {
  const Source& source = *frame.source;
  const ChannelRanges& ranges = settings_.channel_ranges;
  const auto channels = static_cast<int>(ranges.size());
  std::string misfit;
  cv::Mat stack;
  if (!source.pixels.empty()) {
    // An array of the model's own channels is in the order of its files.
    const ChannelOrder order = source.pixels.channels() == channels ? ChannelOrder::rgb : ChannelOrder::bgr;
    stack = input_pixels(source.pixels, order, ranges, &misfit);
  } else if (source.kind == Source::Kind::image) {
    stack = scaled_stack(read_raw_stack(source.path, channels), ranges, &misfit);
  } else if (!frame.image.empty()) {
    stack = input_pixels(frame.image, ChannelOrder::bgr, ranges, &misfit);
  } else {
    return;
  }
  if (!misfit.empty()) frame.warning = fmt::format("{}: {}", source.name(), misfit);
  letterbox(stack, stack.size(), ChannelOrder::rgb, frame);
  if (!frame.video && (settings_.keeps_images || settings_.keeps_originals))
    frame.image = picture_of_stack(stack);
}

void FrameReader::prepare(Frame& frame) const {
  if (!settings_.channel_ranges.empty()) {
    prepare_stack(frame);
    return keep_wanted_images(frame);
  }
  const Source& source = *frame.source;
  if (!source.pixels.empty()) {
    if (settings_.keeps_images) frame.image = bgr_copy(source.pixels);
    return letterbox(source.pixels, source.pixels.size(), ChannelOrder::bgr, frame);
  }
  const bool is_file = source.kind == Source::Kind::image;
  if (is_file) frame.warning = unread_pages_warning(source.path);
  // A crop averages its pixels anyway, so the decoder can do part of that, which is much quicker.
  if (is_file && settings_.framing == Framing::crop && !settings_.keeps_images &&
      !settings_.keeps_originals) {
    cv::Size size;
    const cv::Mat pixels = read_reduced_image(source.path, settings_.pixel_range,
                                              Letterbox::least_size_for_crop(settings_.limit), size);
    return letterbox(pixels, size, ChannelOrder::rgb, frame);
  }
  if (is_file) frame.image = read_image(source.path, settings_.pixel_range);
  if (!frame.image.empty()) letterbox(frame.image, frame.image.size(), ChannelOrder::bgr, frame);
  keep_wanted_images(frame);
}

void FrameReader::keep_wanted_images(Frame& frame) const {
  if (settings_.keeps_originals) frame.original = settings_.keeps_images ? frame.image.clone() : frame.image;
  if (!settings_.keeps_images) frame.image.release();
}

void FrameReader::add_video_frame(std::vector<Frame>& frames) {
  const Source& source = sources_[position_];
  try {
    const bool is_first = !video_;
    if (is_first) video_ = open_video(source);
    frame_number_ = is_first ? 1 : frame_number_ + settings_.video_stride;
    const cv::Mat image = video_->read(is_first ? 0 : settings_.video_stride - 1);
    if (!image.empty()) return frames.push_back({&source, video_, frame_number_, {}, image});
    require(!is_first, "{} has no frame that can be read", source.name());
    if (source.is_file()) require_whole(source, *video_);
  } catch (const InputError& error) {
    frames.push_back(
        {.source = &source, .number = video_ ? video_->frames_read() : 0, .fault = error.what()});
  }
  video_.reset();
  ++position_;
}

std::vector<Frame> FrameReader::next(int count, const ThreadPool& workers) {
  std::vector<Frame> frames;
  while (position_ < sources_.size() && std::ssize(frames) < count) {
    if (sources_[position_].kind == Source::Kind::image) {
      frames.push_back({&sources_[position_++]});
    } else {
      // Waiting for more frames of a live source would only delay this one's results.
      std::error_code unknown;
      const bool is_live = !sources_[position_].is_file() || fs::is_fifo(sources_[position_].path, unknown);
      add_video_frame(frames);
      if (is_live && !frames.empty()) break;
    }
  }
  workers.run(std::ssize(frames), [&](int64_t index, int /*thread*/) {
    Frame& frame = frames[index];
    try {
      const Stopwatch clock;
      prepare(frame);
      frame.seconds.input = clock.seconds();
    } catch (const InputError& error) {
      frame.fault = error.what();
    }
  });
  return frames;
}

}  // namespace yoke
