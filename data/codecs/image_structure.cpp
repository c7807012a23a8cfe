#include "data/codecs/image_structure.h"

#include <zlib.h>

#include <algorithm>

#include "engine/error.h"

namespace yoke {
namespace {

ImageFormat format_by_signature(std::string_view bytes) {
  using namespace std::string_view_literals;
  using enum ImageFormat;
  if (bytes.starts_with("\xFF\xD8")) return jpeg;
  if (bytes.starts_with("\x89PNG\r\n\x1A\n")) return png;
  if (bytes.starts_with("BM")) return bmp;
  // Either byte order, as classic TIFF or BigTIFF.
  for (const std::string_view signature : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (bytes.starts_with(signature)) return tiff;
  }
  if (bytes.starts_with("RIFF") && bytes.size() >= 12 && bytes.substr(8, 4) == "WEBP") return webp;
  // A JP2 container, or a bare code stream.
  if (bytes.starts_with("\0\0\0\x0CjP  "sv) || bytes.starts_with("\xFF\x4F\xFF\x51")) return jpeg2000;
  if (bytes.size() > 2 && bytes[0] == 'P' && bytes[1] >= '1' && bytes[1] <= '6' && bytes[2] <= ' ')
    return pnm;
  return unknown;
}

constexpr std::string_view exif_prefix("Exif\0\0", 6);

/// EXIF data is a TIFF header and a directory. Each entry has 12 bytes: a tag, a type, a count and a value.
int exif_orientation(std::string_view exif) {
  constexpr uint64_t orientation_tag = 0x0112;
  constexpr uint64_t type_of_32_bits = 4;
  if (exif.starts_with(exif_prefix)) exif.remove_prefix(exif_prefix.size());
  const auto number_at = exif.starts_with("MM") ? big_endian_at : little_endian_at;
  const size_t directory = number_at(exif, 4, 4);
  const size_t entries = std::min(number_at(exif, directory, 2), exif.size() / 12);
  for (size_t index = 0; index < entries; ++index) {
    const size_t entry = directory + 2 + 12 * index;
    if (number_at(exif, entry, 2) != orientation_tag) continue;
    const size_t value_bytes = number_at(exif, entry + 2, 2) == type_of_32_bits ? 4 : 2;
    const uint64_t orientation = number_at(exif, entry + 8, value_bytes);
    return orientation >= 1 && orientation <= 8 ? static_cast<int>(orientation) : 1;
  }
  return 1;
}

/// A JPEG is a row of markers: 0xFF and a code, usually followed by a length and a segment. Segments are
/// skipped by their lengths, since one may hold a thumbnail with markers of its own.
void walk_jpeg(std::string_view bytes, ImageStructure& image) {
  constexpr uint64_t end_of_image = 0xD9;
  constexpr uint64_t start_of_scan = 0xDA;
  constexpr uint64_t exif_marker = 0xE1;
  bool has_scan = false;
  bool has_exif = false;
  size_t at = 2;
  while ((at = bytes.find('\xFF', at)) < bytes.size() - 1) {
    const uint64_t marker = big_endian_at(bytes, at + 1, 1);
    // Byte stuffing, padding and restart markers have no segment.
    if (marker == 0 || marker == 0xFF || (marker >= 0xD0 && marker <= 0xD7)) {
      ++at;
      continue;
    }
    if (marker == end_of_image) {
      image.is_intact = has_scan && image.width > 0 && image.height > 0;
      return;
    }
    const size_t length = big_endian_at(bytes, at + 2, 2);
    const bool is_frame_header = marker >= 0xC0 && marker <= 0xC2 && !has_scan;
    const bool is_table = marker == 0xC4 || marker == 0xDB || marker == 0xDD;
    const bool is_metadata = marker >= 0xE0 && !has_scan;
    if (length < 2 || !(is_frame_header || is_table || is_metadata || marker == start_of_scan)) return;
    const std::string_view segment = bytes.substr(at + 4, length - 2);
    if (is_frame_header) {
      image.height = static_cast<int64_t>(big_endian_at(segment, 1, 2));
      image.width = static_cast<int64_t>(big_endian_at(segment, 3, 2));
    } else if (marker == exif_marker && segment.starts_with(exif_prefix) && !has_exif) {
      image.orientation = exif_orientation(segment);
      has_exif = true;
    }
    has_scan |= marker == start_of_scan;
    at += 2 + length;
  }
}

/// After its signature, a PNG is a row of chunks: a length, a type, the data, and a checksum of those two.
void walk_png(std::string_view bytes, ImageStructure& image) {
  constexpr size_t first_chunk = 8;
  bool has_pixels = false;
  bool are_checksums_right = true;
  for (size_t at = first_chunk;;) {
    const size_t length = big_endian_at(bytes, at, 4);
    if (at + 12 + length > bytes.size()) return;
    const std::string_view type = bytes.substr(at + 4, 4);
    const std::string_view data = bytes.substr(at + 8, length);
    const uint64_t checksum = crc32_z(0, reinterpret_cast<const Bytef*>(type.data()), 4 + length);
    are_checksums_right &= checksum == big_endian_at(bytes, at + 8 + length, 4);
    if (type == "IHDR" && at == first_chunk) {
      image.width = static_cast<int64_t>(big_endian_at(data, 0, 4));
      image.height = static_cast<int64_t>(big_endian_at(data, 4, 4));
      image.is_16_bit = big_endian_at(data, 8, 1) == 16;
      image.is_interlaced = big_endian_at(data, 12, 1) != 0;
    }
    if (type == "eXIf") image.orientation = exif_orientation(data);
    has_pixels |= type == "IDAT";
    if (type == "IEND") {
      image.is_intact = are_checksums_right && has_pixels && image.width > 0 && image.height > 0;
      return;
    }
    at += 12 + length;
  }
}

/// After its RIFF header, a WebP file is a row of chunks: a type, a length, and data padded to an even size.
void walk_webp(std::string_view bytes, ImageStructure& image) {
  for (size_t at = 12; at + 8 <= bytes.size();) {
    const size_t length = little_endian_at(bytes, at + 4, 4);
    if (bytes.substr(at, 4) == "EXIF") image.orientation = exif_orientation(bytes.substr(at + 8, length));
    at += 8 + length + length % 2;
  }
}

}  // namespace

ImageStructure::ImageStructure(std::string_view bytes) : format(format_by_signature(bytes)) {
  if (format == ImageFormat::jpeg) walk_jpeg(bytes, *this);
  if (format == ImageFormat::png) walk_png(bytes, *this);
  if (format == ImageFormat::webp) walk_webp(bytes, *this);
}

void require_within_size_limit(int64_t width, int64_t height) {
  require(std::max(width, height) <= 1000000 && width * height <= 1 << 30,
          "it claims {}x{} pixels, and the limit is 2^30, or a million on a side", width, height);
}

void require_undamaged(bool holds) {
  require(holds, "the file is cut off or damaged");
}

uint64_t big_endian_at(std::string_view bytes, size_t at, size_t length) {
  if (at + length > bytes.size()) return 0;
  uint64_t number = 0;
  for (size_t i = 0; i < length; ++i) number = number << 8 | static_cast<uint8_t>(bytes[at + i]);
  return number;
}

uint64_t little_endian_at(std::string_view bytes, size_t at, size_t length) {
  if (at + length > bytes.size()) return 0;
  uint64_t number = 0;
  for (size_t i = 0; i < length; ++i) number |= uint64_t{static_cast<uint8_t>(bytes[at + i])} << 8 * i;
  return number;
}

}  // namespace yoke
