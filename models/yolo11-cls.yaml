# YOLO11's backbone as a classifier.

based_on: yolo11
nc: 1000
without: SPPF
head:
  - [-1, 1, Classify, [nc]]
