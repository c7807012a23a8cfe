"""Writes small files in PyTorch's and Darknet's formats, without either."""

import io
import math
import pickle
import random
import struct
import sys
import types
import zipfile
from array import array
from collections import OrderedDict

MODEL = {
    "nc": 3,
    "depth_multiple": 1.0,
    "anchors": [[12, 12, 20, 20]],
    "backbone": [[-1, 1, "Conv", [8, 3, 2, "None", 1]]],
    "head": [[[-1], 1, "Detect", ["nc", "anchors"]]],
}
SHAPES = {
    "model.0.conv.weight": (8, 3, 3, 3),
    **{f"model.0.bn.{name}": (8,) for name in ("weight", "bias", "running_mean", "running_var")},
    "model.1.anchors": (1, 2, 2),
    "model.1.m.0.weight": (16, 8, 1, 1),
    "model.1.m.0.bias": (16,),
}
CFG = """\
[net]
width=48
[convolutional]
batch_normalize=1
filters=8
size=3
stride=2
pad=1
activation=mish
[route]
layers=-1
groups=2
group_id=1
[maxpool]
size=2
stride=1
[shortcut]
from=-3
[convolutional]
filters=16
activation=linear
[yolo]
mask=0,2
anchors=8,8, 12,12, 20,16
classes=3
scale_x_y=1.1
"""


def named(path):
    """A class that pickles under that name."""
    module, name = path.rsplit(".", 1)
    parts = module.split(".")
    for count in range(1, len(parts) + 1):
        sys.modules.setdefault(".".join(parts[:count]), types.ModuleType(module))
    return vars(sys.modules[module]).setdefault(name, type(name, (), {"__module__": module}))


class Call:
    def __init__(self, function, *arguments):
        self.reduced = function, arguments

    def __reduce__(self):
        return self.reduced


class Storage:
    def __init__(self, values):
        self.data = array("f", values).tobytes()


def tensor(values, shape, strides=None, offset=0):
    strides = strides or tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return Call(named("torch._utils._rebuild_tensor_v2"), Storage(values), offset, shape, strides, False, OrderedDict())


def values_of(name):
    chance = random.Random(name)
    low, high = (4, 10) if name.endswith("anchors") else (0.5, 1) if name.endswith("var") else (-1, 1)
    return list(array("f", (chance.uniform(low, high) for _ in range(math.prod(SHAPES[name])))))


def state_dict():
    return OrderedDict((name, tensor(values_of(name), shape)) for name, shape in SHAPES.items())


def module(kind="torch.nn.modules.container.Sequential", **attributes):
    made = named(kind)()
    vars(made).update(_parameters=OrderedDict(), _buffers=OrderedDict(), _modules=OrderedDict(), **attributes)
    return made


def whole_model(state, activation="SiLU", **attributes):
    root = module("models.yolo.Model", **{"yaml": MODEL, "names": {0: "square", 1: "白", 2: "circle"}, **attributes})
    for name, value in state.items():
        owner = root
        for part in name.split(".")[:-1]:
            owner = owner._modules.setdefault(part, module())
        owner._parameters[name.split(".")[-1]] = value
    root._modules["model"]._modules["0"]._modules["act"] = module(f"torch.nn.modules.activation.{activation}")
    return root


def torch_save(saved, legacy=False, protocol=2):
    storages = {}

    class Pickler(pickle.Pickler):
        def persistent_id(self, item):
            if not isinstance(item, Storage):
                return None
            storages[key := str(len(storages))] = item.data
            return "storage", named("torch.FloatStorage"), key, "cuda:0", len(item.data) // 4

    pickled = io.BytesIO()
    Pickler(pickled, protocol).dump(saved)
    if legacy:
        start = b"".join(pickle.dumps(item, 2) for item in (0x1950A86A20F9469CFC6C, 1001, {"little_endian": True}))
        data = b"".join(struct.pack("<q", len(data) // 4) + data for data in storages.values())
        return start + pickled.getvalue() + pickle.dumps(list(storages), 2) + data
    return zipped({"data.pkl": pickled.getvalue(), **{f"data/{key}": data for key, data in storages.items()}})


def zipped(files, compression=zipfile.ZIP_STORED):
    contents = io.BytesIO()
    with zipfile.ZipFile(contents, "w", compression) as archive:
        for name, data in files.items():
            archive.writestr(f"best/{name}", data)
    return contents.getvalue()


def darknet_weights(layers=2):
    """For CFG. The last layer's filter is zero, so its bias is every cell's logits."""
    first = [0.0] * 8 + [1.0] * 8 + [0.0] * 8 + [1.0] * 8 + [0.1] * (8 * 27)
    last = [1.0, -1.0, 0.5, -0.5, 2.0, 3.0, -9.0, -9.0] + [-20.0] * 8 + [0.0] * (16 * 4)
    return struct.pack("<3iq", 0, 2, 5, 64000) + array("f", first + (last if layers > 1 else [])).tobytes()
