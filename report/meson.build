report_sources = files(
  'charts.cpp',
  'figure.cpp',
  'history.cpp',
  'page.cpp',
  'pictures.cpp',
  'plot.cpp',
  'reporter.cpp',
  'result_files.cpp',
  'scoring_report.cpp',
  'tensorboard.cpp',
  'text.cpp',
)
