# YOLOv10-M. Three stages have compact blocks, without the large kernel.

based_on: yolov10n
scales:
  m: [0.67, 0.75, 768]
layers:
  8: [-1, 3, C2fCIB, [1024, True]]
  19: [-1, 3, C2fCIB, [512, True]]
  22: [-1, 3, C2fCIB, [1024, True]]
