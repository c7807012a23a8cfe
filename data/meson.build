data_sources = files(
  'augment/layer.cpp',
  'augment/painting.cpp',
  'augment/samples.cpp',
  'augment/scene.cpp',
  'codecs/bmp_codec.cpp',
  'codecs/encoding.cpp',
  'codecs/image_structure.cpp',
  'codecs/jpeg2000_codec.cpp',
  'codecs/jpeg_codec.cpp',
  'codecs/png_codec.cpp',
  'codecs/pnm_codec.cpp',
  'codecs/tiff_codec.cpp',
  'codecs/webp_codec.cpp',
  'contour.cpp',
  'dataset.cpp',
  'dataset_file.cpp',
  'distinct_names.cpp',
  'image_weights.cpp',
  'images.cpp',
  'instances.cpp',
  'letterbox.cpp',
  'loader.cpp',
  'pixel_range.cpp',
  'random_batch.cpp',
  'read/coco_file.cpp',
  'read/folders.cpp',
  'read/image_file.cpp',
  'read/keypoint_layout.cpp',
  'read/label_file.cpp',
  'read/label_finder.cpp',
  'read/scan_cache.cpp',
  'read/text_lines.cpp',
  'relocations.cpp',
  'sampler.cpp',
  'scan.cpp',
  'shapes_dataset.cpp',
  'shared_memory.cpp',
  'statistics.cpp',
  'warnings.cpp',
)
# Highway includes this file again for each instruction set, so it cannot be in a unity group.
pixel_rows_source = files('augment/pixel_rows.cpp')
data_dependencies = [highway]
foreach name : ['libjpeg', 'libopenjp2', 'libpng', 'libtiff-4', 'libwebp', 'pugixml', 'RapidJSON', 'zlib']
  data_dependencies += dependency(name, include_type: 'system')
endforeach
cpp.has_header('stb/stb_image.h', required: true)
