# YOLOv8 for pose estimation. Each of COCO's 17 keypoints has an x, a y and a visibility.

based_on: yolov8
nc: 1
kpt_shape: [17, 3]
last_layer: [[15, 18, 21], 1, Pose, [nc, kpt_shape]]
