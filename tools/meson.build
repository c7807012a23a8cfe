command_sources = files(
  'yoke/bench.cpp',
  'yoke/check.cpp',
  'yoke/doctor.cpp',
  'yoke/flags.cpp',
  'yoke/info.cpp',
  'yoke/main.cpp',
  'yoke/plan.cpp',
  'yoke/ranks.cpp',
  'yoke/shapes.cpp',
  'yoke/train.cpp',
  'yoke/val.cpp',
)
