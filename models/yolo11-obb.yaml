# YOLO11 for rotated boxes, each with one angle.

based_on: yolo11
last_layer: [[16, 19, 22], 1, OBB, [nc, 1]]
