engine_sources = files(
  'arena.cpp',
  'autograd.cpp',
  'backends.cpp',
  'cgroups.cpp',
  'dependencies.cpp',
  'device.cpp',
  'executor.cpp',
  'gloo.cpp',
  'gpu_cards.cpp',
  'graph.cpp',
  'host_memory.cpp',
  'installation.cpp',
  'io/choice_cache.cpp',
  'io/log.cpp',
  'io/files.cpp',
  'io/output_folder.cpp',
  'io/quoting.cpp',
  'io/safetensors.cpp',
  'io/yaml_file.cpp',
  'op.cpp',
  'plan.cpp',
  'plugins.cpp',
  'process_group.cpp',
  'read_file.cpp',
  'recompute.cpp',
  'registry.cpp',
  'session.cpp',
  'session_context.cpp',
  'storage.cpp',
  'tensor.cpp',
  'threads.cpp',
)

cpu_sources = files('cpu/device.cpp')
# The compiler's macro that shows that a processor can run a target.
cpu_target_features = {'avx512': '__AVX512VL__', 'avx2': '__AVX2__'}
# From the fastest down.
cpu_target_flags = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  cpu_target_flags = {
    'avx512': ['-march=x86-64-v4', '-DHWY_DISABLE_PCLMUL_AES'],
    'avx2': ['-march=x86-64-v3', '-DHWY_DISABLE_PCLMUL_AES'],
    'baseline': ['-march=x86-64-v2', '-DHWY_DISABLE_PCLMUL_AES'],
  }
elif host_machine.cpu_family() == 'aarch64'
  # Highway 1.0 marks its NEON functions as needing crypto, though those that we use do not.
  cpu_target_flags = {'baseline': ['-march=armv8-a+crypto']}
endif

cuda_sources = files('cuda/device.cu')
cuda_host_sources = files(
  'cuda/cuda_graph.cpp',
  'cuda/cudnn_descriptor.cpp',
  'cuda/libraries.cpp',
  'cuda/matrix_product.cpp',
  'cuda/nccl.cpp',
  'cuda/status.cpp',
  'cuda/transfers.cpp',
)
# The shim has its own.
nccl_loader = files('cuda/nccl_library.cpp')
