# The recipe of Ultralytics' models. docs/training.md explains the keys.

# Optimiser. `auto` follows the run's length and classes, and a number is used as it is.
optimizer: auto
lr0: auto
lrf: 0.01
momentum: auto
weight_decay: 0.0005
warmup_epochs: 3.0
warmup_momentum: 0.8
warmup_bias_lr: auto

# Loss
box: 7.5
dfl: 1.5
cls: 0.5
cls_pw: 0.0

# Augmentation
mosaic: 1.0
mixup: 0.0
scale: 0.5
translate: 0.1
degrees: 0.0
shear: 0.0
perspective: 0.0
hsv_h: 0.015
hsv_s: 0.7
hsv_v: 0.4
fliplr: 0.5
flipud: 0.0
copy_paste: 0.0
copy_paste_mode: flip
cutmix: 0.0
bgr: 0.0
