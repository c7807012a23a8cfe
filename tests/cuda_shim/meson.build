sanitizers = ['-fsanitize=address,undefined', '-fno-sanitize-recover=all', '-fno-sanitize=vptr,null']

# The recorder uses these too.
stand_in_libraries = static_library(
  'stand_in_libraries',
  files('card.cpp', 'cublas.cpp', 'cudnn.cpp', 'nccl.cpp', 'strided.cpp'),
  objects: cuda_host_objects,
  gnu_symbol_visibility: 'hidden',
  override_options: ['optimization=1'],
  build_by_default: false,
  dependencies: [engine, cuda_headers, eigen],
)
shim_runtime = static_library(
  'shim_runtime',
  files('runtime.cpp', 'threads.cpp'),
  gnu_symbol_visibility: 'hidden',
  override_options: ['optimization=1'],
  build_by_default: false,
  dependencies: [engine, cuda_headers],
)
shim = declare_dependency(
  # This folder comes first, so that its launch_kernel.cuh is the one found.
  compile_args: sanitizers + [
    '-iquote' + meson.current_source_dir(),
    '-include' + meson.current_source_dir() / 'prelude.h',
    '-DYOKE_CUDA',
    '-Wno-unknown-pragmas',
  ],
  link_args: sanitizers + ['-Wl,--exclude-libs,libstand_in_libraries.a'],
  link_with: [shim_runtime, stand_in_libraries],
  dependencies: [engine, cudnn, cpp.find_library('boost_context'), dependency('dl')],
)

cuda_as_cpp = []
foreach source : cuda_sources + cuda_kernels
  path = fs.relative_to(source, meson.project_source_root())
  cuda_as_cpp += configure_file(input: include_template, output: path.underscorify() + '.cpp', configuration: {'SOURCE': path})
endforeach

shim_module = shared_module(
  'yoke_cuda',
  cuda_as_cpp + cuda_host_kernels + portable_kernels,
  cpp_args: cuda_build_facts + ['-DYOKE_MAX_LIBRARY_ELEMENTS=30000', '-D_GLIBCXX_ASSERTIONS'],
  gnu_symbol_visibility: 'hidden',
  override_options: ['optimization=1'],
  build_by_default: false,
  dependencies: shim,
)

runtime_paths = {}
foreach key, library : {'ASAN': 'libasan.so', 'LIBSTDCXX': 'libstdc++.so'}
  runtime_paths += {key: run_command(cpp, '-print-file-name=' + library, check: true).stdout().strip()}
endforeach
on_shim = find_program(configure_file(input: 'on-shim.in', output: 'on-shim', configuration: runtime_paths))

test(
  'planted bugs',
  executable(
    'planted_bugs',
    'planted_bugs_test.cpp',
    override_options: quick_to_compile,
    build_by_default: false,
    dependencies: shim,
  ),
  suite: 'shim',
  env: {'ASAN_OPTIONS': 'detect_leaks=0'},
)

needed = [shim_module, command] + back_ends
# A race shows as a difference between the two orders in which the shim can run a kernel's threads.
backwards = {'YOKE_SHIM_REVERSED': '1'}
foreach order, environment : {'forwards': {}, 'backwards': backwards}
  test('ops ' + order, on_shim, args: op_tests, env: environment, suite: 'shim', depends: needed)
endforeach
foreach name, order : {'blocks': {}, 'classify': {}, 'commands': backwards, 'musgd': {}, 'pose': backwards, 'ranks': {}, 'research': {}, 'results': {}, 'rotated_boxes': backwards, 'segmentation': backwards, 'weights': {}}
  test(name, on_shim, args: [python.full_path(), command_tests[name]], env: order + command_environment, suite: 'shim', depends: needed)
endforeach
test(
  'self-check',
  on_shim,
  args: [python.full_path(), files('test_self_check.py')],
  env: command_environment,
  suite: 'shim',
  depends: needed,
)
test(
  'longest thread',
  with_shared,
  args: [on_shim.full_path(), executable('visits_test', 'visits_test.cpp', override_options: quick_to_compile, dependencies: testing)],
  suite: ['shim', 'reference'],
  depends: needed,
)
test('units', on_shim, args: [unit_tests, '--test-case=device:*'], suite: 'shim', depends: needed)
test(
  'losses',
  with_shared,
  args: [on_shim.full_path(), reference_tests, '--test-case=the losses*,*MuSGD*'],
  suite: ['shim', 'reference'],
  depends: needed,
)
# Between them, these run the kernels of every task. Each takes the shim a quarter of a minute or more.
foreach name : ['yolo11n-cls', 'yolo11n-obb', 'yolo26n-pose', 'yolo26n-seg']
  test(
    'parity ' + name,
    with_shared,
    args: [on_shim.full_path(), parity, task_steps / name, '--gpu'],
    suite: ['shim', 'reference'],
    depends: needed,
  )
endforeach
test(
  'parity yolov7-tiny',
  with_shared,
  args: [on_shim.full_path(), parity, steps / 'yolov7-tiny', '--gpu'],
  suite: ['shim', 'reference'],
  depends: needed,
)
