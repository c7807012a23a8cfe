# YOLOv10-X. It is wider than L, and the backbone's third stage has compact blocks too.

based_on: yolov10b
scales:
  x: [1.0, 1.25, 512]
layers:
  6: [-1, 6, C2fCIB, [512, True]]
