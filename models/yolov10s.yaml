# YOLOv10-S. The backbone's last stage has compact blocks too.

based_on: yolov10n
scales:
  s: [0.33, 0.5, 1024]
layers:
  8: [-1, 3, C2fCIB, [1024, True, True]]
