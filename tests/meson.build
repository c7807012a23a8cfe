shared = meson.project_source_root() / '..' / 'shared'

# Asserts as single calls compile several times faster.
doctest = declare_dependency(compile_args: '-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS')
cpp.has_header('doctest/doctest.h', required: true)

support = static_library(
  'support',
  files('support/check_op.cpp', 'support/testing.cpp', 'reference/fixtures.cpp'),
  cpp_args: '-DYOKE_SHARED_FOLDER="@0@"'.format(shared),
  # The parity program has its own main, and takes only the objects that do not need doctest's.
  override_options: ['optimization=1', 'unity=off'],
  dependencies: [yoke, doctest],
)
test_main = static_library('test_main', 'support/main.cpp', override_options: quick_to_compile)
testing = declare_dependency(link_with: [support, test_main], dependencies: [yoke, doctest])

op_tests = executable(
  'op_tests',
  files(
    'ops/attention_test.cpp',
    'ops/conv_test.cpp',
    'ops/detection_test.cpp',
    'ops/dropout_test.cpp',
    'ops/elementwise_test.cpp',
    'ops/general_test.cpp',
    'ops/keypoint_loss_test.cpp',
    'ops/large_offsets_test.cpp',
    'ops/layers_test.cpp',
    'ops/library_test.cpp',
    'ops/mask_loss_test.cpp',
    'ops/muon_test.cpp',
    'ops/optimizer_test.cpp',
    'ops/plain_detection.cpp',
    'ops/rle_loss_test.cpp',
    'ops/semantic_loss_test.cpp',
    'ops/task_overlaps_test.cpp',
    'tasks/class_weights_test.cpp',
    'tasks/one_to_one_test.cpp',
    'tasks/unlabelled_loss_test.cpp',
  ),
  override_options: quick_to_compile,
  dependencies: [testing, eigen],
)
unit_tests = executable(
  'unit_tests',
  files(
    'api/public_test.cpp',
    'data/crops_test.cpp',
    'data/dataset_forms_test.cpp',
    'data/dataset_test.cpp',
    'data/image_weights_test.cpp',
    'data/images_test.cpp',
    'data/instances_test.cpp',
    'data/loader_test.cpp',
    'data/stacks_test.cpp',
    'data/sources_test.cpp',
    'engine/graph_test.cpp',
    'engine/io_test.cpp',
    'engine/plan_test.cpp',
    'graph/defined_blocks_test.cpp',
    'graph/folding_test.cpp',
    'graph/head_test.cpp',
    'graph/model_test.cpp',
    'infer/audit_test.cpp',
    'infer/containers_test.cpp',
    'infer/tiles_test.cpp',
    'tasks/masks_test.cpp',
    'tasks/protocol_test.cpp',
    'tasks/pose_test.cpp',
    'tasks/review_test.cpp',
    'tasks/rotated_boxes_test.cpp',
    'tasks/task_test.cpp',
    'train/callback_test.cpp',
    'train/checkpoint_test.cpp',
    'train/ranks_test.cpp',
    'train/feeding_test.cpp',
    'train/runner_test.cpp',
    'train/settings_test.cpp',
  ),
  cpp_args: '-DYOKE_TESTS_FOLDER="@0@"'.format(meson.current_source_dir()),
  override_options: quick_to_compile + ['unity=on', 'unity_size=100'],
  dependencies: [testing, highway],
)
# OpenCV's codecs are the reference here. No other program links them, which keeps them out of the bundle.
codec_tests = executable(
  'codec_tests',
  'data/codecs_test.cpp',
  override_options: quick_to_compile,
  dependencies: [testing, cpp.find_library('opencv_imgcodecs'), dependency('libtiff-4', include_type: 'system')],
)
tracking_tests = executable(
  'tracking_tests',
  files('tracking/scenes.cpp', 'tracking/tracker_test.cpp'),
  override_options: quick_to_compile,
  dependencies: [testing, eigen],
)
# For tools/peer/tracking.py.
executable('print_scene', files('tracking/print_scene.cpp', 'tracking/scenes.cpp'), override_options: quick_to_compile, dependencies: yoke)
reference_tests = executable(
  'reference_tests',
  files(
    'reference/cases_test.cpp',
    'reference/checkpoints_test.cpp',
    'reference/classify_test.cpp',
    'reference/detect_test.cpp',
    'reference/evaluation_test.cpp',
    'reference/losses_test.cpp',
    'reference/models_test.cpp',
    'reference/musgd_test.cpp',
    'reference/one_to_one_test.cpp',
    'reference/pose_test.cpp',
    'reference/rotated_test.cpp',
    'reference/segment_test.cpp',
    'reference/trajectories_test.cpp',
  ),
  override_options: quick_to_compile + ['unity=on', 'unity_size=100'],
  dependencies: testing,
)
parity = executable('parity', 'reference/parity.cpp', override_options: quick_to_compile, dependencies: testing)

# tools/fuzz links it; building it here keeps it compiling and linted.
static_library('fuzz_readers', 'fuzz/readers.cpp', override_options: quick_to_compile, dependencies: yoke)

plugin = declare_dependency(compile_args: '-DYOKE_PLUGIN_FOR=' + meson.project_version(), dependencies: [yoke, highway])
faulty_plugin = shared_module(
  'faulty',
  files('plugins/composed.cpp', 'plugins/faulty.cpp'),
  override_options: quick_to_compile,
  gnu_symbol_visibility: 'hidden',
  dependencies: plugin,
)
# A head in Python is compared with this one.
center_head_plugin = shared_module(
  'center_head',
  files('../examples/center_head/plugin.cpp'),
  override_options: quick_to_compile,
  gnu_symbol_visibility: 'hidden',
  dependencies: plugin,
)
# The manual's test builds these against an installed copy. Naming them here gets them linted.
static_library(
  'examples',
  files(
    '../examples/classifier/main.cpp',
    '../examples/detect/main.cpp',
    '../examples/shuffle/kernel.cpp',
    '../examples/shuffle/plugin.cpp',
  ),
  override_options: ['unity=off'],
  build_by_default: false,
  dependencies: plugin,
)

python = find_program('python3')
command_environment = {
  'YOKE': command.full_path(),
  'MESON': find_program('meson').full_path(),
  'FAULTY_PLUGIN': faulty_plugin.full_path(),
  'CENTER_HEAD_PLUGIN': center_head_plugin.full_path(),
}
add_test_setup('default', is_default: true, timeout_multiplier: 20)

test('ops', op_tests, suite: 'cpu', depends: back_ends)
test('units', unit_tests, suite: 'cpu', depends: back_ends)
test('codecs', codec_tests, suite: 'cpu')
test('tracker', tracking_tests, suite: 'cpu')
command_tests = {}
foreach name : [
  'adding_classes',
  'audit',
  'blocks',
  'channels',
  'classify',
  'command_cases',
  'commands',
  'datasets',
  'dependencies',
  'export',
  'flags',
  'inference',
  'joining',
  'keywords',
  'manual',
  'musgd',
  'no_file_lost',
  'one_to_one',
  'onnx_runtime',
  'other_weights',
  'own_blocks',
  'projects',
  'pose',
  'ranks',
  'reading',
  'research',
  'results',
  'resuming',
  'rotated_boxes',
  'segmentation',
  'sources',
  'stored_files',
  'tiles',
  'tracking',
  'training_keys',
  'weights',
  'yolo26_tasks',
]
  command_tests += {name: files('cli' / 'test_@0@.py'.format(name))}
  test(
    name,
    python,
    args: command_tests[name],
    env: command_environment,
    suite: 'cpu',
    depends: [command, faulty_plugin] + back_ends,
  )
endforeach
foreach name : ['yolo11n', 'yolo26n-seg', 'yolov8n', 'yolov8n-pose-p6', 'yolov8n-seg', 'yolov8s-cls', 'yolov8s-obb']
  test('parity 8.4.190 ' + name, parity, args: meson.current_source_dir() / 'reference/steps' / name, suite: 'cpu', depends: back_ends)
endforeach
if with_python
  foreach name : ['engine', 'manual', 'predicting', 'process', 'ranks', 'research', 'tasks', 'training']
    test(
      'python ' + name,
      python_installation,
      args: files('python' / 'test_@0@.py'.format(name)),
      env: command_environment + {'PYTHONPATH': meson.project_build_root() / 'api/python'},
      suite: ['cpu', 'python'],
      depends: [command, center_head_plugin] + python_package + back_ends,
    )
  endforeach
endif
test('traits', python, args: [files('engine/test_traits.py'), cpp.cmd_array()], suite: 'cpu')
test('includes', python, args: files('test_includes.py'), suite: 'cpu')

# These compare with the upstream trainers. Exit status 77 reports a test as skipped.
with_shared = find_program('reference/with-shared')
steps = 'reference/steps'
# Parity copies whole models many times. With these, freed memory is used again, and comes in huge pages.
reuse_memory = {'MALLOC_MMAP_MAX_': '0', 'MALLOC_TRIM_THRESHOLD_': '8000000000', 'GLIBC_TUNABLES': 'glibc.malloc.hugetlb=1'}
test('reference', with_shared, args: reference_tests, env: reuse_memory, suite: 'reference', depends: back_ends)
foreach name : [
  'yolo11n',
  'yolov3-tiny',
  'yolov4-csp-darknet',
  'yolov4-p5',
  'yolov5n',
  'yolov5s-ghost',
  'yolov5s-transformer',
  'yolov7',
  'yolov7-e6e',
  'yolov7-plain',
  'yolov7-tiny',
  'yolov7-w6',
  'yolov8n',
]
  test('parity ' + name, with_shared, args: [parity, steps / name], env: reuse_memory, suite: 'reference', depends: back_ends)
endforeach
task_steps = 'reference/ultralytics-8.4.190/steps'
foreach name : [
  'yolo11n-cls',
  'yolo11n-obb',
  'yolo11n-pose',
  'yolo11n-seg',
  'yolo12n',
  'yolo26n',
  'yolo26n-obb',
  'yolo26n-pose',
  'yolo26n-seg',
  'yolov10n',
  'yolov9t',
]
  test('parity ' + name, with_shared, args: [parity, task_steps / name], env: reuse_memory, suite: 'reference', depends: back_ends)
endforeach
test('parity yolov7-w6 tight', with_shared, args: [parity, steps / 'yolov7-w6', '--tight'], env: reuse_memory, suite: 'reference', depends: back_ends)

if with_cuda
  subdir('cuda')
endif
# These plan convolutions with the real cuDNN for a card that is only described.
if with_cuda and cuda_found['cudnn_version'].version_compare('>=9.8')
  subdir('cuda_shim')
  subdir('cuda_recorder')
endif
