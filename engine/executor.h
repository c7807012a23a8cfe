// Runs plans. `evaluate` does all of this for a graph that runs once:
//
//     Executor executor(device);
//     const Program& program = executor.add(make_plan(std::move(graph), device), state);
//     executor.allocate();
//     program.upload("x", tensor.bytes());
//     program.run();
//     const HostTensor y = program.download("y");
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <string>

#include "engine/plan.h"

namespace yoke {

/// The tensors behind a graph's state, by name.
using Bindings = std::map<std::string, DeviceTensor>;

/// Uploads the tensors into one block, so that it can have huge pages. They are fetched one at a time, so the
/// host never holds a second copy of them all.
Bindings upload_all(LazyTensors tensors, Device& device);

/// A plan bound to memory. Its inputs and outputs last until any program of its executor is next used.
class Program {
 public:
  /// `bytes` may be fewer than the input has; the rest of the input is then unspecified.
  void upload(const std::string& input, std::span<const std::byte> bytes) const;
  /// Starts every node in order; on a GPU it returns before they finish.
  void run() const;
  void run_step(size_t step) const;
  /// Runs every node even if one fails, so that other ranks are not left waiting. Then throws the first
  /// failure.
  void run_to_the_end() const;
  /// From now on, `run` replays the program as a whole where the device can. It must have run before.
  void record() const;
  /// Runs node by node, and returns the first whose results are not all finite; null if there is none.
  const Node* run_to_find_non_finite() const;
  HostTensor download(const std::string& output) const;
  HostTensor download_rows(const std::string& output, int64_t first, int64_t count) const;
  /// Where an output lies on the device.
  const TensorView& output_view(const std::string& output) const;
  /// Starts to download a small output. Only calling the returned function waits for it.
  std::function<HostTensor()> download_later(const std::string& output) const;

  const Plan& plan() const { return plan_; }

 private:
  friend class Executor;
  Program(Plan plan, Device& device, const Bindings& bindings);
  void bind(std::byte* arena, bool records);
  void run_nodes() const;
  TensorView view_of(ValueId id, std::byte* arena) const;

  Plan plan_;
  Device* device_;
  Bindings state_;
  /// Where the inputs and the outputs lie.
  std::map<ValueId, TensorView> views_;
  /// Empty until the program is recorded.
  mutable std::function<void()> replay_;
  mutable bool has_run_ = false;
  bool records_second_run_ = false;
  std::vector<Operands> operands_;
};

/// Runs programs, one at a time, in one arena. Programs are added, and then the arena is allocated.
class Executor {
 public:
  explicit Executor(Device& device) : device_(device) {}

  Device& device() const { return device_; }
  /// The plan must have been made with this executor's device as its back end.
  const Program& add(Plan plan, const Bindings& bindings = {});
  size_t arena_bytes() const;
  /// Refuses, giving the bytes needed and free, if the arena does not fit. Call it again after adding more.
  /// With `record`, each program records itself at its second run.
  void allocate(bool record = false);
  /// Frees the arena until the next `allocate`.
  void release();
  /// Frees the arena and every program.
  void clear();
  std::byte* arena() const { return arena_.get(); }

 private:
  Device& device_;
  std::deque<Program> programs_;
  std::shared_ptr<std::byte> arena_;
  size_t allocated_bytes_ = 0, bound_programs_ = 0;
};

/// Plans and runs a graph once, and returns its outputs.
NamedTensors evaluate(Graph graph, Device& device, const NamedTensors& inputs, const Bindings& bindings = {},
                      const PlanOptions& options = {});

}  // namespace yoke
