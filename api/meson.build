api_sources = files(
  'device_choice.cpp',
  'research/benchmark.cpp',
  'research/dump.cpp',
  'research/gradcheck.cpp',
  'research/graph_drawing.cpp',
  'research/profile.cpp',
  'research/subjects.cpp',
)
