#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <fcntl.h>

#include <csignal>
#include <cstdio>
#include <cstring>

#include "engine/io/console.h"
#include "tools/yoke/commands.h"

namespace {

constexpr int bad_input = 2;

/// The first file opened would otherwise take a closed stream's number, and receive its text. Writing to such
/// a stream still fails, since it is opened only for reading.
void reserve_closed_streams() {
  for (int stream = 0; stream <= 2; ++stream) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

int run(int argc, char** argv) {
  using namespace yoke;
  CLI::App app("Trains YOLO detectors.", "yoke");
  app.set_version_flag("--version", "yoke " YOKE_VERSION);
  // As in the Python trainers, a repeated flag overrides the earlier one.
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  set_help_layout(app);
  app.require_subcommand(0, 1);
  add_train(*app.add_subcommand("train", "Train or fine-tune a model"));
  add_val(*app.add_subcommand("val", "Score weights on a dataset")->alias("test"));
  add_detect(*app.add_subcommand("detect", "Run weights on images or video"));
  add_export(*app.add_subcommand("export", "Write weights as ONNX, or as upstream's state dict"));
  add_plan(
      *app.add_subcommand("plan", "Show the memory that a training command needs, without data or a GPU"));
  add_check(*app.add_subcommand("check", "Read a dataset as training would, and report on it"));
  add_info(*app.add_subcommand("info", "Show a model's layers, shapes, parameters and FLOPs"));
  add_bench(*app.add_subcommand("bench", "Time training steps"));
  add_gradcheck(
      *app.add_subcommand("gradcheck", "Check an op, activation or block: gradients, back ends and speed"));
  add_dump(*app.add_subcommand("dump", "Write named activations and gradients to a file"));
  add_doctor(
      *app.add_subcommand("doctor", "Show the devices and libraries found, and test each against the CPU"));
  add_shapes(*app.add_subcommand("shapes", "Generate a small dataset of shapes to try yoke on"));
  app.footer("Example: yoke train --cfg yolov7-tiny --data data.yaml\nyoke COMMAND --help lists its flags.");
  try {
    const std::vector<std::string> words = spelled_out(app, {argv + 1, argv + argc});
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
  reserve_closed_streams();
  // A reader of the progress lines that goes away must not end a run.
  std::signal(SIGPIPE, SIG_IGN);
  // A file that passes a limit is an error with a message, like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    const int status = run(argc, argv);
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
    yoke::say("yoke: cannot write to standard output: {}", std::strerror(errno));
    return 1;
  } catch (const std::bad_alloc&) {
    yoke::say_line("yoke: out of memory");
    return 1;
  } catch (const yoke::InputError& error) {
    yoke::say_line(std::string("yoke: ") + error.what());
    return bad_input;
  } catch (const std::exception& error) {
    yoke::say_line(std::string("yoke: ") + error.what());
    return 1;
  }
}
