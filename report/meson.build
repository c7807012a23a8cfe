report_sources = files(
  'charts.cpp',
  'figure.cpp',
  'history.cpp',
  'page.cpp',
  'pictures.cpp',
  'plot.cpp',
  'reporter.cpp',
  'tensorboard.cpp',
  'text.cpp',
)
