"""Sources, arguments and results of `predict`."""

import copy
import json
import os
import pickle
import random
import shutil
import unittest
from pathlib import Path

import numpy as np
import yoke
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from support import PHOTO, PHOTOS, TRAINED, PackageTest, command
from yoke import YOLO


def bgr_of(path):
    return np.asarray(Image.open(path).convert("RGB"))[..., ::-1]


class PredictionTest(PackageTest):
    def setUp(self):
        super().setUp()
        self.model = YOLO(TRAINED).to("cpu")
        (self.result,) = self.model(PHOTO)
        self.assertEqual(len(self.result), 3)


class Sources(PredictionTest):
    def test_results_are_the_commands(self):
        arguments = {"conf": 0.05, "iou": 0.3, "imgsz": [64, 96], "classes": [0, 2], "max_det": 4, "rect": False}
        expected = command("predict", model=TRAINED, source=PHOTOS, save=False, device="cpu", **arguments)["images"]
        results = self.model(PHOTOS, **arguments)
        self.assertEqual([result.path for result in results], [image["path"] for image in expected])
        self.assertGreater(sum(map(len, results)), 3)
        for result, image in zip(results, expected, strict=True):
            rows = [[*box["xyxy"], box["confidence"], box["class"]] for box in image["boxes"]]
            assert_allclose(result.boxes.data, np.reshape(rows, (-1, 6)), atol=1e-3)
        # Arguments last for one call, and nothing is saved unless that is asked for.
        assert_array_equal(self.model(PHOTO)[0].boxes.data, self.result.boxes.data)
        self.assertFalse(Path("runs").exists())

    def test_every_form_of_an_image_gives_the_same(self):
        bgr = bgr_of(PHOTO)
        odd_name = os.fsdecode(b"caf\xe9, [1].png")
        shutil.copy(PHOTO, odd_name)
        with Image.open(PHOTO) as photo:
            forms = [Path(PHOTO), odd_name, bgr, np.asfortranarray(bgr), photo, photo.convert("RGBA")]
            forms += [np.dstack([bgr, bgr[..., :1]]), np.pad(bgr, ((0, 0), (3, 3), (0, 0)))[:, 3:-3]]
            results = self.model(forms) + self.model(np.stack([bgr] * 20)) + self.model(iter(forms))
        self.assertEqual([result.path for result in results[:5]], [PHOTO, odd_name, "image2.jpg", "image3.jpg", PHOTO])
        self.assertEqual(len(results), 36)
        for result in results:
            assert_array_equal(result.boxes.data, self.result.boxes.data)
            assert_array_equal(result.orig_img[..., :3], bgr)
        grey = bgr[..., 1]
        assert_array_equal(*(self.model(one, conf=0.01)[0].boxes.data for one in (grey, np.dstack([grey] * 3))))
        self.assertEqual(self.model([]), [])

    def test_a_video_is_streamed_and_saved_whole_if_left_early(self):
        from pictures import avi

        Path("clip.avi").write_bytes(avi([Path(PHOTO).read_bytes()] * 60))
        if "videoio" in command("predict", model=TRAINED, source="clip.avi", save=False).get("error", ""):
            self.skipTest("built without video")
        results = self.model("clip.avi", vid_stride=25)
        self.assertEqual([result.frame for result in results], [1, 26, 51])
        assert_array_equal(results[2].boxes.data, self.result.boxes.data)
        for result in self.model("clip.avi", stream=True, save=True, workers=2):
            # The model is free for other calls meanwhile.
            self.assertEqual(len(self.model(result.orig_img)[0]), 3)
            if result.frame == 4:
                break
        self.assertEqual(len(self.model("runs/detect/predict/clip.mp4")), 4)
        Path("cut.avi").write_bytes(Path("clip.avi").read_bytes()[: 30 * Path(PHOTO).stat().st_size])
        self.assertRaisesRegex(yoke.InputError, "cut.avi is cut off", self.model, "cut.avi")

    def test_tracks_go_on_from_call_to_call_only_if_they_persist(self):
        frames = [np.roll(bgr_of(PHOTO), shift, axis=0) for shift in (0, 1, 2, 3)]
        os.mkdir("frames")
        for number, frame in enumerate(frames):
            Image.fromarray(frame[..., ::-1]).save(f"frames/{number}.png")
        expected = command("track", model=TRAINED, source="frames", save=False, device="cpu")["images"]
        expected = [[box["id"] for box in image["boxes"]] for image in expected]
        self.assertEqual(sorted(expected[-1]), [1, 2, 3])
        one_by_one = [self.model.track(frame, persist=True)[0] for frame in frames]
        for results in (one_by_one, self.model.track("frames", stream=True)):
            self.assertEqual([result.boxes.id.int().tolist() for result in results], expected)
        self.assertEqual(one_by_one[-1].summary()[0]["track_id"], expected[-1][0])
        # Objects that appear in a video get their identities only in their second frame.
        other = bgr_of(PHOTO)[::-1, ::-1]
        self.model.track(np.zeros_like(other))
        self.assertIsNone(self.model.track(other, persist=True)[0].boxes.id)
        self.assertIsNotNone(self.model.track(other)[0].boxes.id)

    def test_single_frames_write_no_mot_file(self):
        frame = bgr_of(PHOTO)
        folder = Path(self.model.track(frame, persist=True, save=True)[0].save_dir)
        self.assertEqual([path.name for path in folder.glob("[!.]*")], ["image0.jpg"])
        self.assertRaisesRegex(yoke.InputError, "save_mot", self.model.track, frame, persist=True, save_mot=True)
        folder = Path(self.model.track([frame] * 2, save_mot=True)[0].save_dir)
        lines = (folder / "tracks/images.txt").read_text().splitlines()
        self.assertEqual({line.split(",")[0] for line in lines}, {"1", "2"})

    def test_only_a_file_in_a_folder_may_be_skipped(self):
        Path(PHOTOS, "bad.jpg").write_text("not a picture")
        self.assertEqual(len(self.model(PHOTOS, verbose=False)), 3)
        self.assertRegex(self.said.getvalue().splitlines()[-1], "^Warning: .*bad.jpg")
        self.assertRaisesRegex(yoke.InputError, "bad.jpg", self.model, [f"{PHOTOS}/bad.jpg", PHOTO])

    def test_saving_is_the_commands_and_leaves_the_images_clean(self):
        saving = {"save": True, "save_txt": True, "save_conf": True}
        theirs = Path(command("predict", model=TRAINED, source=PHOTO, name="cli", device="cpu", **saving)["save_dir"])
        bgr = np.ascontiguousarray(bgr_of(PHOTO))
        results = self.model(PHOTO, **saving) + self.model(bgr, conf=0.3, **saving)
        self.assertEqual(
            [result.save_dir and os.path.relpath(result.save_dir) for result in results], ["runs/detect/predict"] * 2
        )
        for name in ("00000.png", "labels/00000.txt"):
            self.assertEqual(Path("runs/detect/predict", name).read_bytes(), (theirs / name).read_bytes())
        self.assertTrue(Path("runs/detect/predict/image0.jpg").exists())
        for result in results:
            assert_array_equal(result.orig_img, bgr_of(PHOTO))
        assert_array_equal(self.result.plot(), bgr_of(theirs / "00000.png"))

    def test_a_model_outlives_its_file_and_working_folder(self):
        shutil.copy(TRAINED, "moved.safetensors")
        model = YOLO("moved.safetensors").to("cpu")
        twin = pickle.loads(pickle.dumps(model))
        os.chdir("shapes")
        self.assertEqual(Path(model.export(format="onnx")), Path("../moved.onnx").resolve())
        os.remove("../moved.safetensors")
        for one in (model, twin):
            assert_array_equal(one(self.result.orig_img)[0].boxes.data, self.result.boxes.data)

    def test_a_callback_can_replace_the_results(self):
        def pair(predictor):
            predictor.results = zip(predictor.results, predictor.batch[0], strict=True)

        self.model.add_callback("on_predict_batch_end", pair)
        self.assertEqual([(len(result), path) for result, path in self.model(PHOTO)], [(3, PHOTO)])


class Arrays(PredictionTest):
    def test_the_forms_of_a_box(self):
        boxes = yoke.Boxes([[10, 20, 30, 60, 7, 0.5, 2]], (100, 200))
        assert_allclose(boxes.xywh, [[20, 40, 20, 40]])
        assert_allclose(boxes.xyxyn, [[0.05, 0.2, 0.15, 0.6]])
        assert_allclose(boxes.xywhn, [[0.1, 0.4, 0.1, 0.4]])
        self.assertEqual(boxes.id.int().cpu().tolist(), [7])
        (box,) = boxes
        self.assertEqual((int(box.cls), float(box.conf), f"{box.conf[0]:.2f}", box.cls.item()), (2, 0.5, "0.50", 2))
        self.assertIs(type(boxes.xyxy.cpu().numpy()), np.ndarray)
        self.assertIsNone(self.result.boxes.id)
        first = self.result.to("cpu").boxes.cls[0]
        self.assertEqual([self.result.names[key] for key in (first, int(first.cpu().numpy()))], ["triangle"] * 2)
        self.assertEqual(pickle.loads(pickle.dumps(first)), 2)

    def test_filtered_and_copied_results_are_drawn_as_they_are(self):
        best = self.result[self.result.boxes.conf == self.result.boxes.conf.max()]
        expected = self.model(PHOTO, max_det=1)[0].plot()
        self.assertFalse(np.array_equal(expected, self.result.plot()))
        rebuilt = yoke.Results(best.orig_img, best.path, best.names, boxes=best.boxes.data)
        for result in (best, self.result[0], rebuilt, copy.deepcopy(best), pickle.loads(pickle.dumps(best))):
            assert_array_equal(result.plot(), expected)
        assert_array_equal(best.plot(boxes=False), best.orig_img)
        assert_array_equal(best.plot(pil=True), expected[..., ::-1])

    def test_tables(self):
        self.result.names = {2: "=1+1"}
        (entry,) = json.loads(self.result[0].to_json(normalize=True))
        self.assertEqual((entry["name"], entry["class"]), ("=1+1", 2))
        assert_allclose(list(entry["box"].values()), self.result.boxes.xyxyn[0], atol=1e-5)
        self.assertRegex(self.result.to_csv(), "^name,class,confidence,box\n'=1\\+1,2,")

    def test_saving_replaces_only_its_own_pictures(self):
        for name in ("a.jpg", "a.jpg", "new/a.png", "new/a.png"):
            self.assertEqual(bgr_of(self.result.save(name)).shape, (48, 48, 3))
        before = Path(PHOTO).read_bytes()
        self.assertRaisesRegex(yoke.InputError, "exists", self.result.save, PHOTO)
        self.assertEqual(Path(PHOTO).read_bytes(), before)
        self.result.names = {2: "../up"}
        self.result.save_crop("crops")
        self.assertEqual(sorted(os.listdir("crops/.._up")), ["im-2.jpg", "im-3.jpg", "im.jpg"])


class BadInput(PredictionTest):
    def test_the_messages_are_the_commands(self):
        for arguments in (
            {"conf": 2},
            {"confidence": 0.5},
            {"retina_masks": True, "vid_stride": 0},
            {"imgsz": "big"},
        ):
            arguments = {"source": PHOTO, **arguments}
            with self.assertRaises(yoke.InputError) as raised:
                self.model(stream=True, **arguments)
            self.assertEqual(f"yoke: {raised.exception}", command("predict", model=TRAINED, **arguments)["error"])
        with self.assertRaises(yoke.InputError) as raised:
            self.model("no.jpg")
        self.assertEqual(
            f"yoke: {raised.exception}", command("detect", f"--weights={TRAINED}", "--source=no.jpg")["error"]
        )
        self.assertRaisesRegex(yoke.InputError, "keeps no class", self.model, PHOTO, classes=[])
        self.assertRaisesRegex(ValueError, "absent.pt", YOLO, "absent.pt")
        self.assertRaisesRegex(yoke.InputError, "has no weights", YOLO("yolo11n"), PHOTO)

    def test_what_is_no_image_is_refused(self):
        pixels = np.zeros((8, 8, 3), np.uint8)
        arrays = [pixels / 255, pixels[:0], pixels[..., :2], pixels.T, pixels.ravel(), pixels[0, 0, 0]]
        for source in [*arrays, None, "", "a\0b", 1.5, b"bytes", {}, [[PHOTO]], [PHOTO, None], Image.new("I", (8, 8))]:
            with self.subTest(source):
                self.assertRaises(yoke.InputError, self.model, source)

    def test_odd_arguments_and_results_never_end_the_interpreter(self):
        draw = random.Random(0)
        keys = ["conf", "iou", "imgsz", "classes", "max_det", "device", "vid_stride", "workers", "half", "cfg", "model"]
        values = [None, True, -1, 0, 1, 0.5, 1e30, float("nan"), "", "x", "\0", [], [1, 2, 3], {}, object(), 2**70]
        refused = 0
        for _ in range(100):
            try:
                self.model(PHOTO, **{key: draw.choice(values) for key in draw.sample(keys, draw.randint(1, 2))})
            except yoke.InputError:
                refused += 1
        self.assertIn(refused, range(30, 100))

        def array(*shape):
            numbers = [0, 1, -1, 0.5, 47, 1e3, -4e6, 4e6] + draw.choice([[], [], [np.nan, np.inf, 1e30]])
            return np.array(draw.choices(numbers, k=int(np.prod(shape)))).reshape(shape)

        refused = 0
        for _ in range(100):
            result = self.result.new()
            kind, columns = draw.choice([("boxes", 6), ("boxes", 7), ("obb", 7)])
            result.update(**{kind: np.hstack([array(2, columns - 1), [[0], [draw.choice([1, 1, 1, 500, -1])]]])})
            count = draw.choice([2, 2, 2, 1])
            result.update(**draw.choice([{}, {"masks": array(count, 3, 5)}, {"keypoints": array(count, 17, 3)}]))
            try:
                result.plot(), result.summary(), result.save_txt("labels.txt"), result.save_crop("crops")
            except yoke.InputError:
                refused += 1
        self.assertIn(refused, range(10, 90))
        assert_array_equal(self.model(PHOTO)[0].boxes.data, self.result.boxes.data)


if __name__ == "__main__":
    unittest.main()
