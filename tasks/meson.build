tasks_sources = files(
  'average_precision.cpp',
  'detect/anchor_fitting.cpp',
  'detect/coco_metrics.cpp',
  'detect/coco_results.cpp',
  'detect/review.cpp',
  'detect/task.cpp',
  'metric.cpp',
  'nms.cpp',
  'task.cpp',
)
