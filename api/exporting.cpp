#include "api/exporting.h"

#include "engine/io/log.h"

namespace yoke {

size_t run_export(const ExportOptions& options) {
  const std::vector<std::string> advice = export_weights(options);
  const size_t bytes = file_size(options.output);
  say("Wrote {} ({}).", options.output.string(), format_bytes(bytes));
  for (const std::string& line : advice) say_line(line);
  return bytes;
}

}  // namespace yoke
