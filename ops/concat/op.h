#pragma once

#include "engine/graph.h"

namespace yoke {

/// (a, b, ...) -> their channels side by side. Free where the inputs can be produced in place.
struct Concat {
  static constexpr auto name = "concat";
  static constexpr bool is_cheap = true;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
  Sharing sharing(const Types& /*inputs*/) const { return {.gathers_inputs = true}; }
};

/// (x) -> `count` of its channels. Free where its readers accept a slice.
struct Slice {
  static constexpr auto name = "slice";
  static constexpr bool is_cheap = true;
  int64_t first = 0, count = 0;

  Types infer(const Types& inputs) const;
  void gradient(Backward& b) const;
  Sharing sharing(const Types& /*inputs*/) const { return {.views_from_channel = first}; }
};

inline Value concat(const Values& pieces) {
  return emit(Concat{}, pieces);
}

}  // namespace yoke
