#include "infer/containers.h"

#include <algorithm>
#include <bit>
#include <fstream>

#include "data/codecs/image_structure.h"

namespace yoke {
namespace {

class ContainerFile {
 public:
  using enum ContainerState;

  explicit ContainerFile(const fs::path& path)
      : file_(path, std::ios::binary | std::ios::ate), size_(std::max<std::streamoff>(0, file_.tellg())) {}

  ContainerState state() {
    const ContainerState found = walk();
    constexpr size_t tail_bytes = 256;
    const bool ends_in_zeros =
        size_ >= tail_bytes && bytes_at(size_ - tail_bytes, tail_bytes) == std::string(tail_bytes, '\0');
    return found == whole && ends_in_zeros ? suspicious : found;
  }

 private:
  /// Zeros past the end.
  std::string bytes_at(uint64_t at, size_t length) {
    std::string bytes(length, '\0');
    file_.clear();
    file_.seekg(static_cast<std::streamoff>(at)).read(bytes.data(), std::ssize(bytes));
    return bytes;
  }
  uint64_t big_endian(uint64_t at, size_t length) { return big_endian_at(bytes_at(at, length), 0, length); }
  uint64_t little_endian(uint64_t at, size_t length) {
    return little_endian_at(bytes_at(at, length), 0, length);
  }

  ContainerState walk() {
    if (size_ < 12) return cut_off;
    const std::string signature = bytes_at(0, 8);
    if (signature.ends_with("ftyp")) return walk_mp4();
    if (signature.starts_with("RIFF")) return walk_avi();
    if (signature.starts_with("\x1A\x45\xDF\xA3")) return walk_matroska();
    if (signature.starts_with("FLV")) return walk_flv();
    if (signature.starts_with("\x30\x26\xB2\x75")) return walk_wmv();
    return walk_transport_stream();
  }

  /// A row of boxes, each with its length and its type. A length of 1 means that one of 64 bits follows.
  /// "moov" is the index, which is often written last.
  ContainerState walk_mp4() {
    bool has_index = false;
    for (uint64_t at = 0; at + 8 <= size_;) {
      const std::string type = bytes_at(at + 4, 4);
      const uint64_t length = big_endian(at, 4) == 1 ? big_endian(at + 8, 8) : big_endian(at, 4);
      const bool overshoots = length > size_ - at;
      // Some cameras add data of their own after the last box, so only boxes with frames must be whole.
      if (overshoots && (type == "mdat" || type == "moof")) return cut_off;
      if (overshoots || length < 8) break;
      has_index |= type == "moov";
      at += length;
    }
    return has_index ? whole : cut_off;
  }

  /// A row of chunks, each with its type and its length. "RIFF" and "LIST" hold a name and more chunks. In a
  /// file that was written to a pipe, their lengths are all ones.
  ContainerState walk_avi() {
    for (uint64_t at = 0; at + 8 <= size_;) {
      const std::string type = bytes_at(at, 4);
      const uint64_t length = little_endian(at + 4, 4);
      const bool overshoots = at + 8 + length > size_;
      if (type == "RIFF" && overshoots && length != 0xFFFFFFFF) return cut_off;
      if (type == "RIFF" || type == "LIST") {
        at += 12;
      } else if (overshoots || type[0] == 0) {
        return suspicious;
      } else {
        at += 8 + length + length % 2;
      }
    }
    return whole;
  }

  /// A row of elements, each an id, a length and the contents. The segment and its clusters hold more
  /// elements. A recorder that cannot seek leaves their lengths unknown, which is written as all ones.
  ContainerState walk_matroska() {
    constexpr uint64_t segment_id = 0x18538067;
    constexpr uint64_t cluster_id = 0x1F43B675;
    // The leading zero bits of an id or a length count its further bytes.
    const auto width_at = [&](uint64_t at) {
      return 1 + std::countl_zero(static_cast<uint8_t>(big_endian(at, 1)));
    };
    bool is_segment_all_there = false;
    for (uint64_t at = 0; at < size_;) {
      const int id_bytes = width_at(at);
      const int length_bytes = width_at(at + id_bytes);
      if (id_bytes > 4 || length_bytes > 8) return suspicious;
      const uint64_t id = big_endian(at, id_bytes);
      const uint64_t unknown = (uint64_t{1} << 7 * length_bytes) - 1;
      const uint64_t length = big_endian(at + id_bytes, length_bytes) & unknown;
      at += id_bytes + length_bytes;
      if (length == unknown) continue;
      if (at + length > size_) return is_segment_all_there ? suspicious : cut_off;
      is_segment_all_there |= id == segment_id;
      if (id != segment_id && id != cluster_id) at += length;
    }
    return whole;
  }

  /// A header, and a row of tags of sound (8), video (9) or metadata (18). Each has 15 bytes beside its data.
  ContainerState walk_flv() {
    uint64_t at = big_endian(5, 4) + 4;
    while (at < size_) {
      const uint64_t type = big_endian(at, 1);
      if (type != 8 && type != 9 && type != 18) return suspicious;
      at += 15 + big_endian(at + 1, 3);
    }
    return at > size_ ? cut_off : whole;
  }

  /// A header object and a data object, each with its length after an id of 16 bytes.
  ContainerState walk_wmv() {
    const uint64_t header_length = little_endian(16, 8);
    if (header_length >= size_) return cut_off;
    return little_endian(header_length + 16, 8) > size_ - header_length ? cut_off : whole;
  }

  /// Packets of one length. The format has no signature but the "G" that starts each of them.
  ContainerState walk_transport_stream() {
    constexpr uint64_t packet_bytes = 188;
    for (uint64_t packet = 0; packet < 4; ++packet) {
      if (bytes_at(packet * packet_bytes, 1) != "G") return whole;
    }
    return size_ % packet_bytes == 0 ? whole : cut_off;
  }

  std::ifstream file_;
  uint64_t size_;
};

}  // namespace

ContainerState inspect_container(const fs::path& video) {
  return ContainerFile(video).state();
}

}  // namespace yoke
