// Packs plain values and vectors of them into a message between ranks. The bytes are those in memory, since
// every rank runs the same yoke on the same kind of processor. Do not use this for files.
//
//   const std::string message = Packer().put(count).put(scores).bytes;
//   Unpacker unpacker{message};
//   count = unpacker.take<int>();
//   scores = unpacker.take_list<float>();
#pragma once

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

/// Takes values in the order, and with the types, in which they were put.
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
