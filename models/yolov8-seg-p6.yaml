# YOLOv8-P6 for instance segmentation, with 32 prototype masks made from 256 channels.

based_on: yolov8-p6
last_layer: [[20, 23, 26, 29], 1, Segment, [nc, 32, 256]]
