#include "tools/yoke/python_caller.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <csignal>
#include <cstdlib>

#include "api/train_events.h"
#include "tools/yoke/launcher.h"

namespace yoke {
namespace {

int number_from_caller(std::string_view text, const char* name, int least, int most) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  require(error == std::errc() && end == text.end() && number >= least && number <= most,
          "{} is for yoke's Python package, and cannot be '{}'", name, text);
  return number;
}

/// Returns whether the caller wants the run to finish with this epoch.
bool tell_caller(int socket, const std::string& event) {
  const std::string line = event + "\n";
  std::string_view unsent = line;
  for (ssize_t sent = 1; !unsent.empty() && sent > 0; unsent.remove_prefix(std::max<ssize_t>(sent, 0)))
    sent = TEMP_FAILURE_RETRY(send(socket, unsent.data(), unsent.size(), MSG_NOSIGNAL));
  std::array<char, 2> answer{};
  if (TEMP_FAILURE_RETRY(recv(socket, answer.data(), answer.size(), MSG_WAITALL)) > 0)
    return answer[0] == '1';
  // The caller has gone, as when a notebook's kernel is restarted. The run saves and frees its devices.
  std::raise(SIGTERM);
  return false;
}

}  // namespace

Callbacks caller_callbacks() {
  const char* named = std::getenv("YOKE_EVENTS_SOCKET");
  if (named == nullptr) return {};
  const int socket = number_from_caller(named, "$YOKE_EVENTS_SOCKET", 0, std::numeric_limits<int>::max());
  return {std::make_shared<TrainEvents>(
      [socket](const std::string& event) { return tell_caller(socket, event); })};
}

bool launch_python_ranks(const std::vector<std::string>& words) {
  if (words.size() < 3 || words[0] != "--launch-ranks") return false;
  RankOptions options;
  options.processes = number_from_caller(words[1], "--launch-ranks", 1, max_processes);
  launch_ranks(find_local_ranks(options), {words.begin() + 2, words.end()});
  return true;
}

}  // namespace yoke
