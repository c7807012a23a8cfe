# YOLO26 for instance segmentation, with 32 prototype masks made from 256 channels.

based_on: yolo26
last_layer: [[16, 19, 22], 1, Segment26, [nc, 32, 256]]
