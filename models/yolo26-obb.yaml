# YOLO26 for rotated boxes, each with one angle.

based_on: yolo26
last_layer: [[16, 19, 22], 1, OBB26, [nc, 1]]
