#pragma once

#include <string>
#include <vector>

namespace yoke {

/// Makes each a different name, by numbering the repeats: a, a-2, a-3.
std::vector<std::string> made_distinct(std::vector<std::string> stems);

}  // namespace yoke
