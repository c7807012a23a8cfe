#include "ops/concat/op.h"
#include "ops/rows.h"

namespace yoke {
namespace {

template <class S>
struct ConcatKernel {
  Concat op;
  bool accepts_slices = true;

  void run(const Launch& launch) const {
    Rows<S> to = launch.out<S>();
    for (size_t i = 0; i < launch.input_count(); ++i) {
      copy_rows(launch, launch.input(i).type, launch.in<S>(i), to);
      to.data += launch.input(i).type.channels();
    }
  }
};

template <class S>
struct SliceKernel {
  Slice op;
  bool accepts_slices = true;

  void run(const Launch& launch) const {
    const auto x = launch.in<S>(0);
    copy_rows<S>(launch, launch.output().type, {x.data + op.first, x.pitch}, launch.out<S>());
  }
};

const RegisterKernels<ConcatKernel, SliceKernel> concat_kernels;

}  // namespace
}  // namespace yoke
