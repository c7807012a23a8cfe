#include "train/weights/foreign_weights.h"

#include <fstream>

#include "graph/shipped.h"
#include "graph/weights/import.h"
#include "graph/weights/torch_file.h"
#include "graph/weights/transfer.h"

namespace yoke {
namespace {

constexpr size_t max_file_bytes = size_t{16} << 30;

/// Adds the file's name to a refusal.
template <class Read>
auto reading(const fs::path& path, const Read& read) {
  try {
    return read();
  } catch (const InputError& error) {
    refuse("{}: {}", path.string(), error.what());
  }
}

Checkpoint assemble(const fs::path& path, ModelFile file, ImportedWeights weights) {
  const Model model(std::move(file));
  complete_state(model, weights.state);
  if (weights.names.empty()) {
    const int classes = count_classes(model, weights.state).value_or(model.file().classes);
    for (int id = 0; id < classes; ++id) weights.names.push_back(std::to_string(id));
  }
  Checkpoint checkpoint{{path.string(), model.file().portable_source().text}, std::move(weights.names)};
  checkpoint.state = std::move(weights.state);
  return checkpoint;
}

Checkpoint read_darknet(const fs::path& path, const ModelChoice& choice) {
  const fs::path beside = fs::path(path).replace_extension(".cfg");
  require(!choice.file.empty() || exists(beside),
          "{}: Darknet's weights do not hold their model; name its .cfg file with --cfg", path.string());
  ModelFile file(find_model_file(choice.file.empty() ? beside.string() : choice.file));
  require(!file.dialect->stores_anchors, "{}: Darknet's weights need a .cfg file, not {}", path.string(),
          file.source.name);
  file = ModelFile(file.source, {}, choice.dialect != nullptr ? choice.dialect : &native_darknet_dialect);
  const Model model(file);
  const std::string bytes = read_file(path, max_file_bytes);
  const bool is_backbone = path.filename().string().find(".conv.") != std::string::npos;
  return assemble(path, file,
                  {.state = reading(path, [&] { return read_darknet_weights(bytes, model, is_backbone); })});
}

}  // namespace

Checkpoint adopt_state(const fs::path& path, StateDict state, const ModelChoice& choice) {
  require(!choice.file.empty(), "{} holds weights but not their model; name that with --cfg", path.string());
  return assemble(path, ModelFile(find_model_file(choice.file), {}, choice.dialect),
                  {.state = std::move(state)});
}

std::optional<Checkpoint> read_foreign_weights(const fs::path& path, const ModelChoice& choice) {
  std::string start(64, '\0');
  std::ifstream file(path, std::ios::binary);
  std::error_code error;
  require(
      fs::is_regular_file(path, error) && file.is_open(), "cannot read {}: {}", path.string(),
      exists(path, error) ? "it is no readable file" : "there is no such file, and yoke downloads nothing");
  start.resize(file.read(start.data(), std::ssize(start)).gcount());

  if (TorchFile::starts_like_one(start)) {
    ImportedWeights weights =
        reading(path, [&] { return read_pytorch_weights(read_file(path, max_file_bytes)); });
    if (weights.definition.empty()) return adopt_state(path, std::move(weights.state), choice);
    ModelFile own({path.string(), weights.definition}, {}, choice.file.empty() ? choice.dialect : nullptr);
    return assemble(path, std::move(own), std::move(weights));
  }
  if (starts_like_darknet_weights(start)) return read_darknet(path, choice);
  if (start.size() > 8 && start[8] == '{') return std::nullopt;
  require(!start.starts_with("version https://git-lfs"),
          "{} is a Git LFS pointer, not the weights; run git lfs pull", path.string());
  const size_t first = start.find_first_not_of(" \r\n");
  require(first == std::string::npos || start[first] != '<',
          "{} is a web page, not the weights; download them again", path.string());
  refuse("{} is {}: yoke reads .safetensors, PyTorch's .pt and Darknet's .weights", path.string(),
         start.empty() ? "empty" : "not a weights file");
}

}  // namespace yoke
