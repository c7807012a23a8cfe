"""`yoke track`, on shapes that slide across the picture."""

import json
import os
import unittest

from faults import FaultTest, contents, run
from pictures import avi, png, read_shapes_png
from test_commands import YOKE

TRACK = "track --weights start.safetensors --device cpu"
HAS_VIDEO = os.path.exists(os.path.join(os.path.dirname(YOKE), "libyoke_video.so"))


def ids_of(result):
    return [sorted(box["id"] for box in image["boxes"]) for image in result["images"]]


class Tracking(FaultTest):
    def setUp(self):
        """Twelve frames, which move by a pixel every third frame. In the sixth, nothing shows."""
        super().setUp()
        picture = read_shapes_png(self.folder / "shapes/images/val/00000.png")
        self.frames = [png([row[:1] * (n // 3) + row[: 48 - n // 3] for row in picture]) for n in range(12)]
        self.frames[5] = png([[(114, 114, 114)] * 48] * 48)
        for number, frame in enumerate(self.frames, 1):
            self.write(f"walk/img1/{number}.png", frame)

    def tracks(self, result, name):
        return [line.split(",") for line in self.read(f"{result['save_dir']}/tracks/{name}.txt").decode().split()]

    def test_objects_keep_their_ids_in_every_output(self):
        result = self.result(f"{TRACK} --source walk/img1 --save-txt --save-conf")
        self.assertEqual(result["save_dir"], "runs/track/exp")
        self.assertEqual([image["path"] for image in result["images"]], [f"walk/img1/{n}.png" for n in range(1, 13)])
        boxes = [(n, box) for n, image in enumerate(result["images"], 1) for box in image["boxes"]]
        best = [(n, box["class"]) for n, box in boxes if box["id"] == 1]
        self.assertEqual(best, [(n, best[0][1]) for n in range(1, 13) if n != 6])

        for (number, box), row in zip(boxes, self.tracks(result, "walk"), strict=True):
            left, top, right, bottom = box["xyxy"]
            expected = [number, box["id"], left, top, right - left, bottom - top, box["confidence"], -1, -1, -1]
            for value, wanted in zip(row, expected, strict=True):
                self.assertAlmostEqual(float(value), wanted, delta=0.007)
        labels = [line.split() for line in self.read("runs/track/exp/labels/12.txt").decode().splitlines()]
        self.assertEqual([int(words[6]) for words in labels], [box["id"] for box in result["images"][11]["boxes"]])

        # The first frame has the boxes of detect, and its picture differs only by the ids in the captions.
        plain = self.result("detect --weights start.safetensors --device cpu --source walk/img1/1.png")
        first = [{key: box[key] for key in box if key != "id"} for box in result["images"][0]["boxes"]]
        self.assertEqual(first, plain["images"][0]["boxes"])
        self.assertNotEqual(self.read("runs/track/exp/1.png"), self.read("runs/detect/exp/1.png"))

    @unittest.skipUnless(HAS_VIDEO, "this build has no video")
    def test_each_video_is_a_sequence_unless_they_persist(self):
        whole = self.result(f"{TRACK} --source walk/img1 --nosave --save-mot --track-buffer 0")
        self.assertNotIn(1, ids_of(whole)[-1])
        self.write("a.avi", avi(self.frames[:8]))
        self.write("b.avi", avi(self.frames[8:]))
        apart = self.result(f"{TRACK} --source a.avi b.avi --track-buffer 0")
        self.assertEqual(self.tracks(apart, "b")[0][:2], ["1", "1"])
        self.assertTrue(self.read(f"{apart['save_dir']}/b.mp4"))
        joined = self.result(f"{TRACK} --source a.avi b.avi --track-buffer 0 --persist --workers 1")
        self.assertEqual(self.tracks(joined, "a"), self.tracks(whole, "walk"))
        sparse = self.result(f"{TRACK} --source a.avi --vid-stride 3")
        self.assertEqual([row[0] for row in self.tracks(sparse, "a") if row[1] == "1"], ["1", "4", "7"])

    def test_a_damaged_image_keeps_its_number(self):
        self.write("walk/img1/3.png", "not a picture")
        rows = self.tracks(self.result(f"{TRACK} --source walk/img1"), "walk")
        self.assertEqual([int(row[0]) for row in rows if row[1] == "1"], [1, 2, 4, 5, 7, 8, 9, 10, 11, 12])

    def test_ultralytics_form_and_its_files(self):
        expected = ids_of(self.result(f"{TRACK} --source walk/img1 --nosave --track-buffer 0"))
        self.write("mine.yaml", "tracker_type: bytetrack\ntrack_buffer: 0 # frames\nfuse_score: True\n")
        line = "track model=start.safetensors source=walk/img1 device=cpu"
        result = self.result(f"detect {line} tracker=mine.yaml persist=True")
        self.assertEqual((ids_of(result), result["save_dir"]), (expected, "runs/detect/track"))
        self.assertEqual(ids_of(self.result(f"{line} tracker=bytetrack.yaml track_buffer=0")), expected)
        self.assertNotEqual(ids_of(self.result(f"{line} tracker=mine.yaml track_buffer=30")), expected)

        self.assert_refused(f"{line} tracker=botsort.yaml", "tracker=botsort.yaml", "only tracker")
        for text, mention in (
            ("tracker_type: botsort", "mine.yaml:1: the only tracker"),
            ("track_bufer: 3", "no key track_bufer"),
            ("match_thresh: 80", "match_thresh"),
            ("fuse_score: maybe", "True or False"),
            ("track_low_thresh: 0.5", "above the track_high_thresh"),
        ):
            self.write("mine.yaml", text)
            self.assert_refused(f"{line} tracker=mine.yaml", mention)

    def test_no_file_is_replaced_or_left_in_part(self):
        self.write("out/tracks/walk.txt", "mine")
        self.assert_refused(f"{TRACK} --source walk/img1 --output out", "tracks/walk.txt")
        self.assertEqual(contents(self.folder / "out"), {"tracks/walk.txt": b"mine"})
        done = run(self.folder, f"{TRACK} --source walk/img1 --nosave --save-mot --output full", largest_file=200)
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertIn("cannot write full/tracks/walk.txt", done.stderr)
        self.assertEqual(contents(self.folder / "full"), {})

    def test_other_tasks(self):
        """Masks need a trained model, so test_segmentation.py tracks those."""
        layers = "nc: 1\nkpt_shape: [2, 3]\nbackbone: [[-1, 1, Conv, [8, 3, 4]], [-1, 1, Conv, [8, 3, 2]]]\nhead: "
        low = "--track-low-thresh 0 --track-high-thresh 0 --new-track-thresh 0 --no-fuse-score"
        for task, head, key in (
            ("pose", "Pose, [nc, kpt_shape]", "keypoints"),
            ("obb", "OBB, [nc, 1]", "xywhr"),
            ("classify", "Classify, [nc]", None),
        ):
            self.write(f"{task}.yaml", f"{layers}[[{'[1]' if key else 1}, 1, {head}]]")
            data = self.result(f"shapes --task {task} --output {task} --train-images 4 --val-images 3 --img 32")["data"]
            self.result(
                f"train --cfg {task}.yaml --data {data} --img 32 --epochs 1 --noplots --name {task} --device cpu"
            )
            line = f"track --weights runs/train/{task}/weights/best.safetensors --device cpu --source walk/img1/1.png"
            if key is None:
                self.assert_refused(line, "no boxes to track")
                continue
            done = run(self.folder, f"{line} walk/img1/2.png {low} --json-lines")
            first, second = map(json.loads, done.stdout.splitlines())
            self.assertEqual(first["boxes"], second["boxes"])
            self.assertEqual([box["id"] for box in second["boxes"][:1]], [1], task)
            self.assertIn(key, second["boxes"][0])


if __name__ == "__main__":
    unittest.main()
