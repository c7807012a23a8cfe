# YOLOv9-E for instance segmentation, with 32 prototype masks made from 256 channels.

based_on: yolov9e
last_layer: [[35, 38, 41], 1, Segment, [nc, 32, 256]]
