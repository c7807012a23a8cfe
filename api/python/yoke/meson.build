python_files = files(
  '__init__.py',
  '__main__.py',
  '_arrays.py',
  '_callbacks.py',
  '_cloudpickle.py',
  '_core.pyi',
  '_errors.py',
  '_inputs.py',
  '_metrics.py',
  '_model.py',
  '_plugins.py',
  '_rank.py',
  '_ranks.py',
  '_results.py',
  '_running.py',
  '_tables.py',
  'engine.py',
  'ops.py',
  'py.typed',
  'research.py',
)

python_extension = python_installation.extension_module(
  '_core',
  binding_sources,
  override_options: quick_to_compile,
  dependencies: [yoke, nanobind],
)
# Several ranks are started through the package's own command.
command_link = custom_target(
  output: 'yoke',
  build_subdir: 'bin',
  command: ['ln', '--symbolic', '--force', '--relative', command, '@OUTPUT@'],
  build_by_default: true,
)
python_package = [python_extension, python_launcher_copy, command_link]
foreach file : python_files
  python_package += fs.copyfile(file)
endforeach
alias_target('python', python_package, native_modules)
