project('classifier', 'cpp', default_options: ['cpp_std=c++20', 'optimization=1', 'debug=false'])

executable('classifier', 'main.cpp', dependencies: dependency('yoke'))
