# YOLOv8 for rotated boxes, each with one angle.

based_on: yolov8
last_layer: [[15, 18, 21], 1, OBB, [nc, 1]]
