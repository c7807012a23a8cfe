"""`train --add-classes` leaves the old predictions as they are, and its result is a model like any other."""

import json
import re
import shutil
import struct
import unittest

from export_models import TASK_MODELS, YOLO26_TASK_MODELS
from faults import LAST, FaultTest
from test_commands import TRAINED
from test_one_to_one import TWO_HEADS
from test_ranks import read_checkpoint
from test_resuming import BEST, CPU

ADD = f"train --add-classes --batch-size 4 --nbs 4 --noplots {CPU}"
OLD = "start.safetensors"


def with_metadata(contents, **changes):
    """Format 1 has no checksum."""
    (size,) = struct.unpack("<Q", contents[:8])
    header = json.loads(contents[8 : 8 + size])
    header["__metadata__"] |= {"yoke_format": "1", **changes}
    del header["__metadata__"]["yoke_checksum"]
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + contents[8 + size :]


class AddingTest(FaultTest):
    def renamed(self, names, data="shapes"):
        """The same images and labels, as other classes."""
        text = self.read(f"{data}/data.yaml").decode()
        self.write(
            f"{data}/{names[0]}.yaml", re.sub(r"(?m)^names:.*(\n +.*)*", f"names: {json.dumps(list(names))}", text)
        )
        return f"{data}/{names[0]}.yaml"

    def add(self, weights, data, flags="--epochs 1"):
        return self.result(f"{ADD} --weights {weights} --data {data} {flags}")["save_dir"] + LAST

    def names(self, weights):
        return json.loads(read_checkpoint(self.read(weights))[0]["names"])

    def boxes(self, weights, flags="", data="shapes"):
        line = f"detect --weights {weights} --source {data}/images/val --conf-thres 0 --max-det 20 --nosave {CPU}"
        return [image["boxes"] for image in self.result(f"{line} {flags}")["images"]]

    def score(self, weights, data, flags=""):
        return self.result(f"val --weights {weights} --data {data} --noplots {CPU} {flags}")

    def assert_same_boxes(self, old, new, classes="0 1 2", flags="", data="shapes"):
        before, after = (self.boxes(weights, f"--classes {classes} {flags}", data) for weights in (old, new))
        self.assertTrue(any(before))
        self.assertEqual(before, after)


class Adding(AddingTest):
    def test_new_classes_are_learnt_twice_and_nothing_is_forgotten(self):
        data = self.renamed("abc")
        trained = self.result(f"{ADD} --weights {OLD} --data {data} --epochs 3 --weight-decay 0.1")
        first = trained["save_dir"] + BEST
        self.assertEqual(self.names(first), [*self.names(OLD), "a", "b", "c"])
        self.assertGreater(trained["map50"], 0.3)
        self.assertAlmostEqual(self.score(first, data)["map"], trained["map"], delta=1e-3)
        self.assertEqual(self.score(first, "shapes/data.yaml")["map"], self.score(OLD, "shapes/data.yaml")["map"])
        for flags in ("", "--augment"):
            self.assert_same_boxes(OLD, first, flags=flags)
        sizes = [self.result(f"info --weights {weights}")["gflops"] for weights in (OLD, first)]
        self.assertTrue(sizes[0] < sizes[1] <= 1.5 * sizes[0], sizes)

        second = self.add(first, self.renamed("xyz"), "--epochs 1 --freeze 1 --anchors 3 --nproc-per-node 2")
        self.assertIn("from layer 1 on", self.said)
        self.assertEqual(self.names(second)[3:], list("abcxyz"))
        self.assert_same_boxes(first, second, "0 1 2 3 4 5")

        # The same classes again train their own branch further.
        third = self.add(second, data)
        self.assertEqual(self.names(third), self.names(second))
        self.assert_same_boxes(second, third, "0 1 2 6 7 8")
        self.assertNotEqual(self.boxes(second, "--classes a b c"), self.boxes(third, "--classes a b c"))

        copy = self.result(f"export --weights {third} --output copy.safetensors")["output"]
        self.assertEqual(self.boxes(copy), self.boxes(third))
        self.assert_refused(f"export --weights {third} --output model.pt", "--add-classes", ".onnx")
        timed = self.result(f"bench --inference --weights {third} --img 48 --batch-size 1 --steps 1 {CPU}")
        self.assertEqual(timed["parameters"], self.result(f"info --weights {third}")["parameters"])

    def test_classes_that_the_weights_have(self):
        old = self.names(OLD)
        data = self.renamed(["new", old[2].upper(), old[0]])
        both = self.add(OLD, data)
        self.assertIn(f"already have {old[2]}, {old[0]}", self.said)
        self.assertEqual(self.names(both), [*old, "new"])
        self.assert_same_boxes(OLD, both, "1")
        self.assertNotEqual(self.boxes(OLD, "--classes 2"), self.boxes(both, "--classes 2"))
        self.assert_same_boxes(OLD, self.add(OLD, data, "--epochs 1 --classes new"))
        # They are only listed.
        listed = self.add(OLD, self.renamed(["a", "b", "c", *old]))
        self.assertEqual(self.names(listed), [*old, "a", "b", "c"])
        self.assert_same_boxes(OLD, listed)
        # The old dataset's classes go on matching by number if it calls them otherwise.
        other = self.renamed("pqr")
        self.assertEqual(self.score(listed, other)["map"], self.score(OLD, other)["map"])

    def test_a_stopped_run_goes_on_to_the_same_bytes(self):
        line = f"{ADD} --weights {self.add(OLD, self.renamed('xyz'))} --data {self.renamed('abc')} --epochs 3"
        self.result(f"{line} --name whole")
        self.stop(f"{line} --name cut")
        shutil.rmtree(self.folder / "runs/train/exp")
        self.result("train --resume")
        for name in (LAST, BEST, "/results.csv"):
            self.assertTrue(self.read("runs/train/whole" + name) == self.read("runs/train/cut" + name), name)
        self.result(f"train --resume runs/train/cut{LAST} --epochs 4")
        self.assert_same_boxes("runs/train/whole" + LAST, "runs/train/cut" + LAST, "0 1 2 3 4 5")

    def test_fine_tuning_starts_from_the_layers_that_know_the_classes(self):
        data = self.renamed("abc")
        added = self.result(f"train model={OLD} data={data} add_classes=True epochs=2 batch=4 plots=False device=cpu")
        weights = added["save_dir"] + LAST
        old, whole = (read_checkpoint(self.read(name))[1] for name in (OLD, weights))
        for dataset, head in ((data, "model.5.added1"), ("shapes/data.yaml", "model.5")):
            line = f"train --weights {weights} --data {dataset} --img 48 --epochs 1 --lr0 1e-12 --noplots {CPU}"
            metadata, tensors = read_checkpoint(self.read(self.result(line)["save_dir"] + LAST))
            self.assertNotIn("side_branches", metadata)
            self.assertLessEqual(set(tensors), set(old))
            for ours, theirs in zip(tensors["model.5.m.0.weight"], whole[f"{head}.m.0.weight"], strict=True):
                self.assertAlmostEqual(ours, theirs, delta=1e-7)

    def test_refusals(self):
        data = self.renamed("abc")
        for flags, mention in (
            (f"--cfg yolov5n --data {data}", "--weights"),
            (f"--weights {OLD} --cfg yolov5n --data {data}", "--cfg"),
            (f"--weights {OLD} --data {data} --dialect scaled-yolov4", "--dialect"),
            (f"--weights {OLD} --data {data} --single-cls", "--single-cls"),
            (f"--weights {OLD} --data shapes/data.yaml", "already has every class"),
            (f"--weights {OLD} --data {self.renamed([*self.names(OLD), 'unseen'])}", "no object of unseen"),
            (f"--weights {self.add(OLD, self.renamed('012'))} --data shapes/0.yaml", "only number"),
        ):
            self.assert_refused(f"{ADD} --epochs 1 {flags}", "--add-classes", mention)

    def test_damaged_metadata_is_refused(self):
        contents = self.read(self.add(OLD, self.renamed("abc")))
        stored = json.loads(read_checkpoint(contents)[0]["side_branches"])
        (branch,) = stored["branches"]
        changes = [{"ids": ids} for ids in ([], [3, 4], [3, 4, 6], [3, 4, -2], [3, 4, 4], "a")]
        changes += [{"first_layer": layer} for layer in (-1, 6)] + [{"name": ""}, {"definition": TWO_HEADS}]
        wrong = [stored | {"branches": [branch | change]} for change in changes]
        wrong += [stored | {"added_classes": count} for count in (0, 6)] + [stored | {"branches": []}, []]
        for value in wrong:
            self.write("wrong.safetensors", with_metadata(contents, side_branches=json.dumps(value)))
            self.assert_refused("info --weights wrong.safetensors", "wrong.safetensors")
        self.write("right.safetensors", with_metadata(contents))
        self.result("info --weights right.safetensors")


class Heads(AddingTest):
    def trained(self, model, data="shapes/data.yaml"):
        self.write("model.yaml", model)
        line = f"train --cfg model.yaml --data {data} --img 48 --batch-size 4 --epochs 1 --noplots {CPU}"
        return self.result(line)["save_dir"] + LAST

    def test_one_to_one(self):
        old = self.trained(TWO_HEADS)
        new = self.add(old, self.renamed("abc"), "--epochs 1 --nms-free")
        for flags in ("", "--nms-free"):
            self.assert_same_boxes(old, new, flags=flags)
        shared = self.renamed(["new", *self.names(old)[1:]])
        self.assert_refused(f"{ADD} --weights {old} --data {shared} --nms-free", "--nms-free", "--classes")

    def test_darknet(self):
        old = TRAINED.with_name("darknet.safetensors")
        new = self.add(old, self.renamed("abcd"))
        self.assert_same_boxes(old, new)
        self.assertTrue(any(self.boxes(new, "--classes a b c d")))

    def test_the_other_tasks(self):
        for task in TASK_MODELS:
            self.result(f"shapes --task {task} --output {task} --train-images 6 --val-images 3 --img 48")
        for task, model in YOLO26_TASK_MODELS.items():
            with self.subTest(task):
                old = self.trained(model, f"{task}/data.yaml")
                count = len(self.names(old))
                new = self.add(old, self.renamed("abc"[:count], task))
                self.assert_same_boxes(old, new, " ".join(map(str, range(count))), data=task)
        old = self.trained(TASK_MODELS["classify"], "classify")
        self.assert_refused(f"{ADD} --weights {old} --data classify", "classifier")


if __name__ == "__main__":
    unittest.main()
