#include "engine/tensor.h"

#include <Eigen/Core>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

namespace yoke {
namespace {

/// Calls `use` with a value of the C++ type that stores `dtype`.
template <class Use>
auto with_element(DType dtype, Use use) {
  switch (dtype) {
    case DType::u8:
      return use(uint8_t{});
    case DType::i16:
      return use(int16_t{});
    case DType::i32:
      return use(int32_t{});
    case DType::i64:
      return use(int64_t{});
    case DType::f16:
      return use(Eigen::half{});
    case DType::bf16:
      return use(Eigen::bfloat16{});
    case DType::f32:
      return use(float{});
    case DType::f64:
      break;
  }
  return use(double{});
}

}  // namespace

size_t size_of(DType dtype) {
  return with_element(dtype, [](auto element) { return sizeof(element); });
}

std::string_view name_of(DType dtype) {
  static constexpr std::array names{"u8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64"};
  return names.at(static_cast<size_t>(dtype));
}

int64_t elements_of(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

std::string to_string(const Shape& shape) {
  return fmt::format("{}", fmt::join(shape, "x"));
}

TensorType TensorType::with_channels(int64_t count) const {
  TensorType type = *this;
  type.shape.at(shape.size() - 1) = count;
  return type;
}

std::string TensorType::str() const {
  return fmt::format("{}[{}]", name_of(dtype), to_string(shape));
}

HostTensor::HostTensor(TensorType type) : type_(std::move(type)), bytes_(type_.bytes()) {}

HostTensor::HostTensor(TensorType type, std::span<const double> values) : HostTensor(std::move(type)) {
  ensure(std::ssize(values) == type_.elements(), "{} values do not fill {}", values.size(), type_.str());
  with_element(type_.dtype, [&]<class T>(T) {
    std::ranges::transform(values, reinterpret_cast<T*>(bytes_.data()), [](double v) { return T(v); });
  });
}

std::vector<double> HostTensor::to_doubles() const {
  std::vector<double> values(bytes_.size() / size_of(type_.dtype));
  with_element(type_.dtype, [&]<class T>(T) {
    const auto* first = reinterpret_cast<const T*>(bytes_.data());
    std::transform(first, first + values.size(), values.begin(), [](T v) { return static_cast<double>(v); });
  });
  return values;
}

HostTensor HostTensor::cast(DType dtype) const {
  if (dtype == type_.dtype) return *this;
  HostTensor result({dtype, type_.shape});
  with_element(type_.dtype, [&]<class From>(From) {
    with_element(dtype, [&]<class To>(To) {
      const auto* first = reinterpret_cast<const From*>(bytes_.data());
      std::transform(first, first + type_.elements(), reinterpret_cast<To*>(result.bytes_.data()),
                     [](From value) { return To(static_cast<double>(value)); });
    });
  });
  return result;
}

HostTensor HostTensor::reshaped(Shape shape) const {
  ensure(elements_of(shape) == type_.elements(), "cannot reshape {} to {}", type_.str(), to_string(shape));
  HostTensor result = *this;
  result.type_.shape = std::move(shape);
  return result;
}

HostTensor HostTensor::permuted(const std::vector<int>& order) const {
  ensure(order.size() == shape().size(), "cannot permute {} dimensions of {}", order.size(), type_.str());
  struct Loop {
    int64_t count, step;
  };
  Shape new_shape;
  // Axes that follow each other in the source too become one loop, so that the innermost loop is long.
  std::vector<Loop> loops{{1, 1}};
  for (const int axis : order) {
    const int64_t count = new_shape.emplace_back(shape().at(axis));
    const int64_t step = elements_of(Shape(shape().begin() + axis + 1, shape().end()));
    if (count == 1) continue;
    if (loops.back().step == count * step) {
      loops.back() = {loops.back().count * count, step};
    } else {
      loops.push_back({count, step});
    }
  }
  HostTensor result({type_.dtype, new_shape});
  with_element(type_.dtype, [&]<class T>(T) {
    auto* to = reinterpret_cast<T*>(result.bytes_.data());
    const auto copy = [&](const auto& self, size_t depth, const T* from) -> void {
      const auto [count, step] = loops[depth];
      if (depth + 1 == loops.size()) {
        for (int64_t i = 0; i < count; ++i) to[i] = from[i * step];
        to += count;
      } else {
        for (int64_t i = 0; i < count; ++i) self(self, depth + 1, from + i * step);
      }
    };
    copy(copy, 0, reinterpret_cast<const T*>(bytes_.data()));
  });
  return result;
}

void HostTensor::check_dtype(DType expected) const {
  ensure(type_.dtype == expected, "expected a tensor of {}, got {}", name_of(expected), type_.str());
}

LazyTensors lazily(const NamedTensors& tensors) {
  LazyTensors lazy;
  for (const auto& entry : tensors) {
    lazy[entry.first] = {entry.second.type(), [&entry] { return entry.second; }};
  }
  return lazy;
}

NamedTensors fetch_all(const LazyTensors& tensors) {
  NamedTensors fetched;
  for (const auto& [name, tensor] : tensors) fetched[name] = tensor.fetch();
  return fetched;
}

}  // namespace yoke
