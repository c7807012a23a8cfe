#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ops/activation/activation.h"

namespace yoke {

/// One of a layer's arguments as written: a scalar, or a list of them.
struct Argument {
  std::string text = "None";
  std::optional<std::vector<Argument>> items = {};
};

/// A layer's arguments by position. One that is absent or None takes the fallback, if there is one.
class Arguments {
 public:
  Arguments() = default;
  explicit Arguments(std::vector<Argument> values) : values_(std::move(values)) {}

  size_t size() const { return values_.size(); }
  bool has(size_t index) const { return index < values_.size() && values_[index].text != "None"; }
  const Argument& at(size_t index) const { return values_.at(index); }
  void allow_at_most(size_t count) const;

  double number(size_t index, std::optional<double> fallback = {}) const;
  /// From `lowest` to 65536.
  int integer(size_t index, std::optional<int> fallback = {}, int lowest = 1) const;
  /// The same, which may also be given twice, for height and width.
  int side(size_t index, std::optional<int> fallback = {}, int lowest = 1) const;
  std::vector<int> integers(size_t index, std::vector<int> fallback, int lowest = 1) const;
  bool flag(size_t index, bool fallback) const;
  std::string word(size_t index, const std::string& fallback) const;
  /// True for `standard`, False or None for none, or a constructor such as nn.LeakyReLU(0.1).
  Activation activation(size_t index, const Activation& standard) const;

  std::string str() const;

 private:
  [[noreturn]] void reject(size_t index, const std::string& expected) const;

  std::vector<Argument> values_;
};

std::optional<double> parse_argument_number(const std::string& text);
std::optional<bool> parse_flag(const std::string& text);
/// Reads a constructor such as nn.LeakyReLU(0.1).
Activation parse_activation(const std::string& constructor);

}  // namespace yoke
