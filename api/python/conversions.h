// Between Python's objects and the types of api/arrays.h.
#pragma once

#include "api/arrays.h"
#include "api/python/bindings.h"

namespace yoke::python {

/// The bytes that the system knows a `str` by, so that any file's name survives.
std::string bytes_of(nb::handle text);
/// The reverse.
nb::str file_name_str(const std::string& bytes);
/// For text that is shown. Bytes that are not UTF-8 become U+FFFD.
nb::str shown_str(std::string_view text);

/// A NumPy array that shares the memory, or None.
nb::object numpy_of(const api::Array<float>& array);
nb::object numpy_of(const api::Array<uint8_t>& array);
/// Refers to a contiguous array of bytes, which the caller must keep: [height, width] or [height, width,
/// channel].
api::Image image_of(nb::handle array);

/// With the members' names as keys.
nb::dict dict_of(const api::Objects& objects);
/// Refers to the dictionary's arrays, which must be contiguous and have the members' types.
api::Objects objects_from(const nb::dict& members);

}  // namespace yoke::python
