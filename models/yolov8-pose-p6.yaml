# YOLOv8-P6 for pose estimation. Each of COCO's 17 keypoints has an x, a y and a visibility.

based_on: yolov8-p6
nc: 1
kpt_shape: [17, 3]
last_layer: [[20, 23, 26, 29], 1, Pose, [nc, kpt_shape]]
