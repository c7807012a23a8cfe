project('shuffle', 'cpp', default_options: ['cpp_std=c++20', 'optimization=2', 'debug=false'])

yoke = dependency('yoke-plugin')
shared_module('shuffle', 'plugin.cpp', 'kernel.cpp', dependencies: yoke, gnu_symbol_visibility: 'hidden')

if add_languages('cuda', required: false, native: false)
  shared_module(
    'shuffle_cuda',
    'kernel.cu',
    cuda_args: yoke.get_variable('cuda_flags').split(),
    override_options: ['cuda_std=c++20'],
    dependencies: [yoke, dependency('cuda', modules: ['cudart'], static: false)],
    gnu_symbol_visibility: 'hidden',
  )
endif
