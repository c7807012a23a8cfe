"""What weights and model files mean: PyTorch's own files, Darknet's keys, fine-tuning, and what is never replaced."""

import json
import math
import shutil
import struct
import unittest
from pathlib import Path

import weight_files as files
from test_commands import SMALL_MODEL
from test_weights import WeightTest, read_checkpoint

STORED = Path(__file__).resolve().parent.parent / "formats"
EXPECTED = json.loads((STORED / "pytorch/detections.json").read_text())
DETECT = "detect --source 0.2.0/image.png --conf-thres 0 --iou-thres 1 --max-det 4 --nosave --device cpu"
TUNE = "train --data shapes/data.yaml --img 48 --batch-size 4 --epochs 1 --noplots --device cpu"
ANCHOR_FREE = """\
nc: 80
backbone:
  - [-1, 1, Conv, [8, 3, 2]]
  - [-1, 1, Conv, [16, 3, 4]]
head:
  - [[1], 1, Detect, [nc]]
"""


class StoredTest(WeightTest):
    def setUp(self):
        super().setUp()
        shutil.copytree(STORED, self.folder, dirs_exist_ok=True)

    def boxes(self, flags):
        return self.result(f"{DETECT} {flags}")["images"][0]["boxes"]

    def exported(self, flags):
        self.result(f"export --output exported.safetensors {flags}")
        return read_checkpoint((self.folder / "exported.safetensors").read_bytes())

    def name_classes(self, *names):
        self.write("shapes/data.yaml", f"train: images/train\nval: images/val\nnames: {json.dumps(names)}")


class PyTorchFiles(StoredTest):
    def assert_finds(self, flags, network="narrow"):
        boxes = self.boxes(flags)
        for box, (kind, score, *corners) in zip(boxes, EXPECTED[network], strict=True):
            self.assertEqual(box["class"], kind)
            self.assertAlmostEqual(box["confidence"], score, delta=2e-5)
            self.assertLess(math.dist(box["xyxy"], corners), 5e-3)

    def test_whole_models_find_what_pytorch_does_at_their_own_size(self):
        for name in ("whole", "compiled-whole", "old-format", "without-crc", "fused", "fused-but-for-head"):
            with self.subTest(name):
                self.assert_finds(f"--weights pytorch/{name}.pt")

    def test_state_dicts_do_too(self):
        for name in ("compiled", "lightning", "parallel", "fused-state"):
            with self.subTest(name):
                self.assert_finds(f"--weights pytorch/{name}.pt --cfg pytorch/model.yaml --img 48")

    def test_a_layer_that_its_trainer_left_unscaled_stays_wide(self):
        self.assert_finds("--weights pytorch/wide.pt --img 48", "wide")
        self.assert_finds("--weights pytorch/wide-state.pt --cfg pytorch/model.yaml --img 48", "wide")
        self.name_classes("a", "b", "c", "d")
        _, tensors = self.trained(f"{TUNE} --weights pytorch/wide.pt --cfg pytorch/model.yaml")
        self.assertEqual(len(tensors["model.0.bn.bias"]), 16)
        self.assertEqual(self.result("info --cfg pytorch/model.yaml")["layers"][0]["output"][-1], 8)

    def test_names_that_yaml_did_not_read_as_text(self):
        metadata, _ = self.exported("--weights pytorch/whole.pt")
        self.assertEqual(json.loads(metadata["names"]), ["True", "0.5", "白"])

    def test_a_model_of_another_task_goes_into_a_detection_model(self):
        self.write("net.yaml", json.dumps(files.MODEL))
        pose = {**files.MODEL, "head": [[[-1], 1, "Pose", ["nc", [17, 3]]]]}
        self.write("pose.pt", files.torch_save(files.whole_model(files.state_dict(), "Hardswish", yaml=pose)))
        self.write("boxes.pt", files.torch_save(files.whole_model(files.state_dict(), "Hardswish")))
        self.assert_refused(f"{DETECT} --weights pose.pt", "pose model", "--cfg")
        self.assertEqual(
            self.boxes("--weights pose.pt --cfg net.yaml --img 48"), self.boxes("--weights boxes.pt --img 48")
        )
        self.result(f"{TUNE} --weights pose.pt --cfg net.yaml")
        self.assertIn("7 of 7 tensors loaded", self.said)

    def test_a_model_that_leaves_weights_unused_is_refused(self):
        self.write("plain.yaml", (STORED / "pytorch/model.yaml").read_text().replace("IDetect", "Detect"))
        self.assert_refused(f"{DETECT} --weights pytorch/compiled.pt --cfg plain.yaml", "no place for model.3.ia.0")


class DarknetFiles(StoredTest):
    def setUp(self):
        super().setUp()
        self.write("net.weights", files.darknet_weights())

    def use(self, place, lines):
        self.write("net.cfg", files.CFG.replace(f"{place}\n", f"{place}\n{lines}\n"))

    def test_weights_run_at_the_size_of_their_cfg(self):
        self.use("[net]", "height=64")
        self.assertEqual(self.exported("--weights net.weights")[0]["image_size"], "64")

    def test_the_batch_norms_have_darknets_epsilon(self):
        # With no filter, a mean of -0.01 and no variance, the first layer gives mish(0.01 / sqrt(epsilon)).
        first = [0.0] * 8 + [1.0] * 8 + [-0.01] * 8 + [0.0] * (8 + 8 * 27)
        self.write("net.conv.1", files.darknet_weights()[:20] + struct.pack(f"<{len(first)}f", *first))
        self.use("[net]", "")
        self.result("dump module_list.0 --weights net.conv.1 --cfg net.cfg --eval --img 8 --device cpu")
        value = read_checkpoint((self.folder / "dump.safetensors").read_bytes())[1]["module_list.0"][0]
        x = 0.01 / math.sqrt(1e-5)
        self.assertAlmostEqual(value, x * math.tanh(math.log1p(math.exp(x))), places=4)

    def test_stopbackward_freezes_the_layers_up_to_it(self):
        self.use("[maxpool]", "stopbackward=1")
        _, before = self.exported("--weights net.weights")
        _, after = self.trained(f"{TUNE} --weights net.weights --epochs 2")
        changed = {name for name in before if "batches" not in name and before[name] != after[name]}
        self.assertEqual(changed, {"module_list.4.Conv2d.weight", "module_list.4.Conv2d.bias"})

    def test_augmentation_that_the_file_turns_off_is_off(self):
        self.use("[net]", "flip=0\nhue=0\nsaturation=1\nexposure=1.5\nmosaic=0\ncutmix=0")
        run = self.folder / self.result(f"{TUNE} --cfg net.cfg")["save_dir"]
        lines = set((run / "hyp.yaml").read_text().splitlines())
        self.assertLessEqual({"fliplr: 0", "hsv_h: 0", "hsv_s: 0", "hsv_v: 0.4", "mosaic: 0"}, lines)

    def test_other_training_is_refused_by_name_and_inference_is_not(self):
        for place, line in (
            ("[maxpool]", "stopbackward=800"),
            ("pad=1", "dont_update=100"),
            ("pad=1", "learning_rate=0"),
            ("pad=1", "train_only_bn=1"),
            ("[net]", "adam=1"),
            ("[yolo]", "focal_loss=1"),
        ):
            with self.subTest(line):
                self.use(place, line)
                self.assert_refused(f"{TUNE} --cfg net.cfg", "net.cfg:", line)
                self.assertGreater(self.boxes("--weights net.weights")[0]["confidence"], 0.5)


class FineTuning(StoredTest):
    def test_kept_classes_keep_their_anchors(self):
        self.write(
            "far.yaml", SMALL_MODEL.replace("[[8, 8, 12, 12], [16, 16, 24, 24]]", "[[1, 1, 2, 2], [2, 3, 3, 2]]")
        )
        self.write("hyp.yaml", "anchors: 2")

        def anchors(flags):
            return list(self.trained(f"{TUNE} {flags}")[1]["model.5.anchors"])

        unfitted = anchors("--cfg far.yaml --noautoanchor")
        fitted = anchors("--cfg far.yaml")
        self.assertNotEqual(fitted, unfitted)
        start = "--weights runs/train/exp/weights/last.safetensors"
        self.name_classes("Circle ", "b", "c", "d")
        self.assertEqual(anchors(start), unfitted)
        self.assertIn("1 of the 4 classes", self.said)
        self.assertEqual(anchors("--weights runs/train/exp2/weights/last.safetensors --cfg far.yaml --seed 1"), fitted)
        self.assertEqual(anchors(f"{start} --cfg small.yaml"), [2, 2, 3, 3, 2, 2, 3, 3])
        self.assertEqual(anchors(f"{start} --hyp hyp.yaml"), fitted)
        self.name_classes("a", "b", "c", "d")
        self.assertEqual(anchors(start), fitted)

    def test_frozen_batch_norms_are_as_the_family_has_them(self):
        for name, do_change in (("yolov8-linear-sppf", False), ("attention", True)):
            _, before = read_checkpoint((self.folder / f"0.2.0/{name}.safetensors").read_bytes())
            _, after = self.trained(f"{TUNE} --weights 0.2.0/{name}.safetensors --freeze 1")
            moved = [
                math.dist(before[key], after[key]) > 1e-5 for key in (f"model.{i}.bn.running_mean" for i in (0, 1))
            ]
            self.assertEqual(moved, [do_change, True])

    def test_the_class_branch_keeps_its_width(self):
        self.write("free.yaml", ANCHOR_FREE)
        self.name_classes(*(f"class {i}" for i in range(40)))
        self.trained(f"{TUNE} --cfg free.yaml")
        self.name_classes("a", "class 7", "c")
        for flags in ("", "--cfg free.yaml"):
            _, tensors = self.trained(f"{TUNE} --weights runs/train/exp/weights/last.safetensors {flags}")
            self.assertEqual(len(tensors["model.2.cv3.0.2.weight"]), 3 * 40)
            self.assertRegex(self.said, r"\b(\d+) of \1 tensors loaded")
            self.assertIn("1 of the 3 classes", self.said)
        self.assertEqual(len(self.boxes("--weights runs/train/exp3/weights/last.safetensors")), 4)


class Flags(StoredTest):
    def test_cfg_and_dialect_are_refused_where_they_cannot_act(self):
        weights = "--weights 0.2.0/attention.safetensors"
        for command in (DETECT, "val --data shapes/data.yaml --device cpu", "export", "info"):
            self.assert_refused(f"{command} {weights} --cfg yolov5n", "--cfg", "its own model")
            self.assert_refused(f"{command} {weights} --dialect yolov7", "--dialect", "yolov5")
        self.assert_refused("export --weights pytorch/whole.pt --cfg yolov5n", "--cfg", "its own model")
        self.assertEqual(len(self.boxes(f"{weights} pytorch/compiled.pt --cfg pytorch/model.yaml")), 4)

    def test_dump_takes_a_width_and_height(self):
        for flags in ("", "--data shapes/data.yaml"):
            result = self.result(f"dump images --cfg small.yaml --img 64x32 --device cpu {flags}")
            self.assertEqual(result["tensors"]["images"], [2, 3, 32, 64])
        row = read_checkpoint((self.folder / "dump.safetensors").read_bytes())[1]["images"][:64]
        self.assertEqual({round(255 * value) for value in row[:16] + row[48:]}, {114})
        self.assertGreater(len(set(row[16:48])), 4)

    def test_info_says_how_it_read_attention(self):
        self.write("small.yaml", SMALL_MODEL.replace("SP, [5]", "SE, [32]"))
        self.result("info --cfg small.yaml")
        self.assertIn("32 channels and a reduction of 16", self.said)

    def test_only_yokes_own_output_of_the_same_kind_is_replaced(self):
        weights = "--weights 0.2.0/attention.safetensors"
        writers = {
            "a.onnx": f"export {weights} --output",
            "b.safetensors": f"export {weights} --output",
            "c.safetensors": f"dump images {weights} --img 16 --device cpu --output",
            "d.svg": f"info {weights} --layer 0 --graph",
        }
        for name, line in [*writers.items()] * 2:
            self.result(f"{line} {name}")
        for name, line in writers.items():
            suffix = Path(name).suffix
            (self.folder / f"link-{name}").symlink_to(name)
            others = [self.write(f"mine{suffix}", "<svg>mine</svg>" * 9), f"link-{name}"]
            if suffix == ".safetensors":
                others += ["0.2.0/stopped.safetensors", "0.2.0/darknet.safetensors"]
                others += [other for other in writers if other != name and other.endswith(suffix)]
            for other in others:
                with self.subTest(line=line, file=other):
                    before = (self.folder / other).read_bytes()
                    self.assert_refused(f"{line} {other}", other, "exists")
                    self.assertEqual((self.folder / other).read_bytes(), before)


if __name__ == "__main__":
    unittest.main()
