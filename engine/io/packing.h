#pragma once
// Plain values as bytes, for messages between ranks. All run the same yoke on the same kind of processor.

#include <cstring>
#include <string>
#include <vector>

#include "engine/error.h"

namespace yoke {

struct Packer {
  std::string bytes;

  template <class T>
  requires std::is_trivially_copyable_v<T> Packer& put(const T& value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
    return *this;
  }
  template <class T>
  Packer& put(const std::vector<T>& values) {
    put(values.size());
    for (const T& value : values) put(value);
    return *this;
  }
};

struct Unpacker {
  std::string_view rest;

  template <class T>
  T take() {
    ensure(rest.size() >= sizeof(T), "a message from another rank is cut off");
    T value;
    std::memcpy(&value, rest.data(), sizeof(T));
    rest.remove_prefix(sizeof(T));
    return value;
  }
  template <class T>
  std::vector<T> take_list() {
    std::vector<T> values;
    for (auto left = take<size_t>(); left > 0; --left) values.push_back(take<T>());
    return values;
  }
};

}  // namespace yoke
