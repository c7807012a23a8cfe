#include "engine/device.h"

namespace yoke {

DeviceTensor::DeviceTensor(Device& device, TensorType type) : device_(&device), type_(std::move(type)) {
  const size_t available = device.free_bytes();
  require(type_.bytes() <= available, "{} needs {}, but {} has {} free", type_.str(),
          format_bytes(type_.bytes()), device.name(), format_bytes(available));
  data_ = device.allocate(type_.bytes());
  clear();
}

DeviceTensor DeviceTensor::subtensor(int64_t offset, Shape shape) const {
  ensure(offset >= 0, "a subtensor cannot start at {}", offset);
  return at_byte(offset * size_of(type_.dtype), {type_.dtype, std::move(shape)});
}

DeviceTensor DeviceTensor::at_byte(size_t offset, TensorType type) const {
  ensure(offset + type.bytes() <= type_.bytes(), "{} at byte {} lies outside {}", type.str(), offset,
         type_.str());
  DeviceTensor view = *this;
  view.type_ = std::move(type);
  view.data_ = {data_, data_.get() + offset};
  return view;
}

void DeviceTensor::upload(const HostTensor& tensor) const {
  require_type(tensor.type(), type_);
  device_->upload(data(), tensor.bytes());
}

HostTensor DeviceTensor::download() const {
  HostTensor tensor(type_);
  device_->download(tensor.bytes(), data());
  return tensor;
}

void DeviceTensor::clear() const {
  device_->fill(data(), std::byte{0}, type_.bytes());
}

}  // namespace yoke
