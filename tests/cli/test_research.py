"""gradcheck, dump, profiles, drawings and plugins. $FAULTY_PLUGIN is built from tests/plugins/faulty.cpp."""

import json
import math
import os
import struct
import unittest
from pathlib import Path
from xml.etree import ElementTree

from test_commands import DEVICE, ON_GPU, SMALL_MODEL, TRAIN, CommandTest


def read_floats(path):
    data = path.read_bytes()
    (length,) = struct.unpack_from("<Q", data)
    header = json.loads(data[8 : 8 + length])
    del header["__metadata__"]
    return {
        name: struct.unpack_from(f"<{math.prod(entry['shape'])}f", data, 8 + length + entry["data_offsets"][0])
        for name, entry in header.items()
        if entry["dtype"] == "F32"
    }


class Checks(CommandTest):
    def test_gradcheck_passes(self):
        names = "SE siou Mish" if ON_GPU else "all"
        subjects = self.result(f"gradcheck {names} --no-timing {DEVICE}")["subjects"]
        heads = ("Classify", "OBB", "Pose", "Segment")
        self.assertGreaterEqual(len(subjects), 3 if ON_GPU else 80)
        for subject in subjects:
            # A head is checked with its loss, to which finite differences do not apply.
            is_head = subject["subject"].startswith(tuple(f"the module {name}" for name in heads))
            self.assertEqual(len(subject["checks"]), (4 if ON_GPU else 2) - is_head, subject)

    def test_gradcheck_finds_parts_and_times_them(self):
        (subject,) = self.result(f"gradcheck upsample_grad --shape 1 4 4 16 {DEVICE}")["subjects"]
        self.assertEqual(subject["subject"], "upsample_grad, as part of the op upsample")
        self.assertGreater(min(subject["forward_seconds"], subject["backward_seconds"]), 0)
        found = self.result(f"gradcheck silu sim_ota task_align --no-timing {DEVICE}")["subjects"]
        self.assertEqual([len(subject["checks"]) for subject in found], [4, 3, 3] if ON_GPU else [2, 1, 1])
        self.assert_refused("gradcheck Hardswsh", "nearest is Hardswish")
        self.assert_refused("gradcheck Conv --args [64,3,1,None,5]", "5 groups")

    def test_dump_gives_tensors_that_agree_with_each_other(self):
        names = "images model.0.conv model.0.conv.weight gradient/model.0.conv* model.0"
        line = f"dump {names} --cfg small.yaml --data shapes/data.yaml --img 48 {DEVICE}"
        shapes = self.result(line)["tensors"]
        self.assertEqual(shapes["model.0"], [2, 16, 24, 24])
        self.assertEqual(shapes["gradient/model.0.conv.weight"], [16, 3, 3, 3])
        tensors = read_floats(self.folder / "dump.safetensors")
        x, dy, weights = (tensors[name] for name in ("images", "gradient/model.0.conv", "model.0.conv.weight"))

        def under(image, channel, row, column):
            return x[((image * 3 + channel) * 48 + row) * 48 + column]

        taps = [(channel, i, j) for channel in range(3) for i in range(3) for j in range(3)]
        output = sum(weight * under(0, c, 9 + i, 13 + j) for weight, (c, i, j) in zip(weights, taps, strict=False))
        self.assertAlmostEqual(tensors["model.0.conv"][5 * 24 + 7], output, 5)
        cells = [(image, i, j) for image in range(2) for i in range(24) for j in range(24)]
        centre = sum(dy[(image * 16 * 24 + i) * 24 + j] * under(image, 0, 2 * i, 2 * j) for image, i, j in cells)
        self.assertAlmostEqual(tensors["gradient/model.0.conv.weight"][4] / centre, 1, 3)
        self.assert_refused("dump model.0.cnv --cfg small.yaml --img 48", "nearest is model.0.conv")


@unittest.skipIf(ON_GPU, "needs no GPU")
class Views(CommandTest):
    def test_the_profile_adds_up_by_op_by_layer_and_in_the_trace(self):
        result = self.result(f"bench --cfg small.yaml --img 48 --batch-size 2 --steps 1 --trace trace.json {DEVICE}")
        events = json.loads((self.folder / "trace.json").read_text())["traceEvents"]
        self.assertEqual(
            [row["layer"] for row in result["layers"] if row["flops"]], [f"model.{i}" for i in (0, 1, 2, 3, 5)]
        )
        for table in (result["ops"], result["layers"]):
            self.assertEqual(sum(row["nodes"] for row in table), len(events))
            self.assertAlmostEqual(sum(row["seconds"] for row in table), sum(event["dur"] for event in events) / 1e6)
        self.assertGreater(min(result["limits"].values()), 0)

    def test_the_drawing_shows_what_the_passes_did(self):
        self.result("info --cfg small.yaml --img 48 --graph graph.svg --layer 2")
        root = ElementTree.parse(self.folder / "graph.svg").getroot()
        self.assertEqual(root.tag, "{http://www.w3.org/2000/svg}svg")
        text = " ".join(root.itertext())
        for words in ("model.2.cv1.conv", "repeated", "no copy", "in place"):
            self.assertIn(words, text)
        self.assertNotIn("model.1.", text)


@unittest.skipIf(ON_GPU, "needs no GPU")
class Plugins(CommandTest):
    def setUp(self):
        super().setUp()
        self.plugin = Path(os.environ["FAULTY_PLUGIN"])

    def use(self, module):
        (self.folder / "small.yaml").write_text(SMALL_MODEL.replace("SP, [5]", f"{module}, []"))

    def test_a_slightly_wrong_gradient_is_caught(self):
        for name in ("wrong_square", "WrongSquare"):
            process = self.start(f"gradcheck {name} --plugin {self.plugin} --no-timing {DEVICE}")
            said = process.communicate()[1]
            self.assertEqual(process.returncode, 1)
            self.assertIn("FAILED finite differences: the gradient of x", said)

    def test_mistakes_are_refused_by_name_before_training(self):
        for module, message in {
            "NoGradient": "no_gradient has no gradient rule",
            "NoKernel": "has no kernel for no_kernel",
            "Namesake": "two ops are named upsample",
            "SPP": "SPP is registered twice",
        }.items():
            self.use(module)
            self.assert_refused(f"{TRAIN} --plugin {self.plugin}", message)
        self.assertFalse(list(self.folder.glob("runs/**/*.safetensors")))
        self.use("WrongSquare")
        self.assert_refused(TRAIN, "unknown module WrongSquare", "--plugin")

    def test_other_versions_and_other_files_are_not_loaded(self):
        stamp = b"built for version "
        before, after = self.plugin.read_bytes().split(stamp)
        (self.folder / "old.so").write_bytes(before + stamp + b"9" + after[1:])
        self.assert_refused("info --cfg small.yaml --plugin old.so", "old.so was built for yoke 9")
        self.assert_refused("info --cfg small.yaml --plugin small.yaml", "small.yaml is not a yoke plugin")


if __name__ == "__main__":
    unittest.main()
