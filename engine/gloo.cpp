#include <gloo/allreduce.h>
#include <gloo/rendezvous/context.h>
#include <gloo/transport/tcp/device.h>
#include <sched.h>

#include <future>
#include <thread>

#include "engine/collectives.h"
#include "engine/error.h"

namespace yoke {
namespace {

using namespace std::chrono_literals;

class Store final : public gloo::rendezvous::Store {
 public:
  Store(Rendezvous& ranks, int attempt) : ranks_(ranks), prefix_(fmt::format("gloo/{}/", attempt)) {}
  void set(const std::string& key, const std::vector<char>& data) override {
    ranks_.publish(prefix_ + key, {data.begin(), data.end()});
  }
  std::vector<char> get(const std::string& key) override {
    const std::string value = ranks_.await(prefix_ + key);
    return {value.begin(), value.end()};
  }
  using gloo::rendezvous::Store::wait;
  void wait(const std::vector<std::string>& keys) override {
    for (const std::string& key : keys) get(key);
  }
  /// Returns the first rank's text that is not empty, once all have given theirs.
  std::string meet(const std::string& name, const std::string& text) {
    ranks_.publish(fmt::format("{}{}/{}", prefix_, name, ranks_.rank()), text);
    std::string first;
    for (int rank = 0; rank < ranks_.size(); ++rank) {
      const std::string theirs = ranks_.await(fmt::format("{}{}/{}", prefix_, name, rank));
      if (first.empty()) first = theirs;
    }
    return first;
  }

 private:
  Rendezvous& ranks_;
  std::string prefix_;
};

template <class T>
void gloo_all_reduce(const std::shared_ptr<gloo::Context>& context, T* data, int64_t count) {
  gloo::AllreduceOptions options(context);
  options.setOutput(data, count);
  options.setReduceFunction([](void* sum, const void* a, const void* b, size_t size) {
    const auto* first = static_cast<const T*>(a);
    std::transform(first, first + size, static_cast<const T*>(b), static_cast<T*>(sum), std::plus<>());
  });
  gloo::allreduce(options);
}

/// Gloo's thread spins while its caller holds a lock. If it preempted that caller when it woke, each message
/// would cost a whole time slice, so it inherits a policy under which it does not.
std::shared_ptr<gloo::transport::Device> open_transport(const std::string& address) {
  const sched_param none{};
  sched_setscheduler(0, SCHED_BATCH, &none);
  return gloo::transport::tcp::CreateDevice(address.c_str());
}

class GlooCollectives final : public Collectives {
 public:
  explicit GlooCollectives(std::shared_ptr<gloo::Context> context) : context_(std::move(context)) {
    // Hangs are left to the ranks' watchdog, which can tell which rank is stuck.
    context_->setTimeout(24h * 365);
  }
  void start_all_reduce(void* data, DType dtype, int64_t count) override {
    last_ = std::async(std::launch::async, [=, this, earlier = std::move(last_)]() mutable {
      if (earlier.valid()) earlier.get();
      run(data, dtype, count);
    });
  }
  void wait_for_all_reduces() override {
    if (last_.valid()) last_.get();
  }
  void all_reduce(void* data, DType dtype, int64_t count) override {
    wait_for_all_reduces();
    run(data, dtype, count);
  }

 private:
  void run(void* data, DType dtype, int64_t count) const {
    try {
      if (dtype == DType::f64) return gloo_all_reduce(context_, static_cast<double*>(data), count);
      gloo_all_reduce(context_, static_cast<float*>(data), count);
    } catch (const std::exception&) {
      // Nearly always, another rank has failed first, and its error is the one to report.
      std::this_thread::sleep_for(3s);
      throw;
    }
  }

  std::shared_ptr<gloo::Context> context_;
  std::future<void> last_;
};

}  // namespace

// Gloo takes the first connection to a port for its peer's. So the ports open only when all ranks are
// ready, and a mesh that a stray connection has spoiled fails a trial sum and is made again.
std::shared_ptr<Collectives> connect_hosts(Rendezvous& ranks) {
  std::string failure;
  for (int attempt = 0; attempt < 4; ++attempt) {
    Store store(ranks, attempt);
    store.meet("ready", "");
    auto device = std::async(std::launch::async, open_transport, ranks.address()).get();
    const auto context = std::make_shared<gloo::rendezvous::Context>(ranks.rank(), ranks.size());
    context->setTimeout(10s);
    failure.clear();
    try {
      context->connectFullMesh(store, device);
      float count = 1;
      gloo_all_reduce(context, &count, 1);
      ensure(count == static_cast<float>(ranks.size()), "a trial sum was wrong");
    } catch (const std::exception& error) {
      failure = error.what();
    }
    failure = store.meet("failure", failure);
    if (failure.empty()) return std::make_shared<GlooCollectives>(context);
  }
  throw std::runtime_error("the ranks cannot connect to each other: " + failure);
}

}  // namespace yoke
