api_sources = files(
  'research/benchmark.cpp',
  'research/dump.cpp',
  'research/gradcheck.cpp',
  'research/graph_drawing.cpp',
  'research/profile.cpp',
  'research/subjects.cpp',
)
