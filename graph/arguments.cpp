#include "graph/arguments.h"

#include <charconv>
#include <cmath>
#include <regex>

#include "ops/activation/op.h"

namespace yoke {
namespace {

constexpr int largest_integer = 65536;

}  // namespace

std::optional<double> parse_argument_number(const std::string& text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(value)) return std::nullopt;
  return value;
}

std::optional<bool> parse_flag(const std::string& text) {
  if (text == "True" || text == "true" || text == "1") return true;
  if (text == "False" || text == "false" || text == "0") return false;
  return std::nullopt;
}

void Arguments::reject(size_t index, const std::string& expected) const {
  refuse("argument {} must be {}, not {}", index + 1, expected,
         index < values_.size() ? values_[index].text : "absent");
}

void Arguments::allow_at_most(size_t count) const {
  require(values_.size() <= count, "it takes at most {} arguments, not {}", count, values_.size());
}

double Arguments::number(size_t index, std::optional<double> fallback) const {
  const std::optional<double> value = has(index) ? parse_argument_number(values_[index].text) : fallback;
  if (!value) reject(index, "a number");
  return *value;
}

int Arguments::integer(size_t index, std::optional<int> fallback, int lowest) const {
  const double value = number(index, fallback);
  if (value != std::floor(value) || value < lowest || value > largest_integer) {
    reject(index, fmt::format("a whole number from {} to {}", lowest, largest_integer));
  }
  return static_cast<int>(value);
}

int Arguments::side(size_t index, std::optional<int> fallback, int lowest) const {
  if (!has(index) || !values_[index].items) return integer(index, fallback, lowest);
  const std::vector<int> sides = integers(index, {}, lowest);
  if (sides.size() != 2 || sides[0] != sides[1]) reject(index, "the same for height and width");
  return sides[0];
}

std::vector<int> Arguments::integers(size_t index, std::vector<int> fallback, int lowest) const {
  if (!has(index)) return fallback;
  if (!values_[index].items) reject(index, "a list");
  const Arguments list(*values_[index].items);
  std::vector<int> result;
  result.reserve(list.values_.size());
  for (size_t i = 0; i < list.values_.size(); ++i) result.push_back(list.integer(i, {}, lowest));
  return result;
}

bool Arguments::flag(size_t index, bool fallback) const {
  const std::optional<bool> value = has(index) ? parse_flag(values_[index].text) : fallback;
  if (!value) reject(index, "True or False");
  return *value;
}

std::string Arguments::word(size_t index, const std::string& fallback) const {
  return has(index) ? values_[index].text : fallback;
}

Activation Arguments::activation(size_t index, const Activation& standard) const {
  if (index >= values_.size()) return standard;
  if (!has(index)) return activations::identity;
  if (const auto wanted = parse_flag(values_[index].text)) return *wanted ? standard : activations::identity;
  return parse_activation(values_[index].text);
}

std::string Arguments::str() const {
  std::string text;
  for (const Argument& value : values_) text += (text.empty() ? "" : ", ") + value.text;
  return "[" + text + "]";
}

Activation parse_activation(const std::string& constructor) {
  static const std::regex form(
      R"((?:torch\.)?(?:nn\.)?(\w+)\(\s*(?:negative_slope\s*=\s*)?([-+.\de]*)[\s,]*(?:(?:inplace\s*=\s*)?(?:True|False))?\s*\))");
  std::smatch parts;
  require(constructor.size() < 200 && std::regex_match(constructor, parts, form) &&
              (parts.length(2) == 0 || parse_argument_number(parts[2])),
          "expected an activation such as nn.LeakyReLU(0.1), not {}", constructor);
  return make_activation(parts.str(1), parse_argument_number(parts[2]));
}

}  // namespace yoke
