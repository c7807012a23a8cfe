recorder_module = shared_module(
  'yoke_cuda',
  'runtime.cpp',
  objects: cuda_kernel_objects,
  gnu_symbol_visibility: 'hidden',
  override_options: ['optimization=1'],
  link_with: stand_in_libraries,
  link_args: ['-Wl,--exclude-libs,ALL', '-Wl,--no-undefined'],
  build_by_default: false,
  dependencies: [engine, cudnn, dependency('dl')],
)
on_recorder = configure_file(input: 'on-recorder', output: 'on-recorder', copy: true)

test(
  'recorded steps',
  with_shared,
  args: [on_recorder, python.full_path(), files('test_recorded.py')],
  env: command_environment,
  suite: ['cuda', 'reference'],
  depends: [recorder_module, command] + back_ends,
)
