#pragma once

#include <string>
#include <vector>

namespace yoke {

/// At most `each` of the warnings that have the same cause, and then a line that counts the others.
std::vector<std::string> summarise_warnings(const std::vector<std::string>& warnings, size_t each);
/// Logs the first few warnings of each cause, and how many more there are.
void say_warnings(const std::vector<std::string>& warnings);

}  // namespace yoke
