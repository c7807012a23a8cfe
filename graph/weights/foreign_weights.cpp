#include "graph/weights/foreign_weights.h"

#include <fstream>

#include "graph/shipped.h"
#include "graph/weights/completion.h"
#include "graph/weights/import.h"
#include "graph/weights/publishers.h"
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

/// A model file does not show which activations a release built, so those that differ from ours are listed.
void adopt_activations(const ImportedWeights& weights, ModelFile& file) {
  if (weights.activations.empty()) return;
  const Model model(file);
  Graph graph;
  for (const auto& [path, usual] :
       model.build(graph, {1, model.size_step(), model.size_step()}, true).activations) {
    const auto found = weights.activations.find(path);
    if (found != weights.activations.end() && constructor_of(found->second()) != constructor_of(usual)) {
      file.activations[path] = found->second();
    }
  }
}

Checkpoint assemble(const fs::path& path, ModelFile file, ImportedWeights weights) {
  strip_wrappers(*file.dialect, weights.state);
  restore_one_to_many(file, weights.state);
  // The head's weights give the number of classes, since a pickled model file may still have the class count
  // that it came with.
  file.classes = count_classes(Model(file), weights.state).value_or(file.classes);
  if (std::ssize(weights.names) != file.classes) {
    weights.names.clear();
    for (int id = 0; id < file.classes; ++id) weights.names.push_back(std::to_string(id));
  }
  file = fit_widths(file, weights.state, file.classes);
  reading(path, [&] { adopt_activations(weights, file); });
  const Model model(file);
  complete_state(model, weights.state, weights.has_unfused_head);
  Checkpoint checkpoint{{path.string(), file.portable_source().text}, std::move(weights.names)};
  checkpoint.image_size = weights.image_size.value_or(file.image_size.value_or(checkpoint.image_size));
  checkpoint.pixel_range = weights.pixel_range;
  checkpoint.tile = weights.tile;
  checkpoint.channel_ranges = std::move(weights.channel_ranges);
  checkpoint.state = std::move(weights.state);
  checkpoint.holds_model = !weights.definition.empty();
  if (!checkpoint.holds_model) checkpoint.unused_weights = first_unused_weights(model, checkpoint.state);
  return checkpoint;
}

Checkpoint assemble_for_cfg(const fs::path& path, ImportedWeights weights, const ModelChoice& choice) {
  require(!choice.file.empty(), "{} holds weights but not their model; name that with --cfg", path.string());
  weights.definition.clear();
  return assemble(path, ModelFile(find_model_file(choice.file), {}, choice.dialect), std::move(weights));
}

/// Nothing if the file has no model or, given --cfg, one that yoke does not build, such as a pose model.
std::optional<ModelFile> own_model(const fs::path& path, const std::string& definition,
                                   const ModelChoice& choice) {
  if (definition.empty()) return std::nullopt;
  try {
    const ModelFile file({path.string(), definition}, {}, choice.file.empty() ? choice.dialect : nullptr);
    return Model(file).file();
  } catch (const InputError& error) {
    require(!choice.file.empty(), "{}. With --cfg, its weights go into a detection model of your choice",
            error.what());
    return std::nullopt;
  }
}

Checkpoint read_darknet(const fs::path& path, const ModelChoice& choice) {
  const fs::path beside = fs::path(path).replace_extension(".cfg");
  require(!choice.file.empty() || exists(beside),
          "{}: Darknet's weights do not hold their model; name its .cfg file with --cfg", path.string());
  ModelFile file(find_model_file(choice.file.empty() ? beside.string() : choice.file));
  require(file.dialect->is_cfg, "{}: Darknet's weights need a .cfg file, not {}", path.string(),
          file.source.name);
  file = ModelFile(file.source, {}, choice.dialect != nullptr ? choice.dialect : &native_darknet_dialect);
  const Model model(file);
  const std::string bytes = read_file(path, max_file_bytes);
  const bool is_backbone = path.filename().string().find(".conv.") != std::string::npos;
  try {
    return assemble(
        path, file,
        {.state = reading(path, [&] { return read_darknet_weights(bytes, model, is_backbone); })});
  } catch (const InputError&) {
    // The bytes say nothing of their layers, so weights for a changed model are read by their own .cfg file.
    std::error_code missing;
    if (choice.file.empty() || !exists(beside) || equivalent(beside, choice.file, missing)) throw;
    Checkpoint own = read_darknet(path, {"", choice.dialect});
    own.holds_model = true;
    return own;
  }
}

}  // namespace

Checkpoint adopt_state(const fs::path& path, StateDict state, const ModelChoice& choice) {
  return assemble_for_cfg(path, {.state = std::move(state)}, choice);
}

std::optional<Checkpoint> read_foreign_weights(const fs::path& path, const ModelChoice& choice) {
  std::string start(64, '\0');
  std::ifstream file(path, std::ios::binary);
  std::error_code error;
  if (const std::string address = exists(path, error) ? "" : published_address(path.filename());
      !address.empty())
    refuse("cannot read {}: there is no such file, and yoke downloads nothing. It is published at {}",
           path.string(), address);
  require(
      fs::is_regular_file(path, error) && file.is_open(), "cannot read {}: {}", path.string(),
      exists(path, error) ? "it is no readable file" : "there is no such file, and yoke downloads nothing");
  start.resize(file.read(start.data(), std::ssize(start)).gcount());

  if (TorchFile::starts_like_one(start)) {
    ImportedWeights weights =
        reading(path, [&] { return read_pytorch_weights(read_file(path, max_file_bytes)); });
    std::optional<ModelFile> own = own_model(path, weights.definition, choice);
    return own ? assemble(path, std::move(*own), std::move(weights))
               : assemble_for_cfg(path, std::move(weights), choice);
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
