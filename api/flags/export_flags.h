// The flags of `yoke export`.
#pragma once

#include "api/flags/shared_flags.h"
#include "graph/weights/export.h"

namespace yoke {

struct ExportFlags {
  ExportOptions options;
  OnnxNms nms;
  std::string format = "onnx";
  std::string layout;
  /// --max-wh: how far YOLOv7 moves the classes apart before NMS.
  std::optional<int> class_distance;

  void add_to(CLI::App& command);
  /// After parsing: refuses flags that do not go together, and puts the rest into `options`.
  void complete(const CLI::App& command);
};

}  // namespace yoke
