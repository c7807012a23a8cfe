#include "data/distinct_names.h"

#include <fmt/core.h>

#include <map>
#include <set>

namespace yoke {

std::vector<std::string> made_distinct(std::vector<std::string> stems) {
  std::set<std::string> taken(stems.begin(), stems.end());
  std::map<std::string, int> uses;
  for (std::string& stem : stems) {
    int& number = uses[stem];
    if (number++ == 0) continue;
    while (!taken.insert(fmt::format("{}-{}", stem, number)).second) ++number;
    stem += fmt::format("-{}", number);
  }
  return stems;
}

}  // namespace yoke
