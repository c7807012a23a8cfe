#include "data/read/text_lines.h"

#include <iconv.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <fstream>

#include "engine/error.h"

namespace yoke {
namespace {

std::optional<std::string> to_utf8(std::string text, const char* encoding) {
  std::string result(2 * text.size(), '\0');
  char* from = text.data();
  char* to = result.data();
  size_t unread = text.size();
  size_t room = result.size();
  iconv_t converter = iconv_open("UTF-8", encoding);
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  result.resize(result.size() - room);
  return unread == 0 ? std::optional(result) : std::nullopt;
}

}  // namespace

std::string read_text(const fs::path& path, size_t max_bytes) {
  std::string text = read_file(path, max_bytes);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    text = to_utf8(text, "UTF-16").value_or(text);
  if (text.find('\0') != std::string::npos)
    refuse("{}: this is not UTF-8 text; save it as UTF-8", path.string());
  if (text.starts_with("\uFEFF")) text.erase(0, 3);
  return text;
}

std::string read_text_start(const fs::path& path, size_t bytes) {
  std::error_code unreadable;
  if (!is_regular_file(path, unreadable)) return "";
  std::string text(bytes, '\0');
  text.resize(std::ifstream(path, std::ios::binary).read(text.data(), std::ssize(text)).gcount());
  // Without its zeros, ASCII in UTF-16 is plain ASCII.
  std::erase(text, '\0');
  return text;
}

bool is_utf8(std::string_view text) {
  return to_utf8(std::string(text), "UTF-8").has_value();
}

std::string as_utf8(const std::string& text) {
  return is_utf8(text) ? text : to_utf8(text, "ISO-8859-1").value_or("");
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(blanks)));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line(
      text.begin(), std::ranges::find_if(text, [](char letter) { return letter == '\n' || letter == '\r'; }));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
  return trimmed(line);
}

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) lines.push_back(take_line(text));
  return lines;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

std::optional<double> parse_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || !std::isfinite(number)) return std::nullopt;
  if (end == text.end()) return number;
  if (*end != ',' || std::ranges::count(text, ',') > 1) return std::nullopt;
  std::string pointed(text);
  pointed[end - text.begin()] = '.';
  return parse_number(pointed);
}

}  // namespace yoke
