# block_and_loss.py registers Contrast and Wasserstein.
nc: 3
custom_loss: Wasserstein
backbone:
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [32, 3, 2]]
  - [-1, 1, Conv, [32, 3, 2]]
  - [-1, 1, Contrast, [5]]
  - [-1, 1, Conv, [64, 3, 2]]
  - [-1, 1, C2f, [64, True]]
head:
  - [[3, 5], 1, Detect, [nc]]
