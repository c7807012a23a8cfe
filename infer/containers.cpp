#include "infer/containers.h"

#include <algorithm>
#include <bit>
#include <fstream>

namespace yoke {
namespace {

class Container {
 public:
  explicit Container(const fs::path& path)
      : file_(path, std::ios::binary | std::ios::ate), size_(file_.tellg()) {}

  bool is_cut_off() {
    if (!file_ || size_ < 12) return true;
    if (text_at(0) == "RIFF") return is_riff_cut_off();
    if (text_at(0) == "\x1A\x45\xDF\xA3") return is_matroska_cut_off();
    return text_at(4) == "ftyp" && is_mp4_cut_off();
  }

  /// The index starts with the movie's header, which has its time scale and its duration after two dates.
  double playing_seconds() {
    is_cut_off();
    if (index_ == 0 || text_at(index_ + 12) != "mvhd") return 0;
    const size_t time_bytes = number_at(index_ + 16, 1) == 1 ? 8 : 4;
    const uint64_t scale_at = index_ + 20 + 2 * time_bytes;
    const auto scale = static_cast<double>(number_at(scale_at, 4));
    return scale > 0 ? static_cast<double>(number_at(scale_at + 4, time_bytes)) / scale : 0;
  }

 private:
  /// Zeros past the end.
  std::string text_at(uint64_t at, size_t length = 4) {
    std::string text(length, '\0');
    file_.clear();
    file_.seekg(static_cast<std::streamoff>(at)).read(text.data(), std::ssize(text));
    return text;
  }

  uint64_t number_at(uint64_t at, size_t length, bool is_big_endian = true) {
    std::string bytes = text_at(at, length);
    if (!is_big_endian) std::ranges::reverse(bytes);
    uint64_t number = 0;
    for (const unsigned char byte : bytes) number = number << 8 | byte;
    return number;
  }

  /// A row of boxes, each with its length and its type. "moov" is the index, which is often written last.
  bool is_mp4_cut_off() {
    for (uint64_t at = 0, length = 0; at + 8 <= size_; at += length) {
      const std::string type = text_at(at + 4);
      length = number_at(at, 4) == 1 ? number_at(at + 8, 8) : number_at(at, 4);
      // Some cameras add data of their own after the last box.
      if (length > size_ - at) return index_ == 0 || type == "mdat" || type == "moof";
      if (length < 8) break;
      if (type == "moov") index_ = at;
    }
    return index_ == 0;
  }

  /// A long AVI file is several RIFF chunks. One that was written to a pipe has all ones for a length.
  bool is_riff_cut_off() {
    for (uint64_t at = 0, length = 0; text_at(at) == "RIFF"; at += 8 + length + length % 2) {
      length = number_at(at + 4, 4, false);
      if (at + 8 + length > size_) return length != 0xFFFFFFFF;
    }
    return false;
  }

  /// A header and a segment. Each has a 4-byte id and a length, whose leading zeros count its further bytes.
  bool is_matroska_cut_off() {
    uint64_t at = 0;
    for (int element = 0; element < 2 && at <= size_; ++element) {
      const int bytes = std::min(8, 1 + std::countl_zero(static_cast<uint8_t>(number_at(at + 4, 1))));
      const uint64_t unknown = (uint64_t{1} << 7 * bytes) - 1;
      const uint64_t length = number_at(at + 4, bytes) & unknown;
      if (length == unknown) return false;
      at += 4 + bytes + length;
    }
    return at > size_;
  }

  std::ifstream file_;
  uint64_t size_;
  /// Where the "moov" box starts, once it has been found.
  uint64_t index_ = 0;
};

}  // namespace

bool is_cut_off(const fs::path& video) {
  return Container(video).is_cut_off();
}

double playing_seconds(const fs::path& video) {
  return Container(video).playing_seconds();
}

}  // namespace yoke
