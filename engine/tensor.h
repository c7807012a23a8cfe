#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "engine/error.h"

namespace yoke {

enum class DType { u8, i16, i32, i64, f16, bf16, f32, f64 };

size_t size_of(DType dtype);
std::string_view name_of(DType dtype);
constexpr bool is_floating(DType dtype) {
  return dtype >= DType::f16;
}
/// The type that arithmetic on `dtype` is done in, and that its sums and statistics are kept in.
constexpr DType real_of(DType dtype) {
  return dtype == DType::f64 ? DType::f64 : DType::f32;
}

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, uint8_t>) {
    return DType::u8;
  } else if constexpr (std::is_same_v<T, int32_t>) {
    return DType::i32;
  } else if constexpr (std::is_same_v<T, float>) {
    return DType::f32;
  } else {
    static_assert(std::is_same_v<T, double>);
    return DType::f64;
  }
}

using Shape = std::vector<int64_t>;

int64_t elements_of(const Shape& shape);
/// Such as "8x40x40x64".
std::string to_string(const Shape& shape);

/// Row-major. The last dimension is the channels, and all the others together are the rows.
struct TensorType {
  DType dtype = DType::f32;
  Shape shape;

  int64_t elements() const { return elements_of(shape); }
  int64_t channels() const { return shape.empty() ? 1 : shape.back(); }
  int64_t rows() const { return channels() == 0 ? 0 : elements() / channels(); }
  size_t bytes() const { return elements() * size_of(dtype); }
  TensorType with_channels(int64_t count) const;
  /// The type of a statistic or parameter that has one value for each channel.
  TensorType per_channel() const { return {real_of(dtype), {channels()}}; }
  std::string str() const;
  bool operator==(const TensorType&) const = default;
};

/// Device memory seen as a tensor. In a channel slice of a wider tensor, `pitch` exceeds the channels.
struct TensorView {
  void* data = nullptr;
  TensorType type;
  int64_t pitch = 0;

  bool is_packed() const { return pitch == type.channels(); }
};

/// A packed tensor that owns its host memory.
class HostTensor {
 public:
  HostTensor() = default;
  /// Filled with zeros.
  explicit HostTensor(TensorType type);
  /// Rounds `values` to the tensor's type.
  HostTensor(TensorType type, std::span<const double> values);

  const TensorType& type() const { return type_; }
  const Shape& shape() const { return type_.shape; }
  std::span<std::byte> bytes() { return bytes_; }
  std::span<const std::byte> bytes() const { return bytes_; }

  template <class T>
  std::span<T> as() {
    check_dtype(dtype_of<T>());
    return {reinterpret_cast<T*>(bytes_.data()), bytes_.size() / sizeof(T)};
  }
  template <class T>
  std::span<const T> as() const {
    check_dtype(dtype_of<T>());
    return {reinterpret_cast<const T*>(bytes_.data()), bytes_.size() / sizeof(T)};
  }

  std::vector<double> to_doubles() const;
  HostTensor cast(DType dtype) const;
  HostTensor reshaped(Shape shape) const;
  /// Dimension `i` of the result is dimension `order[i]` of this tensor.
  HostTensor permuted(const std::vector<int>& order) const;

 private:
  void check_dtype(DType expected) const;

  TensorType type_;
  std::vector<std::byte> bytes_;
};

using NamedTensors = std::map<std::string, HostTensor>;

/// A tensor that is fetched when needed, so that saving a model takes no copy of all of it.
struct LazyTensor {
  TensorType type;
  std::function<HostTensor()> fetch;
};
using LazyTensors = std::map<std::string, LazyTensor>;

/// The result refers to `tensors`, which must outlive it.
LazyTensors lazily(const NamedTensors& tensors);
NamedTensors fetch_all(const LazyTensors& tensors);

}  // namespace yoke
