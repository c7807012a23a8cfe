#include "tools/yoke/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "engine/io/log.h"
#include "tools/yoke/signals.h"

namespace yoke {
namespace {

constexpr const char* clear_line = "\r\x1b[K";
constexpr double seconds_between_bars = 0.1;
constexpr double seconds_between_progress_lines = 30;
constexpr int widest_bar = 30;

bool on_terminal() {
  return isatty(STDERR_FILENO) != 0;
}

int terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

// A closed standard error must not end a run, so writes are not checked.
void print_line(const std::string& line) {
  std::fprintf(stderr, "%s%s\n", on_terminal() ? clear_line : "", line.c_str());
}

std::string counts_and_status(const ProgressUpdate& progress) {
  return fmt::format("{}/{}  {}", progress.done, progress.total, progress.status);
}

void draw_bar(const ProgressUpdate& progress) {
  const std::string counts = counts_and_status(progress);
  // Text that reached the last column would wrap, and could then not be cleared.
  const int columns = terminal_columns() - 1;
  const auto text_width = static_cast<int>(fmt::formatted_size("{} [] {}", progress.title, counts));
  const int width = std::clamp(columns - text_width, 0, widest_bar);
  const std::string filled(int64_t{width} * progress.done / progress.total, '#');
  const std::string line = fmt::format("{} [{:-<{}}] {}", progress.title, filled, width, counts);
  std::fprintf(stderr, "%s%.*s", clear_line, columns, line.c_str());
}

class Terminal {
 public:
  void show(const std::string& line) {
    print_line(line);
    shows_bar_ = false;
  }

  void show(const ProgressUpdate& progress) {
    if (on_terminal()) {
      if (shows_bar_ && since_progress_.seconds() < seconds_between_bars) return;
      draw_bar(progress);
      shows_bar_ = true;
    } else {
      if (std::min(progress.seconds, since_progress_.seconds()) < seconds_between_progress_lines) return;
      print_line(progress.title + "  " + counts_and_status(progress));
    }
    since_progress_ = {};
  }

 private:
  Stopwatch since_progress_;
  bool shows_bar_ = false;
};

}  // namespace

Logger terminal_logger() {
  const auto terminal = std::make_shared<Terminal>();
  return {.line = [terminal](const std::string& line) { terminal->show(line); },
          .progress = [terminal](const ProgressUpdate& progress) { terminal->show(progress); }};
}

SessionHooks terminal_hooks() {
  return {.logger = terminal_logger(), .stop = signal_stop_token(), .on_stoppable = catch_stop_signals};
}

void print_failure(const std::string& message) {
  print_line("yoke: " + message);
}

}  // namespace yoke
