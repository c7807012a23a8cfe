// The expressions in a model file's own blocks. They are a small part of Python, so that a constructor's
// arithmetic can be written as it stands there.
//
//   const Expression hidden = parse_expression("max(c1 // r, 8)", {"c1", "r"});
//   hidden({{"c1", {"256"}}, {"r", {"16"}}}).text;  // "16"
//
// A value is an Argument: a number, True, False, None, a word such as nn.ReLU(), or a list of those.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "graph/arguments.h"

namespace yoke {

using Variables = std::map<std::string, Argument>;
using VariableNames = std::set<std::string>;
/// It needs a value for each of the names that it was parsed with.
using Expression = std::function<Argument(const Variables&)>;

/// Refuses a name that is not among `names`.
Expression parse_expression(const std::string& text, const VariableNames& names);
/// Expressions with commas between them. One that is only an unknown name, such as `nearest`, is that word.
std::vector<Expression> parse_expressions(const std::string& text, const VariableNames& names);

struct BlockParameter {
  std::string name;
  /// Empty if the argument must be given. It may use the parameters before it.
  Expression default_value = {};
};

/// Reads a list such as "c2, k=3, p=k // 2", and adds its names to `names`.
std::vector<BlockParameter> parse_parameters(const std::string& text, VariableNames& names);

}  // namespace yoke
