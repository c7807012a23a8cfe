#include "train/distributed/launched_rank.h"

#include <nlohmann/json.hpp>
#include <unistd.h>

#include <array>
#include <climits>

#include "engine/error.h"

namespace yoke {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankInfo, rank, size, local_rank, host, port, job)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LaunchedRank, rank_info, failure_pipe)

namespace {

constexpr const char* launched_rank_variable = "YOKE_LAUNCHED_RANK";

}  // namespace

std::optional<LaunchedRank> LaunchedRank::of_this_process() {
  const char* description = std::getenv(launched_rank_variable);
  if (description == nullptr) return std::nullopt;
  try {
    return nlohmann::json::parse(description).get<LaunchedRank>();
  } catch (const nlohmann::json::exception&) {
    refuse("${} is set by yoke for the ranks that it starts; unset it", launched_rank_variable);
  }
}

std::string LaunchedRank::variable() const {
  return fmt::format("{}={}", launched_rank_variable, nlohmann::json(*this).dump());
}

// A report is a status byte and a message that ends with a zero. A write of up to PIPE_BUF bytes is never
// mixed with another rank's. The Python package's _rank.py writes them too.
void LaunchedRank::report(const ExitStatus& failure) const {
  const std::string text = static_cast<char>(failure.status) + failure.message.substr(0, PIPE_BUF - 2);
  [[maybe_unused]] const ssize_t written = write(failure_pipe, text.c_str(), text.size() + 1);
}

std::optional<ExitStatus> LaunchedRank::read_report(int pipe) {
  std::array<char, PIPE_BUF + 1> report{};
  if (read(pipe, report.data(), PIPE_BUF) <= 1) return std::nullopt;
  return ExitStatus{report[0], &report[1]};
}

}  // namespace yoke
