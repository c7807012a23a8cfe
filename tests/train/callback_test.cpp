#include "data/shapes_dataset.h"
#include "report/callbacks.h"
#include "tests/support/testing.h"
#include "train/config/settings.h"
#include "train/trainer.h"

namespace yoke {
namespace {

constexpr const char* callback_test_model = R"(
nc: 3
anchors: [[8, 8, 16, 16]]
backbone: [[-1, 1, Conv, [8, 3, 2]], [-1, 1, Conv, [8, 3, 2]]]
head: [[[1], 1, Detect, [nc, anchors]]]
)";

struct CallbackFault : std::exception {};

/// Notes each event as a word, and may throw or ask for a stop at one of them.
struct EventLog : TrainCallback {
  std::string words, throws_at, stops_at;
  std::vector<std::string> loss_names;
  bool is_done = false;
  size_t bytes = 0;

  void note(const std::string& word) {
    words += word + " ";
    is_done |= word == stops_at;
    if (word == throws_at) throw CallbackFault();
  }
  size_t memory_needed() const override { return bytes; }
  bool wants_stop() const override { return is_done; }
  void on_start(const StartEvent& /*event*/) override { note("start"); }
  void on_batch(const BatchEvent& event) override {
    note(fmt::format("batch{}.{}", event.epoch, event.batches_done));
  }
  void on_results(const ResultsEvent& /*event*/) override { note("results"); }
  void on_checkpoint(const CheckpointEvent& event) override {
    CHECK(Checkpoint::read(event.path).epochs == event.epochs_done);
    if (event.kind == CheckpointEvent::Kind::last) note(fmt::format("last{}", event.epochs_done));
  }
  void on_epoch(const EpochEvent& event) override {
    loss_names.clear();
    for (const NamedLoss& term : event.loss) loss_names.push_back(term.name);
    note(fmt::format("epoch{}", event.epoch));
  }
  void on_end(const EndEvent& /*event*/) override { note("end"); }
  void on_failure() noexcept override { words += "failure"; }
};

/// Three epochs of two batches.
struct TinyRun {
  Scratch scratch;
  Session session{cpu()};
  TrainConfig config;
  std::shared_ptr<EventLog> log = std::make_shared<EventLog>();

  TinyRun() {
    config.model = scratch.write("model.yaml", callback_test_model);
    config.data = ShapesDataset{"detect", 4, 2, 32}.write(scratch / "shapes");
    config.project = scratch / "runs";
    config.image_size = 32;
    config.batch_size = 2;
    config.epochs = 3;
  }
  TrainSummary run() { return train(prepare_run(config), session, {csv_callback(), log}); }
  TrainSummary resume(const std::string& name) {
    TrainConfig again;
    set(again, "resume", (config.project / name / last_weights).string());
    return train(prepare_run(again), session, {csv_callback()});
  }
};

std::string weights_and_results(const TrainSummary& summary) {
  return read_file(summary.folder / last_weights, SIZE_MAX) +
         read_file(summary.folder / "results.csv", SIZE_MAX);
}

TEST_CASE("callbacks get a run's events in order") {
  TinyRun tiny;
  tiny.config.epochs = 2;
  tiny.run();
  CHECK(tiny.log->words ==
        "start batch1.1 batch1.2 results last1 epoch1 batch2.1 batch2.2 results last2 epoch2 end ");
  CHECK(tiny.log->loss_names == std::vector<std::string>{"box", "obj", "cls"});
}

TEST_CASE("a callback that asks for a stop finishes the run after that epoch") {
  for (const bool validates_last_only : {false, true}) {
    TinyRun tiny;
    tiny.config.validate_last_only = tiny.config.save_last_only = validates_last_only;
    tiny.log->stops_at = "epoch2";
    const TrainSummary summary = tiny.run();
    CHECK(summary.epochs == 2);
    CHECK(tiny.log->words.ends_with("epoch2 results last2 end "));
    CHECK(fs::exists(summary.folder / best_weights));
    check_refused([&] { tiny.resume("exp"); }, {"finished"});
  }
}

TEST_CASE("a run whose callback throws is saved, and resumes to the weights of one that never stopped") {
  TinyRun tiny;
  const std::string expected = weights_and_results(tiny.run());
  for (const std::string event : {"batch1.1", "batch2.2", "last1", "epoch2"}) {
    CAPTURE(event);
    tiny.config.name = tiny.log->throws_at = event;
    // Without saves of its own, the run must be saved for the exception.
    tiny.config.save_last_only = event == "epoch2";
    CHECK_THROWS_AS(tiny.run(), CallbackFault);
    CHECK(tiny.log->words.ends_with("failure"));
    CHECK((weights_and_results(tiny.resume(event)) == expected));
  }
}

TEST_CASE("the plan counts what callbacks need, and pictures only if they are drawn") {
  TinyRun tiny;
  CHECK(memory_needed_by(standard_callbacks(tiny.config)) > 0);
  tiny.config.skips_plots = true;
  CHECK(memory_needed_by(standard_callbacks(tiny.config)) == 0);
  tiny.log->bytes = size_t{1} << 50;
  check_refused([&] { tiny.run(); }, {"--memory-limit"});
  CHECK(tiny.log->words.empty());
}

}  // namespace
}  // namespace yoke
