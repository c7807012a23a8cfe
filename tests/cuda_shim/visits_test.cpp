// A kernel lasts as long as its busiest thread. This counts that thread's points on the shim.
#include <opencv2/core.hpp>

#include <algorithm>

#include "data/augment/samples.h"
#include "data/dataset.h"
#include "data/scan.h"
#include "engine/backends.h"
#include "engine/random.h"
#include "engine/threads.h"
#include "graph/shipped.h"
#include "ops/arithmetic/op.h"
#include "tasks/random_labels.h"
#include "tasks/task.h"
#include "tests/reference/fixtures.h"
#include "tests/support/testing.h"
#include "train/recipe/hyperparameters.h"
#include "train/step/runner.h"

namespace yoke {
namespace {

constexpr int side = 640;

/// Of an epoch of coco128's mosaics, the one with the largest box and the one with the most.
std::vector<Instances> hardest_mosaics(const ModelFile& file) {
  std::vector<std::string> warnings;
  const Split examples =
      scan_split(DatasetFile(shared_folder() / "data/coco128/data.yaml"), "train", ThreadPool(1), warnings);
  const ImageStore images(examples, side, false);
  const TrainingSamples samples(images, Hyperparameters(file).augmentation(recipe_of(*file.dialect)), 0, 0);
  std::vector<Instances> all(examples.size());
  cv::Mat image(side, side, CV_8UC3);
  for (int slot = 0; slot < std::ssize(examples); ++slot) all[slot] = samples.render(slot, image);
  const auto largest_area = [](const Instances& labels) {
    double area = 0;
    for (const BoundingBox& box : labels.boxes) area = std::max(area, box.area());
    return area;
  };
  std::vector<Instances> hardest{std::ranges::max(all, {}, largest_area),
                                 std::ranges::max(all, {}, &Instances::size)};
  MESSAGE(fmt::format("a box of {:.0f}% of the image, and {} boxes", 100 * largest_area(hardest[0]),
                      hardest[1].size()));
  REQUIRE(largest_area(hardest[0]) > 0.5);
  REQUIRE(hardest[1].size() > 60);
  return hardest;
}

/// Runs the model's assignment, loss and gradient on heads of noise, with the low scores of early training.
int64_t most_visits(const std::string& name) {
  const Model model(ModelFile(shipped_file(name)), DType::bf16);
  const Batch batch = with_random_labels({{2, side, side}, {}, hardest_mosaics(model.file())}, model.file());
  NamedTensors inputs = task_of(model).encode_targets(
      batch.labels, TargetFormat::of(model.file(), DType::bf16, batch.shape, {}));

  Graph network;
  Forward forward = model.build(network, {2, side, side}, true);
  Graph graph;
  Random random(0, "heads");
  Values heads;
  // The one-to-one branch runs the same kernels on fewer points.
  forward.one_to_one.reset();
  for (Values* group : {&forward.outputs, &forward.box_outputs, &forward.extra_outputs}) {
    for (Value& head : *group) {
      HostTensor logits({DType::f32, head.type().shape});
      const int64_t channels = head.channels();
      for (int64_t i = 0; float& logit : logits.as<float>()) {
        const bool is_box =
            forward.anchors ? i++ % channels % forward.grid.logits() < 4 : group != &forward.outputs;
        const bool is_distance = forward.reg_max == 1 && group == &forward.box_outputs;
        logit =
            static_cast<float>(random.uniform(-1, 1)) + (is_distance ? 4.0F : 0.0F) - (is_box ? 0.0F : 4.0F);
      }
      const std::string key = std::to_string(heads.size());
      inputs[key] = logits.cast(DType::bf16);
      heads.push_back(head = graph.input(key, inputs[key].type()));
    }
  }
  // YOLO26 then leaves out two losses, in which no thread has more to do for a large or a crowded image.
  forward.flow = forward.semantic_logits = {};
  if (forward.prototypes) {
    inputs["prototypes"] = HostTensor(forward.prototypes.type());
    heads.push_back(forward.prototypes = graph.input("prototypes", forward.prototypes.type()));
  }
  if (forward.anchors) {
    const StateDict start = initial_state(model.layout().entries(), 0);
    inputs["anchors"] = start.at(network.values()[forward.anchors.id].name).cast(DType::f32);
    forward.anchors = graph.input("anchors", forward.anchors.type());
  }
  const Loss loss = model.head().add_loss(forward, {inputs["targets"].type().rows()}, {});
  graph.output("loss", loss.total);
  const Values gradients = grad(loss.total, heads);
  graph.output("first gradient", gradients.front());
  graph.output("last gradient", gradients.back());

  auto* take_most_visits =
      reinterpret_cast<int64_t (*)()>(module_symbol("cuda", "yoke_shim_take_most_visits"));
  take_most_visits();
  CHECK(evaluate(std::move(graph), test_device(), inputs).at("loss").to_doubles()[0] > 0);
  return take_most_visits();
}

TEST_CASE("no thread of assignment or loss visits over 200 points") {
  for (const std::string name :
       {"yolo11", "yolo11-obb", "yolo11-seg", "yolo26-pose", "yolo26-seg", "yolov7"}) {
    const int64_t visits = most_visits(name);
    MESSAGE(name, ": ", visits, " points");
    CHECK(visits > 10);
    CHECK(visits <= 200);
  }
}

}  // namespace
}  // namespace yoke
