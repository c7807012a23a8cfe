// yoke as a library that takes Ultralytics' keywords, with their defaults and folders, and gives arrays. The
// Python package is a thin layer over it, and it suits bindings for other languages too. api/yoke.h has typed
// options instead.
//
//   const yoke::api::Yolo model(yoke::api::Arguments{{"model", "yolo11n.pt"}});
//   yoke::api::ResultStream stream = model.predict({{.path = "photos/"}}, {{"conf", "0.4"}});
//   while (!stream.is_done()) {
//     for (const yoke::api::Result& result : stream.next()) use(result.path, result.objects.boxes);
//   }
//
// Errors are those of api/yoke.h.
#pragma once

#include "api/arrays.h"

namespace yoke::api {

/// One `key=value` of the command's keyword form; see docs/from-ultralytics.md.
struct Argument {
  std::string name;
  /// Such as "0.5", "True" or "None". It is taken as it is, so it needs no quotes.
  std::string text = {};
  /// Instead of the text: the items of a list.
  std::optional<std::vector<std::string>> list = {};

  bool operator==(const Argument&) const = default;
};

using Arguments = std::vector<Argument>;

/// How a caller follows one call, and ends it early.
struct Monitor {
  /// Receives each line that the command would print. It is called on any thread, one line at a time, and
  /// must not throw.
  std::function<void(const std::string& line)> log = {};
  /// The same for the text of a progress bar, such as "Epoch 2/50  12/80  loss 1.2".
  std::function<void(const std::string& text)> progress = {};
  /// On a request, training saves after the next optimiser step and throws, and so does scoring before its
  /// next batch.
  std::stop_token stop = {};
};

/// What to predict on.
struct Input {
  /// Anything that --source takes. With an `image`, it only names that, and may be empty.
  std::string path = {};
  /// In BGR, BGRA or grey. One with a model's own `channels` is taken as it is, though its `order` is BGR.
  /// The pixels must last as long as the stream.
  std::optional<Image> image = {};
};

/// What was found in one image, or in one frame of a video.
struct Result {
  std::string path;
  /// From 1 in a video, and 0 for an image.
  int64_t frame = 0;
  /// [height, width, 3] in BGR, unless the caller gave the pixels to an RGB model.
  Array<uint8_t> image = {};
  /// The position of its `Input`.
  size_t input = 0;
  Objects objects = {};
  double preprocess_seconds = 0, inference_seconds = 0, postprocess_seconds = 0;
};

/// Predicts as its results are asked for, so a long video takes little memory. One thread at a time may use
/// it.
class ResultStream {
 public:
  ResultStream(ResultStream&& other) noexcept;
  ~ResultStream();

  bool is_done() const;
  /// The next few results, in order. So that the caller stays in control, it returns none if a tenth of a
  /// second has passed without a frame. It refuses a file that was named by itself and cannot be read, and
  /// at the end a video that was cut off. Other unreadable files are skipped with a warning.
  std::vector<Result> next();
  /// Ends early, with the saved files whole.
  void close();
  /// Where files are saved; empty if none are.
  const std::filesystem::path& folder() const;

 private:
  friend class Yolo;
  class Implementation;
  explicit ResultStream(std::unique_ptr<Implementation> implementation);

  std::unique_ptr<Implementation> implementation_;
};

struct TrainCommand {
  /// The arguments of the yoke command that does the same, starting with "train".
  std::vector<std::string> words;
  /// If there are several, the caller must start a process for each, as that command does.
  int local_ranks = 1;
};

/// A model and its weights, which never change. Any number of threads may use one at once.
class Yolo {
 public:
  /// Takes the keywords `model`, `pretrained` and `dialect`.
  explicit Yolo(const Arguments& arguments, const Monitor& monitor = {});

  /// Such as "detect".
  const std::string& task() const;
  /// The classes' names. Without weights, they are the classes' numbers.
  const std::vector<std::string>& names() const;
  /// Empty if it has none.
  std::filesystem::path weights() const;

  /// As `yoke predict`, except that nothing is saved unless an argument asks for that. While the arguments
  /// name the same folder, later calls save into it again. The network stays loaded for the next call.
  ResultStream predict(const std::vector<Input>& inputs, const Arguments& arguments = {},
                       const Monitor& monitor = {}) const;
  /// The same for `yoke track`. With `persist`, the tracks go on from those of the last call, so that a video
  /// can be given frame by frame.
  ResultStream track(const std::vector<Input>& inputs, const Arguments& arguments = {},
                     const Monitor& monitor = {}) const;
  /// As `yoke val`. Returns the JSON object that api/score_json.h describes.
  std::string val(const Arguments& arguments, const Monitor& monitor = {}) const;
  /// As `yoke export`. Returns the file's path.
  std::filesystem::path export_to(const Arguments& arguments, const Monitor& monitor = {}) const;
  /// Logs the table of `yoke info`, and returns that command's JSON.
  std::string info(int image_size, const Monitor& monitor = {}) const;
  /// Checks the arguments of a training run, which `train` or the command can then carry out.
  TrainCommand train_command(const Arguments& arguments, const Monitor& monitor = {}) const;

 private:
  class Implementation;
  std::shared_ptr<Implementation> implementation_;
};

/// Trains in this process, and returns the path of the best weights. Under a launcher such as torchrun, the
/// process is one rank of its job.
///
/// `on_event` gets the lines of JSON that api/train_events.h describes, on the calling thread. Once it has
/// returned true, the run finishes at the end of the epoch, as if its patience had run out.
std::filesystem::path train(const std::vector<std::string>& words, const Monitor& monitor = {},
                            const std::function<bool(const std::string& event)>& on_event = {});

}  // namespace yoke::api
