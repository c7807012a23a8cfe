#include "ops/detection/iou.h"

namespace yoke {

std::vector<std::string_view> iou_names() {
  return std::apply([](auto... each) { return std::vector{std::string_view(each.name)...}; }, IouVariants{});
}

}  // namespace yoke
