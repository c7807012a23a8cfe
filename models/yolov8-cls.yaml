# YOLOv8's backbone as a classifier. The larger scales keep more channels than they do for detection.

based_on: yolov8
nc: 1000
scales:
  n: [0.33, 0.25, 1024]
  s: [0.33, 0.5, 1024]
  m: [0.67, 0.75, 1024]
  l: [1.0, 1.0, 1024]
  x: [1.0, 1.25, 1024]
without: SPPF
head:
  - [-1, 1, Classify, [nc]]
