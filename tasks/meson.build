tasks_sources = files(
  'detect/anchor_fitting.cpp',
  'detect/coco_metrics.cpp',
  'detect/coco_results.cpp',
  'detect/metrics.cpp',
  'detect/review.cpp',
  'nms.cpp',
)
