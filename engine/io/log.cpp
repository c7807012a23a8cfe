#include "engine/io/log.h"

#include <cmath>

#include "engine/session_context.h"

namespace yoke {

void say_line(const std::string& line) {
  if (SessionContext* context = SessionContext::current()) context->log(line);
}

std::string format_duration(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

void ProgressBar::show(const std::string& title, int done, int total, const std::string& status) const {
  if (SessionContext* context = SessionContext::current())
    context->log(ProgressUpdate{title, done, total, status, since_start_.seconds()});
}

}  // namespace yoke
