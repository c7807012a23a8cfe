#include "data/read/image_structure.h"

#include <zlib.h>

#include <algorithm>

namespace yoke {
namespace {

/// Zero past the end.
size_t number_at(std::string_view bytes, size_t at, size_t length, bool is_big_endian = true) {
  size_t number = 0;
  for (size_t i = 0; i < length && at + length <= bytes.size(); ++i) {
    number = number << 8 | static_cast<unsigned char>(bytes[at + (is_big_endian ? i : length - 1 - i)]);
  }
  return number;
}

constexpr std::string_view exif_prefix("Exif\0\0", 6);

/// EXIF data is a TIFF header, and a directory with entries of 12 bytes.
int orientation_in(std::string_view exif) {
  if (exif.starts_with(exif_prefix)) exif.remove_prefix(exif_prefix.size());
  const auto number = [&](size_t at, size_t length) {
    return number_at(exif, at, length, exif.starts_with("MM"));
  };
  const size_t directory = number(4, 4);
  for (size_t index = 0, count = number(directory, 2); index < count; ++index) {
    const size_t entry = directory + 2 + 12 * index;
    if (number(entry, 2) != 0x0112) continue;
    const bool is_long = number(entry + 2, 2) == 4;
    const size_t orientation = number(entry + 8, is_long ? 4 : 2);
    return orientation >= 1 && orientation <= 8 ? static_cast<int>(orientation) : 1;
  }
  return 1;
}

/// Segments are skipped by their lengths, since a thumbnail in one has markers too.
void walk_jpeg(std::string_view bytes, ImageStructure& image) {
  bool has_scan = false;
  bool has_exif = false;
  for (size_t at = 2; (at = bytes.find('\xFF', at)) < bytes.size() - 1;) {
    const size_t marker = number_at(bytes, at + 1, 1);
    // Stuffing, padding and restarts have no length.
    if (marker == 0 || marker == 0xFF || (marker >= 0xD0 && marker <= 0xD7)) {
      ++at;
      continue;
    }
    if (marker == 0xD9) {
      image.is_sound = has_scan && image.width > 0 && image.height > 0;
      return;
    }
    const size_t length = number_at(bytes, at + 2, 2);
    const std::string_view segment = bytes.substr(std::min(at + 4, bytes.size()), length - 2);
    const bool is_frame = marker >= 0xC0 && marker <= 0xC2 && !has_scan;
    const bool is_table = marker == 0xC4 || marker == 0xDB || marker == 0xDD;
    const bool is_note = marker >= 0xE0 && !has_scan;
    if (length < 2 || !(is_frame || is_table || is_note || marker == 0xDA)) return;
    if (is_frame) {
      image.height = static_cast<int64_t>(number_at(segment, 1, 2));
      image.width = static_cast<int64_t>(number_at(segment, 3, 2));
    } else if (marker == 0xE1 && segment.starts_with(exif_prefix) && !has_exif) {
      image.orientation = orientation_in(segment);
      has_exif = true;
    }
    has_scan |= marker == 0xDA;
    at += 2 + length;
  }
}

void walk_png(std::string_view bytes, ImageStructure& image) {
  bool has_pixels = false;
  bool are_sums_right = true;
  for (size_t at = 8, length = 0; at + 12 + (length = number_at(bytes, at, 4)) <= bytes.size();
       at += 12 + length) {
    const std::string_view chunk = bytes.substr(at + 4, 4 + length);
    are_sums_right &= crc32_z(0, reinterpret_cast<const Bytef*>(chunk.data()), chunk.size()) ==
                      number_at(bytes, at + 8 + length, 4);
    if (chunk.starts_with("IHDR") && at == 8) {
      image.width = static_cast<int64_t>(number_at(chunk, 4, 4));
      image.height = static_cast<int64_t>(number_at(chunk, 8, 4));
      image.is_deep = number_at(chunk, 12, 1) == 16;
      image.is_interlaced = number_at(chunk, 16, 1) != 0;
    }
    if (chunk.starts_with("eXIf")) image.orientation = orientation_in(chunk.substr(4));
    has_pixels |= chunk.starts_with("IDAT");
    if (chunk.starts_with("IEND")) {
      image.is_sound = are_sums_right && has_pixels && image.width > 0 && image.height > 0;
      return;
    }
  }
}

void walk_webp(std::string_view bytes, ImageStructure& image) {
  for (size_t at = 12, length = 0; at + 8 <= bytes.size(); at += 8 + length + length % 2) {
    length = number_at(bytes, at + 4, 4, false);
    if (bytes.substr(at, 4) == "EXIF") image.orientation = orientation_in(bytes.substr(at + 8, length));
  }
}

}  // namespace

ImageStructure::ImageStructure(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xD8")) {
    format = Format::jpeg;
    walk_jpeg(bytes, *this);
  } else if (bytes.starts_with("\x89PNG\r\n\x1A\n")) {
    format = Format::png;
    walk_png(bytes, *this);
  } else if (bytes.starts_with("RIFF")) {
    walk_webp(bytes, *this);
  }
}

}  // namespace yoke
