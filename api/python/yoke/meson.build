python_files = files(
  '__init__.py',
  '_core.pyi',
  '_errors.py',
  'py.typed',
)

python_extension = python_installation.extension_module(
  '_core',
  binding_sources,
  override_options: quick_to_compile,
  dependencies: [yoke, nanobind],
)
python_package = [python_extension]
foreach file : python_files
  python_package += fs.copyfile(file)
endforeach
alias_target('python', python_package, native_modules)
