"""Trains and uses small models with YOLO26's heads for masks, keypoints and rotated boxes."""

import unittest

from test_commands import CommandTest
from test_ranks import ranks

BACKBONE = """\
nc: 3
end2end: True
reg_max: 1
kpt_shape: [5, 3]
backbone:
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [32, 3, 2]]
  - [-1, 1, C3k2, [32]]
  - [-1, 1, Conv, [32, 3, 2]]
head:
"""
# By task: the head, its own loss terms, and where its score and its part of a detection are.
TASKS = {
    "segment": ("Segment26, [nc, 8, 16]", ["seg", "sem"], "mask", "polygons"),
    "pose": ("Pose26, [nc, kpt_shape]", ["pose", "kobj", "rle"], "pose", "keypoints"),
    "obb": ("OBB26, [nc, 1]", ["angle"], None, "xywhr"),
}


class Yolo26Tasks(CommandTest):
    def prepare(self, task):
        """Returns the start of a command that trains the task's model."""
        (self.folder / f"{task}.yaml").write_text(f"{BACKBONE}  - [[3, 4], 1, {TASKS[task][0]}]\n")
        self.result(f"shapes --task {task} --output {task} --train-images 8 --val-images 3 --img 48")
        data = self.folder / task / "data.yaml"
        data.write_text(data.read_text().replace("val: images/val", "val: images/train"))
        return f"train --cfg {task}.yaml --data {task}/data.yaml --img 48 --noplots --device cpu --threads 1"

    def test_both_branches_learn_each_task(self):
        still = "--mosaic 0 --scale 0 --translate 0 --fliplr 0 --lr0 0.005 --nbs 4 --optimizer AdamW"
        for task, (_, terms, group, part) in TASKS.items():
            with self.subTest(task):
                trained = self.result(f"{self.prepare(task)} {still} --batch-size 4 --epochs 100 --noval")
                self.assertEqual(list(trained["loss"]), ["box", "l1", "cls", *terms])
                weights = f"--weights {trained['save_dir']}/weights/last.safetensors --device cpu"
                for head in ("", "--nms-free"):
                    scores = self.result(f"val {weights} --data {task}/data.yaml {head}")
                    self.assertGreater(scores.get(group, scores)["map50"], 0.5)
                    found = self.result(f"detect {weights} --source {task}/images/train --nosave {head}")
                    boxes = [box for image in found["images"] for box in image["boxes"]]
                    self.assertGreater(sum(bool(box[part]) for box in boxes), 4)

    def test_the_number_of_ranks_does_not_change_the_loss(self):
        for task, flags in (("pose", ""), ("segment", "--overlap-mask false --mask-ratio 2")):
            with self.subTest(task):
                line = f"{self.prepare(task)} --batch-size 5 --epochs 2 --sync-bn --precision fp64 {flags}"
                one, two = (self.result(f"{line} {ranks(count)}")["loss"] for count in (1, 2))
                for term, value in one.items():
                    self.assertGreater(value, 0)
                    self.assertAlmostEqual(two[term], value, places=6)


if __name__ == "__main__":
    unittest.main()
