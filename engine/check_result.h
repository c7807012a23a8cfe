#pragma once

#include <cstddef>
#include <string_view>

namespace yoke {

/// What a self-check found. `Device::verdicts` stores these numbers.
enum class CheckResult : size_t { passes = 0, fails_to_run = 1, is_wrong = 2 };

constexpr std::string_view describe(CheckResult result) {
  if (result == CheckResult::passes) return "passes";
  return result == CheckResult::fails_to_run ? "fails to run" : "gives wrong results";
}

}  // namespace yoke
