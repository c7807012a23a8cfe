"""Small models that have every module of each family, and weights for them in which every tensor matters."""

import json
import math
import random
import struct
from array import array

from formats import read_safetensors_header
from test_commands import TRAIN, CommandTest

ANCHORS = "anchors: [[8, 8, 12, 12], [16, 16, 24, 24]]\n"
SHARED_LAYERS = """\
  - [-1, 1, Focus, [16, 3]]
  - [-1, 1, DWConv, [16, 3, 2]]
  - [-1, 2, Bottleneck, [16]]
  - [-1, 1, GhostConv, [32, 3, 2]]
  - [-1, 1, SPP, [32, [3, 5]]]
  - [-1, 1, SPPF, [32, 3]]
  - [-1, 1, nn.ZeroPad2d, [[0, 1, 0, 1]]]
  - [-1, 1, nn.MaxPool2d, [2, 1, 0]]
  - [-1, 1, nn.BatchNorm2d, []]
  - [-1, 1, nn.Identity, []]
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 2], 1, Concat, [1]]
"""
YOLOV5_LAYERS = """\
  - [-1, 2, C3, [32, False]]
  - [-1, 1, C3Ghost, [32]]
  - [-1, 1, GhostBottleneck, [32, 3, 2]]
  - [-1, 2, C3TR, [32]]
"""
YOLOV7_BLOCKS = "".join(
    f"  - [-1, 1, {block}{kind}, [{128 if block == 'ResX' else 16}]]\n"
    for block in ("Bottleneck", "Ghost", "Res", "ResX")
    for kind in ("CSPA", "CSPB", "CSPC", "")
)
EVERY_MODULE = {
    "ultralytics": f"""\
nc: 3
backbone:
{SHARED_LAYERS}{YOLOV5_LAYERS}\
  - [-1, 2, C2, [32]]
  - [-1, 2, C2f, [32, True]]
  - [-1, 1, C3k2, [32, True]]
  - [-1, 1, C3k2, [256, False, 0.25]]
  - [-1, 1, C2PSA, [256]]
  - [-1, 1, SPPF, [256, 3, 2, True]]
head:
  - [[13, -1], 1, Detect, [nc]]
""",
    "yolov5": f"""\
nc: 3
activation: nn.Hardswish()
{ANCHORS}backbone:
{SHARED_LAYERS}{YOLOV5_LAYERS}\
  - [-1, 1, BottleneckCSP, [32]]
  - [-1, 1, Conv, [32, 3, 1, None, 2, 2, nn.ELU(0.5)]]
  - [-1, 1, Conv, [32, 1, 1, None, 1, 1, nn.ReLU6()]]
  - [-1, 1, Conv, [32, 1, 1, None, 1, 1, nn.Mish()]]
  - [-1, 1, Conv, [32, 1, 1, None, 1, 1, nn.ReLU()]]
head:
  - [[13, -1], 1, Detect, [nc, anchors]]
""",
    "yolov7": f"""\
nc: 3
anchors: [[8, 8], [12, 12], [16, 16], [24, 24]]
backbone:
{SHARED_LAYERS}\
  - [-1, 1, nn.Conv2d, [32, 3, 1, 1]]
  - [-1, 1, RepConv, [32, 3, 1]]
  - [[-1, -2], 1, Shortcut, [1]]
  - [-1, 1, MP, []]
  - [-1, 1, SP, [3]]
  - [-1, 1, RepConv, [16, 3, 1, None, 1, nn.LeakyReLU(0.1)]]
{YOLOV7_BLOCKS}\
  - [-1, 1, SPPCSPC, [16]]
  - [-1, 1, GhostSPPCSPC, [16]]
  - [0, 1, Stem, [16]]
  - [0, 1, GhostStem, [16]]
  - [1, 1, DownC, [16]]
  - [1, 1, ReOrg, []]
  - [[-1, -2, -3, -4, -5], 1, Concat, [1]]
head:
  - [[14, 13, 17, -1, 12, 11, 16, -5], 1, IAuxDetect, [nc, anchors]]
""",
}
# The modules of YOLOv9, YOLOv10, YOLO12 and YOLO26. At the size l, A2C2f has its residual.
NEWER_MODULES = """\
nc: 3
scale: l
backbone:
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, ELAN1, [16, 16, 8]]
  - [-1, 1, AConv, [16]]
  - [-1, 1, RepNCSPELAN4, [16, 16, 8, 2]]
  - [-1, 1, ADown, [32]]
  - [-1, 1, SPPELAN, [32, 8, 3]]
  - [3, 1, CBLinear, [[16]]]
  - [5, 1, CBLinear, [[8, 16]]]
  - [[6, 7, 2], 1, CBFuse, [[0, 1]]]
  - [-1, 1, C2fCIB, [16, True, True]]
  - [-1, 1, C2fCIB, [128]]
  - [-1, 1, A2C2f, [128, True, 4]]
  - [-1, 1, SCDown, [64, 3, 2]]
  - [-1, 1, A2C2f, [64, False, -1]]
  - [-1, 1, PSA, [64]]
  - [-1, 1, C3k2, [32, True, 0.5, True]]
  - [-1, 1, BottleneckCSP, [32]]
  - [-1, 1, nn.AvgPool2d, [3, 1, 1, False, False]]
head:
  - [[11, -1], 1, Detect, [nc]]
"""
BACKBONE = """\
nc: 3
backbone:
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [32, 3, 2]]
  - [-1, 1, Conv, [32, 3, 2]]
head:
"""
TASK_MODELS = {
    "segment": BACKBONE + "  - [[2, 3], 1, Segment, [nc, 8, 16]]\n",
    "pose": "kpt_shape: [5, 3]\n" + BACKBONE + "  - [[2, 3], 1, Pose, [nc, kpt_shape]]\n",
    "obb": BACKBONE + "  - [[2, 3], 1, OBB, [nc, 1]]\n",
    "classify": BACKBONE + "  - [-1, 1, Classify, [nc]]\n",
}
YOLO26_TASK_MODELS = {
    task: "end2end: True\nreg_max: 1\n" + TASK_MODELS[task].replace(f"{head},", f"{head}26,")
    for task, head in (("segment", "Segment"), ("pose", "Pose"), ("obb", "OBB"))
}


def randomize(checkpoint, output):
    """Writes a state dict with the shapes of `checkpoint`. Those of a briefly trained model hide most of its layers."""
    chance = random.Random(0)
    header, data = {}, bytearray()
    for name, entry in read_safetensors_header(checkpoint).items():
        if not name.endswith(("weight", "bias", "mean", "var", "implicit", ".w", "_table", "gamma")) or ".dfl." in name:
            continue
        shape = entry["shape"]
        spread = (3 / math.prod(shape[1:])) ** 0.5 if len(shape) > 1 else 1 / 4
        middle = name.endswith(("var", ".w")) or ".im." in name or (len(shape) == 1 and name.endswith("weight"))
        # With `reg_max: 1` these are distances, and a box with negative sides would be empty.
        if "cv2." in name and name.endswith(".2.bias") and shape == [4]:
            middle = 2
        values = array("f", (middle + chance.uniform(-spread, spread) for _ in range(math.prod(shape)))).tobytes()
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [len(data), len(data) + len(values)]}
        data += values
    text = json.dumps(header).encode()
    output.write_bytes(struct.pack("<Q", len(text)) + text + data)


class WithRandomWeights(CommandTest):
    def dataset(self, task):
        if task == "detect":
            return "shapes/data.yaml"
        if not (self.folder / task).exists():
            self.result(f"shapes --task {task} --output {task} --train-images 6 --val-images 3 --img 48")
        return task if task == "classify" else f"{task}/data.yaml"

    def random_weights(self, model, flags="", task="detect"):
        """The flags that name a model with that text, and weights for it."""
        (self.folder / "small.yaml").write_text(model)
        folder = self.result(f"{TRAIN} --data {self.dataset(task)} --epochs 1 --noplots {flags}")["save_dir"]
        randomize(self.folder / folder / "weights/last.safetensors", self.folder / "random.safetensors")
        return f"--weights random.safetensors --cfg small.yaml {flags}"
