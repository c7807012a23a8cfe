#include "infer/containers.h"

#include "tests/support/testing.h"

namespace yoke {
namespace {

TEST_CASE("a video's container tells whether it is whole") {
  using namespace std::string_literals;
  using enum ContainerState;
  const Scratch scratch;
  const auto state_of = [&](const std::string& bytes) {
    return inspect_container(scratch.write("video", bytes));
  };
  const std::string mp4 = "\0\0\0\10ftyp\0\0\0\10moov\0\0\0\15mdatframe"s;
  const std::string avi = "RIFF\22\0\0\0AVI 00dc\5\0\0\0frame\0"s;
  const std::string matroska_start = "\x1A\x45\xDF\xA3\x80\x18\x53\x80\x67";
  const std::string matroska = matroska_start + "\x8C\x1F\x43\xB6\x75\x87\xA3\205frame";
  const std::string matroska_from_pipe = matroska_start + "\xFF\x1F\x43\xB6\x75\xFF\xA3\205frame";
  const std::string flv = "FLV\1\1\0\0\0\11\0\0\0\0\11\0\0\5\0\0\0\0\0\0\0frame\0\0\0\20"s;
  const std::string wmv_object = "\x30\x26\xB2\x75 rest of id \35\0\0\0\0\0\0\0frame"s;
  for (const std::string& bytes :
       {mp4, avi, matroska, matroska_from_pipe, flv, wmv_object + wmv_object, std::string(5 * 188, 'G')}) {
    CAPTURE(bytes.substr(0, 8));
    CHECK(state_of(bytes) == whole);
    CHECK(state_of(bytes.substr(0, bytes.size() - 3)) == cut_off);
    CHECK(state_of(bytes + std::string(2 * 188, '\0')) == suspicious);
  }
  CHECK(state_of(mp4 + "a camera's own data") == whole);
  CHECK(state_of("\0\0\0\10ftyp\0\0\0\15mdatframe"s) == cut_off);
  CHECK(state_of(std::string(matroska).replace(matroska.find('\205'), 1, "\xF0")) == suspicious);
}

}  // namespace
}  // namespace yoke
