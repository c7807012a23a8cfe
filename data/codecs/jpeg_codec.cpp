#include "data/codecs/jpeg_codec.h"

#include <jerror.h>
#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <array>
#include <memory>

#include "data/codecs/image_structure.h"
#include "engine/error.h"
#include "engine/portable.h"

namespace yoke {
namespace {

std::string libjpeg_message(j_common_ptr common) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  common->err->format_message(common, message.data());
  return message.data();
}

/// Adobe's programs, which write nearly all CMYK files, store 255 for no ink.
cv::Mat rgb_from_cmyk(const cv::Mat& cmyk) {
  cv::Mat black(cmyk.size(), CV_8UC3);
  cv::Mat colours;
  cv::mixChannels(cmyk, black, {3, 0, 3, 1, 3, 2});
  cv::cvtColor(cmyk, colours, cv::COLOR_RGBA2RGB);
  return colours.mul(black, 1.0 / 255);
}

/// Passes libjpeg's output on in pieces. Its own `jpeg_mem_dest` would hold the file up to three times.
struct JpegDestination : jpeg_destination_mgr {
  MemoryFile& file;
  std::array<JOCTET, 4096> piece{};

  explicit JpegDestination(MemoryFile& to) : jpeg_destination_mgr{}, file(to) {
    init_destination = [](j_compress_ptr state) { of(state).pass_on(0); };
    empty_output_buffer = [](j_compress_ptr state) -> ::boolean {
      of(state).pass_on(of(state).piece.size());
      return TRUE;
    };
    term_destination = [](j_compress_ptr state) {
      of(state).pass_on(of(state).piece.size() - state->dest->free_in_buffer);
    };
  }
  static JpegDestination& of(j_compress_ptr state) { return *static_cast<JpegDestination*>(state->dest); }
  void pass_on(size_t count) {
    file.write(piece.data(), count);
    next_output_byte = piece.data();
    free_in_buffer = piece.size();
  }
};

}  // namespace

JpegDecoder::JpegDecoder(std::string_view bytes) {
  state_.err = jpeg_std_error(&errors_);
  errors_.error_exit = [](j_common_ptr common) {
    if (common->err->msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
    refuse("the file is damaged, or a kind of JPEG that cannot be read ({})", libjpeg_message(common));
  };
  errors_.emit_message = [](j_common_ptr common, int /*level*/) {
    static_cast<JpegDecoder*>(common->client_data)->note_message();
  };
  state_.client_data = this;
  jpeg_create_decompress(&state_);
  jpeg_mem_src(&state_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

void JpegDecoder::note_message() {
  const int code = errors_.msg_code;
  require_undamaged(code != JWRN_HIT_MARKER && code != JWRN_HUFF_BAD_CODE && code != JWRN_MUST_RESYNC);
  lacks_end_marker_ |= code == JWRN_JPEG_EOF;
  // Many cameras leave a few bytes before the next marker, or pad with one value.
  constexpr int harmless_bytes = 16;
  const bool follows_pixels = code == JWRN_EXTRANEOUS_DATA && state_.input_scan_number > 0;
  const int extraneous_bytes = errors_.msg_parm.i[0];
  if (!follows_pixels || extraneous_bytes <= harmless_bytes) return;
  const JOCTET* marker = state_.src->next_input_byte;
  const bool is_padding = std::count(marker - harmless_bytes, marker, marker[-1]) == harmless_bytes;
  has_trailing_data_ |= !is_padding;
}

cv::Size JpegDecoder::read_header() {
  jpeg_read_header(&state_, TRUE);
  return {static_cast<int>(state_.image_width), static_cast<int>(state_.image_height)};
}

size_t JpegDecoder::buffer_bytes() {
  // Tables, and for each component up to 20 rows of samples and their upsampled copies.
  size_t bytes = (32 << 10) + size_t{24} * state_.num_components * state_.image_width;
  for (int i = 0; i < state_.num_components && jpeg_has_multiple_scans(&state_) != 0; ++i) {
    const jpeg_component_info& component = state_.comp_info[i];
    bytes += sizeof(JBLOCK) * round_up(component.width_in_blocks, component.h_samp_factor) *
             round_up(component.height_in_blocks, component.v_samp_factor);
  }
  return bytes;
}

cv::Size JpegDecoder::start(int reduction) {
  state_.out_color_space = is_cmyk() ? JCS_CMYK : JCS_RGB;
  state_.scale_denom = reduction;
  jpeg_start_decompress(&state_);
  // By now a progressive file has been read whole. If it was cut off between two scans, some coefficients
  // still lack bits, and libjpeg would give a blurred image.
  if (state_.progressive_mode != 0 && lacks_end_marker_) {
    for (int component = 0; component < state_.num_components; ++component)
      require_undamaged(std::ranges::count(state_.coef_bits[component], 0) == DCTSIZE2);
  }
  return {static_cast<int>(state_.output_width), static_cast<int>(state_.output_height)};
}

void JpegDecoder::read_region(const cv::Rect2d& needed, cv::Mat& image) {
  // libjpeg interpolates chroma, so pixels near the edge of a crop would differ from the whole image's.
  constexpr int margin = 8;
  const cv::Rect region =
      cv::Rect(cv::Point(cvFloor(needed.x * image.cols) - margin, cvFloor(needed.y * image.rows) - margin),
               cv::Point(cvCeil(needed.br().x * image.cols) + margin,
                         cvCeil(needed.br().y * image.rows) + margin)) &
      cv::Rect({}, image.size());
  JDIMENSION left = 0;
  if (state_.progressive_mode == 0) {
    JDIMENSION width = region.width;
    left = region.x;
    jpeg_crop_scanline(&state_, &left, &width);
    jpeg_skip_scanlines(&state_, region.y);
  }
  while (static_cast<int>(state_.output_scanline) < region.br().y) {
    uint8_t* row = image.ptr(static_cast<int>(state_.output_scanline), static_cast<int>(left));
    jpeg_read_scanlines(&state_, &row, 1);
  }
}

void JpegDecoder::read_bands(const UseBand& use) {
  const auto height = static_cast<int>(state_.output_height);
  const cv::Mat buffer(band_rows, static_cast<int>(state_.output_width), CV_8UC(state_.output_components));
  for (int top = 0; top < height; top += band_rows) {
    cv::Mat band = buffer.rowRange(0, std::min(band_rows, height - top));
    for (int y = 0; y < band.rows; ++y) {
      uint8_t* row = band.ptr(y);
      jpeg_read_scanlines(&state_, &row, 1);
    }
    use(is_cmyk() ? rgb_from_cmyk(band) : band, top);
  }
}

bool JpegDecoder::has_trailing_data() {
  jpeg_finish_decompress(&state_);
  return has_trailing_data_;
}

void encode_jpeg(const cv::Mat& image, int quality, MemoryFile& file) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct state{};
  state.err = jpeg_std_error(&errors);
  errors.error_exit = [](j_common_ptr common) { throw std::runtime_error(libjpeg_message(common)); };
  errors.emit_message = [](j_common_ptr /*common*/, int /*level*/) {};
  jpeg_create_compress(&state);
  const std::unique_ptr<jpeg_compress_struct, decltype(&jpeg_destroy_compress)> owner(&state,
                                                                                      jpeg_destroy_compress);
  JpegDestination destination(file);
  state.dest = &destination;
  state.image_width = image.cols;
  state.image_height = image.rows;
  state.input_components = 3;
  state.in_color_space = JCS_EXT_BGR;
  jpeg_set_defaults(&state);
  jpeg_set_quality(&state, quality, TRUE);
  jpeg_start_compress(&state, TRUE);
  for (int y = 0; y < image.rows; ++y) {
    auto* row = const_cast<uint8_t*>(image.ptr(y));
    jpeg_write_scanlines(&state, &row, 1);
  }
  jpeg_finish_compress(&state);
}

}  // namespace yoke
