// Which classes are unlabelled at each position of a map: [image, y, x, word] in int32. Class c has bit c %
// 32 of word c / 32, and the bits past the last class mean nothing.
#pragma once

#include "engine/op.h"
#include "engine/portable.h"

namespace yoke {

YOKE_HD inline int class_words(int classes) {
  return (classes + 31) / 32;
}

YOKE_HD inline bool has_class_bit(const int* words, int id) {
  return (static_cast<unsigned>(words[id / 32]) >> id % 32 & 1U) != 0;
}

/// For the positions of an NHWC map.
inline TensorType class_bits_type(const TensorType& map, int classes) {
  return {DType::i32, {map.shape.at(0), map.shape.at(1), map.shape.at(2), class_words(classes)}};
}

}  // namespace yoke
