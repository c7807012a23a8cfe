api_sources = files(
  'detection.cpp',
  'device_choice.cpp',
  'exporting.cpp',
  'research/benchmark.cpp',
  'research/dump.cpp',
  'research/gradcheck.cpp',
  'research/graph_drawing.cpp',
  'research/profile.cpp',
  'research/subjects.cpp',
  'training.cpp',
  'validation.cpp',
)
