# YOLO12 for instance segmentation, with 32 prototype masks made from 256 channels.

based_on: yolo12
last_layer: [[14, 17, 20], 1, Segment, [nc, 32, 256]]
