# Finds the toolkit and cuDNN, and sets the flags that the CUDA back end is compiled with.

kernel_nvcc_flags = ['-DYOKE_CUDA', '--extended-lambda', '--expt-relaxed-constexpr']
# nvcc cannot run fmt's compile-time checks; the host build of the same files in tests/ does.
kernel_nvcc_flags += ['-DFMT_CONSTEVAL=', '-DFMT_USE_CONSTEXPR=1']

cuda_found = {}
if get_option('cuda').allowed()
  nvcc_works = add_languages('cuda', required: false, native: false)
  nvcc = find_program(nvcc_works ? meson.get_compiler('cuda').cmd_array()[-1] : 'nvcc', required: false)
  search = run_command(
    find_program('python3'),
    meson.project_source_root() / 'tools/find_cuda.py',
    meson.current_build_dir() / 'include',
    get_option('cudnn_root'),
    nvcc.found() ? nvcc.full_path() : '',
    check: true,
  )
  foreach line : search.stdout().splitlines()
    pair = line.split('\t')
    cuda_found += {pair[0]: pair[1]}
  endforeach
  if 'cudnn' in cuda_found and not nvcc_works
    cuda_found = {
      'problem': '@0@ cannot compile a test program, usually since GCC is too new for it; see meson-logs/meson-log.txt. Install a later CUDA, or an older GCC and set CXX and NVCC_CCBIN to it'.format(nvcc.full_path()),
    }
  endif
endif

with_cuda = 'cudnn' in cuda_found
get_option('cuda').require(with_cuda, error_message: cuda_found.get('problem', 'no nvcc is on the PATH'))
cuda_notice = ''
if 'problem' in cuda_found
  cuda_notice = 'yoke is built WITHOUT its CUDA back end, and will not use a GPU: @0@. Then build again. For a CPU-only build without this notice, give -Dcuda=disabled.'.format(cuda_found['problem'])
  warning(cuda_notice)
endif
# The scripts in tools/ repeat it after the build's own output.
configure_file(input: 'notice.in', output: 'notice.txt', configuration: {'NOTICE': cuda_notice})
summary('CUDA back end', with_cuda, bool_yn: true)
if not with_cuda
  subdir_done()
endif

architectures = get_option('gpu_architectures')
if architectures == ['native']
  architectures = cuda_found['native_architectures'].replace(',', ' ').split()
endif
if architectures.length() == 0
  architectures = cuda_found['architectures'].split(',')
endif
# The kernels use nothing newer than bfloat16, which came with 8.0. So later cards share one compilation to
# PTX, which also serves those that are newer than this nvcc.
architecture_flags = []
foreach architecture : architectures
  virtual = architecture.to_int() < 80 ? architecture : '80'
  architecture_flags += '-gencode=arch=compute_@0@,code=sm_@1@'.format(virtual, architecture)
endforeach
architecture_flags += '-gencode=arch=compute_@0@,code=compute_@0@'.format(virtual)
architecture_flags += cuda_found['cuda_version'].version_compare('>=12.8') ? '--compress-mode=size' : '-Xfatbin=-compress-all'
cuda_build_facts = ['-DYOKE_OLDEST_GPU=' + architectures[0], '-DYOKE_GPU_ARCHITECTURES="@0@"'.format(' '.join(architectures))]

cuda_include_flags = []
foreach folder : cuda_found['includes'].split(':')
  cuda_include_flags += '-isystem' + folder
endforeach
cuda_headers = declare_dependency(compile_args: cuda_include_flags)
cudnn = declare_dependency(link_args: cuda_found['cudnn'], dependencies: cuda_headers)
cuda = declare_dependency(link_args: [cuda_found['cudart'], cuda_found['cublas']], dependencies: cudnn)
summary(
  {
    'CUDA': cuda_found['cuda_version'],
    'cuDNN': '@0@ in @1@'.format(cuda_found['cudnn_version'], cuda_found['cudnn']),
    'GPU architectures': ', '.join(architectures),
    'Several GPUs': cuda_found['has_nccl'] == 'True' ? 'yes' : 'NO: install NCCL with its header, and build again',
  },
)
