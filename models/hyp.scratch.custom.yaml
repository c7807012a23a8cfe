# YOLOv7's recipe for fine-tuning. docs/training.md explains the keys.

# Optimiser
lr0: 0.01
lrf: 0.1
momentum: 0.937
weight_decay: 0.0005
warmup_epochs: 3.0
warmup_momentum: 0.8
warmup_bias_lr: 0.1

# Loss
box: 0.05
obj: 0.7
cls: 0.3
obj_pw: 1.0
cls_pw: 1.0
fl_gamma: 0.0
anchor_t: 4.0

# Augmentation
mosaic: 1.0
mixup: 0.0
scale: 0.5
translate: 0.2
degrees: 0.0
shear: 0.0
perspective: 0.0
hsv_h: 0.015
hsv_s: 0.7
hsv_v: 0.4
fliplr: 0.5
flipud: 0.0
loss_ota: 1
copy_paste: 0.0
paste_in: 0.0
