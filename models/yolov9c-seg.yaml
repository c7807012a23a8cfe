# YOLOv9-C for instance segmentation, with 32 prototype masks made from 256 channels.

based_on: yolov9c
last_layer: [[15, 18, 21], 1, Segment, [nc, 32, 256]]
