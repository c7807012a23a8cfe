fs = import('fs')

entries = ''
foreach name : [
  'hyp.scratch-high.yaml',
  'hyp.scratch-low.yaml',
  'hyp.scratch-med.yaml',
  'hyp.scratch.custom.yaml',
  'hyp.scratch.darknet.yaml',
  'hyp.scratch.p5.yaml',
  'hyp.scratch.p6.yaml',
  'hyp.scratch.scaled.yaml',
  'hyp.scratch.tiny.yaml',
  'hyp.shapes.yaml',
  'yolov4-csp.yaml',
  'yolov4-p5.yaml',
  'yolov4-p6.yaml',
  'yolov4-p7.yaml',
  'yolov4-tiny.cfg',
  'yolov4.cfg',
  'yolov5l.yaml',
  'yolov5l6.yaml',
  'yolov5m.yaml',
  'yolov5m6.yaml',
  'yolov5n.yaml',
  'yolov5n6.yaml',
  'yolov5s.yaml',
  'yolov5s6.yaml',
  'yolov5x.yaml',
  'yolov5x6.yaml',
  'yolov7-d6.yaml',
  'yolov7-e6.yaml',
  'yolov7-e6e.yaml',
  'yolov7-tiny.yaml',
  'yolov7-w6.yaml',
  'yolov7.yaml',
  'yolov7x.yaml',
]
  entries += '      {"@0@", ".@1@", R"file(@2@)file"},\n'.format(fs.stem(name), name.split('.')[-1], fs.read(name))
endforeach

shipped_source = configure_file(input: 'shipped.cpp.in', output: 'shipped.cpp', configuration: {'ENTRIES': entries})
