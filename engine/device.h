#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/format_bytes.h"
#include "engine/graph.h"

namespace yoke {

class ChoiceCache;
class Collectives;
class Rendezvous;

/// The memory of one node in one program.
struct Operands {
  std::vector<TensorView> inputs, outputs;
  void* workspace = nullptr;
  size_t workspace_bytes = 0;
};

/// A node made ready to run on one back end.
struct Kernel {
  std::function<void(const Operands&)> run;
  size_t workspace_bytes = 0;
  /// Whether the workspace is an equal slab for each CPU thread. All such kernels of a program use the same
  /// workspace, so that each thread finds its slab in its own cache.
  bool workspace_is_slabs = false;
  /// Whether operands may be channel slices of wider tensors.
  bool accepts_slices = false;
  /// One operand that must be packed despite `accepts_slices`, or -1. The outputs count after the inputs.
  int packed_operand = -1;
  /// Whether a library runs the node on tensor cores.
  bool uses_tensor_cores = false;
  /// Whether the kernel depends on more than its operands, as an all-reduce does. No other runs beside it.
  bool runs_alone = false;
};

/// One node of a program that a device records.
struct RecordedStep {
  /// It may only start kernels, and always the same ones.
  std::function<void()> run;
  /// The earlier steps that must finish first. A device may run any others at the same time.
  std::vector<int> after;
};

/// Chooses kernels. That is all that planning needs, so a back end can stand for a card that is absent.
class Backend {
 public:
  virtual ~Backend() = default;
  virtual std::string name() const = 0;
  /// Where it has a choice, takes the fastest kernel whose workspace is within `workspace_limit`, or else
  /// the one with the smallest.
  virtual Kernel prepare(const Node& node, size_t workspace_limit) = 0;
  /// Whether tensors lie in this process's own memory.
  virtual bool is_host() const = 0;
  /// The quickest type for activations that trains safely.
  virtual DType fastest_dtype() const = 0;
  /// Whether the back end has kernels for `dtype` that are quick enough to offer.
  bool computes_in(DType dtype) const {
    return dtype == DType::f32 || dtype == (is_host() ? DType::f64 : DType::f16) || dtype == fastest_dtype();
  }
};

/// Every allocation and arena offset is a multiple of this.
constexpr size_t memory_alignment = 256;

/// A back end with memory. Kernels, uploads and fills take effect in the order of the calls.
class Device : public Backend {
 public:
  /// The versions of the back end's libraries, for people to read.
  virtual std::string versions() const = 0;
  /// A thread must call this before it uses a device that another thread opened, and after it has used
  /// another device.
  virtual void make_current() {}
  /// The memory is uninitialised. The device must outlive the memory.
  virtual std::shared_ptr<std::byte> allocate(size_t bytes) = 0;
  virtual size_t free_bytes() const = 0;
  /// What this process holds on a GPU: its tensors, and the context, kernels and buffers of its libraries.
  virtual size_t used_bytes() const { return 0; }
  /// `from` may be reused as soon as this returns.
  virtual void upload(void* to, std::span<const std::byte> from) = 0;
  /// Waits for all earlier work.
  virtual void download(std::span<std::byte> to, const void* from) = 0;
  /// Starts to download a few bytes. The function that it returns waits for them, but not for later work.
  virtual std::function<void(std::span<std::byte> to)> download_later(const void* from, size_t bytes) = 0;
  virtual void fill(void* to, std::byte value, size_t bytes) = 0;
  virtual void synchronize() = 0;

  /// Lets this device's graphs all-reduce. Every rank must call it.
  virtual std::shared_ptr<Collectives> connect(Rendezvous& ranks) = 0;
  /// Has `prepare` choose between kernels by timing them, where there is a choice.
  virtual void enable_autotuning() {}
  /// What self-checks have found on this card, driver and libraries. Null for a device that needs none.
  virtual ChoiceCache* verdicts() { return nullptr; }
  /// Reserves staging memory, so that this many bytes of uploads can overlap earlier work. Zero releases it.
  virtual void reserve_uploads(size_t /*bytes*/) {}
  /// Returns a quicker way to repeat the steps: on a GPU, a CUDA graph. They must have run before, so that
  /// their kernels are loaded. A replay allocates no more memory. The host has no quicker way.
  virtual std::function<void()> record(std::span<const RecordedStep> /*steps*/) { return {}; }
};

/// A zero-initialised packed tensor that lives on a device, outside any plan.
class DeviceTensor {
 public:
  DeviceTensor(Device& device, TensorType type);

  const TensorType& type() const { return type_; }
  Device& device() const { return *device_; }
  void* data() const { return data_.get(); }
  /// A tensor that lies in this one's memory, from element `offset` on.
  DeviceTensor subtensor(int64_t offset, Shape shape) const;
  DeviceTensor at_byte(size_t offset, TensorType type) const;

  void upload(const HostTensor& tensor) const;
  HostTensor download() const;
  void clear() const;

 private:
  Device* device_;
  TensorType type_;
  std::shared_ptr<std::byte> data_;
};

}  // namespace yoke
