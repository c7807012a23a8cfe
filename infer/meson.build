infer_sources = files(
  'class_names.cpp',
  'containers.cpp',
  'detection.cpp',
  'frames.cpp',
  'label_files.cpp',
  'memory.cpp',
  'predictor.cpp',
  'result_files.cpp',
  'run_folder.cpp',
  'scoring.cpp',
  'sources.cpp',
)

video_sources = files('video_module.cpp')
