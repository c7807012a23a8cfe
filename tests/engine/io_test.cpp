#include <algorithm>

#include "engine/cgroups.h"
#include "engine/io/output_folder.h"
#include "engine/io/safetensors.h"
#include "tests/support/check_op.h"

namespace yoke {
namespace {

TEST_CASE("safetensors keep their tensors and metadata") {
  const Scratch scratch;
  const Safetensors written{{{"bytes", HostTensor({DType::u8, {3}}, Doubles{1, 2, 255})},
                             {"empty", HostTensor({DType::f32, {0, 6}})},
                             {"half", random_tensor({2, 3}, 0).cast(DType::bf16)},
                             {"scalar", HostTensor({DType::i64, {}}, Doubles{7})}},
                            {{"note", "\"白血球\"\n"}}};
  Safetensors::write(scratch / "file", lazily(written.tensors), written.metadata);
  const Safetensors read = Safetensors::read(scratch / "file");
  CHECK(read.metadata.size() == written.metadata.size() + 1);
  CHECK(std::ranges::includes(read.metadata, written.metadata));
  REQUIRE(read.tensors.size() == written.tensors.size());
  for (const auto& [name, tensor] : written.tensors) {
    CHECK(read.tensors.at(name).type() == tensor.type());
    CHECK(read.tensors.at(name).to_doubles() == tensor.to_doubles());
  }
}

TEST_CASE("a safetensors file cut off anywhere is refused") {
  const Scratch scratch;
  Safetensors::write(scratch / "whole", lazily({{"a", random_tensor({3}, 0)}}), {});
  const std::string whole = read_file(scratch / "whole", 1000);
  for (size_t length = 0; length < whole.size(); length += 3) {
    check_refused([&] { Safetensors::read(scratch.write("cut", whole.substr(0, length))); }, {"cut"});
  }
}

TEST_CASE("a safetensors header cannot ask for more memory than its file has") {
  const Scratch scratch;
  for (const std::string shape : {"[1000000000000]", "[4294967296,4294967296]", "[-1]", "[1e300]", "[0.5]"}) {
    const std::string header = R"({"a":{"dtype":"F32","data_offsets":[0,0],"shape":)" + shape + "}}";
    const std::string length = std::string(1, static_cast<char>(header.size())) + std::string(7, '\0');
    check_refused([&] { Safetensors::read(scratch.write("file", length + header)); }, {"shape"});
  }
}

TEST_CASE("an output folder replaces only what yoke wrote, and no input") {
  const Scratch scratch;
  const fs::path theirs = scratch.write("out/theirs.txt", "theirs");
  const std::string odd = "labels/a, \n\xE9" + std::string(240, 'x') + ".txt";
  for (const std::string text : {"first", "second"}) {
    OutputFolder folder(scratch / "out");
    for (const std::string& name : {odd, std::string("edited.txt"), std::string("input.txt")})
      folder.write(name, text, OutputFolder::Survives::power_cut);
  }
  CHECK(read_file(scratch / "out" / odd, 10) == "second");
  scratch.write("out/edited.txt", "secant");
  fs::create_symlink(scratch / "out/input.txt", scratch / "source.txt");
  fs::create_symlink(scratch / "absent", scratch / "out/link.txt");

  OutputFolder folder(scratch / "out");
  folder.protect(scratch / "source.txt");
  for (const char* name : {"theirs.txt", "edited.txt", "input.txt", "link.txt", "labels"})
    check_refused([&] { folder.write(name, "new"); }, {name});
  folder.clear();
  CHECK(read_file(theirs, 10) == "theirs");
  CHECK(read_file(scratch / "out/edited.txt", 10) == "secant");
  CHECK(read_file(scratch / "out/input.txt", 10) == "second");
  CHECK(std::distance(fs::directory_iterator(scratch / "out"), {}) == 4);
}

TEST_CASE("an output folder has one holder, and keeps no trace of one that wrote nothing") {
  const Scratch scratch;
  {
    OutputFolder folder(scratch / "out");
    write_file(folder.draft("video.mp4").path(), "never committed");
    check_refused([&] { const OutputFolder second(scratch / "out"); }, {"in use"});
  }
  CHECK(!exists(scratch / "out"));
}

TEST_CASE("a file's note is that of the contents that it has") {
  const Scratch scratch;
  OutputFolder folder(scratch / "out");
  for (const std::string score : {"0.25", "0.5"}) {
    OutputFolder::Draft draft = folder.draft("best");
    write_file(draft.path(), "weights of " + score);
    draft.commit(OutputFolder::Survives::kill, score);
  }
  CHECK(folder.note_of("best") == "0.5");
  // As after a kill just before the second rename.
  scratch.write("out/best", "weights of 0.25");
  CHECK(OutputRecord(scratch / "out").note_of("best") == "0.25");
}

TEST_CASE("a container's limits are counted as its kernel counts them") {
  const Scratch root;
  CHECK(!cgroup_free_bytes(root / ""));
  SUBCASE("version 2") {
    root.write("proc/self/cgroup", "0::/job/step\n");
    root.write("sys/fs/cgroup/job/memory.max", "8000\n");
    root.write("sys/fs/cgroup/job/memory.current", "7900\n");
    root.write("sys/fs/cgroup/job/memory.stat",
               "file 7500\nfile_mapped 200\ninactive_file 100\nactive_file 7000\n");
    root.write("sys/fs/cgroup/job/cpu.max", "250000 100000\n");
    root.write("sys/fs/cgroup/job/step/memory.max", "max\n");
    root.write("sys/fs/cgroup/job/step/cpu.max", "max 100000\n");
    CHECK(cgroup_free_bytes(root / "") == 7000);
    root.write("sys/fs/cgroup/job/step/memory.high", "3000\n");
    root.write("sys/fs/cgroup/job/step/memory.current", "500\n");
    CHECK(cgroup_free_bytes(root / "") == 2500);
  }
  // A container sees its own group at the top, under the name that the host has for it.
  SUBCASE("version 1") {
    root.write("proc/self/cgroup", "5:cpuset:/\n4:memory:/docker/1f\n3:cpu,cpuacct:/docker/1f\n0::/\n");
    root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "8000\n");
    root.write("sys/fs/cgroup/memory/memory.usage_in_bytes", "7900\n");
    root.write("sys/fs/cgroup/memory/memory.stat",
               "active_file 1\ntotal_inactive_file 100\ntotal_active_file 7000\n");
    root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    CHECK(cgroup_free_bytes(root / "") == 7200);
    CHECK(!cgroup_cores(root / ""));
    root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "300000\n");
  }
  CHECK(cgroup_cores(root / "") == 3);
}

TEST_CASE("a write that fails leaves what was there, and no draft") {
  const Scratch scratch;
  scratch.write("target/kept", "old");
  CHECK_THROWS_AS(write_file(scratch / "target", "new"), std::runtime_error);
  CHECK(read_file(scratch / "target/kept", 10) == "old");
  CHECK(std::distance(fs::directory_iterator(scratch / ""), {}) == 1);
}

}  // namespace
}  // namespace yoke
