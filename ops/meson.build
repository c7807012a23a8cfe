# Ops whose one kernel.cpp serves every back end.
portable_ops = [
  'activation',
  'anchor_decode',
  'anchor_loss',
  'anchor_match',
  'arithmetic',
  'avg_pool',
  'batch_norm',
  'box_overlap',
  'candidates',
  'channel_groups',
  'collective',
  'concat',
  'constant',
  'dfl_loss',
  'dropout',
  'elementwise',
  'flow',
  'hide_unlabelled',
  'image_row',
  'indexing',
  'keypoint_align',
  'keypoint_errors',
  'keypoint_loss',
  'layout',
  'mask_align',
  'mask_areas',
  'mask_loss',
  'max_pool',
  'modulate',
  'normalize',
  'optimizer',
  'pad_targets',
  'pixels',
  'point_decode',
  'reduce',
  'resize',
  'semantic_loss',
  'sim_ota',
  'task_align',
  'upsample',
  'windows',
]

op_sources = files('activation/activation.cpp', 'attention/op.cpp', 'examples.cpp', 'conv/op.cpp', 'depthwise/op.cpp', 'detection/grid.cpp', 'detection/iou_kind.cpp', 'detection/points.cpp', 'matmul/op.cpp', 'muon/batches.cpp', 'muon/op.cpp', 'strassen/op.cpp')
cpu_kernels = files('activation/cpu.cpp', 'attention/cpu.cpp', 'conv/cpu.cpp', 'depthwise/cpu.cpp', 'matmul/cpu.cpp', 'muon/cpu.cpp', 'strassen/cpu.cpp')
cuda_kernels = files('attention/cuda.cu', 'conv/cuda.cu', 'conv/engine_check.cu', 'depthwise/cuda.cu', 'matmul/cuda.cu', 'muon/cuda.cu')
cuda_host_kernels = files(
  'conv/conv_problem.cpp',
  'conv/cudnn_plan.cpp',
  'conv/engine_choice.cpp',
  'conv/engine_timing.cpp',
)

include_template = files('include.in')
portable_kernels = []
portable_kernels_as_cuda = []
foreach op : portable_ops
  op_sources += files(op / 'op.cpp')
  portable_kernels += files(op / 'kernel.cpp')
  # Meson picks the compiler by the file's extension.
  portable_kernels_as_cuda += configure_file(
    input: include_template,
    output: op + '.cu',
    configuration: {'SOURCE': 'ops' / op / 'kernel.cpp'},
  )
endforeach
