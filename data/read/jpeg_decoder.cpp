#include "data/read/jpeg_decoder.h"

#include <jerror.h>
#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <array>

#include "engine/error.h"
#include "engine/portable.h"

namespace yoke {
namespace {

/// Adobe's programs, which write nearly all such files, store 255 for no ink.
cv::Mat from_inks(const cv::Mat& inks) {
  cv::Mat black(inks.size(), CV_8UC3);
  cv::Mat colours;
  cv::mixChannels(inks, black, {3, 0, 3, 1, 3, 2});
  cv::cvtColor(inks, colours, cv::COLOR_RGBA2RGB);
  return colours.mul(black, 1.0 / 255);
}

}  // namespace

JpegDecoder::JpegDecoder(std::string_view bytes) {
  state_.err = jpeg_std_error(&errors_);
  errors_.error_exit = [](j_common_ptr common) {
    if (common->err->msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
    std::array<char, JMSG_LENGTH_MAX> message{};
    common->err->format_message(common, message.data());
    refuse("the file is damaged, or a kind of JPEG that cannot be read ({})", message.data());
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
  require(code != JWRN_HIT_MARKER && code != JWRN_HUFF_BAD_CODE && code != JWRN_MUST_RESYNC,
          "the file is cut off or damaged");
  // Many cameras leave a few bytes before the next marker, or pad with one value.
  constexpr int harmless_bytes = 16;
  if (code != JWRN_EXTRANEOUS_DATA || state_.input_scan_number == 0 ||
      errors_.msg_parm.i[0] <= harmless_bytes)
    return;
  const JOCTET* marker = state_.src->next_input_byte;
  has_leftovers_ |= std::count(marker - harmless_bytes, marker, marker[-1]) < harmless_bytes;
}

cv::Size JpegDecoder::read_header() {
  jpeg_read_header(&state_, TRUE);
  return {static_cast<int>(state_.image_width), static_cast<int>(state_.image_height)};
}

size_t JpegDecoder::buffer_bytes() {
  size_t bytes = 0;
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
  return {static_cast<int>(state_.output_width), static_cast<int>(state_.output_height)};
}

void JpegDecoder::read_part(const cv::Rect2d& needed, cv::Mat& image) {
  // Colours are interpolated, so they differ along a cut.
  constexpr int margin = 8;
  const cv::Rect part =
      cv::Rect(cv::Point(cvFloor(needed.x * image.cols) - margin, cvFloor(needed.y * image.rows) - margin),
               cv::Point(cvCeil(needed.br().x * image.cols) + margin,
                         cvCeil(needed.br().y * image.rows) + margin)) &
      cv::Rect({}, image.size());
  JDIMENSION left = 0;
  if (state_.progressive_mode == 0) {
    JDIMENSION width = part.width;
    left = part.x;
    jpeg_crop_scanline(&state_, &left, &width);
    jpeg_skip_scanlines(&state_, part.y);
  }
  while (static_cast<int>(state_.output_scanline) < part.br().y) {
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
    use(is_cmyk() ? from_inks(band) : band, top);
  }
}

bool JpegDecoder::has_leftovers() {
  jpeg_finish_decompress(&state_);
  return has_leftovers_;
}

}  // namespace yoke
