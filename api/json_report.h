#pragma once

#include <nlohmann/json.hpp>

namespace yoke {

/// The findings of a tool such as `check`, as --json prints them. docs/commands.md lists the keys.
using JsonReport = nlohmann::ordered_json;

}  // namespace yoke
