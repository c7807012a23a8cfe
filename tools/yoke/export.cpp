#include "api/exporting.h"
#include "api/flags/export_flags.h"
#include "tools/yoke/commands.h"

namespace yoke {

void add_export(CLI::App& command) {
  const auto flags = std::make_shared<ExportFlags>();
  flags->add_to(command);
  command.footer("Example: yoke export --weights best.safetensors --output model.onnx --nms");
  set_action(command, [flags, &command]() -> Json {
    flags->complete(command);
    const size_t bytes = run_export(flags->options);
    return {{"output", flags->options.output.string()}, {"bytes", bytes}};
  });
}

}  // namespace yoke
