"""The .pt files that `export` writes, read with Python's own pickle module. test_python_packages.py runs them."""

import io
import os
import pickle
import pickletools
import struct
import unittest
import zipfile
from collections import OrderedDict
from pathlib import Path

from export_models import EVERY_MODULE, NEWER_MODULES, TASK_MODELS, YOLO26_TASK_MODELS, WithRandomWeights
from test_commands import SMALL_MODEL, TRAIN

STORED = Path(__file__).resolve().parent.parent / "formats"
# What torch.load accepts with `weights_only`, of those that yoke could need.
SAFE_OPCODES = {
    *("PROTO", "STOP", "MARK", "GLOBAL", "REDUCE", "NEWOBJ", "BUILD", "BINPERSID", "NONE", "NEWTRUE", "NEWFALSE"),
    *("BININT", "LONG1", "BINFLOAT", "BINUNICODE", "TUPLE", "APPENDS", "SETITEMS"),
    *("EMPTY_TUPLE", "EMPTY_LIST", "EMPTY_DICT"),
}


class Module:
    def walk(self, path=""):
        yield path, self
        for name, child in self._modules.items():
            yield from child.walk(f"{path}.{name}".lstrip("."))


class Checkpoint(pickle.Unpickler):
    """Tensors become their shapes and values, and modules become `Module`s with the class's path as `kind`."""

    def __init__(self, path):
        self.archive = zipfile.ZipFile(io.BytesIO(path.read_bytes()))
        self.pickled = self.archive.read("archive/data.pkl")
        super().__init__(io.BytesIO(self.pickled))
        self.contents = self.load()
        self.model = self.contents["model"]
        self.modules = dict(self.model.walk())

    def find_class(self, module, name):
        if module.startswith(("torch.nn.modules.", "ultralytics.nn.", "models.")):
            return type(name, (Module,), {"kind": f"{module}.{name}"})
        return {
            "collections.OrderedDict": OrderedDict,
            "torch._utils._rebuild_tensor_v2": lambda values, offset, shape, *rest: (shape, values),
            "torch._utils._rebuild_parameter": lambda tensor, *rest: tensor,
            "torch.FloatStorage": "f",
            "torch.HalfStorage": "e",
            "torch.LongStorage": "q",
        }[f"{module}.{name}"]

    def persistent_load(self, saved):
        _, code, key, _, count = saved
        return struct.unpack(f"<{count}{code}", self.archive.read(f"archive/data/{key}"))


class PytorchFiles(WithRandomWeights):
    def export(self, weights, flags=""):
        return Checkpoint(self.folder / self.result(f"export {weights} --output out.pt {flags}")["output"])

    def detect(self, weights):
        return self.result(f"detect {weights} --source shapes/images/val --img 64 --conf 0.0001 --max-det 5 --nosave")

    def assert_reads_back(self, weights):
        file = self.export(weights)
        self.assertLessEqual({opcode.name for opcode, _, _ in pickletools.genops(file.pickled)}, SAFE_OPCODES)
        found = self.detect("--weights out.pt")
        self.assertIn("confidence", str(found))
        self.assertEqual(found, self.detect(weights))
        return file

    def test_ultralytics(self):
        file = self.assert_reads_back(self.random_weights(EVERY_MODULE["ultralytics"]))
        self.assertEqual(file.model.kind, "ultralytics.nn.tasks.DetectionModel")
        self.assertEqual((file.model.names, file.model.save), ({0: "0", 1: "1", 2: "2"}, [2, 13]))
        self.assertEqual(file.model.yaml["backbone"][10], [-1, 1, "nn.Upsample", ["None", 2, "nearest"]])
        self.assertEqual(file.modules["model.2"].kind, "torch.nn.modules.container.Sequential")
        self.assertEqual((file.modules["model.2.1"].add, file.modules["model.12.m.0"].add), (True, False))
        self.assertEqual(file.modules["model.18.m.0"].kind, "ultralytics.nn.modules.block.C3k")
        self.assertEqual(file.modules["model.20.m.0.attn"].num_heads, 2)
        depthwise = file.modules["model.1.conv"]
        self.assertEqual((depthwise.stride, depthwise.groups, depthwise._parameters["bias"]), ((2, 2), 16, None))
        head = file.modules["model.22"]
        self.assertEqual((head.f, head.i, head.no, head.stride), ([13, -1], 22, 67, ((2,), (4, 8))))
        self.assertEqual(list(file.modules["model"]._modules), [str(index) for index in range(23)])

    def test_the_newer_families(self):
        modules = self.assert_reads_back(self.random_weights(NEWER_MODULES)).modules
        self.assertEqual(modules["model.3.cv2.0.m.1.cv1"].kind, "ultralytics.nn.modules.conv.RepConv")
        self.assertEqual((modules["model.7"].c2s, modules["model.8"].idx), ([8, 16], [0, 1]))
        self.assertEqual(modules["model.9.m.0.cv1.2"].kind, "ultralytics.nn.modules.block.RepVGGDW")
        self.assertEqual((modules["model.11.m.0.1.attn"].area, modules["model.13"].gamma), (4, None))
        self.assertEqual(list(modules["model.11"]._parameters), ["gamma"])
        yolov7_form = NEWER_MODULES.replace("BottleneckCSP", "RepConv")
        self.assert_refused(f"export {self.random_weights(yolov7_form)} --output out.pt", "layer 16 is RepConv")

    def test_yolov5(self):
        file = self.assert_reads_back(self.random_weights(EVERY_MODULE["yolov5"]))
        self.assertEqual((file.model.kind, file.model.names), ("models.yolo.DetectionModel", ["0", "1", "2"]))
        self.assertEqual((file.model.yaml["width_multiple"], file.modules["model.17.act"].alpha), (1, 0.5))
        self.assertEqual(file.modules["model.21"]._buffers["anchors"], ((2, 2, 2), (2, 2, 3, 3, 2, 2, 3, 3)))

    def test_yolov7(self):
        file = self.assert_reads_back(self.random_weights(EVERY_MODULE["yolov7"]))
        self.assertEqual((file.model.kind, file.contents["epoch"]), ("models.yolo.Model", -1))
        self.assertIn("model.13.rbr_identity", file.modules)
        self.assertIsNone(file.modules["model.17"].rbr_identity)
        self.assertEqual(file.modules["model.41.im.1"].kind, "models.common.ImplicitM")
        self.assertIn("model.41.m2.1", file.modules)

    def test_each_task(self):
        classes = {"segment": "Segmentation", "pose": "Pose", "obb": "OBB", "classify": "Classification"}
        for task, model in [*TASK_MODELS.items(), *YOLO26_TASK_MODELS.items()]:
            with self.subTest(task):
                file = self.assert_reads_back(self.random_weights(model, task=task))
                self.assertEqual(file.model.kind, f"ultralytics.nn.tasks.{classes[task]}Model")
                self.assertEqual(file.contents["train_args"]["task"], task)

    def test_a_trained_model_keeps_its_names_and_size(self):
        (self.folder / "small.yaml").write_text(SMALL_MODEL.replace("C3", "ResCSPA"))
        weights = f"--weights {self.result(f'{TRAIN} --epochs 1 --noplots')['save_dir']}/weights/last.safetensors"
        file = self.assert_reads_back(weights)
        self.assertEqual((file.contents["train_args"]["imgsz"], len(set(file.model.names) - set("012"))), (48, 3))
        size = (self.folder / "out.pt").stat().st_size
        name = "model.0.conv"
        halved = self.export(weights, "--half").modules[name]._parameters["weight"][1]
        for rounded, value in zip(halved, file.modules[name]._parameters["weight"][1], strict=True):
            self.assertAlmostEqual(rounded, value, delta=abs(value) / 1000 + 1e-7)
        self.assertLess((self.folder / "out.pt").stat().st_size, size)

    def test_what_the_family_lacks_is_refused_by_name(self):
        plugin = f"--plugin {os.environ['FAULTY_PLUGIN']}"
        yolov5 = SMALL_MODEL.replace("IDetect", "Detect")
        for model, flags, mention in (
            (SMALL_MODEL, "", "layer 2 is C3, which YOLOv7"),
            (yolov5.replace("SP, [5]", "CBAM, []"), "", "layer 4 is CBAM, which YOLOv5"),
            (yolov5.replace("SP, [5]", "SPPF, [32, 5, 2]"), "", "model.4 is an SPPF"),
            (yolov5.replace("SP, [5]", "Composed, []"), plugin, "Composed"),
        ):
            self.assert_refused(f"export {self.random_weights(model, flags)} --output out.pt", mention, ".onnx")
        self.assert_refused(f"export --weights {STORED}/0.2.0/darknet.safetensors --output out.pt", "darknet")
        self.assertFalse((self.folder / "out.pt").exists())

    def test_a_model_that_the_package_would_train_differently_gets_a_warning(self):
        model = EVERY_MODULE["yolov5"] + "activations: {model.1: nn.Mish()}\n"
        self.export(self.random_weights(model))
        self.assertRegex(self.said, "Warning: YOLOv5 .* `activations`")

    def test_only_an_export_is_replaced(self):
        theirs = (STORED / "pytorch/whole.pt").read_bytes()
        (self.folder / "theirs.pt").write_bytes(theirs)
        weights = self.random_weights(EVERY_MODULE["yolov5"])
        self.assert_refused(f"export {weights} --output theirs.pt", "exists")
        self.assertEqual((self.folder / "theirs.pt").read_bytes(), theirs)
        self.assertEqual(self.export(weights).pickled, self.export(weights).pickled)
        self.assert_refused("export --weights out.pt --include pt", "replace")


if __name__ == "__main__":
    unittest.main()
