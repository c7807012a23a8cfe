# YOLO12 for pose estimation. Each of COCO's 17 keypoints has an x, a y and a visibility.

based_on: yolo12
kpt_shape: [17, 3]
last_layer: [[14, 17, 20], 1, Pose, [nc, kpt_shape]]
