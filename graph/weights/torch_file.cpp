#include "graph/weights/torch_file.h"

#include <zip.h>

#include <cstring>
#include <memory>

#include "engine/error.h"

namespace yoke {
namespace {

constexpr std::string_view zip_start = "PK\x03\x04";
/// After the protocol, the ten bytes of PyTorch's magic number.
constexpr std::string_view legacy_magic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

/// Its persistent id is ("storage", class, key, device, elements).
DType dtype_of_storage(const Pickled& storage) {
  static const std::map<std::string_view, DType> dtypes{
      {"FloatStorage", DType::f32},  {"HalfStorage", DType::f16}, {"BFloat16Storage", DType::bf16},
      {"DoubleStorage", DType::f64}, {"LongStorage", DType::i64}, {"IntStorage", DType::i32},
      {"ShortStorage", DType::i16},  {"ByteStorage", DType::u8},  {"BoolStorage", DType::u8}};
  const auto found = dtypes.find(storage.argument(1).text);
  if (found == dtypes.end())
    refuse("it has a tensor of the unsupported type {:?}", storage.argument(1).text.substr(0, 40));
  return found->second;
}

Shape sizes_of(const Pickled& tuple) {
  require(tuple.items.size() <= 8, "it has a tensor with over 8 axes");
  Shape sizes;
  for (const Pickled* item : tuple.items) {
    require(item->integer >= 0 && item->integer <= INT32_MAX, "it has a tensor of an impossible size");
    sizes.push_back(item->integer);
  }
  return sizes;
}

/// Element by element, for a tensor that is not packed, such as one in channels-last order.
void copy_strided(const char* from, const Shape& strides, HostTensor& to) {
  const size_t size = size_of(to.type().dtype);
  for (int64_t index = 0, count = to.type().elements(); index < count; ++index) {
    int64_t place = 0;
    for (int64_t axis = std::ssize(strides) - 1, rest = index; axis >= 0; rest /= to.shape()[axis--]) {
      place += rest % to.shape()[axis] * strides[axis];
    }
    std::memcpy(&to.bytes()[index * size], from + place * size, size);
  }
}

}  // namespace

bool TorchFile::starts_like_one(std::string_view bytes) {
  return bytes.starts_with(zip_start) ||
         (bytes.starts_with('\x80') && bytes.substr(0, 24).find(legacy_magic) != std::string_view::npos);
}

TorchFile::TorchFile(std::string_view bytes) : allowance_(6 * bytes.size() + (32 << 20)) {
  bytes.starts_with(zip_start) ? open_zip(bytes) : open_legacy(bytes);
}

void TorchFile::spend(uint64_t bytes) {
  require(bytes <= allowance_, "it unpacks to over six times its size, which no weights do");
  allowance_ -= bytes;
}

void TorchFile::open_zip(std::string_view bytes) {
  zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr);
  zip_t* opened = zip_open_from_source(source, ZIP_RDONLY, nullptr);
  if (opened == nullptr) zip_source_free(source);
  require(opened != nullptr, "it is cut off or damaged: its zip directory cannot be read. Download it again");
  const std::shared_ptr<zip_t> archive(opened, zip_discard);

  const zip_int64_t pickle = zip_name_locate(opened, "data.pkl", ZIP_FL_NODIR);
  require(pickle >= 0, "it is a zip, but not a PyTorch checkpoint: it has no data.pkl");
  require(zip_name_locate(opened, "constants.pkl", ZIP_FL_NODIR) < 0,
          "it is TorchScript; give the .pt file that it was exported from");
  const std::string path = zip_get_name(opened, pickle, 0);
  const auto unpack = [this, archive, folder = path.substr(0, path.size() - std::strlen("data.pkl"))](
                          const std::string& name) {
    const auto [entry, is_new] = unpacked_.try_emplace(name);
    if (!is_new) return std::string_view(entry->second);
    zip_stat_t status;
    require(zip_stat(archive.get(), (folder + name).c_str(), 0, &status) == 0, "it lacks {:?}",
            name.substr(0, 80));
    spend(status.size);
    entry->second.resize(status.size);
    const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(
        zip_fopen_index(archive.get(), status.index, 0), zip_fclose);
    // Reading past the end is what has the CRC checked. PyTorch can be told to leave them all zero.
    char past_end = 0;
    require(file &&
                zip_fread(file.get(), entry->second.data(), status.size) ==
                    static_cast<zip_int64_t>(status.size) &&
                (status.crc == 0 || zip_fread(file.get(), &past_end, 1) == 0),
            "it is damaged in {:?}", name.substr(0, 80));
    return std::string_view(entry->second);
  };
  storage_ = [unpack](std::string_view key) { return unpack(fmt::format("data/{}", key)); };
  std::string_view pickled = unpack("data.pkl");
  root_ = &reader_.read(pickled);
}

// Three pickles of preamble, the object, the keys of its storages, and then each one's length and elements.
void TorchFile::open_legacy(std::string_view bytes) {
  for (int i = 0; i < 3; ++i) reader_.read(bytes);
  root_ = &reader_.read(bytes);
  std::map<std::string_view, size_t> element_sizes;
  for (const Pickled& object : reader_.objects()) {
    if (object.kind == Pickled::Kind::persistent && object.argument(0).text == "storage") {
      element_sizes[object.argument(2).text.substr(0, 80)] = size_of(dtype_of_storage(object));
    }
  }
  std::map<std::string_view, std::string_view> storages;
  for (const Pickled* key : reader_.read(bytes).items) {
    uint64_t count = 0;
    const size_t size = element_sizes[key->text.substr(0, 80)];
    require(bytes.size() >= sizeof(count) && size > 0, "it is cut off");
    std::memcpy(&count, bytes.data(), sizeof(count));
    bytes.remove_prefix(sizeof(count));
    require(count <= bytes.size() / size, "it is cut off");
    storages[key->text.substr(0, 80)] = bytes.substr(0, count * size);
    bytes.remove_prefix(count * size);
  }
  storage_ = [storages](std::string_view key) { return storages.contains(key) ? storages.at(key) : ""; };
}

bool TorchFile::is_tensor(const Pickled& object) {
  return object.class_name().starts_with("_rebuild_tensor") ||
         object.class_name().starts_with("_rebuild_parameter");
}

HostTensor TorchFile::tensor(const Pickled& object) {
  // (storage, offset, sizes, strides, ...), which a parameter wraps.
  const Pickled& call = object.class_name().starts_with("_rebuild_parameter") ? object.argument(0) : object;
  const TensorType type{dtype_of_storage(call.argument(0)), sizes_of(call.argument(2))};
  const Shape strides = sizes_of(call.argument(3));
  const std::string_view storage = storage_(call.argument(0).argument(2).text.substr(0, 80));
  const int64_t offset = call.argument(1).integer;
  require(strides.size() == type.shape.size() && offset >= 0, "it has a damaged tensor");

  // In floating point, since these may overflow.
  double count = 1;
  auto last = static_cast<double>(offset);
  bool is_packed = true;
  for (size_t axis = strides.size(); axis-- > 0;) {
    is_packed &= type.shape[axis] == 1 || static_cast<double>(strides[axis]) == count;
    count *= static_cast<double>(std::max<int64_t>(type.shape[axis], 1));
    last += static_cast<double>((type.shape[axis] - 1) * strides[axis]);
  }
  const auto size = static_cast<double>(size_of(type.dtype));
  spend(static_cast<uint64_t>(std::min(count * size, 0x1p62)));
  HostTensor tensor(type);
  if (tensor.bytes().empty()) return tensor;
  require((last + 1) * size <= static_cast<double>(storage.size()),
          "a tensor reaches past the end of its data");
  const char* first = storage.data() + offset * size_of(type.dtype);
  if (is_packed) {
    std::memcpy(tensor.bytes().data(), first, tensor.bytes().size());
  } else {
    copy_strided(first, strides, tensor);
  }
  return tensor;
}

}  // namespace yoke
