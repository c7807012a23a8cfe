// Each rank is a thread with a session of its own. tests/cli/test_ranks.py has the faults of real processes.
#include <array>

#include "engine/backends.h"
#include "engine/io/log.h"
#include "engine/threads.h"
#include "tests/support/testing.h"
#include "train/distributed/distributed_group.h"
#include "train/distributed/endpoint.h"
#include "train/distributed/job_key.h"

namespace yoke {
namespace {

struct RankOutcome {
  std::vector<std::string> lines, fatal_messages;
  std::optional<ExitStatus> thrown;
};

/// Only rank 0's session has an `on_fatal` hook.
std::array<RankOutcome, 3> run_three_ranks(const std::function<void(ProcessGroup&)>& work) {
  std::array<RankOutcome, 3> outcomes;
  const std::string job = random_token();
  const auto run_rank = [&](int rank) {
    RankOutcome& outcome = outcomes.at(rank);
    SessionHooks hooks{.logger = {.line = [&](const std::string& line) { outcome.lines.push_back(line); }}};
    if (rank == 0)
      hooks.on_fatal = [&](const ExitStatus& why) { outcome.fatal_messages.push_back(why.message); };
    Session session([](const ProcessGroup& /*group*/) { return open_cpu(1); }, hooks);
    try {
      run_as_rank(session, {.rank = rank, .size = 3, .local_rank = rank, .job = job}, 120,
                  [&] { work(session.group()); });
    } catch (const std::exception& error) {
      outcome.thrown = ExitStatus::of(error);
    }
  };
  std::array<std::future<void>, 3> ranks;
  for (int rank = 0; rank < 3; ++rank) ranks.at(rank) = std::async(std::launch::async, run_rank, rank);
  for (std::future<void>& rank : ranks) rank.get();
  return outcomes;
}

TEST_CASE("ranks exchange values, and only rank 0 is logged") {
  const auto outcomes = run_three_ranks([](ProcessGroup& group) {
    const std::string own = std::to_string(group.rank());
    CHECK(group.all_gather(own) == std::vector<std::string>{"0", "1", "2"});
    CHECK(group.gather(own).size() == (group.rank() == 0 ? 3 : 0));
    CHECK(group.broadcast(own) == "0");
    CHECK(group.all_reduce_sum({1, 0.5 * group.rank()}) == Doubles{3, 1.5});
    CHECK(group.all_reduce_max(group.rank()) == 2);
    say("rank {}", own);
  });
  for (const RankOutcome& outcome : outcomes) CHECK(!outcome.thrown);
  CHECK(std::ranges::count(outcomes[0].lines, "rank 0") == 1);
  CHECK(std::ranges::count(outcomes[1].lines, "rank 1") == 0);
  CHECK(outcomes[0].fatal_messages.empty());
}

TEST_CASE("a rank's failure reaches the hook, and is thrown on the ranks that wait") {
  const auto outcomes = run_three_ranks([](ProcessGroup& group) {
    require(group.rank() != 2, "no such file");
    group.barrier();
  });
  for (const RankOutcome& outcome : outcomes) {
    const ExitStatus thrown = outcome.thrown.value_or(ExitStatus{});
    CHECK(thrown.status == ExitStatus::bad_input);
    CHECK(thrown.message == "rank 2: no such file");
  }
  CHECK(outcomes[0].fatal_messages == std::vector<std::string>{"rank 2: no such file"});
}

TEST_CASE("the threads that yoke starts work for their caller's session") {
  int lines = 0;
  SessionContext context({.line = [&](const std::string& /*line*/) { ++lines; }});
  const ThreadPool pool = ThreadPool::of_exactly(4);
  const auto say_often = [&] { pool.run(100, [](int64_t /*index*/, int /*thread*/) { say("heard"); }); };
  {
    const SessionScope scope(&context);
    async_in_session(std::launch::async, say_often).get();
  }
  CHECK(lines == 100);
  CHECK(context.take_activity());
  say_often();
  CHECK(lines == 100);
  CHECK(!context.take_activity());
}

TEST_CASE("every spelling of loopback keeps rank 0 off the network") {
  for (const char* host : {"127.0.0.1", "127.1", "::1", "localhost", "LOCALHOST", "localhost.localdomain"})
    CHECK_MESSAGE(is_loopback(host), host);
  for (const char* host : {"0.0.0.0", "192.0.2.1", "127.example", "localhost-2"})
    CHECK_MESSAGE(!is_loopback(host), host);
}

}  // namespace
}  // namespace yoke
