# YOLO26 for pose estimation. Each of COCO's 17 keypoints has an x, a y and a visibility.

based_on: yolo26
kpt_shape: [17, 3]
last_layer: [[16, 19, 22], 1, Pose26, [nc, kpt_shape]]
