#include "engine/executor.h"

#include <algorithm>
#include <cmath>

#include "engine/activity.h"
#include "engine/dependencies.h"
#include "engine/portable.h"

namespace yoke {
namespace {

ValueId find_value(const std::map<std::string, ValueId>& values, const std::string& name) {
  const auto found = values.find(name);
  require(found != values.end(), "the graph has no value named {}", name);
  return found->second;
}

bool is_finite(const TensorView& view, Device& device) {
  if (!is_floating(view.type.dtype)) return true;
  const int64_t channels = view.type.channels();
  const int64_t piece_rows = std::max<int64_t>(1, (1 << 18) / view.pitch);
  for (int64_t first = 0; first < view.type.rows(); first += piece_rows) {
    const int64_t rows = std::min(piece_rows, view.type.rows() - first);
    HostTensor piece({view.type.dtype, {(rows - 1) * view.pitch + channels}});
    device.download(piece.bytes(),
                    static_cast<std::byte*>(view.data) + first * view.pitch * size_of(view.type.dtype));
    note_activity();
    const std::vector<double> values = piece.to_doubles();
    for (int64_t row = 0; row < rows; ++row) {
      const auto start = values.begin() + row * view.pitch;
      if (!std::all_of(start, start + channels, [](double value) { return std::isfinite(value); }))
        return false;
    }
  }
  return true;
}

}  // namespace

Bindings upload_all(LazyTensors tensors, Device& device) {
  const auto room = [](const LazyTensor& tensor) {
    return round_up(static_cast<int64_t>(tensor.type.bytes()), memory_alignment);
  };
  int64_t bytes = 0;
  for (const auto& entry : tensors) bytes += room(entry.second);
  const DeviceTensor block(device, {DType::u8, {bytes}});
  Bindings bindings;
  for (int64_t offset = 0; !tensors.empty();) {
    const auto entry = tensors.extract(tensors.begin());
    const DeviceTensor tensor = block.at_byte(offset, entry.mapped().type);
    tensor.upload(entry.mapped().fetch());
    bindings.emplace(entry.key(), tensor);
    offset += room(entry.mapped());
  }
  return bindings;
}

Program::Program(Plan plan, Device& device, const Bindings& bindings)
    : plan_(std::move(plan)), device_(&device) {
  for (const ValueInfo& info : plan_.graph.values()) {
    if (info.source != ValueInfo::Source::state) continue;
    const auto bound = bindings.find(info.name);
    require(bound != bindings.end(), "no tensor is bound to the state {}", info.name);
    const DeviceTensor& tensor = bound->second;
    if (&tensor.device() != &device) {
      refuse("{} is on {}, but its graph runs on {}", info.name, tensor.device().name(), device.name());
    }
    if (tensor.type() != info.type) {
      refuse("{} is {}, but the graph expects {}", info.name, tensor.type().str(), info.type.str());
    }
    state_.insert(*bound);
  }
}

TensorView Program::view_of(ValueId id, std::byte* arena) const {
  const ValueInfo& info = plan_.graph.values()[id];
  if (info.source == ValueInfo::Source::state) {
    return {state_.at(info.name).data(), info.type, info.type.channels()};
  }
  const Placement& place = plan_.storage.values[id];
  return {arena + plan_.storage.buffers[place.buffer].offset + place.channel * size_of(info.type.dtype),
          info.type, place.pitch};
}

void Program::bind(std::byte* arena, bool records) {
  operands_.clear();
  for (const Node& node : plan_.graph.nodes()) {
    const int workspace = plan_.storage.workspaces[operands_.size()];
    Operands& operands = operands_.emplace_back();
    for (const ValueId id : node.inputs) operands.inputs.push_back(view_of(id, arena));
    for (const ValueId id : node.outputs) operands.outputs.push_back(view_of(id, arena));
    if (workspace < 0) continue;
    operands.workspace = arena + plan_.storage.buffers[workspace].offset;
    operands.workspace_bytes = plan_.storage.buffers[workspace].bytes;
  }
  for (const auto& [name, id] : plan_.graph.outputs()) views_[id] = view_of(id, arena);
  for (const auto& [name, id] : plan_.graph.sources()) {
    if (!state_.contains(name)) views_[id] = view_of(id, arena);
  }
  replay_ = {};
  records_second_run_ = records;
}

void Program::upload(const std::string& input, std::span<const std::byte> bytes) const {
  const TensorView& view = views_.at(find_value(plan_.graph.sources(), input));
  require(bytes.size() <= view.type.bytes(), "{} bytes do not fit the input {}", bytes.size(), input);
  if (!bytes.empty()) device_->upload(view.data, bytes);
}

void Program::run_nodes() const {
  for (size_t step = 0; step < plan_.kernels.size(); ++step) run_step(step);
}

void Program::run() const {
  if (records_second_run_ && has_run_ && !replay_) record();
  if (replay_) {
    replay_();
  } else {
    run_nodes();
  }
  has_run_ = true;
  note_activity();
}

void Program::record() const {
  if (device_->is_host()) return;
  std::vector<RecordedStep> steps;
  for (std::vector<int>& after : find_dependencies(plan_, operands_)) {
    steps.push_back({[this, step = steps.size()] { run_step(step); }, std::move(after)});
  }
  replay_ = device_->record(steps);
}

void Program::run_to_the_end() const {
  std::exception_ptr first_failure;
  for (size_t step = 0; step < plan_.kernels.size(); ++step) {
    try {
      run_step(step);
    } catch (const std::runtime_error&) {
      if (!first_failure) first_failure = std::current_exception();
    }
  }
  note_activity();
  if (first_failure) std::rethrow_exception(first_failure);
}

void Program::run_step(size_t step) const {
  try {
    plan_.kernels[step].run(operands_.at(step));
  } catch (const std::exception& error) {
    throw std::runtime_error(fmt::format("{}: {} ({} free on {})", plan_.graph.nodes()[step].describe(),
                                         error.what(), format_bytes(device_->free_bytes()), device_->name()));
  }
}

const Node* Program::run_to_find_non_finite() const {
  const Node* first = nullptr;
  // Every node runs, since the other ranks wait for this one's all-reduces.
  for (size_t step = 0; step < plan_.kernels.size(); ++step) {
    run_step(step);
    for (const TensorView& view : operands_[step].outputs) {
      if (first == nullptr && !is_finite(view, *device_)) first = &plan_.graph.nodes()[step];
    }
  }
  device_->synchronize();
  return first;
}

const TensorView& Program::output_view(const std::string& output) const {
  return views_.at(find_value(plan_.graph.outputs(), output));
}

HostTensor Program::download(const std::string& output) const {
  const TensorView& view = output_view(output);
  HostTensor tensor(view.type);
  device_->download(tensor.bytes(), view.data);
  return tensor;
}

HostTensor Program::download_rows(const std::string& output, int64_t first, int64_t count) const {
  const TensorView& view = output_view(output);
  ensure(first >= 0 && count >= 0 && first + count <= view.type.rows(), "those rows lie outside {}", output);
  HostTensor tensor({view.type.dtype, {count, view.pitch}});
  if (count > 0) {
    device_->download(tensor.bytes(),
                      static_cast<std::byte*>(view.data) + first * view.pitch * size_of(view.type.dtype));
  }
  return tensor;
}

std::function<HostTensor()> Program::download_later(const std::string& output) const {
  const TensorView& view = output_view(output);
  return [type = view.type, finish = device_->download_later(view.data, view.type.bytes())] {
    HostTensor tensor(type);
    finish(tensor.bytes());
    return tensor;
  };
}

const Program& Executor::add(Plan plan, const Bindings& bindings) {
  programs_.push_back(Program(std::move(plan), device_, bindings));
  return programs_.back();
}

size_t Executor::arena_bytes() const {
  size_t bytes = 0;
  for (const Program& program : programs_) bytes = std::max(bytes, program.plan().arena_bytes);
  return bytes;
}

void Executor::allocate(bool record) {
  if (!arena_ || arena_bytes() > allocated_bytes_) {
    release();
    // Asking the host reads a dozen files, and loading a model runs a hundred small graphs to pack its
    // filters.
    constexpr size_t least_checked_on_host = 8 << 20;
    const bool is_checked = !device_.is_host() || arena_bytes() >= least_checked_on_host;
    const size_t available = is_checked ? device_.free_bytes() : no_limit;
    require(arena_bytes() <= available, "the arena needs {}, but {} has {} free", format_bytes(arena_bytes()),
            device_.name(), format_bytes(available));
    allocated_bytes_ = arena_bytes();
    arena_ = device_.allocate(allocated_bytes_);
  }
  for (; bound_programs_ < programs_.size(); ++bound_programs_) {
    programs_[bound_programs_].bind(arena_.get(), record);
  }
}

void Executor::release() {
  if (arena_) device_.synchronize();
  arena_.reset();
  allocated_bytes_ = bound_programs_ = 0;
}

void Executor::clear() {
  release();
  programs_.clear();
}

NamedTensors evaluate(Graph graph, Device& device, const NamedTensors& inputs, const Bindings& bindings,
                      const PlanOptions& options) {
  Executor executor(device);
  const Program& program = executor.add(make_plan(std::move(graph), device, options), bindings);
  executor.allocate();
  for (const ValueInfo& info : program.plan().graph.values()) {
    if (info.source != ValueInfo::Source::input) continue;
    require(inputs.contains(info.name), "the input {} was not given", info.name);
    require_type(inputs.at(info.name).type(), info.type);
    program.upload(info.name, inputs.at(info.name).bytes());
  }
  program.run();
  NamedTensors outputs;
  for (const auto& [name, id] : program.plan().graph.outputs()) outputs[name] = program.download(name);
  return outputs;
}

}  // namespace yoke
