#include "graph/weights/checkpoint.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "graph/upgrade.h"
#include "graph/weights/branch_paths.h"
#include "graph/weights/foreign_weights.h"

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
    read_side_branches(file.metadata, checkpoint);
    if (file.metadata.contains("pixel_range")) {
      const auto [low, high] = checkpoint.pixel_range.emplace(field("pixel_range").get<std::array<int, 2>>());
      require(low >= INT16_MIN && low < high && high <= UINT16_MAX, "{} has damaged metadata", path.string());
    }
    if (file.metadata.contains("channel_ranges")) {
      checkpoint.channel_ranges = field("channel_ranges").get<ChannelRanges>();
      require(are_valid(checkpoint.channel_ranges), "{} has damaged metadata", path.string());
    }
    if (file.metadata.contains("tile")) checkpoint.tile = field("tile").get<int>();
    require(checkpoint.tile >= 0, "{} has damaged metadata", path.string());
    // A file without a version is from yoke 0.2.0 or earlier. Its format number cannot show that, since an
    // edited file is marked as format 1.
    if (!file.metadata.contains("yoke_version")) {
      checkpoint.definition.text =
          upgraded_model_text(checkpoint.definition, static_cast<int>(checkpoint.names.size()));
    }
    return checkpoint;
  } catch (const Json::exception& error) {
    refuse("{} has damaged metadata: {}", path.string(), error.what());
  }
}

void Checkpoint::write(const fs::path& path, const LazyTensors& tensors,
                       Safetensors::Metadata metadata) const {
  metadata.insert({{"yoke_format", std::to_string(format_version)},
                   {"yoke_version", YOKE_VERSION},
                   {"model", definition.text},
                   {"names", Json(names).dump()},
                   {"image_size", std::to_string(image_size)},
                   {"epochs", std::to_string(epochs)}});
  write_side_branches(*this, metadata);
  if (!run.empty()) metadata["run"] = run;
  if (pixel_range) metadata["pixel_range"] = Json(*pixel_range).dump();
  if (!channel_ranges.empty()) metadata["channel_ranges"] = Json(channel_ranges).dump();
  if (tile > 0) metadata["tile"] = std::to_string(tile);
  Safetensors::write(path, tensors, metadata);
}

ChannelRanges Checkpoint::input_ranges() const {
  const int channels = model_file().input_channels;
  require(channel_ranges.empty() || std::ssize(channel_ranges) == channels,
          "{} has the ranges of {} channels, and its model takes {}", definition.name, channel_ranges.size(),
          channels);
  return channel_ranges.empty() ? default_channel_ranges(channels) : channel_ranges;
}

void require_exact_models(const std::vector<const Checkpoint*>& checkpoints, const ModelChoice& choice) {
  const std::string& first = checkpoints.at(0)->definition.name;
  require(
      choice.file.empty() || !std::ranges::all_of(checkpoints, &Checkpoint::holds_model),
      "--cfg: {} holds its own model, so leave the flag out. `yoke train` can put weights into another model",
      first);
  const auto has_dialect = [&](const Checkpoint* one) { return one->model_file().dialect == choice.dialect; };
  if (choice.dialect != nullptr && std::ranges::none_of(checkpoints, has_dialect)) {
    refuse("--dialect: {} was trained in the dialect {}, so leave the flag out", first,
           checkpoints[0]->model_file().dialect->name);
  }
  for (const Checkpoint* checkpoint : checkpoints) {
    require(checkpoint->unused_weights.empty(),
            "--cfg: {} is not the model of {}, since it has no place for {}", choice.file,
            checkpoint->definition.name, checkpoint->unused_weights);
  }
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
