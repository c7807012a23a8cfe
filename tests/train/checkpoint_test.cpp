#include "graph/weights/checkpoint.h"

#include "engine/io/safetensors.h"
#include "graph/modules.h"
#include "graph/shipped.h"
#include "graph/weights/transfer.h"
#include "tests/support/testing.h"
#include "train/recipe/schedule.h"

namespace yoke {
namespace {

StateDict state_of(const std::string& name, int classes, int seed) {
  return initial_state(Model(ModelFile(shipped_file(name), classes)).layout().entries(), seed);
}

TEST_CASE("a checkpoint carries its model, names and state") {
  const Scratch scratch;
  const std::vector<std::string> names{"白血球", "a, \"b\""};
  const Model model(ModelFile(shipped_file("yolov5n"), 2));
  const StateDict state = state_of("yolov5n", 2, 0);
  Checkpoint{model.file().source, names, 320, 3}.write(scratch / "last.safetensors",
                                                       with_counters(lazily(state), model, 12));

  const Checkpoint read = Checkpoint::read(scratch / "last.safetensors");
  CHECK(read.names == names);
  CHECK(read.image_size == 320);
  CHECK(Model(read.model_file()).parameters() == model.parameters());
  CHECK(read.state.size() == model.layout().entries().size());
  CHECK(read.state.at("model.0.bn.num_batches_tracked").to_doubles() == Doubles{12});
  CHECK(read.state.at("model.0.conv.weight").to_doubles() == state.at("model.0.conv.weight").to_doubles());
}

TEST_CASE("a file that is no checkpoint, or is from a later release, is refused") {
  const Scratch scratch;
  const auto check_file = [&](const std::map<std::string, std::string>& metadata,
                              const std::string& mention) {
    Safetensors::write(scratch / "file", {}, metadata);
    check_refused([&] { Checkpoint::read(scratch / "file"); }, {"file", mention});
  };
  check_file({}, "--cfg");
  check_file({{"yoke_format", "4"}}, "upgrade");
  check_file({{"yoke_format", "1"}, {"names", "3"}}, "damaged");
}

TEST_CASE("fine-tuning keeps the head's rows of classes with the same name") {
  const StateDict source = state_of("yolov7-tiny", 3, 1);
  const auto transferred = [&](const std::vector<std::string>& names, const char* entry) {
    const auto classes = static_cast<int>(names.size());
    StateDict state = state_of("yolov7-tiny", classes, 0);
    const Model model(ModelFile(shipped_file("yolov7-tiny"), classes));
    CHECK(transfer_weights({source, {"cat", "dog", "bird"}}, model, names, state).fresh.empty());
    return state.at(entry).to_doubles();
  };
  for (const char* entry : {"model.77.m.1.weight", "model.77.m.1.bias", "model.77.im.1.implicit"}) {
    const Doubles theirs = source.at(entry).to_doubles();
    const size_t row = theirs.size() / 24;
    // The second anchor's objectness, first class and second class.
    const Doubles ours = transferred({"bird", "fish"}, entry);
    CHECK(ours[(7 + 4) * row] == theirs[(8 + 4) * row]);
    CHECK(ours[(7 + 6) * row - 1] == theirs[(8 + 8) * row - 1]);
    CHECK(ours[(7 + 6) * row] == state_of("yolov7-tiny", 2, 0).at(entry).to_doubles()[(7 + 6) * row]);
    CHECK(transferred({"Katze", "Hund", "bird"}, entry) == theirs);
    CHECK(transferred({"dog", "cat", "bird"}, entry)[5 * row] == theirs[6 * row]);
  }
}

TEST_CASE(
    "Ultralytics' warm-up has no least length, spares the last epoch, and aims at a whole accumulation") {
  const Hyperparameters hyperparameters(ultralytics_dialect, family_head(ultralytics_dialect));
  const auto schedule = [&](int epochs, int batches, int batch_size) {
    return Schedule(hyperparameters, recipe_of(ultralytics_dialect), {epochs, batches, batch_size});
  };
  CHECK(schedule(100, 5, 16).warmup_iterations() == 15);
  CHECK(schedule(3, 5, 16).warmup_iterations() == 10);
  CHECK(schedule(1, 5, 16).next().settings.rates[0] == hyperparameters.lr0);
  const auto accumulations = [](Schedule run, size_t count) {
    std::vector<int> counts(count);
    for (int& one : counts) one = run.next().accumulate;
    return counts;
  };
  // 64 / 26 rounds to 2, which the line from 1 passes halfway to at iteration 4.5.
  CHECK(accumulations(schedule(9, 3, 26), 7) == std::vector{1, 1, 1, 1, 1, 2, 2});
  CHECK(accumulations(schedule(2, 2, 4), 4) == std::vector{1, 2, 4, 4});
  CHECK(schedule(2, 2, 4).weight_decay() == hyperparameters.weight_decay);
}

TEST_CASE("hyperparameters override the dialect's, and faults are refused by line") {
  Hyperparameters hyperparameters(yolov7_dialect, family_head(yolov7_dialect));
  hyperparameters.read({"hyp.yaml", "lr0: 1e-3\npaste_in: 0.1\nanchors: 3"});
  CHECK(hyperparameters.lr0 == 1e-3);
  CHECK(hyperparameters.head.at("obj") == 0.7);
  check_refused(
      [&] {
        hyperparameters.read({"hyp.yaml", "lr0: 0.1\nmosiac: 1"});
      },
      {"hyp.yaml:2", "mosiac", "'mosaic'"});
  check_refused([&] { hyperparameters.read({"hyp.yaml", "mosaic: 0,5"}); }, {"hyp.yaml:1", "0,5"});
  check_refused([&] { hyperparameters.read({"hyp.yaml", "lr0: 1\nlr0: 2"}); }, {"hyp.yaml:2", "twice"});
}

}  // namespace
}  // namespace yoke
