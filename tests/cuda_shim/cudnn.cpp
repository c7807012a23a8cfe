// The real cuDNN checks every descriptor and makes every plan, for a described H100. Only execution is
// replaced: by the CPU's convolution, driven by what the descriptors say.
#include <cudnn.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <vector>

#include "engine/backends.h"
#include "engine/executor.h"
#include "ops/conv/op.h"
#include "tests/cuda_shim/card.h"
#include "tests/cuda_shim/runtime.h"
#include "tests/cuda_shim/strided.h"

struct cudnnContext {
  cudaStream_t stream = nullptr;
};

namespace {

using namespace yoke;
using Name = cudnnBackendAttributeName_t;

void* real_function(const char* name) {
  static void* const library = dlopen("libcudnn.so.9", RTLD_NOW);
  return dlsym(library, name);
}
#define REAL(function) reinterpret_cast<decltype(&(function))>(real_function(#function))

/// What was set on a descriptor.
struct Record {
  cudnnBackendDescriptorType_t type;
  std::map<Name, std::vector<std::byte>> values = {};
  std::map<Name, std::shared_ptr<Record>> children = {};
  /// For a graph, how many plans were made of it; for a plan, how many of those came before it.
  int plans = 0;

  template <class T>
  std::vector<T> list(Name name) const {
    std::vector<T> result(values.at(name).size() / sizeof(T));
    std::memcpy(result.data(), values.at(name).data(), values.at(name).size());
    return result;
  }
  template <class T>
  T one(Name name) const {
    return list<T>(name).at(0);
  }
  const Record& operator[](Name name) const { return *children.at(name); }
};

std::map<void*, std::shared_ptr<Record>>& records() {
  static auto* const all = new std::map<void*, std::shared_ptr<Record>>;
  return *all;
}

size_t size_of(cudnnBackendAttributeType_t type) {
  return type == CUDNN_TYPE_CHAR ? 1 : type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR ? 8 : 4;
}

cudnnStatus_t set_h100(cudnnBackendDescriptor_t descriptor, Name name) {
  static void* const h100 = [] {
    const std::string json = gpu_cards().front().cudnn_properties();
    void* made = nullptr;
    REAL(cudnnBackendCreateDescriptor)(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &made);
    REAL(cudnnBackendSetAttribute)
    (made, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, std::ssize(json), json.data());
    REAL(cudnnBackendFinalize)(made);
    return made;
  }();
  return REAL(cudnnBackendSetAttribute)(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &h100);
}

/// In NHWC order.
shim::Strided bind(const Record& tensor, const Record& pack) {
  const auto ids = pack.list<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const size_t index = std::ranges::find(ids, tensor.one<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID)) - ids.begin();
  const auto nhwc = [&](Name name) {
    const auto nchw = tensor.list<int64_t>(name);
    return Shape{nchw[0], nchw[2], nchw[3], nchw[1]};
  };
  const std::map<cudnnDataType_t, DType> dtypes{
      {CUDNN_DATA_FLOAT, DType::f32}, {CUDNN_DATA_HALF, DType::f16}, {CUDNN_DATA_BFLOAT16, DType::bf16}};
  shim::Strided bound{pack.list<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(index),
                      {dtypes.at(tensor.one<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE)),
                       nhwc(CUDNN_ATTR_TENSOR_DIMENSIONS)},
                      nhwc(CUDNN_ATTR_TENSOR_STRIDES)};
  bound.check(tensor.one<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT), "a cuDNN tensor");
  return bound;
}

struct PassNames {
  Name first, second, result, window, alpha, beta;
};

PassNames names_of(cudnnBackendDescriptorType_t pass) {
  if (pass == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR) {
    return {
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA};
  }
  if (pass == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR) {
    return {
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA};
  }
  return {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA};
}

Op op_of(cudnnBackendDescriptorType_t pass, const Record& window, const TensorType& second,
         const TensorType& result) {
  ensure(window.one<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION &&
             window.list<int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS) == Shape{1, 1},
         "the shim only runs undilated cross-correlations");
  const Shape paddings = window.list<int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
  const Conv conv{static_cast<int>(window.one<int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES)),
                  static_cast<int>(paddings.at(0)), static_cast<int>(paddings.at(1))};
  if (pass == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR) return conv;
  if (pass == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR) {
    return ConvInputGrad{conv.shape({result, second})};
  }
  return ConvFilterGrad{conv.shape({second, result})};
}

HostTensor run_on_cpu(const Op& op, const NamedTensors& inputs) {
  static Device* const cpu = open_cpu().release();
  Graph graph;
  graph.output("result",
               emit(op, {graph.input("a", inputs.at("a").type()), graph.input("b", inputs.at("b").type())}));
  return evaluate(std::move(graph), *cpu, inputs).at("result");
}

}  // namespace

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* descriptor) {
  const cudnnStatus_t status = REAL(cudnnBackendCreateDescriptor)(type, descriptor);
  records()[*descriptor] = std::make_shared<Record>(Record{type});
  return type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR ? set_h100(*descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP)
                                                     : status;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  records().erase(descriptor);
  return REAL(cudnnBackendDestroyDescriptor)(descriptor);
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, Name name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void* values) {
  Record& record = *records().at(descriptor);
  if (type == CUDNN_TYPE_HANDLE) {
    return record.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR
               ? set_h100(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP)
               : CUDNN_STATUS_SUCCESS;
  }
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    const auto& child = record.children[name] = records().at(*static_cast<void* const*>(values));
    if (name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG) {
      record.plans = child->children.at(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH)->plans++;
    }
  } else {
    const auto* bytes = static_cast<const std::byte*>(values);
    record.values[name].assign(bytes, bytes + count * size_of(type));
  }
  return REAL(cudnnBackendSetAttribute)(descriptor, name, type, count, values);
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, Name name,
                                       cudnnBackendAttributeType_t type, int64_t most, int64_t* count,
                                       void* values) {
  // A configuration inherits the graph that the heuristics were asked about.
  for (int64_t i = 0; name == CUDNN_ATTR_ENGINEHEUR_RESULTS && i < most; ++i) {
    records().at(static_cast<void**>(values)[i])->children = records().at(descriptor)->children;
  }
  return REAL(cudnnBackendGetAttribute)(descriptor, name, type, most, count, values);
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t variant_pack) {
  const Record& pack = *records().at(variant_pack);
  const Record& operation =
      (*records().at(plan))[CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG][CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH]
                           [CUDNN_ATTR_OPERATIONGRAPH_OPS];
  const PassNames names = names_of(operation.type);
  const shim::Strided first = bind(operation[names.first], pack);
  const shim::Strided second = bind(operation[names.second], pack);
  const shim::Strided result = bind(operation[names.result], pack);
  const Op op = op_of(operation.type, operation[names.window], second.type, result.type);

  int64_t workspace_bytes = 0;
  int64_t count = 0;
  cudnnBackendGetAttribute(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &count,
                           &workspace_bytes);
  void* workspace = pack.one<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  shim::require_device_memory(workspace, workspace_bytes, "cuDNN's workspace");

  const bool is_first_engine = records().at(plan)->plans == 0;
  const auto has_fault = [&](const char* name) { return is_first_engine && shim::has_fault(name); };
  if (has_fault("engine-refuses") || shim::has_fault("all-engines-refuse")) return CUDNN_STATUS_NOT_SUPPORTED;
  const float alpha = operation.one<float>(names.alpha);
  const float beta = has_fault("engine-ignores-beta") ? 0 : operation.one<float>(names.beta);
  const bool loses_last_channel = has_fault("engine-loses-last-channel");
  shim::enqueue(handle->stream, [=] {
    std::fill_n(static_cast<std::byte*>(workspace), workspace_bytes, std::byte{0xFF});
    HostTensor computed = run_on_cpu(op, {{"a", first.read()}, {"b", second.read()}});
    for (int64_t row = 1; loses_last_channel && row <= computed.type().rows(); ++row) {
      computed.as<float>()[row * computed.type().channels() - 1] = 0;
    }
    result.update(std::move(computed), alpha, beta);
  });
  return CUDNN_STATUS_SUCCESS;
}
