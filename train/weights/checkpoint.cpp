#include "train/weights/checkpoint.h"

#include <nlohmann/json.hpp>

#include "engine/io/safetensors.h"
#include "train/weights/foreign_weights.h"

namespace yoke {

using Json = nlohmann::json;

Checkpoint Checkpoint::read(const fs::path& path, const ModelChoice& choice) {
  if (std::optional<Checkpoint> foreign = read_foreign_weights(path, choice)) return std::move(*foreign);
  Safetensors file = Safetensors::read(path);
  if (!file.metadata.contains("yoke_format")) return adopt_state(path, std::move(file.tensors), choice);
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

}  // namespace yoke
