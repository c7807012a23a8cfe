project(
  'yoke',
  'cpp',
  version: '0.3.0',
  meson_version: '>=1.12',
  default_options: [
    'cpp_std=c++20',
    'optimization=2',
    'debug=false',
    'warning_level=2',
    'b_ndebug=true',
    # Most of a file's compile time goes to templates that every file uses, so files are compiled in groups.
    'unity=on',
    'unity_size=16',
    'pkgconfig.relocatable=true',
  ],
)

fs = import('fs')
prefix = get_option('prefix')
cpp = meson.get_compiler('cpp')
root = include_directories('.')
# Without errno, square roots and exponentials can be vectorised.
add_project_arguments('-fno-math-errno', '-DYOKE_VERSION="@0@"'.format(meson.project_version()), language: 'cpp')
# In a unity group, GCC takes a source file's anonymous namespace for that of a header.
add_project_arguments(cpp.get_supported_arguments('-Wno-subobject-linkage'), language: 'cpp')

fmt = dependency('fmt', include_type: 'system')
eigen = dependency('eigen3', include_type: 'system')
highway = dependency('libhwy', include_type: 'system')
tbb = dependency('tbb', include_type: 'system')
yaml = dependency('yaml-cpp', include_type: 'system')
json = dependency('nlohmann_json', include_type: 'system')
gloo = cpp.find_library('gloo', has_headers: 'gloo/allreduce.h')
xxhash = dependency('libxxhash', include_type: 'system')
cli11 = dependency('CLI11', include_type: 'system')
zip = dependency('libzip', include_type: 'system')
glib = dependency('glib-2.0', include_type: 'system')
pango = dependency('pangoft2', include_type: 'system')
cpp.has_header('protozero/pbf_writer.hpp', required: true)
# Debian ships OpenCV's pkg-config file only with all of OpenCV, so the two modules are named here.
# Its imgcodecs would load a hundred more libraries, so data/codecs/ calls the codec libraries directly.
opencv_headers = '/usr/include/opencv4'
opencv = declare_dependency(
  include_directories: include_directories(opencv_headers, is_system: true),
  dependencies: [cpp.find_library('opencv_core'), cpp.find_library('opencv_imgproc')],
)

videoio = cpp.find_library('opencv_videoio', required: get_option('video'))
summary('Video', videoio.found(), bool_yn: true)

subdir('engine/cuda')

subdir('engine')
subdir('ops')
subdir('graph')
subdir('models')
subdir('data')
subdir('tasks')
subdir('infer')
subdir('train')
subdir('report')
subdir('api')
subdir('tools')

# Libraries are declared here so that they lie beside the executable, where the back ends are looked for.
library_folder = get_option('libdir') / 'yoke'
# Each library calls its own copies of the standard library's templates. Otherwise it would call those of the
# command or of the Python module, which are not optimised.
own_functions = cpp.get_supported_link_arguments('-Wl,-Bsymbolic-functions')
privately_installed = {'link_args': own_functions, 'install': true, 'install_dir': library_folder, 'install_rpath': '$ORIGIN'}
engine_library = shared_library(
  'yoke_engine',
  engine_sources + op_sources,
  include_directories: root,
  dependencies: [fmt, eigen, highway, tbb, yaml, json, gloo, xxhash, dependency('dl')],
  kwargs: privately_installed,
)
engine = declare_dependency(link_with: engine_library, include_directories: root, dependencies: fmt)

back_ends = []
# The best CPU back end that this processor can run.
native_cpu_module = []
foreach target, flags : cpu_target_flags
  if target not in get_option('cpu_targets')
    continue
  endif
  cpu_module = shared_module(
    'yoke_cpu_' + target,
    cpu_sources + portable_kernels + cpu_kernels,
    cpp_args: flags + ['-DYOKE_CPU_TARGET="@0@"'.format(target)],
    gnu_symbol_visibility: 'hidden',
    dependencies: [engine, highway],
    kwargs: privately_installed,
  )
  back_ends += cpu_module
  feature = cpu_target_features.get(target, '')
  if native_cpu_module.length() == 0 and (feature == '' or cpp.get_define(feature, args: '-march=native') != '')
    native_cpu_module = [cpu_module]
  endif
endforeach
native_modules = native_cpu_module

if with_cuda
  # In two parts, which the tests link against stand-ins for NVIDIA's libraries.
  cuda_part = {
    'cpp_args': cuda_build_facts,
    'gnu_symbol_visibility': 'hidden',
    'dependencies': [engine, cuda_headers],
  }
  cuda_host_part = static_library('cuda_host', cuda_host_sources, kwargs: cuda_part)
  cuda_kernel_part = static_library(
    'cuda_kernels',
    cuda_sources + cuda_host_kernels + cuda_kernels + portable_kernels_as_cuda,
    cuda_args: kernel_nvcc_flags + architecture_flags + cuda_build_facts,
    override_options: ['cuda_std=c++20'],
    kwargs: cuda_part,
  )
  cuda_host_objects = cuda_host_part.extract_all_objects(recursive: false)
  cuda_kernel_objects = cuda_kernel_part.extract_all_objects(recursive: false)
  cuda_module = shared_module(
    'yoke_cuda',
    nccl_loader,
    objects: [cuda_host_objects, cuda_kernel_objects],
    gnu_symbol_visibility: 'hidden',
    # nvcc would link a static runtime, and cannot take libraries by their versioned names.
    link_language: 'cpp',
    dependencies: [engine, cuda, dependency('dl')],
    build_rpath: cuda_found['rpath'],
    kwargs: privately_installed + {'install_rpath': '$ORIGIN:' + cuda_found['rpath']},
  )
  back_ends += cuda_module
  if cuda_found['has_driver'] == 'True'
    native_modules += cuda_module
  endif
endif

if videoio.found()
  video_module = shared_module(
    'yoke_video',
    video_sources,
    include_directories: root,
    gnu_symbol_visibility: 'hidden',
    dependencies: [opencv, videoio],
    kwargs: privately_installed,
  )
  back_ends += video_module
  native_modules += video_module
endif

pixel_rows = static_library(
  'pixel_rows',
  pixel_rows_source,
  override_options: ['unity=off'],
  dependencies: [engine, highway, opencv],
)
# For code that only describes work: it compiles in a fraction of the time.
quick_to_compile = ['optimization=0']

command_flags = static_library(
  'flags',
  flag_sources,
  override_options: quick_to_compile + ['unity=on', 'unity_size=100'],
  cpp_args: '-fvisibility-inlines-hidden',
  dependencies: [engine, yaml, json, opencv, cli11],
)
tracking = static_library('tracking', tracking_sources, dependencies: [engine, yaml, eigen])
yoke_library = shared_library(
  'yoke',
  graph_sources + data_sources + tasks_sources + infer_sources + train_sources + report_sources + api_sources + shipped_source,
  link_whole: [pixel_rows, command_flags, tracking],
  dependencies: [engine, yaml, json, opencv, glib, pango, zip, dependency('threads')] + data_dependencies,
  kwargs: privately_installed,
)
yoke = declare_dependency(link_with: yoke_library, dependencies: [engine, yaml, json, opencv])

command = executable(
  'yoke',
  command_sources,
  override_options: quick_to_compile + ['unity=on', 'unity_size=100'],
  dependencies: [yoke, cli11],
  install: true,
  install_rpath: '$ORIGIN' / fs.relative_to(prefix / library_folder, prefix / get_option('bindir')),
)
install_subdir('models', install_dir: get_option('datadir') / 'yoke', exclude_files: ['meson.build', 'shipped.cpp.in'])
install_subdir('examples', install_dir: get_option('datadir') / 'yoke')
install_subdir('docs', install_dir: get_option('datadir') / 'doc/yoke')
install_data('README.md', 'CHANGELOG.md', install_dir: get_option('datadir') / 'doc/yoke')

meson.add_install_script('tools/install-headers', meson.project_source_root(), get_option('includedir') / 'yoke')
library_flags = ['-L${libdir}/yoke', '-Wl,-rpath,${libdir}/yoke']
# A kernel's headers include cuDNN's, which need not lie in the toolkit.
plugin_nvcc_flags = kernel_nvcc_flags + (with_cuda ? ['-Xcompiler=-idirafter' + cuda_found['cudnn_headers']] : [])
pkgconfig = import('pkgconfig')
pkgconfig.generate(
  name: 'yoke',
  description: 'Dataflow graphs with autograd and planned memory, on CPUs and GPUs',
  subdirs: 'yoke',
  libraries: library_flags + ['-lyoke_engine'],
  requires: ['fmt'],
)
pkgconfig.generate(
  name: 'yoke-api',
  description: 'Trains, scores, exports and runs YOLO models, through api/yoke.h',
  subdirs: 'yoke',
  libraries: library_flags + ['-lyoke'],
)
pkgconfig.generate(
  name: 'yoke-plugin',
  description: 'Ops, kernels, modules, heads and tasks for yoke --plugin',
  libraries: library_flags + ['-lyoke'],
  requires: ['yoke', 'libhwy', 'yaml-cpp'],
  extra_cflags: ['-DYOKE_PLUGIN_FOR=' + meson.project_version(), '-isystem' + opencv_headers],
  unescaped_variables: {'cuda_flags': ' '.join(plugin_nvcc_flags)},
)

executable('predict_timer', 'tools/peer/predict_timer.cpp', override_options: quick_to_compile, dependencies: yoke)

alias_target('product', command, back_ends)
alias_target('this-machine', command, native_modules)

subdir('api/python')
if with_python
  subdir('tools/packaging')
endif

# pip builds in a folder of its own, where no test is ever run.
if get_option('tests') and get_option('wheel') != 'linked'
  subdir('tests')
endif
