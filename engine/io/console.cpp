#include "engine/io/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

namespace yoke {
namespace {

constexpr const char* clear_line = "\r\x1b[K";

bool is_silent = false;

bool on_terminal() {
  return isatty(STDERR_FILENO) != 0;
}

int terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

// A closed standard error must not end a run, so these writes are not checked.
void say_failure(const std::string& message) {
  std::fprintf(stderr, "%syoke: %s\n", on_terminal() ? clear_line : "", message.c_str());
}

void stay_silent() {
  is_silent = true;
}

void say_line(const std::string& line) {
  if (!is_silent) std::fprintf(stderr, "%s%s\n", on_terminal() ? clear_line : "", line.c_str());
}

std::string format_duration(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

void ProgressBar::show(const std::string& title, int done, int total, const std::string& status) {
  if (is_silent || since_shown_.seconds() < (!on_terminal() ? 30 : is_drawn_ ? 0.1 : 0)) return;
  is_drawn_ = true;
  since_shown_ = {};
  const std::string counts = fmt::format("{}/{}  {}", done, total, status);
  if (!on_terminal()) return say("{}  {}", title, counts);
  const int columns = terminal_columns() - 1;
  const int width = std::clamp(columns - static_cast<int>(title.size() + counts.size()) - 4, 0, 30);
  const std::string bar = fmt::format("{:-<{}}", std::string(int64_t{width} * done / total, '#'), width);
  std::fprintf(stderr, "%s%.*s", clear_line, columns, fmt::format("{} [{}] {}", title, bar, counts).c_str());
}

}  // namespace yoke
