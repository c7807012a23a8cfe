infer_sources = files(
  'audit/evidence.cpp',
  'audit/label_audit.cpp',
  'audit/logistic.cpp',
  'augmented_view.cpp',
  'budget.cpp',
  'class_names.cpp',
  'containers.cpp',
  'detection.cpp',
  'detector.cpp',
  'evaluator.cpp',
  'frames.cpp',
  'input_pixels.cpp',
  'label_files.cpp',
  'memory.cpp',
  'predictor.cpp',
  'prototypes.cpp',
  'run_folder.cpp',
  'scoring.cpp',
  'scoring_files.cpp',
  'sequences.cpp',
  'sources.cpp',
  'split_reader.cpp',
  'tile_merger.cpp',
  'tiled_prediction.cpp',
)

tracking_sources = files('tracking/assignment.cpp', 'tracking/byte_track.cpp', 'tracking/settings.cpp')

video_sources = files('video_module.cpp')
