# YOLOv10-L. It is a deeper B.

based_on: yolov10b
scales:
  l: [1.0, 1.0, 512]
