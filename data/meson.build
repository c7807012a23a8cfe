data_sources = files(
  'dataset.cpp',
  'dataset_file.cpp',
  'draw/layer.cpp',
  'draw/painting.cpp',
  'draw/pixel_rows.cpp',
  'draw/scene.cpp',
  'image_weights.cpp',
  'images.cpp',
  'loader.cpp',
  'random_batch.cpp',
  'read/coco_file.cpp',
  'read/folders.cpp',
  'read/image_file.cpp',
  'read/image_structure.cpp',
  'read/label_file.cpp',
  'read/label_finder.cpp',
  'read/scan_cache.cpp',
  'read/text_lines.cpp',
  'sampler.cpp',
  'samples.cpp',
  'shapes_dataset.cpp',
  'shared_memory.cpp',
  'statistics.cpp',
  'warnings.cpp',
)
data_dependencies = [highway]
foreach name : ['libjpeg', 'pugixml', 'RapidJSON', 'zlib']
  data_dependencies += dependency(name, include_type: 'system')
endforeach
