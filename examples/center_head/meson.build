project('center_head', 'cpp', default_options: ['cpp_std=c++20', 'optimization=0', 'debug=false'])

# The plugin only builds graphs, so it needs no optimisation and no CUDA compiler to run on a GPU.
shared_module('center_head', 'plugin.cpp', dependencies: dependency('yoke-plugin'), gnu_symbol_visibility: 'hidden')
