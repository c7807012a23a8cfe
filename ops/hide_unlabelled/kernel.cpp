#include "engine/kernel.h"

#include "ops/detection/class_bits.h"
#include "ops/hide_unlabelled/op.h"
#include "ops/rows.h"

namespace yoke {
namespace {

template <class S>
struct HideUnlabelledKernel {
  using T = Real<S>;
  using In = HideUnlabelled::In;
  HideUnlabelled op;

  // The planner usually lets it work in place, and it then touches only the logits that it hides.
  void run(const Launch& launch) const {
    const TensorType& type = launch.output().type;
    const Rows<S> logits = launch.out<S>();
    copy_rows<S>(launch, type, launch.in<S>(In::logits), logits);

    const Rows<const int> unlabelled = launch.in<int>(In::unlabelled);
    const Rows<const T> targets = launch.in<T>(In::targets);
    const bool has_targets = launch.input_count() > In::targets;
    const int* assigned_gt = has_targets ? launch.in<int>(In::assignment).data + op.first_cell : nullptr;
    const Rows<const T> class_map = has_targets ? Rows<const T>{} : launch.in<T>(In::assignment);
    const int classes = op.classes;
    const int words = class_words(classes);
    const auto fill = static_cast<T>(op.fill);
    launch.for_each(type.rows() * words, [=] YOKE_KERNEL(int64_t index) {
      const int64_t row = index / words;
      const auto word = static_cast<int>(index % words);
      if (unlabelled[row][word] == 0) return;
      int own = -1;
      if (!has_targets) own = static_cast<int>(*class_map[row]);
      if (has_targets && assigned_gt[row] >= 0) own = static_cast<int>(targets[assigned_gt[row]][1]);
      for (int id = 32 * word; id < std::min(32 * word + 32, classes); ++id) {
        if (id != own && has_class_bit(unlabelled[row], id)) logits[row][id] = static_cast<S>(fill);
      }
    });
  }
};

const RegisterKernels<HideUnlabelledKernel> hide_unlabelled_kernels;

}  // namespace
}  // namespace yoke
