// The opcodes are those that CPython's Lib/pickletools.py describes.
#include "graph/weights/torch_writer.h"

#include <zip.h>

#include <bit>
#include <memory>

namespace yoke {
namespace pickling {
namespace {

template <class Number>
std::string little_endian(Number value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

std::string after_mark(const Pickles& items) {
  std::string opcodes = "(";
  for (const Pickle& item : items) opcodes += item.opcodes;
  return opcodes;
}

Pickle with_items(Pickle mapping, const PickleItems& items) {
  if (items.empty()) return mapping;
  mapping.opcodes += '(';
  for (const auto& [key, value] : items) mapping.opcodes.append(key.opcodes).append(value.opcodes);
  mapping.opcodes += 'u';
  return mapping;
}

Pickle global(std::string_view path) {
  const size_t dot = path.rfind('.');
  return {fmt::format("c{}\n{}\n", path.substr(0, dot), path.substr(dot + 1))};
}

Pickle call(std::string_view path, const Pickles& arguments) {
  return {global(path).opcodes + tuple(arguments).opcodes + 'R'};
}

}  // namespace

Pickle none() {
  return {"N"};
}

Pickle boolean(bool value) {
  return {value ? "\x88" : "\x89"};
}

Pickle integer(int64_t value) {
  if (std::in_range<int32_t>(value)) return {'J' + little_endian(static_cast<int32_t>(value))};
  return {"\x8a\x08" + little_endian(value)};
}

Pickle real(double value) {
  return {'G' + little_endian(__builtin_bswap64(std::bit_cast<uint64_t>(value)))};
}

Pickle text(std::string_view value) {
  return {('X' + little_endian(static_cast<uint32_t>(value.size()))).append(value)};
}

Pickle tuple(const Pickles& items) {
  return {items.empty() ? ")" : after_mark(items) + 't'};
}

Pickle list(const Pickles& items) {
  return {']' + after_mark(items) + 'e'};
}

Pickle dict(const PickleItems& items) {
  return with_items({"}"}, items);
}

Pickle ordered_dict(const PickleItems& items) {
  return with_items(call("collections.OrderedDict", {}), items);
}

Pickle sizes(const Shape& shape) {
  Pickles items;
  for (const int64_t size : shape) items.push_back(integer(size));
  return tuple(items);
}

Pickle object(std::string_view path, const PickleItems& attributes) {
  return {global(path).opcodes + ")\x81" + dict(attributes).opcodes + 'b'};
}

Pickle parameter(const Pickle& tensor) {
  return call("torch._utils._rebuild_parameter", {tensor, boolean(false), ordered_dict({})});
}

}  // namespace pickling

Pickle TorchWriter::tensor(HostTensor values) {
  using namespace pickling;
  static const std::map<DType, std::string_view> storage_classes{{DType::f32, "torch.FloatStorage"},
                                                                 {DType::f16, "torch.HalfStorage"},
                                                                 {DType::i64, "torch.LongStorage"}};
  const TensorType type = values.type();
  const Pickle id = tuple({text("storage"), global(storage_classes.at(type.dtype)),
                           text(std::to_string(storages_.size())), text("cpu"), integer(type.elements())});
  storages_.push_back(std::move(values));
  Shape strides(type.shape.size(), 1);
  for (size_t axis = strides.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * type.shape[axis];
  const Pickle storage{id.opcodes + 'Q'};
  return call("torch._utils._rebuild_tensor_v2",
              {storage, integer(0), sizes(type.shape), sizes(strides), boolean(false), ordered_dict({})});
}

std::string TorchWriter::finish(const Pickle& root) const {
  // A fixed date, so that the same weights give the same file.
  constexpr zip_uint16_t first_of_january_1980 = 1 << 5 | 1;
  const std::string pickle = "\x80\x02" + root.opcodes + '.';
  const std::unique_ptr<zip_source_t, void (*)(zip_source_t*)> memory(
      zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive(zip_open_from_source(memory.get(), ZIP_TRUNCATE, nullptr),
                                                   zip_discard);
  ensure(archive != nullptr, "cannot start a zip file");
  zip_source_keep(memory.get());
  const auto check = [&](bool succeeded) {
    if (!succeeded) ensure(false, "cannot make the zip file: {}", zip_strerror(archive.get()));
  };
  const auto add = [&](const std::string& name, std::span<const std::byte> bytes) {
    const zip_int64_t index = zip_file_add(
        archive.get(), name.c_str(), zip_source_buffer(archive.get(), bytes.data(), bytes.size(), 0), 0);
    check(index >= 0 && zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0 &&
          zip_file_set_dostime(archive.get(), index, 0, first_of_january_1980, 0) == 0);
  };
  const auto bytes_of = [](std::string_view text) { return std::as_bytes(std::span(text)); };
  add(std::string(signature), bytes_of(YOKE_VERSION));
  add("archive/data.pkl", bytes_of(pickle));
  add("archive/byteorder", bytes_of("little"));
  add("archive/version", bytes_of("3\n"));
  for (size_t key = 0; key < storages_.size(); ++key)
    add(fmt::format("archive/data/{}", key), storages_[key].bytes());
  check(zip_close(archive.get()) == 0);
  std::ignore = archive.release();

  zip_stat_t status;
  ensure(zip_source_stat(memory.get(), &status) == 0 && zip_source_open(memory.get()) == 0,
         "cannot read the zip file back");
  std::string contents(status.size, '\0');
  const zip_int64_t count = zip_source_read(memory.get(), contents.data(), contents.size());
  zip_source_close(memory.get());
  ensure(count == std::ssize(contents), "cannot read the zip file back");
  return contents;
}

}  // namespace yoke
