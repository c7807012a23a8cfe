// What a run tells people, on standard error.
#pragma once

#include <fmt/core.h>

#include <chrono>
#include <string>

namespace yoke {

void say_line(const std::string& line);

template <class... Args>
void say(fmt::format_string<Args...> message, Args&&... args) {
  say_line(fmt::format(message, std::forward<Args>(args)...));
}

/// For every rank but the first: from now on, only a failure is said.
void stay_silent();
void say_failure(const std::string& message);

class Stopwatch {
 public:
  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// Such as "4:07" or "2:04:07".
std::string format_duration(double seconds);

/// On a terminal, a bar that the next line said replaces. Elsewhere, a plain line now and then.
class ProgressBar {
 public:
  void show(const std::string& title, int done, int total, const std::string& status);

 private:
  Stopwatch since_shown_;
  bool is_drawn_ = false;
};

}  // namespace yoke
