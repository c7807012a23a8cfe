#include "engine/kernel.h"

#include "ops/task_align/assigner.h"

namespace yoke {
namespace {

template <class S>
struct TaskAlignKernel {
  TaskAlign op;

  size_t workspace_bytes(const Node& node) const {
    return assigner_workspace_bytes(op, node.input_types[LabelInputs::targets].rows());
  }
  void run(const Launch& launch) const {
    if (op.is_rotated)
      return assign_targets<S>(launch, op, RotatedBoxes<S>(launch, op.grid, op.has_direct_angles));
    assign_targets<S>(launch, op, UprightBoxes<S>{});
  }
};

const RegisterKernels<TaskAlignKernel> task_align_kernels;

}  // namespace
}  // namespace yoke
