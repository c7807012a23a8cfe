#include "engine/device.h"

namespace yoke {

DeviceTensor::DeviceTensor(Device& device, TensorType type) : device_(&device), type_(std::move(type)) {
  const size_t available = device.free_bytes();
  require(type_.bytes() <= available, "{} needs {}, but {} has {} free", type_.str(),
          format_bytes(type_.bytes()), device.name(), format_bytes(available));
  data_ = device.allocate(type_.bytes());
  clear();
}

DeviceTensor DeviceTensor::part(int64_t offset, Shape shape) const {
  ensure(offset >= 0 && offset + elements_of(shape) <= type_.elements(), "a part lies outside its tensor");
  DeviceTensor result = *this;
  result.type_.shape = std::move(shape);
  result.data_ = std::shared_ptr<std::byte>(data_, data_.get() + offset * size_of(type_.dtype));
  return result;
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
