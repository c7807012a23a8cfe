# What a wheel holds. meson-python packs the files that are installed with the tag `wheel`.

pyav_module = shared_module(
  'yoke_pyav',
  'pyav_module.cpp',
  gnu_symbol_visibility: 'hidden',
  dependencies: [engine, opencv],
)
if get_option('wheel') == 'none'
  subdir_done()
endif

# The wheel's video module takes the place of OpenCV's.
wheel_libraries = [engine_library, yoke_library]
foreach module : back_ends
  wheel_libraries += module.name() == 'yoke_video' ? [] : [module]
endforeach
wheel_package = custom_target(
  output: 'yoke',
  command: [
    python_installation, files('stage.py'), '@OUTPUT@',
    '--kind', get_option('wheel'),
    '--extension', python_extension,
    '--command', command,
    '--video', pyav_module,
    '--libraries', wheel_libraries,
    with_cuda ? ['--cuda', cuda_found['cuda_version'].split('.')[0]] : [],
  ],
  depends: python_package,
  build_always_stale: true,
  install: true,
  install_dir: python_installation.get_install_dir(),
  install_tag: 'wheel',
)
python_installation.install_sources(python_launcher, install_tag: 'wheel')
alias_target('wheel-contents', wheel_package)
