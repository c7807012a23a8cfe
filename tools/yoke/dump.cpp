#include "api/research/dump.h"

#include "api/flags/setting_flags.h"
#include "engine/io/log.h"
#include "engine/io/safetensors.h"
#include "graph/weights/output_file.h"
#include "tools/yoke/commands.h"

namespace yoke {
namespace {

struct DumpFlags {
  DumpOptions options;
  std::string output = "dump.safetensors";
};

Json run(const DumpFlags& flags) {
  require(!flags.options.patterns.empty(), "name the tensors to dump, such as model.4 'gradient/model.4.*'");
  std::error_code absent;
  require(!fs::equivalent(flags.output, flags.options.config.weights, absent),
          "--output would replace the weights");
  require_replaceable(flags.output, OutputKind::dump);
  const NamedTensors tensors = dump_tensors(flags.options, *device_choice_of(flags.options.config).open());
  Safetensors::write(flags.output, lazily(tensors), {});
  Json shapes;
  for (const auto& [name, tensor] : tensors) {
    say("{:<48} {}", name, tensor.type().str());
    shapes[name] = tensor.shape();
  }
  say("Wrote {}", flags.output);
  return {{"output", flags.output}, {"tensors", shapes}};
}

}  // namespace

void add_dump(CLI::App& command) {
  const auto flags = std::make_shared<DumpFlags>();
  flags->options.config.batch_size = 2;
  command
      .add_option("NAME", flags->options.patterns, "Modules or weights, or gradient/NAME; * matches anything")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  command.add_option("--output", flags->output, "The .safetensors file to write")->capture_default_str();
  command.add_flag_callback(
      "--eval", [flags] { flags->options.training = false; }, "Batch norm uses its running moments");
  add_setting_flags(command, flags->options.config, Command::dump);
  command.get_option("--data")->description(
      "A data.yaml, whose first validation images are the batch. Default: noise");
  accept_flag(command, "--workers", 1);
  command.footer(
      "Example: yoke dump model.4 'gradient/model.4.*' --weights best.safetensors --data data.yaml");
  set_action(command, [flags] { return run(*flags); });
}

}  // namespace yoke
