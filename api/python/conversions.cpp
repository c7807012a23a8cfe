#include "api/python/conversions.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>

#include <algorithm>
#include <climits>

namespace yoke::python {
namespace {

template <class T>
using Contiguous = nb::ndarray<const T, nb::c_contig, nb::device::cpu>;

nb::object checked_reference(PyObject* made) {
  if (made == nullptr) throw nb::python_error();
  return nb::steal(made);
}

template <class T>
nb::object shared_with_numpy(const api::Array<T>& array) {
  if (!array) return nb::none();
  const std::vector<size_t> shape(array.shape.begin(), array.shape.end());
  const nb::capsule owner(new std::shared_ptr<T>(array.data),
                          [](void* held) noexcept { delete static_cast<std::shared_ptr<T>*>(held); });
  return nb::cast(nb::ndarray<nb::numpy, T>(array.data.get(), shape.size(), shape.data(), owner));
}

template <class T>
api::Array<T> array_from(const nb::dict& members, const char* key) {
  if (!members.contains(key) || members[key].is_none()) return {};
  const auto array = nb::cast<Contiguous<T>>(members[key], false);
  return {{array.shape_ptr(), array.shape_ptr() + array.ndim()}, {const_cast<T*>(array.data()), [](T*) {}}};
}

}  // namespace

std::string bytes_of(nb::handle text) {
  const auto bytes = nb::borrow<nb::bytes>(checked_reference(PyUnicode_EncodeFSDefault(text.ptr())));
  return {bytes.c_str(), bytes.size()};
}

nb::str file_name_str(const std::string& bytes) {
  return nb::borrow<nb::str>(
      checked_reference(PyUnicode_DecodeFSDefaultAndSize(bytes.data(), std::ssize(bytes))));
}

nb::str shown_str(std::string_view text) {
  return nb::borrow<nb::str>(
      checked_reference(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace")));
}

nb::object numpy_of(const api::Array<float>& array) {
  return shared_with_numpy(array);
}

nb::object numpy_of(const api::Array<uint8_t>& array) {
  return shared_with_numpy(array);
}

api::Image image_of(nb::handle array) {
  const auto pixels = nb::cast<nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>>(array, false);
  // In the order of api::SampleType.
  const std::array types{nb::dtype<uint8_t>(), nb::dtype<uint16_t>(), nb::dtype<int16_t>(),
                         nb::dtype<float>(), nb::dtype<double>()};
  const auto type = std::ranges::find(types, pixels.dtype());
  if ((pixels.ndim() != 2 && pixels.ndim() != 3) || pixels.size() == 0 || type == types.end())
    throw api::Error(api::Error::Kind::bad_input, "an image must have rows, columns and channels of numbers");
  const auto side = [&](int axis) { return static_cast<int>(std::min<size_t>(pixels.shape(axis), INT_MAX)); };
  return {.pixels = pixels.data(),
          .width = side(1),
          .height = side(0),
          .order = api::ChannelOrder::bgr,
          .channels = pixels.ndim() == 3 ? side(2) : 1,
          .type = static_cast<api::SampleType>(type - types.begin())};
}

nb::dict dict_of(const api::Objects& objects) {
  nb::dict members;
  members["task"] = objects.task;
  members["boxes"] = numpy_of(objects.boxes);
  members["rotated"] = numpy_of(objects.rotated);
  members["keypoints"] = numpy_of(objects.keypoints);
  members["masks"] = numpy_of(objects.masks);
  members["mask_area"] = objects.mask_area;
  members["probabilities"] = numpy_of(objects.probabilities);
  return members;
}

api::Objects objects_from(const nb::dict& members) {
  api::Objects objects{.boxes = array_from<float>(members, "boxes"),
                       .rotated = array_from<float>(members, "rotated"),
                       .keypoints = array_from<float>(members, "keypoints"),
                       .masks = array_from<uint8_t>(members, "masks"),
                       .probabilities = array_from<float>(members, "probabilities")};
  if (members.contains("task")) objects.task = nb::cast<api::TaskHandle>(members["task"]);
  if (members.contains("mask_area"))
    objects.mask_area = nb::cast<decltype(objects.mask_area)>(members["mask_area"]);
  return objects;
}

}  // namespace yoke::python
