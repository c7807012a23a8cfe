#include "train/checkpoint.h"

#include "engine/io/safetensors.h"
#include "graph/shipped.h"
#include "tests/support/testing.h"
#include "train/hyperparameters.h"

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
  check_file({}, "not a yoke checkpoint");
  check_file({{"yoke_format", "3"}}, "upgrade");
  check_file({{"yoke_format", "1"}, {"names", "3"}}, "damaged");
}

TEST_CASE("fine-tuning takes what fits, and refuses another model's weights") {
  const Checkpoint source{{"source", ""}, {}, 640, 0, "", state_of("yolov5n", 2, 1)};
  StateDict state = state_of("yolov5n", 5, 0);
  CHECK(transfer_weights(source, state).size() == 6);
  CHECK(state.at("model.3.conv.weight").to_doubles() == source.state.at("model.3.conv.weight").to_doubles());
  state = state_of("yolov7-tiny", 2, 0);
  check_refused([&] { transfer_weights(source, state); }, {"source", "not for this model"});
}

TEST_CASE("hyperparameters override the dialect's, and faults are refused by line") {
  Hyperparameters hyperparameters(yolov7_dialect);
  CHECK(hyperparameters.read({"hyp.yaml", "lr0: 1e-3\npaste_in: 0.1\nanchors: 3"}).size() == 1);
  CHECK(hyperparameters.lr0 == 1e-3);
  CHECK(hyperparameters.obj == 0.7);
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
