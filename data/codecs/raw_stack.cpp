#include "data/codecs/raw_stack.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "engine/error.h"

namespace yoke {
namespace {

/// Geographic software marks missing data with the lowest float, or with numbers near 10^37.
constexpr double largest_measurement = 1e30;

/// IEEE 754's 16-bit number.
struct HalfSample {
  uint16_t bits;

  explicit operator double() const {
    const int exponent = bits >> 10 & 31;
    const int fraction = bits & 1023;
    if (exponent == 31) return NAN;
    const double size =
        exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
    return bits >> 15 != 0 ? -size : size;
  }
};

template <class Sample>
void read_samples(const RawChannel& channel, int y, std::span<double> values) {
  const uint8_t* row = channel.first + y * channel.row_step;
  const ptrdiff_t step = channel.column_step;
  const bool is_swapped = channel.is_swapped;
  double* to = values.data();
  for (ptrdiff_t x = 0, width = std::ssize(values); x < width; ++x) {
    Sample sample;
    std::memcpy(&sample, row + x * step, sizeof(sample));
    if (is_swapped) std::ranges::reverse(std::as_writable_bytes(std::span(&sample, 1)));
    to[x] = static_cast<double>(sample);
  }
}

}  // namespace

void RawChannel::read_row(int y, std::span<double> values) const {
  // For each kind, by the logarithm of the sample's size. There is no real number of one byte.
  using Readers = std::array<void (*)(const RawChannel&, int, std::span<double>), 4>;
  static constexpr Readers naturals{read_samples<uint8_t>, read_samples<uint16_t>, read_samples<uint32_t>,
                                    read_samples<uint64_t>};
  static constexpr Readers integers{read_samples<int8_t>, read_samples<int16_t>, read_samples<int32_t>,
                                    read_samples<int64_t>};
  static constexpr Readers reals{nullptr, read_samples<HalfSample>, read_samples<float>,
                                 read_samples<double>};
  const Readers& readers = kind == Kind::real ? reals : kind == Kind::signed_integer ? integers : naturals;
  readers.at(std::countr_zero(static_cast<unsigned>(sample_bytes())))(*this, y, values);
  if (kind != Kind::real && !missing) return;
  const double mark = missing.value_or(NAN);
  for (double& value : values) value = value == mark || std::abs(value) > largest_measurement ? NAN : value;
}

RawStack RawStack::of(const cv::Mat& pixels) {
  using enum RawChannel::Kind;
  const int depth = pixels.depth();
  const bool is_unsigned = depth == CV_8U || depth == CV_16U;
  RawStack stack{.size = pixels.size(), .buffers = {pixels}};
  for (int channel = 0; channel < pixels.channels(); ++channel) {
    stack.channels.push_back({pixels.data + channel * pixels.elemSize1(), static_cast<ptrdiff_t>(pixels.step),
                              static_cast<ptrdiff_t>(pixels.elemSize()),
                              is_unsigned       ? unsigned_integer
                              : depth >= CV_32F ? real
                                                : signed_integer,
                              8 * static_cast<int>(pixels.elemSize1())});
  }
  return stack;
}

uint8_t* RawStack::allocate(int64_t rows, int64_t row_bytes) {
  double bytes = static_cast<double>(rows) * static_cast<double>(row_bytes);
  for (const cv::Mat& buffer : buffers) bytes += static_cast<double>(buffer.total());
  require(bytes <= 0x1p32 && std::max(rows, row_bytes) <= INT_MAX,
          "its channels take more than 4 GiB, which is the limit");
  return buffers.emplace_back(static_cast<int>(rows), static_cast<int>(row_bytes), CV_8U).data;
}

void RawStack::turn(int orientation) {
  // Orientations 2 to 4 are flips: left to right, both ways, and top to bottom. 5 to 8 repeat 1 to 4, after a
  // transposition.
  const int flip = (orientation - 1) % 4;
  if (orientation > 4) std::swap(size.width, size.height);
  for (RawChannel& channel : channels) {
    const auto reverse = [&](ptrdiff_t& step, int count) {
      channel.first += step * (count - 1);
      step = -step;
    };
    if (orientation > 4) std::swap(channel.row_step, channel.column_step);
    if (flip == 1 || flip == 2) reverse(channel.column_step, size.width);
    if (flip == 2 || flip == 3) reverse(channel.row_step, size.height);
  }
}

void require_channels(int64_t found, int wanted) {
  require(found == wanted, "it has {} channel{}, and the model takes {}", found, found == 1 ? "" : "s",
          wanted);
}

}  // namespace yoke
