# YOLOv10-B. It is wider than M, and the neck's first stage has compact blocks too.

based_on: yolov10m
scales:
  b: [0.67, 1.0, 512]
layers:
  13: [-1, 3, C2fCIB, [512, True]]
