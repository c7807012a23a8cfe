#include <cstring>

#include "graph/weights/import.h"

namespace yoke {
namespace {

/// Major, minor and revision. The count of images seen follows: in 64 bits from version 0.2 on, else in 32.
std::array<int32_t, 3> version_of(std::string_view bytes) {
  std::array<int32_t, 3> version{-1, -1, -1};
  if (bytes.size() >= 20) std::memcpy(version.data(), bytes.data(), sizeof(version));
  return version;
}

}  // namespace

bool starts_like_darknet_weights(std::string_view bytes) {
  const auto [major, minor, revision] = version_of(bytes);
  return major == 0 && minor >= 1 && minor <= 2 && revision >= 0 && revision < 100;
}

StateDict read_darknet_weights(std::string_view bytes, const Model& model, bool is_backbone) {
  bytes.remove_prefix(version_of(bytes)[1] >= 2 ? 20 : 16);
  const size_t given = bytes.size();
  std::map<std::string, Shape> shapes;
  for (const StateEntry& entry : model.layout().entries()) shapes[entry.name] = entry.shape;

  StateDict state;
  for (size_t layer = 0; layer < model.file().layers.size() && !(is_backbone && bytes.empty()); ++layer) {
    for (const char* part : {"BatchNorm2d.bias", "BatchNorm2d.weight", "BatchNorm2d.running_mean",
                             "BatchNorm2d.running_var", "Conv2d.bias", "Conv2d.weight"}) {
      const auto shape = shapes.find(fmt::format("module_list.{}.{}", layer, part));
      if (shape == shapes.end()) continue;
      const TensorType type{DType::f32, shape->second};
      require(type.bytes() <= bytes.size(),
              "it ends within layer {} of {}: it is cut off, or is for another model or class count", layer,
              model.file().source.name);
      HostTensor& tensor = state[shape->first] = HostTensor(type);
      std::memcpy(tensor.bytes().data(), bytes.data(), type.bytes());
      bytes.remove_prefix(type.bytes());
    }
  }
  require(bytes.empty(),
          "it has {} bytes of weights, but {} takes {}: it is for another model or class count", given,
          model.file().source.name, given - bytes.size());
  return state;
}

}  // namespace yoke
