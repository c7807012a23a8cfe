#include "api/keywords/keyword.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <span>

#include "data/read/text_lines.h"
#include "engine/error.h"

namespace yoke {
namespace {

/// Longer text is cut short in messages.
constexpr size_t longest_quoted_keyword = 80;
constexpr size_t most_keywords = 1000;

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

/// Commands that are copied from a web page often have typographic quotes.
std::string_view unquoted(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> quotes{
      {{"'", "'"}, {"\"", "\""}, {"‘", "’"}, {"“", "”"}}};
  for (const auto& [open, close] : quotes) {
    if (text.size() < open.size() + close.size() || !text.starts_with(open) || !text.ends_with(close))
      continue;
    const std::string_view inside = text.substr(open.size(), text.size() - open.size() - close.size());
    if (inside.find(close) == std::string_view::npos) return inside;
  }
  return text;
}

/// Splits at the commas that are not within a quoted item.
std::vector<std::string> split_items(std::string_view text) {
  std::vector<std::string> items;
  for (text = trimmed(text); !text.empty();) {
    const bool is_quoted = text[0] == '\'' || text[0] == '"';
    const size_t closing = is_quoted ? text.find(text[0], 1) : 0;
    const size_t comma = std::min(text.find(',', closing), text.size());
    items.emplace_back(unquoted(trimmed(text.substr(0, comma))));
    text = trimmed(text.substr(std::min(comma + 1, text.size())));
  }
  return items;
}

/// Whether the word starts with a key and an equals sign. An address with a query does not.
bool starts_keyword(std::string_view word) {
  const size_t end = word.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-");
  return end > 0 && end != std::string_view::npos && word[end] == '=';
}

/// The words that a shell made of a command, from which one keyword is taken at a time.
class KeywordReader {
 public:
  explicit KeywordReader(std::span<const std::string> words) : words_(words) {}

  bool is_done() const { return words_.empty(); }

  std::optional<Keyword> next() {
    std::string word = take();
    if (peek(0).starts_with('=') && word.find('=') == std::string::npos) word += take();
    // A line continuation with a blank after it leaves such a word.
    if (is_among(word, {"", "\\", ","})) return std::nullopt;
    const bool is_flag = word.starts_with("--");
    const size_t equals = word.find('=');
    std::string name(trimmed(std::string_view(word).substr(0, equals).substr(is_flag ? 2 : 0)));
    std::ranges::replace(name, '-', '_');
    if (equals != std::string::npos) return Keyword{name, value_from(name, word.substr(equals + 1))};
    if (name.ends_with(',')) name.pop_back();
    if (is_flag) return flag_with_values(name);
    if (is_task_word(name)) return Keyword{"task", {name}};
    if (is_mode_word(name)) return Keyword{"mode", {name}};
    return bare(name);
  }

 private:
  static Keyword bare(const std::string& name) { return {.name = name, .value = {"True"}, .is_bare = true}; }

  std::string_view peek(size_t ahead) const { return ahead < words_.size() ? trimmed(words_[ahead]) : ""; }

  std::string take() {
    std::string word(peek(0));
    words_ = words_.subspan(1);
    return word;
  }

  bool is_at_value() const {
    return !is_done() && !peek(0).starts_with("--") && !starts_keyword(peek(0)) && !peek(1).starts_with('=');
  }

  /// Joins the words that blanks have split the value into, as in `epochs= 5` and `classes=[0, 2]`.
  KeywordValue value_from(const std::string& name, std::string text) {
    const std::string shown = name.substr(0, longest_quoted_keyword);
    text = trimmed(text);
    // `device=''` reaches a program as `device=`.
    if (text.empty() && is_at_value() && !is_task_word(peek(0)) && !is_mode_word(peek(0))) text = take();
    if (text.empty() && is_at_value() && is_among(name, {"task", "mode", "split", "name"})) text = take();
    require(!text.empty() || is_among(name, {"device", "weights"}), "{}= has no value", shown);
    if (text.starts_with('[') || text.starts_with('(')) {
      const char closing = text[0] == '[' ? ']' : ')';
      for (bool is_closed = text.find(closing) != std::string::npos; !is_closed;) {
        require(is_at_value(), "{}=: the list has no closing {}", shown, closing);
        is_closed = peek(0).find(closing) != std::string_view::npos;
        text += " " + take();
      }
    }
    while (text.ends_with(',') && is_at_value() && parse_number(peek(0).substr(0, 1))) text += take();
    // The arguments of a Python call keep their commas when they are pasted.
    if (text.ends_with(',')) text.pop_back();
    return KeywordValue::parse(text);
  }

  Keyword flag_with_values(const std::string& name) {
    std::vector<std::string> values;
    while (name != "json" && is_at_value()) values.push_back(take());
    if (values.empty()) return bare(name);
    return {name, values.size() == 1 ? KeywordValue::parse(values[0]) : KeywordValue::of_list(values)};
  }

  std::span<const std::string> words_;
};

}  // namespace

KeywordValue KeywordValue::parse(std::string_view literal) {
  const std::string_view text = unquoted(trimmed(literal));
  const bool is_list =
      (text.starts_with('[') && text.ends_with(']')) || (text.starts_with('(') && text.ends_with(')'));
  if (!is_list) return {std::string(text)};
  return {std::string(text), split_items(text.substr(1, text.size() - 2))};
}

KeywordValue KeywordValue::of_list(std::vector<std::string> items) {
  return {fmt::format("[{}]", fmt::join(items, ", ")), std::move(items)};
}

bool KeywordValue::is_none() const {
  return list ? list->empty() : is_among(lower_case(text), {"", "none", "null"});
}

std::optional<bool> KeywordValue::truth() const {
  const std::string word = lower_case(text);
  if (is_among(word, {"true", "yes", "on"})) return true;
  if (is_among(word, {"false", "no", "off"})) return false;
  return std::nullopt;
}

std::optional<double> KeywordValue::number() const {
  if (const std::optional<bool> is_true = truth()) return *is_true ? 1 : 0;
  // A comma separates items here, and is never a decimal point.
  return text.find(',') == std::string::npos ? parse_number(text) : std::nullopt;
}

std::vector<std::string> KeywordValue::items() const {
  return list ? *list : split_items(text);
}

bool KeywordValue::means(const KeywordValue& other) const {
  if (is_none() || other.is_none()) return is_none() && other.is_none();
  return number() ? number() == other.number() : lower_case(text) == lower_case(other.text);
}

std::string Keyword::describe() const {
  std::string text = is_bare ? name : name + "=" + (value.text.empty() && !is_typed() ? "None" : value.text);
  // A stream's address may hold a password.
  if (const size_t scheme = text.find("://"); scheme != std::string::npos)
    text.replace(scheme + 3, text.size(), "...");
  text = text.substr(0, 2 * longest_quoted_keyword);
  std::ranges::replace_if(
      text, [](unsigned char letter) { return letter < ' '; }, ' ');
  return is_typed() ? text : fmt::format("{} ({})", text, place);
}

void Keywords::add(Keyword keyword) {
  remove(keyword.name);
  require(all.size() < most_keywords, "{}: there are more than {} settings", keyword.describe(),
          most_keywords);
  all.push_back(std::move(keyword));
}

void Keywords::remove(std::string_view name) {
  std::erase_if(all, [&](const Keyword& keyword) { return keyword.name == name; });
}

const Keyword* Keywords::find(std::string_view name) const {
  const auto found = std::ranges::find(all, name, &Keyword::name);
  return found == all.end() ? nullptr : &*found;
}

std::string Keywords::text(std::string_view name) const {
  const Keyword* keyword = find(name);
  return keyword == nullptr || keyword->value.is_none() ? "" : keyword->value.text;
}

bool Keywords::is_true(std::string_view name) const {
  const Keyword* keyword = find(name);
  return keyword != nullptr && keyword->value.number().value_or(0) != 0;
}

bool is_task_word(std::string_view word) {
  return is_among(word, {"detect", "segment", "classify", "pose", "obb", "semantic", "depth"});
}

bool is_mode_word(std::string_view word) {
  return is_among(word, {"train", "val", "predict", "export", "track", "benchmark"});
}

bool is_keyword_form(const std::vector<std::string>& words) {
  if (words.empty()) return false;
  const std::string_view first = words[0];
  const std::string_view second = words.size() > 1 ? std::string_view(words[1]) : "";
  if (!is_task_word(first) && !is_mode_word(first))
    return first.find('=') != std::string_view::npos || second.starts_with('=');
  if (is_task_word(first) && first != "detect") return true;
  // No command that is named after a task or a mode takes a word before its first flag.
  if (!second.empty() && !second.starts_with('-')) return true;
  for (size_t i = 1; i < words.size(); ++i) {
    const bool may_be_value = words[i - 1].starts_with("--") && words[i - 1] != "--json";
    if (words[i] == "--model" || words[i].starts_with("--model=") ||
        (words[i].starts_with("model=") && !may_be_value))
      return true;
  }
  return false;
}

Keywords parse_keywords(const std::vector<std::string>& words) {
  Keywords keywords;
  for (KeywordReader reader(words); !reader.is_done();) {
    if (std::optional<Keyword> keyword = reader.next()) keywords.add(std::move(*keyword));
  }
  return keywords;
}

}  // namespace yoke
