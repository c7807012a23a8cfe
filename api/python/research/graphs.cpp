// Graphs, gradients and compiled programs, for api/python/yoke/engine.py.

#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <mutex>

#include "api/device_choice.h"
#include "api/python/bindings.h"
#include "api/python/research/graph_handle.h"
#include "api/python/research/op_table.h"
#include "engine/executor.h"

namespace yoke::python {
namespace {

/// A constant's values travel as kernel arguments.
constexpr int64_t max_constant_elements = 1 << 16;

/// Python passes arrays as their bytes, since it has already given them the graph's types and shapes.
using InputBytes = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using OutputBytes = nb::ndarray<nb::numpy, uint8_t, nb::ndim<1>>;
/// A value's id, or a number.
using OperandId = std::variant<ValueId, double>;

const std::map<std::string, DType> python_dtypes{
    {"bfloat16", DType::bf16}, {"float16", DType::f16}, {"float32", DType::f32}, {"float64", DType::f64}};

DType dtype_named(const std::string& name) {
  require(python_dtypes.contains(name), "a value is float32, float64, float16 or bfloat16, not {}", name);
  return python_dtypes.at(name);
}

TensorType checked_type(const std::string& dtype, Shape shape) {
  require_usable_shape(shape);
  return {dtype_named(dtype), std::move(shape)};
}

std::pair<std::string, Shape> type_of_value(const GraphHandle& handle, ValueId id) {
  const TensorType& type = handle.value(id).type();
  for (const auto& [name, dtype] : python_dtypes) {
    if (dtype == type.dtype) return {name, type.shape};
  }
  return {std::string(name_of(type.dtype)), type.shape};
}

ValueId add_input(const GraphHandle& handle, const std::string& name, const std::string& dtype, Shape shape) {
  require(!handle.is_borrowed(), "a block or a loss cannot add inputs to the model");
  return handle.graph().input(name, checked_type(dtype, std::move(shape))).id;
}

ValueId add_constant(const GraphHandle& handle, const std::string& dtype, Shape shape,
                     std::vector<double> values) {
  const TensorType type = checked_type(dtype, std::move(shape));
  if (values.size() == 1) return full(handle.graph(), type, values[0]).id;
  require(type.elements() <= max_constant_elements,
          "a constant has at most {} elements; make this one an input or a parameter", max_constant_elements);
  return constant(handle.graph(), type, std::move(values)).id;
}

ValueId add_op(const GraphHandle& handle, const std::string& name, const std::vector<OperandId>& given,
               const Shape& settings) {
  std::vector<Operand> operands;
  for (const OperandId& operand : given) {
    const ValueId* id = std::get_if<ValueId>(&operand);
    operands.push_back(id != nullptr ? Operand(handle.value(*id)) : Operand(std::get<double>(operand)));
  }
  return apply_op(name, operands, settings).id;
}

std::vector<ValueId> add_gradients(const GraphHandle& handle, ValueId output,
                                   const std::vector<ValueId>& wanted, std::optional<ValueId> seed) {
  require(!handle.is_borrowed(), "a block or a loss cannot call grad; yoke differentiates the whole model");
  Values gradients = grad(handle.value(output), handle.values(wanted), seed ? handle.value(*seed) : Value{});
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i]) gradients[i] = full(handle.graph(), handle.value(wanted[i]).type(), 0);
  }
  return ids_of(gradients);
}

/// Some outputs of a graph, planned on a device of their own.
class CompiledGraph {
 public:
  CompiledGraph(Graph graph, const DeviceChoice& choice) : device_(choice.open()), executor_(*device_) {
    program_ = &executor_.add(make_plan(std::move(graph), *device_));
    executor_.allocate(true);
  }

  std::vector<OutputBytes> run(const std::map<std::string, InputBytes>& inputs) {
    std::vector<std::unique_ptr<HostTensor>> results;
    {
      const nb::gil_scoped_release unlocked;
      const std::scoped_lock lock(mutex_);
      const Graph& graph = program_->plan().graph;
      for (const auto& [name, id] : graph.sources()) {
        require(inputs.contains(name) && inputs.at(name).size() == graph.values()[id].type.bytes(),
                "the input {} must be given, as {}", name, graph.values()[id].type.str());
        program_->upload(name, std::as_bytes(std::span(inputs.at(name).data(), inputs.at(name).size())));
      }
      program_->run();
      for (size_t i = 0; i < graph.outputs().size(); ++i)
        results.push_back(std::make_unique<HostTensor>(program_->download(std::to_string(i))));
    }
    std::vector<OutputBytes> arrays;
    for (auto& result : results) {
      const std::span<std::byte> bytes = result->bytes();
      const nb::capsule owner(result.release(),
                              [](void* tensor) noexcept { delete static_cast<HostTensor*>(tensor); });
      arrays.push_back(OutputBytes(bytes.data(), {bytes.size()}, owner));
    }
    return arrays;
  }

 private:
  std::unique_ptr<Device> device_;
  Executor executor_;
  const Program* program_ = nullptr;
  std::mutex mutex_;
};

std::shared_ptr<CompiledGraph> compile_graph(const GraphHandle& handle, const std::vector<ValueId>& outputs,
                                             const std::string& device, int threads) {
  require(!handle.is_borrowed(), "a model's values have no data while it is built; `yoke dump` shows them");
  require(threads >= 0 && threads <= 1024, "threads must be from 0 to 1024, not {}", threads);
  Graph graph = handle.graph();
  for (size_t i = 0; i < outputs.size(); ++i)
    graph.output(std::to_string(i), {&graph, handle.value(outputs[i]).id});
  const nb::gil_scoped_release unlocked;
  return std::make_shared<CompiledGraph>(std::move(graph), DeviceChoice{device, threads});
}

}  // namespace

void bind_graphs(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<CompiledGraph>(module, "CompiledGraph").def("run", &CompiledGraph::run, "inputs"_a);
  nb::class_<GraphHandle>(module, "GraphHandle")
      .def(nb::init<>())
      .def("type", type_of_value, "value"_a)
      .def("input", add_input, "name"_a, "dtype"_a, "shape"_a)
      .def("constant", add_constant, "dtype"_a, "shape"_a, "values"_a)
      .def("apply", add_op, "op"_a, "operands"_a, "settings"_a)
      .def(
          "cast",
          [](const GraphHandle& handle, ValueId id, const std::string& dtype) {
            return cast(handle.value(id), dtype_named(dtype)).id;
          },
          "value"_a, "dtype"_a)
      .def("grad", add_gradients, "output"_a, "wanted"_a, "seed"_a.none())
      .def("compile", compile_graph, "outputs"_a, "device"_a, "threads"_a);
}

}  // namespace yoke::python
