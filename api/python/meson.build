# The package is assembled in the build folder, where PYTHONPATH=build/api/python finds it.
python_installation = import('python').find_installation(pure: false, modules: ['nanobind'], required: get_option('python'))
python_headers = dependency('', required: false)
if python_installation.found()
  python_headers = python_installation.dependency(include_type: 'system', required: get_option('python'))
endif
with_python = python_headers.found()
summary('Python package', with_python, bool_yn: true)
if not with_python
  subdir_done()
endif

# nanobind comes from pip as source code, with only CMake files to describe it.
nanobind_root = run_command(
  python_installation, '-c', 'import nanobind; print(nanobind.__path__[0])',
  check: true,
).stdout().strip()
nanobind_headers = declare_dependency(
  compile_args: ['-isystem' + nanobind_root / 'include'],
  dependencies: python_headers,
)
nanobind_library = static_library(
  'nanobind',
  nanobind_root / 'src/nb_combined.cpp',
  cpp_args: ['-DNB_BUILD', '-fno-strict-aliasing', '-isystem' + nanobind_root / 'ext/robin_map/include'],
  override_options: ['unity=off', 'warning_level=0', 'werror=false', 'optimization=1'],
  gnu_symbol_visibility: 'hidden',
  dependencies: nanobind_headers,
)
nanobind = declare_dependency(link_with: nanobind_library, dependencies: nanobind_headers)

binding_sources = files(
  'arrays.cpp',
  'conversions.cpp',
  'errors.cpp',
  'module.cpp',
  'research/graphs.cpp',
  'research/op_table.cpp',
  'research/registration.cpp',
  'without_gil.cpp',
  'yolo.cpp',
)

python_launcher = files('_yoke_launcher.py')
python_launcher_copy = fs.copyfile(python_launcher[0])

subdir('yoke')
