#include "infer/prototypes.h"

namespace yoke {

Prototypes prototypes_of(const Program& finished, const PredictionLayout& layout, int image, bool in_place,
                         const std::string& output) {
  if (layout.prototypes == 0) return {};
  const TensorView& all = finished.output_view(output);
  Prototypes own{.values = {},
                 .height = static_cast<int>(all.type.shape[1]),
                 .width = static_cast<int>(all.type.shape[2]),
                 .stride = layout.prototype_stride};
  const int64_t pixels = int64_t{own.height} * own.width;
  if (in_place) {
    const float* first = static_cast<const float*>(all.data) + image * pixels * all.pitch;
    own.values = {first, first + pixels * all.pitch};
    return own;
  }
  HostTensor copy = finished.download_rows(output, image * pixels, pixels);
  own.owner = std::make_shared<const HostTensor>(all.type.dtype == DType::f32 ? std::move(copy)
                                                                              : copy.cast(DType::f32));
  own.values = own.owner->as<float>();
  return own;
}

}  // namespace yoke
