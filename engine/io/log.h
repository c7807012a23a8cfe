// What a run tells people. It goes to the logger of the session that the calling thread works for
// (engine/session_context.h), and nowhere if there is none. The library itself never prints.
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

/// Reports the progress of one piece of work, such as an epoch. The logger decides how often to draw it.
class ProgressBar {
 public:
  void show(const std::string& title, int done, int total, const std::string& status) const;

 private:
  Stopwatch since_start_;
};

}  // namespace yoke
