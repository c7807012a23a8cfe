data_sources = files(
  'augment/layer.cpp',
  'augment/painting.cpp',
  'augment/pixel_rows.cpp',
  'augment/samples.cpp',
  'augment/scene.cpp',
  'dataset.cpp',
  'dataset_file.cpp',
  'image_weights.cpp',
  'images.cpp',
  'loader.cpp',
  'pixel_range.cpp',
  'random_batch.cpp',
  'read/coco_file.cpp',
  'read/folders.cpp',
  'read/image_file.cpp',
  'read/image_structure.cpp',
  'read/jpeg_decoder.cpp',
  'read/label_file.cpp',
  'read/label_finder.cpp',
  'read/png_decoder.cpp',
  'read/scan_cache.cpp',
  'read/text_lines.cpp',
  'relocations.cpp',
  'sampler.cpp',
  'shapes_dataset.cpp',
  'shared_memory.cpp',
  'statistics.cpp',
  'warnings.cpp',
)
data_dependencies = [highway]
foreach name : ['libjpeg', 'libpng', 'pugixml', 'RapidJSON', 'zlib']
  data_dependencies += dependency(name, include_type: 'system')
endforeach
