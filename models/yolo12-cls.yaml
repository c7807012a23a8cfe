# YOLO12's backbone as a classifier.

based_on: yolo12
nc: 1000
head:
  - [-1, 1, Classify, [nc]]
