project('detect', 'cpp', default_options: ['cpp_std=c++20', 'debug=false'])

executable('detect', 'main.cpp', dependencies: dependency('yoke-api'))
