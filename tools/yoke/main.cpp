#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <fcntl.h>
#include <malloc.h>
#include <opencv2/core/utility.hpp>

#include <cstdio>
#include <cstring>

#include "api/keywords/keyword.h"
#include "tools/yoke/commands.h"
#include "tools/yoke/keyword_form.h"
#include "tools/yoke/launcher.h"
#include "tools/yoke/python_caller.h"
#include "tools/yoke/signals.h"
#include "tools/yoke/terminal.h"

namespace {

/// The first file opened would otherwise take a closed stream's number, and receive its text. Writing to
/// such a stream still fails, since it is opened only for reading.
void reserve_closed_streams() {
  for (int stream = 0; stream <= 2; ++stream) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

int run(int argc, char** argv) {
  using namespace yoke;
  const std::vector<std::string> typed(argv + 1, argv + argc);
  if (launch_python_ranks(typed)) return 0;
  load_named_plugins(typed);
  CLI::App app("Trains YOLO detectors.", "yoke");
  app.set_version_flag("--version", "yoke " YOKE_VERSION);
  // As in the Python trainers, a repeated flag overrides the earlier one.
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  set_help_layout(app);
  app.require_subcommand(0, 1);
  add_train(*app.add_subcommand("train", "Train or fine-tune a model"));
  add_val(*app.add_subcommand("val", "Score weights on a dataset")->alias("test"));
  add_detect(*app.add_subcommand("detect", "Run weights on images or video")->alias("predict"));
  add_track(*app.add_subcommand("track", "Follow objects through a video, with an id for each"));
  add_export(*app.add_subcommand("export", "Write weights as ONNX, or as upstream's state dict"));
  add_plan(
      *app.add_subcommand("plan", "Show the memory that a training command needs, without data or a GPU"));
  add_check(*app.add_subcommand("check", "Read a dataset as training would, and report on it"));
  add_audit(*app.add_subcommand("audit", "Rank the likely errors in a dataset's labels"));
  add_info(*app.add_subcommand("info", "Show a model's layers, shapes, parameters and FLOPs"));
  add_bench(*app.add_subcommand("bench", "Time training steps"));
  add_gradcheck(
      *app.add_subcommand("gradcheck", "Check an op, activation or block: gradients, back ends and speed"));
  add_dump(*app.add_subcommand("dump", "Write named activations and gradients to a file"));
  add_doctor(
      *app.add_subcommand("doctor", "Show the devices and libraries found, and test each against the CPU"));
  add_settings(
      *app.add_subcommand("settings", "Print the reference of training settings and hyperparameters"));
  add_shapes(*app.add_subcommand("shapes", "Generate a small dataset of shapes to try yoke on"));
  for (CLI::App* command : app.get_subcommands({})) follow_upstream_paths(*command);
  app.footer(
      "Example: yoke train --cfg yolov7-tiny --data data.yaml\n"
      "Or, as for Ultralytics' yolo: yoke detect train model=yolo11n.pt data=data.yaml\n"
      "yoke COMMAND --help lists its flags.");
  if (is_keyword_form(typed)) {
    run_keyword_form(app, typed);
    return 0;
  }
  try {
    const std::vector<std::string> words = spelled_out(app, typed);
    app.parse(std::vector(words.rbegin(), words.rend()));
    require(!app.get_subcommands().empty(), "name a command, such as train; yoke --help lists them");
    return 0;
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const std::vector<std::string> unknown = app.remaining(true);
    const std::string command =
        app.get_subcommands().empty() ? "" : app.get_subcommands()[0]->get_name() + " ";
    refuse("{}; see yoke {}--help", unknown.empty() ? error.what() : "unknown argument " + unknown.front(),
           command);
  }
}

}  // namespace

int main(int argc, char** argv) {
  // Left to itself, glibc keeps up to 64 MiB of freed blocks for every thread, which no memory plan can count
  // on.
  mallopt(M_MMAP_THRESHOLD, 8 << 20);
  mallopt(M_TRIM_THRESHOLD, 16 << 20);
  reserve_closed_streams();
  yoke::ignore_write_signals();
  // yoke's own threads already work on an image each. This setting is the whole process's, so the library
  // leaves it.
  cv::setNumThreads(0);
  try {
    // A rank repeats its launcher's work on the command line, whose messages have been printed already.
    yoke::SessionContext context(yoke::LaunchedRank::of_this_process() ? yoke::Logger()
                                                                       : yoke::terminal_logger());
    const yoke::SessionScope scope(&context);
    const int status = run(argc, argv);
    const bool is_written = std::fflush(stdout) == 0 && std::ferror(stdout) == 0;
    yoke::ensure(is_written, "cannot write to standard output: {}", std::strerror(errno));
    return status;
  } catch (const std::exception& error) {
    const yoke::ExitStatus failure = yoke::ExitStatus::of(error);
    yoke::print_failure(failure.message);
    return failure.status;
  }
}
