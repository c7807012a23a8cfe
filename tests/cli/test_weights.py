"""Other trainers' models and weights, and the flags for fine-tuning them."""

import json
import os
import pickle
import resource
import unittest
import zipfile

import weight_files as files
from test_commands import DEVICE, ON_GPU, SMALL_MODEL, TRAIN, CommandTest
from test_ranks import ranks, read_checkpoint

TUNE = f"train --data shapes/data.yaml --img 48 --batch-size 4 --epochs 1 {DEVICE}"
EVERY_KIND = """\
nc: 3
ch: 1
activation: nn.Hardswish()
anchors: 2
backbone:
  - [-1, 1, Focus, [16, 3]]
  - [-1, 1, GhostConv, [16, 3, 2]]
  - [-1, 1, Conv, [16, 3, 1, None, 4, 2, nn.Mish()]]
  - [-1, 1, C3TR, [32]]
  - [-1, 1, CBAM, [4]]
head:
  - [-1, 1, nn.ZeroPad2d, [[0, 1, 0, 1]]]
  - [-1, 1, nn.MaxPool2d, [2, 1, 0]]
  - [-1, 1, SE, [4]]
  - [[-1], 1, Detect, [nc, anchors]]
"""


ANCHOR_FREE = """\
nc: 80
scales: {n: [0.5, 0.25, 1024], s: [0.5, 0.5, 64]}
backbone:
  - [-1, 1, Conv, [64, 3, 2]]
  - [-1, 1, Conv, [64, 3, 2]]
  - [-1, 2, C3k2, [64, True]]
  - [-1, 1, Conv, [128, 3, 2]]
head:
  - [-1, 1, C2f, [128]]
  - [[2, 4], 1, Detect, [nc]]
"""


class WeightTest(CommandTest):
    def write(self, name, contents):
        (self.folder / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return name

    def trained(self, line):
        folder = self.result(line)["save_dir"]
        return read_checkpoint((self.folder / folder / "weights/last.safetensors").read_bytes())


class Training(WeightTest):
    def test_every_kind_of_layer_trains_with_fitted_anchors(self):
        self.write("every.yaml", EVERY_KIND)
        _, tensors = self.trained(f"{TRAIN} --cfg every.yaml --epochs 1 --optimizer AdamW --cos-lr")
        self.assertIn("New anchors match 100.0%", self.said)
        self.assertTrue(all(8 <= side * 4 <= 22 for side in tensors["model.8.anchors"]), tensors["model.8.anchors"])
        self.assert_refused(f"{TRAIN} --cfg every.yaml --noautoanchor", "--noautoanchor")

    def test_an_anchor_free_model_trains_alike_on_two_ranks(self):
        self.write("yolo99.yaml", ANCHOR_FREE)
        line = f"{TRAIN} --cfg yolo99s.yaml --epochs 1 --sync-bn --multi-scale 40 48 --optimizer SGD --precision fp32"
        metadata, alone = self.trained(line)
        self.assertIn("scale: s", metadata["model"])
        self.assertEqual(len(alone["model.3.bn.bias"]), 32)
        self.assertIn("train/dfl_loss", (self.folder / "runs/train/exp/results.csv").read_text())
        _, shared = self.trained(f"{line} {ranks(2)}")
        self.assertLess(max(abs(a - b) for name in alone for a, b in zip(alone[name], shared[name], strict=True)), 1e-4)
        self.result(f"{TUNE} --weights runs/train/exp/weights/last.safetensors")
        self.assertIn("Using AdamW at a rate of 0.00143", self.said)

    def test_frozen_layers_keep_their_weights(self):
        _, start = self.trained(f"{TRAIN} --epochs 1")
        tune = f"{TUNE} --weights runs/train/exp/weights/last.safetensors"
        for flag, frozen in (("3", "012"), ("1 3", "13")):
            _, tensors = self.trained(f"{tune} --adam --freeze {flag}")
            same = {
                name.split(".")[1] for name in start if name.endswith("conv.weight") and start[name] == tensors[name]
            }
            self.assertEqual(same, set(frozen))
        self.assert_refused(f"{tune} --freeze 6", "nothing to train")
        self.assert_refused(f"{tune} --freeze 1 9", "--freeze", "0 to 5")

    def test_darknet_weights_keep_their_decoding(self):
        self.write("net.cfg", files.CFG)
        self.write("net.weights", files.darknet_weights())
        self.write("net.conv.1", files.darknet_weights(layers=1))
        for start in ("net.weights", "net.conv.1 --cfg net.cfg"):
            metadata, tensors = self.trained(f"{TUNE} --weights {start} --freeze 1")
            self.assertIn("dialect=darknet-native", metadata["model"])
            self.assertAlmostEqual(tensors["module_list.0.Conv2d.weight"][5], 0.1)
        self.assertIn("dialect=darknet\n", self.trained(f"{TUNE} --cfg net.cfg")[0]["model"])


@unittest.skipIf(ON_GPU, "the device makes no difference")
class Files(WeightTest):
    def test_every_form_of_a_pytorch_file_gives_the_same_weights(self):
        self.write("net.yaml", json.dumps(files.MODEL))
        name = "model.0.conv.weight"
        values = files.values_of(name)
        turned = [0] + [values[(o * 3 + i) * 9 + tap] for o in range(8) for tap in range(9) for i in range(3)]
        channels_last = {**files.state_dict(), name: files.tensor(turned, (8, 3, 3, 3), (27, 1, 9, 3), offset=1)}
        other = {**files.state_dict(), name: files.tensor([0] * 216, (8, 3, 3, 3))}
        model = files.whole_model(files.state_dict())
        forms = {
            "": (
                files.torch_save({"model": model, "ema": None}),
                files.torch_save({"model": files.whole_model(other), "ema": model}, protocol=4),
                files.torch_save({"model": model}, legacy=True),
                files.torch_save(files.whole_model(channels_last)),
            ),
            "--cfg net.yaml": (
                files.torch_save(files.state_dict()),
                files.torch_save({"state_dict": {f"module.{key}": value for key, value in files.state_dict().items()}}),
            ),
        }
        for flags, contents in forms.items():
            for content in contents:
                _, tensors = self.trained(
                    f"{TUNE} --weights {self.write('w.pt', content)} --freeze 1 --noautoanchor {flags}"
                )
                self.assertEqual(list(tensors[name]), values)
                self.assertEqual(list(tensors["model.1.anchors"]), files.values_of("model.1.anchors"))
                self.assertIn("7 of 7 tensors loaded", self.said)
        self.assert_refused(f"{TUNE} --weights w.pt", "w.pt", "--cfg")

    def test_activations_and_classes_come_from_the_pickle(self):
        self.write("w.pt", files.torch_save({"model": files.whole_model(files.state_dict(), "Hardswish")}))
        metadata, _ = self.trained(f"{TUNE} --weights w.pt")
        self.assertIn("model.0: nn.Hardswish()", metadata["model"])
        self.assertIn("2 of the 3 classes", self.said)
        self.assert_refused(f"{TUNE} --weights w.pt --cfg yolov7-tiny", "w.pt is not for this model")

    def test_a_pickle_is_not_executed(self):
        self.write(
            "w.pt", files.torch_save({"model": files.whole_model(files.state_dict()), "x": files.Call(os.mkdir, "ran")})
        )
        self.result("info --weights w.pt")
        self.assertFalse((self.folder / "ran").exists())

    def test_adam_resumes_to_the_same_bytes(self):
        line = f"{TRAIN} --epochs 150 --optimizer adamw --linear-lr --freeze 1"
        self.result(f"{line} --name whole")
        with self.start(f"{line} --name cut") as process:
            next(line for line in process.stderr if line.startswith("Epoch"))
            process.terminate()
        self.result(f"train --resume {DEVICE}")
        self.assertTrue(self.weights("cut") == self.weights("whole"))

    def test_the_dialect_can_be_chosen(self):
        self.assertEqual(self.result("info --cfg small.yaml --dialect yolov5")["dialect"], "yolov5")
        self.write("key.yaml", SMALL_MODEL + "dialect: scaled-yolov4")
        self.assertEqual(self.result("info --cfg key.yaml")["dialect"], "scaled-yolov4")
        self.assert_refused("info --cfg small.yaml --dialect yolov6", "--dialect", "yolov7")

    def test_bad_files_are_refused_in_bounded_memory(self):
        good = files.torch_save({"model": files.whole_model(files.state_dict())})
        laughs = ["x"]
        for _ in range(30):
            laughs = [laughs] * 9
        endless = files.whole_model(files.state_dict())
        endless._modules["again"] = endless
        self.write("w.cfg", files.CFG)
        weights = {
            "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
            "web page": b"\n<!DOCTYPE html><title>404</title>",
            "is empty": b"",
            "not a weights file": bytes(range(200, 256)),
            "cut off or damaged": good[:-40],
            "is cut off": files.torch_save(files.state_dict(), legacy=True)[:-5],
            "is damaged in": good.replace(b"running_var", b"running_vat"),
            "no data.pkl": files.zipped({"photo.jpg": b""}),
            "TorchScript": files.zipped({"data.pkl": b"", "constants.pkl": b""}),
            "no model": files.torch_save({"epoch": 3}),
            "six times": files.zipped({"data.pkl": bytes(80 << 20)}, zipfile.ZIP_DEFLATED),
            "unpacks": files.torch_save({"a": files.tensor([0], (1 << 30, 1 << 30), (0, 0))}),
            "past the end": files.torch_save({"a": files.tensor([0], (4,))}),
            "operations": files.zipped({"data.pkl": b"N" * 4_000_000}),
            "unknown opcode": files.zipped({"data.pkl": pickle.dumps(1, 0)}),
            "impossibly": files.torch_save(files.whole_model(files.state_dict(), yaml={"nc": laughs})),
            "or deep": files.torch_save(endless),
            "within layer 4": files.darknet_weights()[:-4],
            "another model": files.darknet_weights() + bytes(4),
        }
        aliases = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(30))
        models = {
            "aliases written out": aliases + SMALL_MODEL.replace("[5]", "*a30"),
            "parameters, and the limit": SMALL_MODEL.replace("1, C3, [32]", "200, C3, [8192]"),
            "over 50000 tensors": SMALL_MODEL.replace("  - [-1, 1, C3, [32]]\n", "  - [-1, 200, C3, [32]]\n" * 99),
            "m.txt:5: filters": files.CFG.replace("filters=8", "filters=1e12"),
            "filters must be 16": files.CFG.replace("filters=16", "filters=255"),
            "m.txt:12: layer 1 cannot read": files.CFG.replace("layers=-1", "#\nlayers=7"),
            'no "antialiasing"': files.CFG.replace("pad=1", "antialiasing=1"),
            "[lstm]": files.CFG.replace("[maxpool]", "[lstm]"),
        }
        limits = resource.getrlimit(resource.RLIMIT_DATA)
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, limits[1]))
        self.addCleanup(resource.setrlimit, resource.RLIMIT_DATA, limits)
        for cases, flag, name in ((weights, "--weights", "w.pt"), (models, "--cfg", "m.txt")):
            for mention, contents in cases.items():
                with self.subTest(mention):
                    self.assert_refused(f"info {flag} {self.write(name, contents)}", name, mention)


if __name__ == "__main__":
    unittest.main()
