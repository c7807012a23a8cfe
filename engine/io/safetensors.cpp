#include "engine/io/safetensors.h"

#include <fcntl.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "engine/activity.h"
#include "engine/portable.h"

namespace yoke {
namespace {

using Json = nlohmann::json;
static_assert(std::endian::native == std::endian::little);

constexpr size_t max_file_bytes = size_t{16} << 30;
constexpr size_t max_header_bytes = 100'000'000;
/// In the order of DType.
constexpr std::array<std::string_view, 8> type_names{"U8", "I16", "I32", "I64", "F16", "BF16", "F32", "F64"};

/// Reads by offset, so that threads can share it.
class OpenFile {
 public:
  explicit OpenFile(const fs::path& path) : path_(path) {
    std::error_code error;
    require(fs::file_size(path, error) <= max_file_bytes || error, "{} is larger than the limit of {}",
            path.string(), format_bytes(max_file_bytes));
    require(!error, "cannot read {}: {}", path.string(), error.message());
    descriptor_ = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor_ < 0) refuse("cannot read {}: {}", path.string(), std::strerror(errno));
  }
  OpenFile(const OpenFile&) = delete;
  ~OpenFile() { close(descriptor_); }

  size_t size() const { return lseek(descriptor_, 0, SEEK_END); }
  void read(size_t offset, std::span<std::byte> bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = pread(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
      if (count <= 0)
        refuse("cannot read {}: {}", path_.string(), count < 0 ? std::strerror(errno) : "it has shrunk");
      offset += count;
      bytes = bytes.subspan(count);
      note_activity();
    }
  }

 private:
  fs::path path_;
  int descriptor_ = -1;
};

/// The tensors lie in the `data_bytes` from `data_start` on.
LazyTensor find_tensor(const std::string& name, const Json& entry,
                       const std::shared_ptr<const OpenFile>& file, size_t data_start, size_t data_bytes) {
  const auto type_name = entry.at("dtype").get<std::string>();
  const auto* known = std::ranges::find(type_names, type_name);
  require(known != type_names.end(), "{} has the unsupported type {}", name, type_name);
  // The conversions below would cut off a fraction, and are undefined for a number such as 1e300.
  for (const char* key : {"shape", "data_offsets"}) {
    require(std::ranges::none_of(entry.at(key), &Json::is_number_float), "the {} of {} must be whole numbers",
            key, name);
  }
  const TensorType type{static_cast<DType>(known - type_names.begin()), entry.at("shape").get<Shape>()};
  const auto [begin, end] = entry.at("data_offsets").get<std::array<size_t, 2>>();
  require(begin <= end && end <= data_bytes, "it is cut off in {}", name);
  size_t bytes = size_of(type.dtype);
  for (const int64_t side : type.shape) {
    require(side >= 0 && !__builtin_mul_overflow(bytes, side, &bytes), "{} has an impossible shape", name);
  }
  require(bytes == end - begin, "the size of {} does not match its shape", name);
  return {type, [type, file, offset = data_start + begin] {
            HostTensor tensor(type);
            file->read(offset, tensor.bytes());
            return tensor;
          }};
}

std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// The checksum covers the contents and not their layout, so it stays valid if another program saves the file
/// again.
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

LazySafetensors parse_header(const std::shared_ptr<const OpenFile>& file) {
  const size_t size = file->size();
  uint64_t header_bytes = 0;
  std::array<std::byte, sizeof(header_bytes) + 1> start{};
  if (size >= start.size()) file->read(0, start);
  require(start.back() == std::byte{'{'}, "it has no safetensors header");
  std::memcpy(&header_bytes, start.data(), sizeof(header_bytes));
  require(header_bytes <= std::min(size - sizeof(header_bytes), max_header_bytes),
          "it is cut off in its header");
  std::string text(header_bytes, '\0');
  file->read(sizeof(header_bytes), std::as_writable_bytes(std::span(text)));
  const Json header = Json::parse(text);

  LazySafetensors contents;
  const size_t data_start = sizeof(header_bytes) + header_bytes;
  size_t total = 0;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") {
      entry.get_to(contents.metadata);
      continue;
    }
    contents.tensors[name] = find_tensor(name, entry, file, data_start, size - data_start);
    total += contents.tensors[name].type.bytes();
    require(total <= size, "its tensors overlap");
  }
  return contents;
}

[[noreturn]] void refuse_file(const fs::path& path, const std::string& reason) {
  refuse("{} is not a whole .safetensors file: {}", path.string(), reason);
}

}  // namespace

LazySafetensors LazySafetensors::open(const fs::path& path) {
  const auto file = std::make_shared<const OpenFile>(path);
  try {
    return parse_header(file);
  } catch (const InputError& error) {
    refuse_file(path, error.what());
  } catch (const Json::exception& error) {
    refuse("{} has a damaged header: {}", path.string(), error.what());
  }
}

Safetensors Safetensors::read(const fs::path& path) {
  LazySafetensors file = LazySafetensors::open(path);
  Safetensors contents{fetch_all(file.tensors), std::move(file.metadata)};
  if (const auto stored = contents.metadata.find(checksum_key); stored != contents.metadata.end()) {
    Checksum checksum(contents.metadata);
    for (const auto& [name, tensor] : contents.tensors) checksum.add(name, tensor);
    if (checksum.text() != stored->second)
      refuse_file(path, "it is damaged, since its contents do not match its checksum");
  }
  return contents;
}

void Safetensors::write(const fs::path& path, const LazyTensors& tensors, const Metadata& metadata) {
  // The widest elements go first, so that every tensor is aligned for readers that map the file.
  std::vector<const LazyTensors::value_type*> order;
  for (const auto& entry : tensors) order.push_back(&entry);
  std::ranges::stable_sort(order, std::greater<>(),
                           [](auto* entry) { return size_of(entry->second.type.dtype); });

  Json header{{"__metadata__", metadata}};
  // The checksum covers the metadata as it will be read, with bad UTF-8 replaced. It is final only at the
  // end.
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
