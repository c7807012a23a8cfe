// JPEG 2000, through OpenJPEG, which prints nothing unless it is given message handlers.

#include <opencv2/imgproc.hpp>
#include <openjpeg.h>

#include <array>
#include <bit>
#include <memory>
#include <span>

#include "data/codecs/whole_images.h"
#include "engine/error.h"

namespace yoke {
namespace {

using OpjStream = std::unique_ptr<opj_stream_t, decltype(&opj_stream_destroy)>;
using OpjCodec = std::unique_ptr<opj_codec_t, decltype(&opj_destroy_codec)>;
using OpjImage = std::unique_ptr<opj_image_t, decltype(&opj_image_destroy)>;

OpjStream opj_stream_over(MemoryFile& file, bool is_input) {
  OpjStream stream(opj_stream_create(1 << 16, is_input ? OPJ_TRUE : OPJ_FALSE), opj_stream_destroy);
  if (!stream) throw std::bad_alloc();
  opj_stream_set_user_data(stream.get(), &file, nullptr);
  opj_stream_set_user_data_length(stream.get(), file.contents.size());
  opj_stream_set_read_function(stream.get(), [](void* to, size_t wanted, void* user) {
    const size_t count = MemoryFile::at(user).read(to, wanted);
    return count > 0 ? count : static_cast<size_t>(-1);
  });
  opj_stream_set_write_function(stream.get(), [](void* from, size_t count, void* user) {
    return MemoryFile::at(user).write(from, count);
  });
  opj_stream_set_skip_function(stream.get(), [](OPJ_OFF_T count, void* user) {
    MemoryFile::at(user).position += count;
    return count;
  });
  opj_stream_set_seek_function(stream.get(), [](OPJ_OFF_T position, void* user) {
    MemoryFile::at(user).position = position;
    return OPJ_TRUE;
  });
  return stream;
}

/// OpenJPEG keeps each component as a plane of 32-bit samples.
cv::Mat plane_of(const opj_image_comp_t& component) {
  return {static_cast<int>(component.h), static_cast<int>(component.w), CV_32S, component.data};
}

void require_grey_or_colour(const opj_image_t& image) {
  require(image.numcomps <= 4 && image.color_space != OPJ_CLRSPC_CMYK && image.color_space != OPJ_CLRSPC_EYCC,
          "this JPEG 2000 image is neither grey nor RGB; convert it");
  for (const opj_image_comp_t& component : std::span(image.comps, image.numcomps)) {
    require(component.prec <= 16 && component.sgnd == 0,
            "its samples are not whole numbers of 8 or 16 bits; convert it");
    require(component.dx == 1 && component.dy == 1, "this JPEG 2000 image is subsampled; convert it");
  }
}

cv::Mat interleaved_rgb(const opj_image_t& image, bool keeps_depth) {
  const bool is_grey = image.numcomps < 3 || image.color_space == OPJ_CLRSPC_GRAY;
  const int bits = static_cast<int>(image.comps[0].prec);
  const int depth = keeps_depth && bits > 8 ? CV_16U : CV_8U;
  const int dropped_bits = depth == CV_8U ? std::max(0, bits - 8) : 0;
  std::array<cv::Mat, 3> channels;
  for (int channel = 0; channel < 3; ++channel) {
    const opj_image_comp_t& component = image.comps[is_grey ? 0 : channel];
    require_undamaged(component.data != nullptr);
    keep_top_bits(plane_of(component), dropped_bits, depth, channels.at(channel));
  }
  cv::Mat pixels;
  cv::merge(channels, pixels);
  channels = {};
  if (!is_grey && image.color_space == OPJ_CLRSPC_SYCC) cv::cvtColor(pixels, pixels, cv::COLOR_YUV2RGB);
  return pixels;
}

}  // namespace

WholeImage decode_jpeg2000(std::string_view bytes, bool keeps_depth) {
  MemoryFile file{bytes};
  const OpjStream stream = opj_stream_over(file, true);
  const bool is_bare_code_stream = bytes.starts_with('\xFF');
  const OpjCodec codec(opj_create_decompress(is_bare_code_stream ? OPJ_CODEC_J2K : OPJ_CODEC_JP2),
                       opj_destroy_codec);
  opj_dparameters_t parameters;
  opj_set_default_decoder_parameters(&parameters);
  opj_image_t* header = nullptr;
  const bool has_header = opj_setup_decoder(codec.get(), &parameters) != 0 &&
                          opj_read_header(stream.get(), codec.get(), &header) != 0;
  const OpjImage image(header, opj_image_destroy);
  require_undamaged(has_header);
  require_within_size_limit(image->x1 - image->x0, image->y1 - image->y0);
  require_grey_or_colour(*image);
  require_undamaged(opj_decode(codec.get(), stream.get(), image.get()) != 0);
  // A palette turns one component into several while the image is decoded.
  require_grey_or_colour(*image);
  const cv::Mat pixels = interleaved_rgb(*image, keeps_depth);
  // The planes, a copy of the code stream, and either a tile's planes or the channels on their way to
  // `pixels`.
  const size_t plane_bytes = sizeof(int32_t) * image->numcomps * pixels.total();
  return {pixels, plane_bytes + bytes.size() + std::max(plane_bytes, pixels.elemSize() * pixels.total())};
}

void encode_jpeg2000(const cv::Mat& image, MemoryFile& file) {
  std::array<opj_image_cmptparm_t, 3> components{};
  for (opj_image_cmptparm_t& component : components) {
    component.dx = component.dy = 1;
    component.w = image.cols;
    component.h = image.rows;
    component.prec = 8;
  }
  const OpjImage planes(opj_image_create(3, components.data(), OPJ_CLRSPC_SRGB), opj_image_destroy);
  if (!planes) throw std::bad_alloc();
  planes->x1 = image.cols;
  planes->y1 = image.rows;
  for (int channel = 0; channel < 3; ++channel) {
    cv::Mat samples;
    cv::extractChannel(image, samples, 2 - channel);
    samples.convertTo(plane_of(planes->comps[channel]), CV_32S);
  }

  opj_cparameters_t parameters;
  opj_set_default_encoder_parameters(&parameters);
  // One quality layer, of at most a quarter of the raw size.
  parameters.tcp_numlayers = 1;
  parameters.tcp_rates[0] = 4;
  parameters.cp_disto_alloc = 1;
  // Each resolution halves the image, and the smallest must keep a pixel.
  const auto shorter_side = static_cast<unsigned>(std::min(image.cols, image.rows));
  parameters.numresolution = std::min<int>(parameters.numresolution, std::bit_width(shorter_side));
  const OpjStream stream = opj_stream_over(file, false);
  const OpjCodec codec(opj_create_compress(OPJ_CODEC_JP2), opj_destroy_codec);
  ensure(opj_setup_encoder(codec.get(), &parameters, planes.get()) != 0 &&
             opj_start_compress(codec.get(), planes.get(), stream.get()) != 0 &&
             opj_encode(codec.get(), stream.get()) != 0 && opj_end_compress(codec.get(), stream.get()) != 0,
         "OpenJPEG failed");
}

}  // namespace yoke
