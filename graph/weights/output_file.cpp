#include "graph/weights/output_file.h"

#include <array>
#include <fstream>

#include "engine/error.h"
#include "graph/weights/torch_writer.h"

namespace yoke {
namespace {

struct Signature {
  std::string_view flag, description;
  size_t offset;
  std::string_view bytes;
};

/// A PNG file's first chunk ends here. Ours has a length, a type, a key, a value and their CRC.
constexpr size_t png_header_bytes = 33;
constexpr std::string_view png_signature{"\0\0\0\x0dtEXtSoftware\0yoke\xd4\xc2\xe3\x3b", 25};
/// A JPEG file's JFIF segment ends here.
constexpr size_t jpeg_header_bytes = 20;
constexpr std::string_view jpeg_signature{"\xff\xfe\0\x06yoke", 8};

/// In the order of OutputKind. An ONNX file names its producer after its version. A .safetensors header
/// follows its length and is sorted by key, and a dump has no metadata but its checksum.
constexpr std::array signatures{
    Signature{"--output", "an ONNX file that yoke exported", 2, "\x12\x04yoke\x3a"},
    Signature{"--output", "a .pt file that yoke exported", TorchWriter::signature_offset,
              TorchWriter::signature},
    Signature{"--output", "a state dict that yoke exported", 8, R"({"__metadata__":{"content":"export",)"},
    Signature{"--output", "a dump that yoke wrote", 8, R"({"__metadata__":{"yoke_checksum":)"},
    Signature{"--graph", "a graph that yoke drew", 0, graph_signature},
    Signature{"--trace", "a trace that yoke wrote", 0, R"({"traceEvents":[{"args":{"bytes":)"},
    Signature{"--picture", "a picture that yoke drew", png_header_bytes, png_signature},
    Signature{"--picture", "a picture that yoke drew", jpeg_header_bytes, jpeg_signature},
};

}  // namespace

std::string signed_png(std::string png) {
  return png.insert(png_header_bytes, png_signature);
}

std::string signed_jpeg(std::string jpeg) {
  return jpeg.insert(jpeg_header_bytes, jpeg_signature);
}

void require_replaceable(const fs::path& path, OutputKind kind, std::string_view flag) {
  std::error_code absent;
  const fs::file_status status = fs::symlink_status(path, absent);
  if (!exists(status)) return;
  const Signature& signature = signatures.at(static_cast<size_t>(kind));
  std::string start(signature.offset + signature.bytes.size(), '\0');
  if (is_regular_file(status)) std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  require(start.ends_with(signature.bytes),
          "{} exists and is not {}; remove it, or name another file with {}", path.string(),
          signature.description, flag.empty() ? signature.flag : flag);
}

}  // namespace yoke
