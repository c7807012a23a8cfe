#include "data/codecs/tiff_file.h"

#include <mutex>

#include "data/codecs/image_structure.h"
#include "engine/error.h"

namespace yoke {
namespace {

void silence_libtiff() {
  // libtiff prints to stderr by default. Handlers for a single file came only with version 4.5.
  static std::once_flag silenced;
  std::call_once(silenced, [] {
    TIFFSetErrorHandler(nullptr);
    TIFFSetWarningHandler(nullptr);
  });
}

}  // namespace

TiffHandle open_tiff(MemoryFile& file, const char* mode) {
  silence_libtiff();
  const auto read = [](void* user, void* to, tmsize_t count) -> tmsize_t {
    return MemoryFile::at(user).read(to, count);
  };
  const auto write = [](void* user, void* from, tmsize_t count) -> tmsize_t {
    return MemoryFile::at(user).write(from, count);
  };
  const auto seek = [](void* user, toff_t offset, int whence) -> toff_t {
    MemoryFile& sought = MemoryFile::at(user);
    if (whence == SEEK_CUR) offset += sought.position;
    if (whence == SEEK_END) offset += sought.contents.size();
    return sought.position = offset;
  };
  const auto close = [](void* /*user*/) { return 0; };
  const auto size = [](void* user) -> toff_t { return MemoryFile::at(user).contents.size(); };
  const auto map = [](void* user, void** start, toff_t* length) {
    *start = const_cast<char*>(MemoryFile::at(user).contents.data());
    *length = MemoryFile::at(user).contents.size();
    return 1;
  };
  const auto unmap = [](void* /*user*/, void* /*start*/, toff_t /*length*/) {};
  return {TIFFClientOpen("image", mode, &file, read, write, seek, close, size, map, unmap), TIFFClose};
}

TiffHandle open_tiff(const char* path, const char* mode) {
  silence_libtiff();
  // "m" turns off mapping, which would count the file's pages as the process's memory.
  return {TIFFOpen(path, (std::string(mode) + "m").c_str()), TIFFClose};
}

TiffLayout::TiffLayout(TIFF* tiff)
    : bits(tiff_field<uint16_t>(tiff, TIFFTAG_BITSPERSAMPLE)),
      samples(tiff_field<uint16_t>(tiff, TIFFTAG_SAMPLESPERPIXEL)),
      sample_format(tiff_field<uint16_t>(tiff, TIFFTAG_SAMPLEFORMAT)),
      photometric(tiff_field<uint16_t>(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK)),
      is_planar(tiff_field<uint16_t>(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE) {
  const auto width = tiff_field<uint32_t>(tiff, TIFFTAG_IMAGEWIDTH);
  const auto height = tiff_field<uint32_t>(tiff, TIFFTAG_IMAGELENGTH);
  require_within_size_limit(width, height);
  size = cv::Size2l(width, height);
  const bool is_tiled = TIFFIsTiled(tiff) != 0;
  const uint32_t block_width = is_tiled ? tiff_field<uint32_t>(tiff, TIFFTAG_TILEWIDTH) : width;
  const uint32_t block_height = is_tiled ? tiff_field<uint32_t>(tiff, TIFFTAG_TILELENGTH)
                                         : std::min(height, tiff_field<uint32_t>(tiff, TIFFTAG_ROWSPERSTRIP));
  require_within_size_limit(block_width, block_height);
  block = cv::Size2l(block_width, block_height);
  block_bytes = is_tiled ? TIFFTileSize64(tiff) : TIFFStripSize64(tiff);
  require_undamaged(!size.empty() && !block.empty() && block_bytes > 0);
  require(block_bytes < 1 << 30, "it claims a strip or tile of over 1 GiB");
}

}  // namespace yoke
