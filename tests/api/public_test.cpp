// Uses api/yoke.h as a program does. The other headers only make and read its inputs.
#include <fcntl.h>
#include <opencv2/imgproc.hpp>
#include <unistd.h>

#include <csignal>
#include <future>

#include "api/yoke.h"
#include "data/read/image_file.h"
#include "data/shapes_dataset.h"
#include "tests/support/testing.h"

namespace yoke {
namespace {

/// A small model that has learned the shapes at 48 pixels.
const fs::path shapes_weights = fs::path(YOKE_TESTS_FOLDER) / "formats/0.2.0/stopped.safetensors";

class Workplace : public Scratch {
 public:
  Workplace()
      : data_(
            ShapesDataset{.training_images = 12, .validation_images = 4, .side = 48}.write(*this / "shapes")),
        photo_(read_image(*this / "shapes/images/val/00000.png")) {
    setenv("XDG_CACHE_HOME", (*this / "cache").c_str(), 1);
  }
  ~Workplace() { unsetenv("XDG_CACHE_HOME"); }

  const fs::path& data() const { return data_; }
  const cv::Mat& photo() const { return photo_; }
  api::Image image() const { return {photo_.data, photo_.cols, photo_.rows, 0, api::ChannelOrder::bgr}; }

  api::Settings settings(const std::string& name, const api::Settings& more = {}) const {
    api::Settings all{
        {"data", data_}, {"project", *this / "runs"}, {"name", name},  {"imgsz", "48"}, {"batch_size", "4"},
        {"epochs", "3"}, {"noplots", "true"},         {"lr0", "0.002"}};
    all.insert(all.end(), more.begin(), more.end());
    return all;
  }

 private:
  fs::path data_;
  cv::Mat photo_;
};

api::Model load_on_cpu(const std::string& source = shapes_weights, api::LoadOptions options = {}) {
  options.device = "cpu";
  options.threads = 1;
  return api::Model::load(source, options);
}

/// Everything that one use of a model gives.
struct Outcome {
  api::NamedValues training_scores, scores;
  api::Detections detections;
  std::map<std::string, api::Tensor> weights;
  std::string onnx;

  bool operator==(const Outcome&) const = default;
};

Outcome train_and_use(const Workplace& place, const std::string& name, const api::LoadOptions& options,
                      const api::Settings& more = {}) {
  api::Model model = load_on_cpu(shapes_weights, options);
  const api::TrainResult trained = model.train(place.settings(name, more));
  model.export_to(place / (name + ".onnx"));
  return {trained.scores, model.val().scores, model.predict(place.image()), model.state_dict(),
          read_file(place / (name + ".onnx"), size_t{1} << 24)};
}

/// Returns what `work` has written to standard output and standard error.
std::string printed_by(const std::function<void()>& work, const fs::path& file) {
  std::fflush(nullptr);
  const int capture = open(file.c_str(), O_WRONLY | O_CREAT | O_APPEND, 0600);
  const std::array originals{dup(STDOUT_FILENO), dup(STDERR_FILENO)};
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(capture, stream);
  std::future<void> done = std::async(std::launch::deferred, work);
  done.wait();
  std::fflush(nullptr);
  dup2(originals[0], STDOUT_FILENO);
  dup2(originals[1], STDERR_FILENO);
  for (const int descriptor : {capture, originals[0], originals[1]}) close(descriptor);
  done.get();
  return read_file(file, size_t{1} << 24);
}

std::vector<sighandler_t> signal_handlers() {
  std::vector<sighandler_t> handlers;
  for (int signal = 1; signal <= SIGSYS; ++signal) {
    struct sigaction action {};
    sigaction(signal, nullptr, &action);
    handlers.push_back(action.sa_handler);
  }
  return handlers;
}

void check_error(api::Error::Kind kind, const std::string& mention, const std::function<void()>& action) {
  INFO(mention);
  try {
    action();
    FAIL_CHECK("nothing was thrown");
  } catch (const api::Error& error) {
    const std::string message = error.what();
    CHECK_MESSAGE(error.kind() == kind, message);
    CHECK_MESSAGE(message.find(mention) != std::string::npos, message);
  }
}

TEST_CASE("the library gives the same results in turn and at once, and leaves the process alone") {
  const Workplace place;
  const std::vector<sighandler_t> handlers = signal_handlers();
  const int opencv_threads = cv::getNumThreads();
  std::array<Outcome, 3> outcomes;
  std::array<std::string, 2> logs;
  const auto logging_to = [](std::string& log) {
    return api::LoadOptions{.log = [&log](const std::string& line) { log += line + "\n"; }};
  };
  const auto work = [&] {
    outcomes[0] = train_and_use(place, "alone", {}, {{"noplots", "false"}});
    auto other =
        std::async(std::launch::async, [&] { return train_and_use(place, "left", logging_to(logs[0])); });
    outcomes[2] = train_and_use(place, "right", logging_to(logs[1]));
    outcomes[1] = other.get();
  };
  CHECK(printed_by(work, place / "printed.txt") == "");
  CHECK(signal_handlers() == handlers);
  CHECK(cv::getNumThreads() == opencv_threads);

  CHECK(outcomes[0].scores.at("map50") > 0.3);
  CHECK(!outcomes[0].detections.empty());
  CHECK(outcomes[0].weights != load_on_cpu().state_dict());
  CHECK(exists(place / "runs/alone/report.html"));
  CHECK(outcomes[1] == outcomes[0]);
  CHECK(outcomes[2] == outcomes[0]);
  const auto mentions = [](const std::string& log, const char* text) {
    return log.find(text) != std::string::npos;
  };
  CHECK(
      (mentions(logs[0], "Epoch 3/3") && mentions(logs[0], "runs/left") && !mentions(logs[0], "runs/right")));
  CHECK(
      (mentions(logs[1], "Epoch 3/3") && mentions(logs[1], "runs/right") && !mentions(logs[1], "runs/left")));
}

TEST_CASE("training calls its hooks, stops through its token, and resumes to the same weights") {
  const Workplace place;
  api::Model whole = load_on_cpu();
  std::string events;
  const api::TrainResult result =
      whole.train(place.settings("whole"),
                  {.on_start = [&](const fs::path& folder) { events += folder.filename().string() + " "; },
                   .on_batch = [&](const api::BatchReport& batch) { events += std::to_string(batch.batch); },
                   .on_epoch =
                       [&](const api::EpochReport& epoch) {
                         events += fmt::format(" epoch{} ", epoch.epoch);
                         CHECK(epoch.loss.at("box") > 0);
                         CHECK(epoch.scores.at("map50") > 0);
                       },
                   .on_checkpoint = [](const fs::path& weights) { CHECK(exists(weights)); },
                   .on_end = [&](const api::TrainResult& end) { events += end.weights.filename(); }});
  CHECK(events == "whole 123 epoch1 123 epoch2 123 epoch3 best.safetensors");
  CHECK(result.epochs == 3);

  api::Model cut = load_on_cpu();
  std::stop_source stop;
  const auto stop_in_epoch_2 = [&](const api::BatchReport& batch) {
    if (batch.epoch == 2) stop.request_stop();
  };
  check_error(api::Error::Kind::stopped, "interrupted in epoch 2", [&] {
    cut.train(place.settings("cut"), {.on_batch = stop_in_epoch_2, .stop = stop.get_token()});
  });
  cut.train({{"resume", place / "runs/cut/weights/last.safetensors"}});
  CHECK(cut.state_dict() == whole.state_dict());

  const auto give_up = [](const api::EpochReport& /*epoch*/) { throw std::domain_error("enough"); };
  CHECK_THROWS_WITH_AS(cut.train(place.settings("thrown"), {.on_epoch = give_up}), "enough",
                       std::domain_error);
}

TEST_CASE("predictions do not depend on how the pixels lie in memory") {
  const Workplace place;
  api::Model model = load_on_cpu();
  const api::Detections expected = model.predict(place.image());
  REQUIRE(!expected.empty());

  // Each image is a window in a wider one, so that its rows have gaps.
  std::vector<cv::Mat> buffers;
  const auto image_of = [&](const cv::Mat& bgr, cv::ColorConversionCodes conversion,
                            api::ChannelOrder order) {
    cv::Mat wider;
    cv::copyMakeBorder(bgr, wider, 0, 0, 0, 5, cv::BORDER_CONSTANT);
    cv::Mat& buffer = buffers.emplace_back();
    cv::cvtColor(wider, buffer, conversion);
    return api::Image{buffer.data, bgr.cols, bgr.rows, buffer.step, order};
  };
  std::vector<api::Image> images{image_of(place.photo(), cv::COLOR_BGR2RGB, api::ChannelOrder::rgb),
                                 image_of(place.photo(), cv::COLOR_BGR2RGBA, api::ChannelOrder::rgba),
                                 image_of(place.photo(), cv::COLOR_BGR2BGRA, api::ChannelOrder::bgra),
                                 place.image()};
  CHECK(model.predict(images) == std::vector(4, expected));
  std::ranges::reverse(images);
  CHECK(model.predict(images) == std::vector(4, expected));
  // The same holds when the images are scaled.
  const api::Detections enlarged = model.predict(place.image(), {.image_size = 64});
  CHECK(enlarged != expected);
  CHECK(model.predict(images, {.image_size = 64}) == std::vector(4, enlarged));

  const api::Image grey = image_of(place.photo(), cv::COLOR_BGR2GRAY, api::ChannelOrder::grey);
  cv::Mat grey_as_rgb;
  cv::cvtColor(buffers.back(), grey_as_rgb, cv::COLOR_GRAY2RGB);
  const api::Detections in_grey = model.predict(grey, {.confidence = 0.001F});
  CHECK(!in_grey.empty());
  CHECK(in_grey ==
        model.predict({grey_as_rgb.data, grey.width, grey.height, grey_as_rgb.step}, {.confidence = 0.001F}));

  const int unseen = (expected[0].class_id + 1) % 3;
  const api::Detections filtered = model.predict(place.image(), {.confidence = 0.0F, .classes = {unseen}});
  CHECK(!filtered.empty());
  CHECK(std::ranges::count(filtered, unseen, &api::Detection::class_id) == std::ssize(filtered));
  CHECK(model.predict(place.image(), {.max_detections = 1}) == api::Detections{expected[0]});
  CHECK(model.predict(place.image()) == expected);
}

TEST_CASE("bad input is an exception, after which the model still works") {
  const Workplace place;
  const auto refused = [](const std::string& mention, const std::function<void()>& action) {
    check_error(api::Error::Kind::bad_input, mention, action);
  };
  refused("absent.pt", [&] { load_on_cpu(place / "absent.pt"); });
  refused("junk.safetensors", [&] { load_on_cpu(place.write("junk.safetensors", "junk")); });
  refused("yolo99", [] { load_on_cpu("yolo99"); });
  refused("--device", [] { api::Model::load("yolo11n", {.device = "tpu"}); });
  refused("one device", [] { api::Model::load("yolo11n", {.device = "0,1"}); });
  refused("no weights", [&] { load_on_cpu("yolo11n").predict(place.image()); });
  refused("not a yoke plugin", [&] { api::load_plugin(place.write("plugin.so", "junk")); });

  api::Model model = load_on_cpu();
  const api::Detections expected = model.predict(place.image());
  const void* pixels = place.image().pixels;
  refused("no pixels", [&] { model.predict(api::Image{nullptr, 48, 48}); });
  refused("0x48", [&] { model.predict({pixels, 0, 48}); });
  refused("stride", [&] { model.predict({pixels, 48, 48, 48}); });
  refused("--conf-thres", [&] { model.predict(place.image(), {.confidence = 2.0F}); });
  refused("--img-size", [&] { model.predict(place.image(), {.image_size = -1}); });
  refused("--classes", [&] { model.predict(place.image(), {.classes = {3}}); });
  refused("'epochs'", [&] { model.train({{"epoch", "1"}}); });
  refused("--epochs", [&] { model.train(place.settings("bad", {{"epochs", "many"}})); });
  refused("one device", [&] { model.train(place.settings("bad", {{"nproc_per_node", "2"}})); });
  refused("none.yaml", [&] { model.train(place.settings("bad", {{"data", place / "none.yaml"}})); });
  refused("--data", [&] { model.val(); });
  refused("test", [&] { model.val({.data = place.data(), .split = "test"}); });
  refused(".onnx", [&] { model.export_to(place / "model.txt"); });
  refused("would replace", [&] { model.export_to(shapes_weights); });
  CHECK(!exists(place / "runs"));
  CHECK(model.predict(place.image()) == expected);
}

}  // namespace
}  // namespace yoke
