#include "train/checkpoint.h"

#include <nlohmann/json.hpp>

#include "engine/io/safetensors.h"

namespace yoke {

using Json = nlohmann::json;

Checkpoint Checkpoint::read(const fs::path& path) {
  require(path.extension() != ".pt" && path.extension() != ".pth",
          "{}: yoke reads its own .safetensors checkpoints, not PyTorch's; use --weights '' to train from "
          "scratch",
          path.string());
  Safetensors file = Safetensors::read(path);
  require(file.metadata.contains("yoke_format"), "{} is not a yoke checkpoint: it has no yoke_format",
          path.string());
  const auto field = [&](const char* key) { return Json::parse(file.metadata[key]); };
  try {
    const int version = field("yoke_format").get<int>();
    require(version <= format_version, "{} has format {}, and this yoke reads up to format {}: upgrade yoke",
            path.string(), version, format_version);
    require(version == 1 || file.metadata.contains(Safetensors::checksum_key),
            "{} is damaged: it has no checksum", path.string());
    Checkpoint checkpoint{{path.string(), file.metadata["model"]},
                          field("names").get<std::vector<std::string>>(),
                          field("image_size").get<int>(),
                          field("epochs").get<int>(),
                          file.metadata["run"],
                          std::move(file.tensors)};
    require(
        !checkpoint.names.empty() && std::ssize(checkpoint.names) <= max_classes && checkpoint.image_size > 0,
        "{} has damaged metadata", path.string());
    return checkpoint;
  } catch (const Json::exception& error) {
    refuse("{} has damaged metadata: {}", path.string(), error.what());
  }
}

void Checkpoint::write(const fs::path& path, const LazyTensors& tensors) const {
  Safetensors::Metadata metadata{{"yoke_format", std::to_string(format_version)},
                                 {"model", definition.text},
                                 {"names", Json(names).dump()},
                                 {"image_size", std::to_string(image_size)},
                                 {"epochs", std::to_string(epochs)}};
  if (!run.empty()) metadata["run"] = run;
  Safetensors::write(path, tensors, metadata);
}

LazyTensors with_counters(LazyTensors state, const Model& model, int64_t batches) {
  const TensorType type{DType::i64, {}};
  const auto count = [type, batches] { return HostTensor(type, std::array{static_cast<double>(batches)}); };
  for (const StateEntry& entry : model.layout().entries()) {
    if (entry.role == Role::counter) state[entry.name] = {type, count};
  }
  return state;
}

std::vector<std::string> transfer_weights(const Checkpoint& source, StateDict& state) {
  std::vector<std::string> kept;
  for (auto& [name, tensor] : state) {
    // The model file's anchors stand, so that a user can change them.
    if (name.ends_with(".anchors") || name.ends_with(".anchor_grid")) continue;
    const auto found = source.state.find(name);
    if (found != source.state.end() && found->second.shape() == tensor.shape()) {
      tensor = found->second;
    } else {
      kept.push_back(name);
    }
  }
  require(
      kept.size() * 2 <= state.size(),
      "{} is not for this model: {} of the model's {} tensors, such as {}, are not in it in the same shape",
      source.definition.name, kept.size(), state.size(), kept.empty() ? "" : kept.front());
  return kept;
}

}  // namespace yoke
