#include "graph/expression.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/error.h"

namespace yoke {
namespace {

/// This also bounds the depth of the parser's recursion.
constexpr size_t max_expression_length = 400;
constexpr size_t max_expression_items = 16;

Argument number_argument(double value) {
  require(std::isfinite(value) && std::abs(value) < 1e15,
          "the result is too large, or is a division by zero");
  // Adding 0 turns -0 into 0.
  return {fmt::format("{}", value + 0)};
}

Argument flag_argument(bool value) {
  return {value ? "True" : "False"};
}

std::optional<double> as_number(const Argument& value) {
  const std::optional<bool> flag = parse_flag(value.text);
  return flag ? std::optional<double>(*flag) : parse_argument_number(value.text);
}

double to_number(const Argument& value) {
  const std::optional<double> number = as_number(value);
  require(number.has_value(), "{} is not a number", value.text);
  return *number;
}

bool is_true(const Argument& value) {
  if (value.items) return !value.items->empty();
  return value.text != "None" && as_number(value) != 0;
}

bool are_equal(const Argument& a, const Argument& b) {
  return a.text == b.text || (as_number(a) && as_number(a) == as_number(b));
}

using Numbers = std::vector<double>;

struct NumberFunction {
  size_t fewest, most;
  double (*apply)(const Numbers&);
};

const std::map<std::string_view, NumberFunction> number_functions{
    {"abs", {1, 1, [](const Numbers& x) { return std::abs(x[0]); }}},
    {"ceil", {1, 1, [](const Numbers& x) { return std::ceil(x[0]); }}},
    {"gcd",
     {2, 2,
      [](const Numbers& x) { return static_cast<double>(std::gcd(std::lround(x[0]), std::lround(x[1]))); }}},
    {"int", {1, 1, [](const Numbers& x) { return std::trunc(x[0]); }}},
    {"log2", {1, 1, [](const Numbers& x) { return std::log2(x[0]); }}},
    {"make_divisible", {2, 2, [](const Numbers& x) { return std::ceil(x[0] / x[1]) * x[1]; }}},
    {"max", {2, max_expression_items, [](const Numbers& x) { return std::ranges::max(x); }}},
    {"min", {2, max_expression_items, [](const Numbers& x) { return std::ranges::min(x); }}},
    {"round", {1, 1, [](const Numbers& x) { return std::nearbyint(x[0]); }}},
};

Argument apply_operator(std::string_view symbol, const Argument& left, const Argument& right) {
  if (symbol == "==") return flag_argument(are_equal(left, right));
  if (symbol == "!=") return flag_argument(!are_equal(left, right));
  const double a = to_number(left);
  const double b = to_number(right);
  if (symbol == "<") return flag_argument(a < b);
  if (symbol == "<=") return flag_argument(a <= b);
  if (symbol == ">") return flag_argument(a > b);
  if (symbol == ">=") return flag_argument(a >= b);
  if (symbol == "+") return number_argument(a + b);
  if (symbol == "-") return number_argument(a - b);
  if (symbol == "*") return number_argument(a * b);
  if (symbol == "/") return number_argument(a / b);
  if (symbol == "**") return number_argument(std::pow(a, b));
  // Python's remainder has the sign of the divisor, and its quotient follows from the remainder.
  double remainder = std::fmod(a, b);
  if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
  return number_argument(symbol == "%" ? remainder : std::round((a - remainder) / b));
}

Expression constant_expression(Argument value) {
  return [value = std::move(value)](const Variables&) { return value; };
}

Expression operation(std::string_view symbol, Expression left, Expression right) {
  return [symbol, left = std::move(left), right = std::move(right)](const Variables& variables) {
    return apply_operator(symbol, left(variables), right(variables));
  };
}

Expression list_expression(std::vector<Expression> items) {
  return [items = std::move(items)](const Variables& variables) {
    std::vector<Argument> values;
    for (const Expression& item : items) {
      values.push_back(item(variables));
      require(!values.back().items, "a list cannot hold the list {}", values.back().text);
    }
    return Argument{Arguments(values).str(), values};
  };
}

/// Recursive descent, with one method for each level of Python's precedence, from the loosest on.
class ExpressionParser {
 public:
  ExpressionParser(std::string_view text, const VariableNames& names)
      : text_(text), rest_(text), names_(names) {
    require(text.size() <= max_expression_length, "an expression or a list of them has over {} characters",
            max_expression_length);
    advance(0);
  }

  bool is_at_end() const { return rest_.empty(); }

  [[noreturn]] void expected(std::string_view what) const {
    refuse("in '{}', expected {} {}", text_, what,
           is_at_end() ? "at the end" : fmt::format("at '{}'", rest_));
  }

  bool accept(std::string_view token) {
    const bool is_there = is_word_character(token[0]) ? next_word() == token : rest_.starts_with(token);
    if (is_there) advance(token.size());
    return is_there;
  }

  /// A name, which may have dots in it.
  std::string name() {
    const std::string word(next_word());
    if (word.empty() || is_digit(word[0]) || word[0] == '.') expected("a name or a value");
    advance(word.size());
    return word;
  }

  /// Up to `close`, or to the end if that is empty.
  std::vector<Expression> items(std::string_view close) {
    std::vector<Expression> all;
    const auto closes = [&] { return close.empty() ? is_at_end() : accept(close); };
    while (!closes()) {
      require(all.size() < max_expression_items, "'{}' has over {} items", text_, max_expression_items);
      all.push_back(close.empty() ? word_or_expression() : conditional());
      if (closes()) break;
      if (!accept(",")) expected(close.empty() ? "a comma" : fmt::format("a comma or '{}'", close));
    }
    return all;
  }

  Expression word_or_expression() {
    const std::string word(next_word());
    const size_t next = rest_.find_first_not_of(' ', word.size());
    const bool is_alone = !word.empty() && (next == std::string_view::npos || rest_[next] == ',');
    if (!is_alone || names_.contains(word) || is_digit(word[0]) || word[0] == '.') return conditional();
    return constant_expression({name()});
  }

  Expression conditional() {
    Expression chosen = logical("or");
    if (!accept("if")) return chosen;
    Expression condition = logical("or");
    if (!accept("else")) expected("'else'");
    return [chosen = std::move(chosen), condition = std::move(condition),
            other = conditional()](const Variables& variables) {
      return is_true(condition(variables)) ? chosen(variables) : other(variables);
    };
  }

 private:
  static bool is_digit(char c) { return c >= '0' && c <= '9'; }
  static bool is_word_character(char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '.';
  }

  std::string_view next_word() const {
    return rest_.substr(0, std::ranges::find_if_not(rest_, is_word_character) - rest_.begin());
  }

  void advance(size_t count) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\n", count), rest_.size()));
  }

  /// The first of the symbols that comes next; empty if none does.
  std::string_view accept_any(std::initializer_list<std::string_view> symbols) {
    for (const std::string_view symbol : symbols) {
      if (accept(symbol)) return symbol;
    }
    return {};
  }

  Expression logical(std::string_view word) {
    const bool is_or = word == "or";
    Expression first = is_or ? logical("and") : negation();
    if (!accept(word)) return first;
    return [is_or, first = std::move(first), second = logical(word)](const Variables& variables) {
      const Argument value = first(variables);
      return is_true(value) == is_or ? value : second(variables);
    };
  }

  Expression negation() {
    if (!accept("not")) return comparison();
    return [operand = negation()](const Variables& variables) {
      return flag_argument(!is_true(operand(variables)));
    };
  }

  /// Python's chains, such as `a < b < c`, are refused by the caller, which finds text left over.
  Expression comparison() {
    Expression left = sum();
    std::string_view symbol = accept_any({"==", "!=", "<=", ">=", "<", ">"});
    if (symbol.empty() && accept("is")) symbol = accept("not") ? "!=" : "==";
    return symbol.empty() ? left : operation(symbol, std::move(left), sum());
  }

  Expression sum() {
    Expression left = product();
    for (std::string_view symbol; !(symbol = accept_any({"+", "-"})).empty();)
      left = operation(symbol, std::move(left), product());
    return left;
  }

  Expression product() {
    Expression left = power();
    for (std::string_view symbol; !(symbol = accept_any({"*", "//", "/", "%"})).empty();)
      left = operation(symbol, std::move(left), power());
    return left;
  }

  Expression power() {
    if (accept("-")) return operation("-", constant_expression({"0"}), power());
    Expression base = subscript();
    return accept("**") ? operation("**", std::move(base), power()) : base;
  }

  Expression subscript() {
    Expression list = atom();
    if (!accept("[")) return list;
    Expression index = conditional();
    if (!accept("]")) expected("']'");
    return [list = std::move(list), index = std::move(index)](const Variables& variables) {
      const Argument value = list(variables);
      const double asked = to_number(index(variables));
      const auto count = static_cast<double>(value.items ? value.items->size() : 0);
      require(asked == std::floor(asked) && asked >= -count && asked < count, "{} has no item {}", value.text,
              asked);
      return value.items->at(static_cast<size_t>(asked < 0 ? asked + count : asked));
    };
  }

  Expression atom() {
    if (accept("[")) return list_expression(items("]"));
    if (accept("(")) return parenthesised();
    if (rest_.starts_with('\'') || rest_.starts_with('"')) {
      const std::string quoted = take_through(rest_[0]);
      return constant_expression({quoted.substr(1, quoted.size() - 2)});
    }
    if (!is_at_end() && (is_digit(rest_[0]) || rest_[0] == '.')) return number();
    const std::string word = name();
    if (word.starts_with("nn.") || word.starts_with("torch.nn."))
      return constant_expression({rest_.starts_with('(') ? word + take_through(')') : word});
    if (accept("(")) return call(word);
    if (word == "None" || parse_flag(word)) return constant_expression({word});
    require(names_.contains(word), "in '{}', {} is unknown; the names here are {}", text_, word,
            fmt::join(names_, ", "));
    return [word](const Variables& variables) { return variables.at(word); };
  }

  /// An expression or, if it has a comma, a tuple.
  Expression parenthesised() {
    Expression first = conditional();
    if (accept(")")) return first;
    if (!accept(",")) expected("')'");
    std::vector<Expression> all = items(")");
    all.insert(all.begin(), std::move(first));
    return list_expression(std::move(all));
  }

  std::string take_through(char last) {
    const size_t end = rest_.find(last, 1);
    require(end != std::string_view::npos, "in '{}', a closing {} is missing", text_, last);
    const std::string taken(rest_.substr(0, end + 1));
    advance(taken.size());
    return taken;
  }

  Expression number() {
    size_t length = next_word().size();
    // The sign of an exponent, as in 1e-6, ends a word but not the number.
    if (std::tolower(rest_[length - 1]) == 'e' && length < rest_.size())
      length = std::min(rest_.find_first_not_of("0123456789", length + 1), rest_.size());
    const std::optional<double> value = parse_argument_number(std::string(rest_.substr(0, length)));
    if (!value) expected("a number");
    advance(length);
    return constant_expression(number_argument(*value));
  }

  Expression call(const std::string& name) {
    const auto found = number_functions.find(name.starts_with("math.") ? name.substr(5) : name);
    std::vector<std::string_view> known;
    known.reserve(number_functions.size());
    for (const auto& entry : number_functions) known.push_back(entry.first);
    require(found != number_functions.end(), "in '{}', there is no function {}; the functions are {}", text_,
            name, fmt::join(known, ", "));
    const NumberFunction function = found->second;
    std::vector<Expression> operands = items(")");
    require(operands.size() >= function.fewest && operands.size() <= function.most,
            "in '{}', {} cannot take {} values", text_, name, operands.size());
    return [function, operands = std::move(operands)](const Variables& variables) {
      Numbers numbers;
      numbers.reserve(operands.size());
      for (const Expression& operand : operands) numbers.push_back(to_number(operand(variables)));
      return number_argument(function.apply(numbers));
    };
  }

  std::string_view text_, rest_;
  const VariableNames& names_;
};

}  // namespace

Expression parse_expression(const std::string& text, const VariableNames& names) {
  ExpressionParser parser(text, names);
  Expression expression = parser.conditional();
  if (!parser.is_at_end()) parser.expected("nothing more");
  return expression;
}

std::vector<Expression> parse_expressions(const std::string& text, const VariableNames& names) {
  return ExpressionParser(text, names).items("");
}

std::vector<BlockParameter> parse_parameters(const std::string& text, VariableNames& names) {
  ExpressionParser parser(text, names);
  std::vector<BlockParameter> parameters;
  while (!parser.is_at_end()) {
    BlockParameter parameter{parser.name()};
    require(std::ranges::count(parameters, parameter.name, &BlockParameter::name) == 0, "{} is given twice",
            parameter.name);
    if (parser.accept("=")) parameter.default_value = parser.word_or_expression();
    if (!parser.accept(",") && !parser.is_at_end()) parser.expected("a comma");
    names.insert(parameter.name);
    parameters.push_back(std::move(parameter));
  }
  return parameters;
}

}  // namespace yoke
