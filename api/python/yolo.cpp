// The classes of api/yolo.h.

#include "api/yolo.h"

#include <nanobind/stl/string.h>

#include <mutex>

#include "api/python/conversions.h"
#include "api/python/without_gil.h"

namespace yoke::python {
namespace {

/// Keeps what a call says until Python fetches it, so that the library's threads never need the GIL.
class Mailbox {
 public:
  api::Monitor monitor() const {
    const auto log = [state = state_](const std::string& line) {
      const std::lock_guard lock(state->mutex);
      state->lines.push_back(line);
      state->progress.clear();
    };
    const auto progress = [state = state_](const std::string& text) {
      const std::lock_guard lock(state->mutex);
      state->progress = text;
    };
    return {log, progress, stop_.get_token()};
  }

  /// The new lines, and the newest progress if it came after them.
  nb::tuple take() {
    std::unique_lock lock(state_->mutex);
    const std::vector<std::string> said = std::exchange(state_->lines, {});
    const std::string progress = std::exchange(state_->progress, {});
    lock.unlock();
    nb::list lines;
    for (const std::string& line : said) lines.append(shown_str(line));
    return nb::make_tuple(lines, shown_str(progress));
  }

  void request_stop() { stop_.request_stop(); }

 private:
  struct State {
    std::mutex mutex;
    std::vector<std::string> lines;
    std::string progress;
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
  std::stop_source stop_;
};

std::vector<std::string> words_from(nb::handle list) {
  std::vector<std::string> words;
  for (const nb::handle word : list) words.push_back(bytes_of(word));
  return words;
}

/// Each value is a `str`, or a list of those.
api::Arguments arguments_from(const nb::dict& given) {
  api::Arguments arguments;
  for (const auto& [name, value] : given) {
    arguments.push_back(nb::isinstance<nb::str>(value)
                            ? api::Argument{bytes_of(name), bytes_of(value)}
                            : api::Argument{bytes_of(name), "", words_from(value)});
  }
  return arguments;
}

/// Calls a method that takes only arguments and a monitor.
template <class Method>
auto call_yolo(const api::Yolo& model, Method method, const nb::dict& given, const Mailbox& mailbox) {
  const api::Arguments arguments = arguments_from(given);
  return without_gil([&] { return (model.*method)(arguments, mailbox.monitor()); });
}

/// Each input is a path, and an array or None.
template <auto method>
api::ResultStream start_predicting(const api::Yolo& model, const nb::list& sources, const nb::dict& given,
                                   const Mailbox& mailbox) {
  std::vector<api::Input> inputs;
  for (const nb::handle source : sources) {
    api::Input& input = inputs.emplace_back(api::Input{bytes_of(source[0])});
    if (!source[1].is_none()) input.image = image_of(source[1]);
  }
  const api::Arguments arguments = arguments_from(given);
  return without_gil([&] { return (model.*method)(inputs, arguments, mailbox.monitor()); });
}

nb::list next_results(api::ResultStream& stream) {
  nb::list results;
  for (const api::Result& result : without_gil([&] { return stream.next(); })) {
    results.append(nb::make_tuple(
        file_name_str(result.path), result.frame, result.input, numpy_of(result.image),
        dict_of(result.objects),
        nb::make_tuple(result.preprocess_seconds, result.inference_seconds, result.postprocess_seconds)));
  }
  return results;
}

/// `on_event` must not raise.
nb::str train_here(const nb::list& given, const Mailbox& mailbox, const nb::callable& on_event) {
  const std::vector<std::string> words = words_from(given);
  const auto send = [&](const std::string& event) {
    const nb::gil_scoped_acquire gil;
    return nb::cast<bool>(on_event(event));
  };
  return file_name_str(without_gil([&] { return api::train(words, mailbox.monitor(), send); }));
}

}  // namespace

void bind_yolo(nb::module_& module) {
  nb::class_<Mailbox>(module, "Mailbox")
      .def(nb::init<>())
      .def("take", &Mailbox::take)
      .def("request_stop", &Mailbox::request_stop);
  nb::class_<api::ResultStream>(module, "ResultStream")
      .def("is_done", &api::ResultStream::is_done)
      .def("next", next_results)
      .def("close", [](api::ResultStream& stream) { without_gil([&] { stream.close(); }); })
      .def("folder", [](const api::ResultStream& stream) { return file_name_str(stream.folder()); });
  nb::class_<api::Yolo>(module, "Yolo")
      .def("__init__",
           [](api::Yolo* place, const nb::dict& given, const Mailbox& mailbox) {
             const api::Arguments arguments = arguments_from(given);
             without_gil([&] { new (place) api::Yolo(arguments, mailbox.monitor()); });
           })
      .def("task", &api::Yolo::task)
      .def("names",
           [](const api::Yolo& model) {
             nb::list names;
             for (const std::string& name : model.names()) names.append(shown_str(name));
             return names;
           })
      .def("weights", [](const api::Yolo& model) { return file_name_str(model.weights()); })
      .def("predict", start_predicting<&api::Yolo::predict>, nb::keep_alive<0, 2>())
      .def("track", start_predicting<&api::Yolo::track>, nb::keep_alive<0, 2>())
      .def("val", [](const api::Yolo& model, const nb::dict& given,
                     const Mailbox& mailbox) { return call_yolo(model, &api::Yolo::val, given, mailbox); })
      .def("export",
           [](const api::Yolo& model, const nb::dict& given, const Mailbox& mailbox) {
             return file_name_str(call_yolo(model, &api::Yolo::export_to, given, mailbox));
           })
      .def("info",
           [](const api::Yolo& model, int image_size, const Mailbox& mailbox) {
             return without_gil([&] { return model.info(image_size, mailbox.monitor()); });
           })
      .def("train_command", [](const api::Yolo& model, const nb::dict& given, const Mailbox& mailbox) {
        const api::TrainCommand command = call_yolo(model, &api::Yolo::train_command, given, mailbox);
        nb::list words;
        for (const std::string& word : command.words) words.append(file_name_str(word));
        return nb::make_tuple(words, command.local_ranks);
      });
  module.def("train", train_here);
}

}  // namespace yoke::python
