# YOLO26's backbone as a classifier. Without its SPPF, it is the same as YOLO11's.

based_on: yolo11-cls
