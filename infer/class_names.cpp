#include "infer/class_names.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <sstream>

#include "data/read/text_lines.h"
#include "engine/error.h"
#include "engine/spelling.h"

namespace yoke {
namespace {

/// The class with this number, or else all that have this name.
std::vector<int> classes_called(std::string_view word, const std::vector<std::string>& names) {
  const bool is_number =
      !word.empty() && word.size() < 9 && word.find_first_not_of("0123456789") == word.npos;
  if (const int id = is_number ? std::stoi(std::string(word)) : -1; id >= 0 && id < std::ssize(names))
    return {id};
  std::vector<int> exact;
  std::vector<int> alike;
  for (int id = 0; id < std::ssize(names); ++id) {
    if (names[id] == word) exact.push_back(id);
    if (lower_case(trimmed(names[id])) == lower_case(word)) alike.push_back(id);
  }
  return exact.empty() ? alike : exact;
}

[[noreturn]] void refuse_unknown_class(std::string_view word, const std::vector<std::string>& names) {
  const std::string shown(word.substr(0, 80));
  require(!parse_number(shown), "--classes: there is no class {}; the numbers go from 0 to {}", shown,
          names.size() - 1);
  const auto distance = [&](const std::string& name) { return edit_distance(shown, name.substr(0, 80)); };
  refuse("--classes: no class is called {:?}; the nearest is {:?}", shown,
         *std::ranges::min_element(names, {}, distance));
}

}  // namespace

bool are_numbers(const std::vector<std::string>& names) {
  for (size_t id = 0; id < names.size(); ++id) {
    if (names[id] != std::to_string(id)) return false;
  }
  return true;
}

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

std::vector<int> class_numbers(const std::vector<std::string>& words, const std::vector<std::string>& names) {
  std::set<int> ids;
  const auto add = [&](std::string_view word) {
    const std::vector<int> found = classes_called(trimmed(word), names);
    ids.insert(found.begin(), found.end());
    return !found.empty();
  };
  for (const std::string& word : words) {
    if (add(word)) continue;
    if (word.empty()) refuse_unknown_class(word, names);
    std::istringstream list(word);
    for (std::string item; std::getline(list, item, ',');) {
      if (!add(item)) refuse_unknown_class(item, names);
    }
  }
  return {ids.begin(), ids.end()};
}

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

ClassMatch ClassMatch::of_weights(const std::vector<std::string>& trained, int own_classes,
                                  const std::vector<std::string>& to) {
  ClassMatch whole(trained, to);
  const auto is_matched = [](int id) { return id >= 0; };
  if (std::any_of(whole.ids.begin() + own_classes, whole.ids.end(), is_matched)) return whole;
  ClassMatch own({trained.begin(), trained.begin() + own_classes}, to);
  own.ids.resize(trained.size(), -1);
  return own;
}

bool ClassMatch::is_empty() const {
  return std::ranges::count(ids, -1) == std::ssize(ids);
}

}  // namespace yoke
