// The field numbers are those of TensorBoard's event.proto and summary.proto.
#include "report/tensorboard.h"

#include <protozero/pbf_writer.hpp>

#include <array>
#include <bit>
#include <chrono>

#include "engine/error.h"

namespace yoke {
namespace {

using EventMessage = protozero::pbf_writer;

enum EventField { wall_time = 1, step_field = 2, file_version = 3, summary_field = 5, session_log = 7 };
enum ValueField { tag_field = 1, simple_value = 2, image_field = 4 };

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

template <class T>
std::string raw_bytes(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// Appends TFRecord's checksum, which is a CRC-32C that is rotated and offset.
std::string with_checksum(const std::string& bytes) {
  static constexpr auto table = [] {
    constexpr uint32_t polynomial = 0x82F63B78;
    std::array<uint32_t, 256> entries{};
    for (uint32_t i = 0; i < entries.size(); ++i) {
      entries[i] = i;
      for (int bit = 0; bit < 8; ++bit) entries[i] = (entries[i] >> 1) ^ ((entries[i] & 1) * polynomial);
    }
    return entries;
  }();
  uint32_t crc = ~0U;
  for (const char byte : bytes) crc = table[(crc ^ static_cast<uint8_t>(byte)) & 255] ^ (crc >> 8);
  constexpr uint32_t mask_offset = 0xA282EAD8;
  return bytes + raw_bytes<uint32_t>(std::rotr(~crc, 15) + mask_offset);
}

}  // namespace

// TensorBoard reads a folder's files in the order of their names.
EventFile::EventFile(const fs::path& folder, int64_t first_step)
    : path_(folder / fmt::format("events.out.tfevents.{:.6f}.yoke", seconds_since_1970())),
      file_(path_, std::ios::binary) {
  constexpr int status = 1, started = 1;
  add_event(0, file_version, "brain.Event:2");
  std::string session;
  EventMessage(session).add_enum(status, started);
  add_event(first_step, session_log, session);
}

void EventFile::add_event(int64_t step, int field, const std::string& contents) {
  std::string bytes;
  EventMessage event(bytes);
  event.add_double(wall_time, seconds_since_1970());
  event.add_int64(step_field, step);
  event.add_bytes(field, contents);
  file_ << with_checksum(raw_bytes<uint64_t>(bytes.size())) << with_checksum(bytes) << std::flush;
  ensure(file_.good(), "cannot write {}", path_.string());
}

void EventFile::add_summary(int64_t step, const std::string& value) {
  constexpr int value_field = 1;
  std::string summary;
  EventMessage(summary).add_message(value_field, value);
  add_event(step, summary_field, summary);
}

void EventFile::add_scalar(const std::string& tag, int64_t step, double value) {
  std::string bytes;
  EventMessage message(bytes);
  message.add_string(tag_field, tag);
  message.add_float(simple_value, static_cast<float>(value));
  add_summary(step, bytes);
}

void EventFile::add_image(const std::string& tag, int64_t step, int width, int height,
                          const std::string& encoded) {
  enum { height_field = 1, width_field = 2, colorspace = 3, encoded_image = 4, rgb = 3 };
  std::string image;
  EventMessage picture(image);
  picture.add_int32(height_field, height);
  picture.add_int32(width_field, width);
  picture.add_int32(colorspace, rgb);
  picture.add_bytes(encoded_image, encoded);
  std::string bytes;
  EventMessage message(bytes);
  message.add_string(tag_field, tag);
  message.add_message(image_field, image);
  add_summary(step, bytes);
}

}  // namespace yoke
