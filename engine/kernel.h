// What a kernel source includes. The same source is compiled into every back end.
//
// A kernel is a template over the element type, with the op as its first member:
//
//     template <class S>
//     struct ShuffleKernel {
//       Shuffle op;
//       void run(const Launch& launch) const;
//       size_t workspace_bytes(const Node& node) const;  // optional
//       bool accepts_slices = true;                      // optional, as is packed_operand
//     };
//     const RegisterKernels<ShuffleKernel> registered;
//
// One with work to do at planning time has a constructor from (const Node&, Context&) instead.
#pragma once

#include <memory>

#include "engine/registry.h"

#ifdef YOKE_CUDA
#include "engine/cuda/launch.cuh"
#else
#include "engine/cpu/launch.h"
#endif

namespace yoke {

/// Adds kernels, for each element type of the back end, when the library that holds them is loaded.
template <template <class> class... Kernels>
class RegisterKernels {
 public:
  RegisterKernels() { (add<Kernels>(ElementTypes{}), ...); }

 private:
  template <template <class> class K, class... Elements>
  static void add(TypeList<Elements...> /*elements*/) {
    using Operation = decltype(K<float>::op);
    note_op_type(Operation::name, typeid(Operation));
    (add_kernel(kernel_owner, Operation::name, element_dtype<Elements>, &make<K<Elements>>), ...);
  }

  template <class K>
  static Kernel make(const Node& node, void* backend_context) {
    auto& context = *static_cast<Context*>(backend_context);
    std::shared_ptr<const K> made;
    if constexpr (std::is_aggregate_v<K>) {
      made = std::make_shared<const K>(K{node.op.as<decltype(K::op)>()});
    } else {
      made = std::make_shared<const K>(node, context);
    }
    Kernel kernel{[made, &context](const Operands& operands) { made->run(Launch(operands, context)); }};
    if constexpr (requires { made->workspace_bytes(node); }) {
      kernel.workspace_bytes = made->workspace_bytes(node);
    }
    if constexpr (requires { made->workspace_is_slabs; })
      kernel.workspace_is_slabs = made->workspace_is_slabs;
    if constexpr (requires { made->accepts_slices; }) kernel.accepts_slices = made->accepts_slices;
    if constexpr (requires { made->packed_operand; }) kernel.packed_operand = made->packed_operand;
    if constexpr (requires { made->uses_tensor_cores(); }) {
      kernel.uses_tensor_cores = made->uses_tensor_cores();
    }
    return kernel;
  }
};

}  // namespace yoke
