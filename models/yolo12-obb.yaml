# YOLO12 for rotated boxes, each with one angle.

based_on: yolo12
last_layer: [[14, 17, 20], 1, OBB, [nc, 1]]
