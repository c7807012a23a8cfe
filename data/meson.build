data_sources = files(
  'dataset.cpp',
  'dataset_file.cpp',
  'image_weights.cpp',
  'images.cpp',
  'labels.cpp',
  'loader.cpp',
  'sampler.cpp',
  'samples.cpp',
  'shapes_dataset.cpp',
  'text_lines.cpp',
)
