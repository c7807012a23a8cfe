// NumPy's .npy: a signature, a version, the length of a header, that header as a Python dict, and the
// samples.

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <charconv>

#include "data/codecs/image_structure.h"
#include "data/codecs/raw_stack.h"
#include "engine/error.h"

namespace yoke {
namespace {

/// The header from the value of `key` on.
std::string_view npy_value(std::string_view header, std::string_view key) {
  const size_t start =
      header.find_first_not_of(" :'\"", std::min(header.find(key), header.size()) + key.size());
  require_undamaged(start != std::string_view::npos);
  return header.substr(start);
}

/// From a type such as "<u2". The result points nowhere yet.
RawChannel npy_sample_type(std::string_view header) {
  const std::string_view type = npy_value(header, "descr").substr(0, 4);
  const bool is_plain = type.size() == 4 &&
                        std::string_view("<>|=").find(type[0]) != std::string_view::npos &&
                        (type[3] == '\'' || type[3] == '"');
  constexpr std::array<std::string_view, 12> numbers{"b1", "u1", "u2", "u4", "u8", "i1",
                                                     "i2", "i4", "i8", "f2", "f4", "f8"};
  require(is_plain && std::ranges::count(numbers, type.substr(1, 2)) > 0,
          "its array holds neither integers nor real numbers of up to 64 bits");
  const char other_order = std::endian::native == std::endian::little ? '>' : '<';
  if (type[1] == 'b') return {.bits = 1};
  return {.kind = static_cast<RawChannel::Kind>(type[1]),
          .bits = 8 * (type[2] - '0'),
          .is_swapped = type[0] == other_order};
}

std::vector<int64_t> npy_shape(std::string_view header) {
  std::string_view text = npy_value(header, "shape");
  require_undamaged(text.starts_with('('));
  std::vector<int64_t> shape;
  // Python 2 wrote an L after each number.
  for (text.remove_prefix(1); !text.starts_with(')');) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), shape.emplace_back());
    require_undamaged(error == std::errc() && shape.back() >= 0 && shape.size() <= 64);
    text.remove_prefix(std::min(text.find_first_not_of("L, ", end - text.data()), text.size()));
  }
  return shape;
}

struct NpyAxis {
  int64_t size;
  /// In bytes.
  ptrdiff_t step;
};

/// Refuses an array that is longer than the `room` in its file.
std::vector<NpyAxis> npy_axes(const std::vector<int64_t>& shape, bool is_fortran, int64_t sample_bytes,
                              int64_t room) {
  std::vector<NpyAxis> axes(shape.size());
  int64_t step = sample_bytes;
  for (size_t i = 0; i < shape.size(); ++i) {
    const size_t axis = is_fortran ? i : shape.size() - 1 - i;
    require(shape[axis] > 0, "its array is empty");
    require_undamaged(shape[axis] <= room / step);
    axes[axis] = {shape[axis], step};
    step *= shape[axis];
  }
  return axes;
}

}  // namespace

bool starts_like_npy(std::string_view bytes) {
  return bytes.starts_with("\x93NUMPY");
}

RawStack decode_npy(std::string bytes, int channels) {
  const auto file = std::make_shared<const std::string>(std::move(bytes));
  const size_t length_bytes = little_endian_at(*file, 6, 1) == 1 ? 2 : 4;
  const size_t header_bytes = little_endian_at(*file, 8, length_bytes);
  const size_t start = 8 + length_bytes + header_bytes;
  require_undamaged(start <= file->size());
  const std::string_view header = std::string_view(*file).substr(8 + length_bytes, header_bytes);
  RawChannel channel = npy_sample_type(header);
  const std::vector<int64_t> shape = npy_shape(header);
  std::vector<NpyAxis> axes = npy_axes(shape, npy_value(header, "fortran_order").starts_with("True"),
                                       channel.sample_bytes(), static_cast<int64_t>(file->size() - start));
  // A batch of one image is that image.
  if (axes.size() == 4 && axes[0].size == 1) axes.erase(axes.begin());
  require(axes.size() == 2 || axes.size() == 3,
          "its array has the shape ({}), and an image has rows, columns and channels",
          fmt::join(shape, ", "));
  if (axes.size() == 2) axes.push_back({1, 0});
  if (axes[2].size != channels && axes[0].size == channels)
    std::rotate(axes.begin(), axes.begin() + 1, axes.end());
  if (axes[2].size != channels) {
    const int64_t likely = std::min(axes[0].size, axes[2].size);
    refuse("it has {} channel{}, in the shape ({}), and the model takes {}", likely, likely == 1 ? "" : "s",
           fmt::join(shape, ", "), channels);
  }
  require_within_size_limit(axes[1].size, axes[0].size);

  RawStack stack{.size = cv::Size2l(axes[1].size, axes[0].size), .file = file};
  channel.row_step = axes[0].step;
  channel.column_step = axes[1].step;
  for (int index = 0; index < channels; ++index) {
    channel.first = reinterpret_cast<const uint8_t*>(file->data()) + start + index * axes[2].step;
    stack.channels.push_back(channel);
  }
  return stack;
}

}  // namespace yoke
