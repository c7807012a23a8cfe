// Guards the single files that commands write where the user says. Each kind starts with bytes of its own,
// by which yoke knows a file that it may replace.
#pragma once

#include "engine/io/files.h"

namespace yoke {

enum class OutputKind { onnx, pytorch, state_dict, dump, graph, trace, picture, jpeg };

/// Goes before the SVG of `info --graph`.
constexpr std::string_view graph_signature = "<!-- A graph drawn by yoke info -->\n";

/// Adds yoke's name to a PNG file, as its text "Software".
std::string signed_png(std::string png);
/// The same for a JPEG file, as a comment.
std::string signed_jpeg(std::string jpeg);

/// Refuses unless the path is unused, or holds a file of that kind that yoke wrote. The message names the
/// kind's usual flag, or else `flag`.
void require_replaceable(const fs::path& path, OutputKind kind, std::string_view flag = {});

}  // namespace yoke
