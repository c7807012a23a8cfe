#include "infer/class_names.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "data/read/text_lines.h"

namespace yoke {
namespace {

/// Whether the names are "0", "1", ..., as weights and datasets without names are given.
bool are_numbers(const std::vector<std::string>& names) {
  for (size_t id = 0; id < names.size(); ++id) {
    if (names[id] != std::to_string(id)) return false;
  }
  return true;
}

/// Exact names go first, since "a" and "A" may be two classes. Repeated names pair off in order.
std::vector<int> match_names(const std::vector<std::string>& from, const std::vector<std::string>& to) {
  std::vector<int> ids(from.size(), -1);
  std::vector<bool> is_taken(to.size());
  for (const bool is_exact : {true, false}) {
    const auto key = [&](const std::string& name) { return is_exact ? name : lower_case(trimmed(name)); };
    std::multimap<std::string, int> free;
    for (int id = 0; id < std::ssize(to); ++id) {
      if (!is_taken[id]) free.emplace(key(to[id]), id);
    }
    for (size_t id = 0; id < from.size(); ++id) {
      const auto found = free.lower_bound(key(from[id]));
      if (ids[id] >= 0 || found == free.end() || found->first != key(from[id])) continue;
      ids[id] = found->second;
      is_taken[found->second] = true;
      free.erase(found);
    }
  }
  return ids;
}

}  // namespace

ClassMatch::ClassMatch(const std::vector<std::string>& from, const std::vector<std::string>& to)
    : ids(match_names(from, to)) {
  if (from.size() != to.size()) {
    if (are_numbers(from) && are_numbers(to)) std::ranges::fill(ids, -1);
    return;
  }
  const auto unmatched = std::ranges::find(ids, -1) - ids.begin();
  bool has_moved = false;
  for (int id = 0; id < std::ssize(ids); ++id) has_moved |= ids[id] >= 0 && ids[id] != id;
  const bool all_match = unmatched == std::ssize(ids);
  const bool both_have_names = !are_numbers(from) && !are_numbers(to);
  if (all_match || (has_moved && both_have_names)) return;
  renaming = fmt::format("class {} is '{}' in one and '{}' in the other, so classes are matched by number",
                         unmatched, from[unmatched], to[unmatched]);
  std::iota(ids.begin(), ids.end(), 0);
}

bool ClassMatch::is_empty() const {
  return std::ranges::count(ids, -1) == std::ssize(ids);
}

}  // namespace yoke
