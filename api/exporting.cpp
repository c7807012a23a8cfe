#include "api/exporting.h"

#include "engine/io/log.h"

namespace yoke {

size_t run_export(const ExportOptions& options) {
  export_weights(options);
  const size_t bytes = file_size(options.output);
  const bool needs_tensorrt = options.onnx.nms && options.onnx.nms->for_tensorrt;
  say("Wrote {} ({}).{}", options.output.string(), format_bytes(bytes),
      needs_tensorrt ? " Its NMS is TensorRT's plugin; for other runtimes, use --nms." : "");
  return bytes;
}

}  // namespace yoke
