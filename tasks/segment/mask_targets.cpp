#include "tasks/segment/mask_targets.h"

#include "data/geometry/mask_drawing.h"
#include "ops/mask_loss/op.h"

namespace yoke {
namespace {

void set_mask_bits(const Mask& mask, std::span<int32_t> words) {
  constexpr int bits = MaskLoss::word_bits;
  const int64_t row_words = ceil_div(mask.grid.columns, bits);
  for (const Mask::Run& run : mask.runs) {
    for (int word = run.begin / bits; word * bits < run.end; ++word) {
      const auto below = [&](int x) { return (uint64_t{1} << std::clamp(x - word * bits, 0, bits)) - 1; };
      words[run.row * row_words + word] |= static_cast<int32_t>(below(run.end) - below(run.begin));
    }
  }
}

}  // namespace

MaskFormat::MaskFormat(const HeadSettings& hyperparameters, ImageSize image)
    : ratio(static_cast<int>(hyperparameters.at("mask_ratio"))),
      columns(std::max(image.width / ratio, 1)),
      rows(std::max(image.height / ratio, 1)),
      is_separate(hyperparameters.at("overlap_mask") == 0) {}

Shape MaskFormat::shape() const {
  return {rows, is_separate ? ceil_div(columns, MaskLoss::word_bits) : columns};
}

std::vector<Mask> MaskFormat::draw(const Instances& labels) const {
  ensure(labels.polygons.size() == labels.size(), "the labels of a segmentation model must have polygons");
  const MaskGrid grid{columns, rows, 0, 0, 1.0 / columns, 1.0 / rows};
  std::vector<Mask> masks;
  masks.reserve(labels.size());
  for (const Polygon& polygon : labels.polygons) masks.push_back(draw_mask(polygon, grid, ratio));
  return masks;
}

HostTensor MaskFormat::encode(std::span<const Instances> labels) const {
  int64_t entries = 0;
  for (const Instances& objects : labels) entries += is_separate ? std::ssize(objects) : 1;
  const Shape each = shape();
  HostTensor tensor({DType::i32, {entries, each[0], each[1]}});
  auto take = [rest = tensor.as<int32_t>(), size = elements_of(each)]() mutable {
    return std::exchange(rest, rest.subspan(size)).first(size);
  };
  for (const Instances& objects : labels) {
    const std::vector<Mask> drawn = objects.masks.empty() ? draw(objects) : std::vector<Mask>();
    const std::vector<Mask>& masks = objects.masks.empty() ? drawn : objects.masks;
    if (is_separate) {
      for (const Mask& mask : masks) set_mask_bits(mask, take());
    } else {
      stack_masks(masks, take());
    }
  }
  return tensor;
}

}  // namespace yoke
