#include "data/warnings.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "engine/io/log.h"

namespace yoke {
namespace {

/// A warning ends in its cause. Numbers and quoted text are what differs between warnings of one kind.
std::string kind_of(std::string_view warning) {
  std::string kind;
  bool is_quoted = false;
  for (const char letter : warning.substr(warning.rfind(": ") + 1)) {
    if (letter == '"' || letter == '\'') is_quoted = !is_quoted;
    if (!is_quoted && std::isalpha(static_cast<unsigned char>(letter)) != 0) kind += letter;
  }
  return kind;
}

}  // namespace

std::vector<std::string> summarise_warnings(const std::vector<std::string>& warnings, size_t each) {
  std::map<std::string, size_t> positions;
  std::vector<std::vector<const std::string*>> kinds;
  for (const std::string& warning : warnings) {
    const auto [position, is_new] = positions.emplace(kind_of(warning), kinds.size());
    if (is_new) kinds.emplace_back();
    kinds[position->second].push_back(&warning);
  }
  std::vector<std::string> lines;
  for (const auto& kind : kinds) {
    const size_t shown = kind.size() == each + 1 ? kind.size() : std::min(each, kind.size());
    for (size_t i = 0; i < shown; ++i) lines.push_back(*kind[i]);
    if (shown < kind.size()) lines.push_back(fmt::format("... and {} more like that", kind.size() - shown));
  }
  return lines;
}

void say_warnings(const std::vector<std::string>& warnings) {
  for (const std::string& line : summarise_warnings(warnings, warnings.size() <= 40 ? 40 : 5)) {
    say("{}{}", line.starts_with("...") ? "" : "Warning: ", line);
  }
}

}  // namespace yoke
