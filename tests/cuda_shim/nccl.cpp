// NCCL between processes that meet in a folder. It fails where the real one would hang or sum nonsense.

#include "engine/cuda/nccl.h"

#include <nccl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <thread>

#include "engine/error.h"
#include "engine/io/files.h"
#include "tests/cuda_shim/card.h"
#include "tests/cuda_shim/runtime.h"

struct ncclComm {
  yoke::fs::path folder;
  int rank, size;
  cudaStream_t stream = nullptr;
  int64_t issued = 0, finished = 0;

  yoke::fs::path file(int64_t call, int of) const { return folder / fmt::format("{}.{}", call, of); }

  /// Every rank's text for its next call.
  std::vector<std::string> exchange(const std::string& text) {
    const int64_t call = finished++;
    const yoke::fs::path draft = file(-1, rank);
    std::ofstream(draft, std::ios::binary) << text;
    rename(draft, file(call, rank));
    std::vector<std::string> texts;
    for (int other = 0; other < size; ++other) {
      while (!exists(file(call, other))) std::this_thread::sleep_for(std::chrono::microseconds(200));
      texts.push_back(yoke::read_file(file(call, other), SIZE_MAX));
    }
    if (call > 0) remove(file(call - 1, rank));
    return texts;
  }
};

namespace {

using yoke::ensure;

template <class T>
void add_up(const std::vector<std::string>& texts, size_t start, size_t count, void* sums) {
  std::vector<T> total(count);
  std::vector<T> theirs(count);
  for (const std::string& text : texts) {
    std::memcpy(theirs.data(), text.data() + start, count * sizeof(T));
    for (size_t i = 0; i < count; ++i) total[i] += theirs[i];
  }
  std::memcpy(sums, total.data(), count * sizeof(T));
}

ncclResult_t get_unique_id(ncclUniqueId* id) {
  const std::string pattern = yoke::fs::temp_directory_path() / "yoke-nccl-XXXXXX";
  *id = {};
  pattern.copy(id->internal, sizeof(id->internal) - 1);
  return mkdtemp(id->internal) != nullptr ? ncclSuccess : ncclSystemError;
}

ncclResult_t init_rank(ncclComm_t* communicator, int size, ncclUniqueId id, int rank) {
  *communicator = new ncclComm{id.internal, rank, size};
  std::vector<std::string> gpus = (*communicator)->exchange(std::to_string(shim::current_gpu()));
  return std::ranges::count(gpus, gpus[rank]) == 1 ? ncclSuccess : ncclInvalidUsage;
}

ncclResult_t all_reduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t op,
                        ncclComm_t communicator, cudaStream_t stream) {
  if (op != ncclSum || (type != ncclFloat32 && type != ncclFloat64)) return ncclInvalidArgument;
  ensure(std::exchange(communicator->stream, stream) == stream || communicator->issued == 0,
         "one communicator was used on two streams, which leaves the order open");
  if (communicator->issued++ == 0 && !shim::take_memory(shim::mebibytes_in("YOKE_SHIM_NCCL_MIB")))
    return ncclUnhandledCudaError;
  const size_t bytes = count * (type == ncclFloat32 ? 4 : 8);
  shim::require_device_memory(from, bytes, "what NCCL sends");
  shim::require_device_memory(to, bytes, "what NCCL receives");
  const std::string call =
      fmt::format("a {} sum of {} float{}\n", shim::is_capturing(stream) ? "captured" : "direct", count,
                  type == ncclFloat32 ? 32 : 64);
  shim::enqueue(stream, [=] {
    const auto texts = communicator->exchange(call + std::string(static_cast<const char*>(from), bytes));
    for (const std::string& text : texts) {
      ensure(text.starts_with(call), "mismatched collectives: {} against {}", call,
             text.substr(0, text.find('\n')));
    }
    (type == ncclFloat32 ? add_up<float> : add_up<double>)(texts, call.size(), count, to);
  });
  return ncclSuccess;
}

ncclResult_t destroy(ncclComm_t communicator) {
  if (communicator->stream != nullptr) cudaStreamSynchronize(communicator->stream);
  // The last to leave clears the folder.
  std::ofstream(communicator->file(-2, communicator->rank)).close();
  bool is_last = true;
  for (int rank = 0; rank < communicator->size; ++rank) is_last &= exists(communicator->file(-2, rank));
  std::error_code ignored;
  if (is_last) remove_all(communicator->folder, ignored);
  delete communicator;
  return ncclSuccess;
}

ncclResult_t get_async_error(ncclComm_t /*communicator*/, ncclResult_t* status) {
  *status = std::getenv("YOKE_SHIM_NCCL_FAULT") != nullptr ? ncclRemoteError : ncclSuccess;
  return ncclSuccess;
}

const char* get_error_string(ncclResult_t /*status*/) {
  return "the shim refused it";
}

const char* get_last_error(ncclComm_t /*communicator*/) {
  return "";
}

/// The cast to the real function's type checks the stand-in's signature against NCCL's header.
#define STAND_IN(real, function)                                                \
  std::pair {                                                                   \
#real, reinterpret_cast < void*>(static_cast <decltype(&(real))>(function)) \
  }

}  // namespace

void* yoke::nccl_symbol(const char* name) {
  for (const auto& [known, function] :
       {STAND_IN(ncclGetUniqueId, get_unique_id), STAND_IN(ncclCommInitRank, init_rank),
        STAND_IN(ncclAllReduce, all_reduce), STAND_IN(ncclCommDestroy, destroy),
        STAND_IN(ncclCommGetAsyncError, get_async_error), STAND_IN(ncclGetErrorString, get_error_string),
        STAND_IN(ncclGetLastError, get_last_error)}) {
    if (std::strcmp(known, name) == 0) return function;
  }
  return nullptr;
}
