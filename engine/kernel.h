// What a kernel source includes. The same source is compiled into every back end.
//
// A kernel is a template over the element type, with the op as its first member:
//
//     template <class S>
//     struct ShuffleKernel {
//       Shuffle op;
//       void run(const Launch& launch) const;
//     };
//     const RegisterKernels<ShuffleKernel> shuffle_kernels;
//
// engine/launch_base.h describes what `run` can do. These members are optional, and `Kernel` in
// engine/device.h says what they mean:
//
//     size_t workspace_bytes(const Node& node) const;
//     bool uses_tensor_cores() const;
//     bool accepts_slices = true;
//     static constexpr KernelTraits traits{.packed_operand = 1, .workspace_is_slabs = true};
//
// A kernel that has work to do at planning time, or any other data, has a constructor from
// (const Node&, Context&). A misspelt member is a compile error (engine/trait_checks.h).
//
// The kernels in ops/ are compiled together, so their file-local names must differ from file to file.
#pragma once

#include <memory>

#include "engine/registry.h"

#ifdef YOKE_CUDA
#include "engine/cuda/launch.cuh"
#else
#include "engine/cpu/launch.h"
#endif

namespace yoke {

/// Adds kernels, for each element type in a `TypeList`, when the library that holds them is loaded.
template <class ElementList, template <class> class... Kernels>
class RegisterKernelsFor {
 public:
  RegisterKernelsFor() { (add<Kernels>(ElementList{}), ...); }

 private:
  template <template <class> class K, class... Elements>
  static void add(TypeList<Elements...> /*elements*/) {
    using Operation = decltype(K<float>::op);
    static_assert(std::is_empty_v<CheckKernelMembers<K<float>>>);
    note_op_type(Operation::name, typeid(Operation));
    (add_kernel(kernel_owner, Operation::name, element_dtype<Elements>, &make<K<Elements>>), ...);
  }

  template <class K>
  static Kernel make(const Node& node, void* backend_context) {
    auto& context = *static_cast<Context*>(backend_context);
    std::shared_ptr<const K> made;
    if constexpr (std::is_aggregate_v<K>) {
      static_assert(!has_unknown_data<K>(),
                    "a kernel without a constructor holds only `op` and `accepts_slices`; is one misspelt?");
      made = std::make_shared<const K>(K{node.op.as<decltype(K::op)>()});
    } else {
      made = std::make_shared<const K>(node, context);
    }
    Kernel kernel{[made, &context](const Operands& operands) { made->run(Launch(operands, context)); }};
    if constexpr (requires { &K::workspace_bytes; }) {
      kernel.workspace_bytes = made->workspace_bytes(node);
    }
    if constexpr (requires { &K::accepts_slices; }) kernel.accepts_slices = made->accepts_slices;
    if constexpr (requires { &K::traits; }) {
      constexpr KernelTraits traits = K::traits;
      kernel.packed_operand = traits.packed_operand;
      kernel.workspace_is_slabs = traits.workspace_is_slabs;
      kernel.runs_alone = traits.runs_alone;
    }
    if constexpr (requires { &K::uses_tensor_cores; }) {
      kernel.uses_tensor_cores = made->uses_tensor_cores();
    }
    return kernel;
  }
};

/// For every element type of the back end.
template <template <class> class... Kernels>
using RegisterKernels = RegisterKernelsFor<ElementTypes, Kernels...>;

/// For ops whose operands are never 16-bit. On a GPU, that leaves a third of the code to compile.
template <template <class> class... Kernels>
using RegisterRealKernels = RegisterKernelsFor<RealTypes, Kernels...>;

}  // namespace yoke
