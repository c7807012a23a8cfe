#include "engine/io/safetensors.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "engine/portable.h"

namespace yoke {
namespace {

using Json = nlohmann::json;
static_assert(std::endian::native == std::endian::little);

constexpr size_t max_file_bytes = size_t{16} << 30;
constexpr size_t max_header_bytes = 100'000'000;
/// In the order of DType.
constexpr std::array<std::string_view, 8> type_names{"U8", "I16", "I32", "I64", "F16", "BF16", "F32", "F64"};

HostTensor read_tensor(const std::string& name, const Json& entry, std::string_view data) {
  const auto type_name = entry.at("dtype").get<std::string>();
  const auto* known = std::ranges::find(type_names, type_name);
  require(known != type_names.end(), "{} has the unsupported type {}", name, type_name);
  const TensorType type{static_cast<DType>(known - type_names.begin()), entry.at("shape").get<Shape>()};
  const auto [begin, end] = entry.at("data_offsets").get<std::array<size_t, 2>>();
  require(begin <= end && end <= data.size(), "it is cut off in {}", name);
  size_t bytes = size_of(type.dtype);
  for (const int64_t side : type.shape) {
    require(side >= 0 && !__builtin_mul_overflow(bytes, side, &bytes), "{} has an impossible shape", name);
  }
  require(bytes == end - begin, "the size of {} does not match its shape", name);
  HostTensor tensor(type);
  std::ranges::copy(std::as_bytes(std::span(data.substr(begin, bytes))), tensor.bytes().begin());
  return tensor;
}

std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// Of the contents and not of their layout, so it survives another program's saving the file again.
class Checksum {
 public:
  explicit Checksum(const Safetensors::Metadata& metadata) {
    for (const auto& [key, value] : metadata) {
      if (key != Safetensors::checksum_key) sum_ += digest_of(value, digest_of(key));
    }
  }
  void add(const std::string& name, const HostTensor& tensor) {
    sum_ += digest_of(tensor.bytes(), digest_of(name + tensor.type().str()));
  }
  std::string text() const { return fmt::format("{:016x}", sum_); }

 private:
  uint64_t sum_ = 0;
};

Safetensors parse(std::string_view file) {
  uint64_t header_bytes = 0;
  require(file.size() > sizeof(header_bytes) && file[sizeof(header_bytes)] == '{',
          "it has no safetensors header");
  std::memcpy(&header_bytes, file.data(), sizeof(header_bytes));
  file.remove_prefix(sizeof(header_bytes));
  require(header_bytes <= std::min(file.size(), max_header_bytes), "it is cut off in its header");
  const Json header = Json::parse(file.substr(0, header_bytes));

  Safetensors contents;
  size_t total = 0;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") {
      entry.get_to(contents.metadata);
      continue;
    }
    contents.tensors[name] = read_tensor(name, entry, file.substr(header_bytes));
    total += contents.tensors[name].bytes().size();
    require(total <= file.size(), "its tensors overlap");
  }
  if (const auto stored = contents.metadata.find(Safetensors::checksum_key);
      stored != contents.metadata.end()) {
    Checksum checksum(contents.metadata);
    for (const auto& [name, tensor] : contents.tensors) checksum.add(name, tensor);
    require(checksum.text() == stored->second, "it is damaged, since its contents do not match its checksum");
  }
  return contents;
}

}  // namespace

Safetensors Safetensors::read(const fs::path& path) {
  const std::string file = read_file(path, max_file_bytes);
  try {
    return parse(file);
  } catch (const InputError& error) {
    refuse("{} is not a whole .safetensors file: {}", path.string(), error.what());
  } catch (const Json::exception& error) {
    refuse("{} has a damaged header: {}", path.string(), error.what());
  }
}

void Safetensors::write(const fs::path& path, const LazyTensors& tensors, const Metadata& metadata) {
  // The widest elements go first, so that every tensor is aligned for readers that map the file.
  std::vector<const LazyTensors::value_type*> order;
  for (const auto& entry : tensors) order.push_back(&entry);
  std::ranges::stable_sort(order, std::greater<>(),
                           [](auto* entry) { return size_of(entry->second.type.dtype); });

  Json header{{"__metadata__", metadata}};
  // Of the metadata as it will be read, with bad UTF-8 replaced. Its value is final only at the end.
  Checksum checksum(Json::parse(dump(metadata)).get<Metadata>());
  header["__metadata__"][checksum_key] = checksum.text();
  size_t offset = 0;
  for (const auto* entry : order) {
    const TensorType& type = entry->second.type;
    header[entry->first] = {{"dtype", type_names.at(static_cast<size_t>(type.dtype))},
                            {"shape", type.shape},
                            {"data_offsets", {offset, offset + type.bytes()}}};
    offset += type.bytes();
  }
  std::string text = dump(header);
  text.resize(round_up(std::ssize(text), 8), ' ');
  const uint64_t header_bytes = text.size();
  write_file(path, [&](const Append& append) {
    append({reinterpret_cast<const char*>(&header_bytes), sizeof(header_bytes)}, {});
    append(text, {});
    for (const auto* entry : order) {
      const HostTensor tensor = entry->second.fetch();
      ensure(tensor.type() == entry->second.type, "{} is not of its announced type", entry->first);
      append({reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size()}, {});
      checksum.add(entry->first, tensor);
    }
    header["__metadata__"][checksum_key] = checksum.text();
    append(dump(header), sizeof(header_bytes));
  });
}

}  // namespace yoke
