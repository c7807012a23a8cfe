#include "tasks/detect/check_models.h"

namespace yoke {
namespace {

constexpr const char* anchor_based_model = R"(
nc: 2
anchors: [[8, 8, 16, 12, 12, 20], [24, 24, 40, 30, 30, 44]]
backbone:
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, C3, [16]]
  - [-1, 1, MP, []]
  - [-1, 1, Conv, [32, 3, 2]]
head:
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 2], 1, Concat, [1]]
  - [-1, 1, RepConv, [32]]
  - [[-1, 3], 1, IDetect, [nc, anchors]]
)";

constexpr const char* anchor_free_model = R"(
nc: 2
backbone:
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, DWConv, [16, 3, 2]]
  - [-1, 1, Conv, [128, 3, 2]]
  - [-1, 1, C2PSA, [128]]
head:
  - [[2, 4], 1, Detect, [nc]]
)";

}  // namespace

std::vector<CheckModel> check_models() {
  // Scaled to two levels and two classes, these gains are 0.05, 1 and 0.5, so that every term counts.
  const HeadSettings anchor_loss{{"box", 0.05 / 1.5}, {"obj", 1 / 1.5}, {"cls", 20 / 1.5}, {"loss_ota", 0}};
  return {{ModelFile({"the self-check's model", anchor_based_model}), {anchor_loss}},
          {ModelFile({"the self-check's anchor-free model", anchor_free_model}), {}}};
}

}  // namespace yoke
