#pragma once

#include <memory>
#include <optional>

#include "data/letterbox.h"
#include "data/read/image_facts.h"
#include "engine/threads.h"
#include "graph/channel_ranges.h"
#include "infer/sources.h"
#include "infer/video.h"
#include "tasks/nms.h"

namespace yoke {

/// An image, or a frame of a video, on its way through `detect`.
struct Frame {
  const Source* source;
  /// Null for an image.
  std::shared_ptr<Video> video = {};
  /// From 1 in a video. With a fault, how many frames came before it.
  int64_t number = 0;
  /// Why it could not be read, if so.
  std::string fault = {};
  /// As read, in BGR. It is empty unless the reader keeps images. Saving draws on it.
  cv::Mat image = {};
  /// The same, never drawn on. It is empty unless the reader keeps originals, and for RGB in memory.
  cv::Mat original = {};
  Letterbox letterbox = {};
  /// As the network takes it. If it is tiled, the whole image as read.
  cv::Mat input = {};
  /// Zero unless it is tiled.
  int tile_size = 0;
  Candidates candidates = {};
  /// In the image's own pixels.
  Instances detections = {};
  /// If it is tracked: the name of its sequence, and its number there, from 1.
  std::string sequence = {};
  int64_t number_in_sequence = 0;
  /// In reading and letterboxing, in the network, and in postprocessing.
  struct {
    double input = 0, network = 0, output = 0;
  } seconds = {};
  /// Why its results may not be what the user expects, if so.
  std::string warning = {};
};

/// Of an image in BGR, BGRA or grey.
cv::Mat bgr_copy(const cv::Mat& pixels);

/// Refuses one that cannot be opened.
std::shared_ptr<Video> open_video(const Source& source);

/// Reads the sources in order, and fits each frame into `limit` with the least padding that `size_step`
/// allows.
class FrameReader {
 public:
  struct Settings {
    cv::Size limit;
    int size_step, video_stride;
    std::optional<PixelRange> pixel_range;
    bool keeps_images;
    Framing framing = Framing::letterbox;
    bool keeps_originals = false;
    ChannelRanges channel_ranges = {};
    int tile_size = 0;
  };

  FrameReader(const std::vector<Source>& sources, const Settings& settings);

  /// At most `count`; none at the end.
  std::vector<Frame> next(int count, const ThreadPool& workers);

 private:
  /// Adds nothing at the end of a video that is whole.
  void add_video_frame(std::vector<Frame>& frames);
  /// `pixels` show an image of `size`, perhaps reduced.
  void letterbox(const cv::Mat& pixels, cv::Size size, ChannelOrder order, Frame& frame) const;
  /// Decodes an image file, or takes the frame of a video, and makes the network's input of it.
  void prepare(Frame& frame) const;
  /// The same for weights that take stacks. The frame's images are then pictures of the stack.
  void prepare_stack(Frame& frame) const;
  void keep_wanted_images(Frame& frame) const;

  const std::vector<Source>& sources_;
  Settings settings_;
  size_t position_ = 0;
  std::shared_ptr<Video> video_;
  int64_t frame_number_ = 0;
};

}  // namespace yoke
