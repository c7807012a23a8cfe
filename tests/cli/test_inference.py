"""val and detect give the right scores and whole files, whatever the labels, the sources and the disk are like."""

import contextlib
import http.server
import json
import os
import random
import resource
import shutil
import subprocess
import threading
import unittest
from unittest import mock

from pictures import avi, mov, png, png_of_bytes, read_shapes_png, turned_left
from test_results import NAMES, WEIGHTS, WithWeights

VAL = f"val {WEIGHTS} --device cpu"
DETECT = f"detect {WEIGHTS} --device cpu"


def overlap(a, b):
    across, down = (max(0, min(a[i] + a[i + 2], b[i] + b[i + 2]) - max(a[i], b[i])) for i in (0, 1))
    return across * down / (a[2] * a[3] + b[2] * b[3] - across * down)


def coco_ap50(annotations, results):
    """As COCO defines it, for files without crowds."""
    scores = []
    for category in {one["category_id"] for one in annotations}:
        left = [one for one in annotations if one["category_id"] == category]
        count, curve = len(left), []
        found = sorted((one for one in results if one["category_id"] == category), key=lambda one: -one["score"])
        for rank, one in enumerate(found, 1):
            near = [(overlap(one["bbox"], real["bbox"]), i) for i, real in enumerate(left)]
            best, place = max([pair for pair in near if left[pair[1]]["image_id"] == one["image_id"]], default=(0, 0))
            if best >= 0.5:
                del left[place]
            curve.append(((count - len(left)) / count, (count - len(left)) / rank))
        scores.append(sum(max([p for r, p in curve if r >= step * 0.01], default=0) for step in range(101)) / 101)
    return sum(scores) / len(scores)


class Inference(WithWeights):
    def labels(self, image):
        """Its classes, and its boxes by their corner and size in pixels."""
        lines = (self.folder / "shapes/labels/val" / f"{image.stem}.txt").read_text().splitlines()
        rows = [[float(word) for word in line.split()] for line in lines]
        return [(int(c), [round(48 * v) for v in (x - w / 2, y - h / 2, w, h)]) for c, x, y, w, h in rows]

    def write_data(self, text, names=NAMES):
        (self.folder / "other.yaml").write_text(f"{text}\nnames: {json.dumps(names, ensure_ascii=False)}")

    def scores(self, flags=""):
        return self.result(f"{VAL} --data other.yaml --noplots {flags}")

    def run_limited(self, line, kind, limit):
        process = self.start(line, preexec_fn=lambda: resource.setrlimit(kind, (limit, limit)))
        said = process.communicate()[1]
        return process.returncode, said

    def files(self, name):
        return {path: path.read_bytes() for path in (self.folder / name).rglob("*") if path.is_file()}

    def require_video(self):
        if not os.path.exists(os.path.join(os.path.dirname(os.environ["YOKE"]), "libyoke_video.so")):
            self.skipTest("this build has no video")


class Scoring(Inference):
    def relabel(self, names):
        """A copy of the split whose classes are numbered as `names` has them."""
        shutil.rmtree(self.folder / "copy", ignore_errors=True)
        shutil.copytree(self.images[0].parent, self.folder / "copy")
        for path in (self.folder / "shapes/labels/val").iterdir():
            rows = [(NAMES[int(line[0])], line[1:]) for line in path.read_text().splitlines()]
            lines = [f"{names.index(name)}{rest}\n" for name, rest in rows if name in names]
            (self.folder / "copy" / path.name).write_text("".join(lines))
        self.write_data("train: copy\nval: copy", names)

    def test_classes_are_matched_by_name(self):
        def by_name(names):
            self.relabel(names)
            return {one["name"]: one["map"] for one in self.scores()["per_class"]}

        plain = by_name(NAMES)
        self.assertGreater(min(plain.values()), 0)
        self.assertEqual(by_name(NAMES[1:] + NAMES[:1]), plain)
        self.assertEqual(by_name(["extra", *NAMES[::-1]]), plain)
        self.assertEqual(by_name([NAMES[2], NAMES[0]]), {name: plain[name] for name in NAMES[::2]})
        self.write_data("val: shapes/images/val", ["a", "b", "c"])
        self.assertEqual([one["map"] for one in self.scores()["per_class"]], list(plain.values()))
        self.write_data("val: shapes/images/val", ["a", "b", "c", "d"])
        self.assert_refused(f"{VAL} --data other.yaml", "no name is in both")

    def test_an_ensemble_is_joined_by_name(self):
        # A run that changes nothing but the order of the classes, whose rows of the head move with their names.
        self.relabel(NAMES[1:] + NAMES[:1])
        (self.folder / "still.yaml").write_text("lr0: 0\nwarmup_bias_lr: 0\nmosaic: 0\nmixup: 0")
        line = f"train {WEIGHTS} --data other.yaml --hyp still.yaml --img 48 --epochs 1 --noplots --noautoanchor"
        other = self.result(f"{line} --device cpu")["save_dir"] + "/weights/last.safetensors"

        def found(weights):
            images = self.result(f"{DETECT} --weights {weights} --source copy --nosave")["images"]
            return {(one["path"], box["name"], *box["xyxy"]) for one in images for box in one["boxes"]}

        first, second, both = found("best.safetensors"), found(other), found(f"best.safetensors {other}")
        self.assertTrue(both & second - first)
        self.assertLessEqual(both, first | second)

    def write_voc(self, image, objects):
        boxes = "".join(
            f"<object><name>{name}</name><difficult>{difficult}</difficult><bndbox><xmin>{x + 1}</xmin>"
            f"<ymin>{y + 1}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object>"
            for name, difficult, (x, y, w, h) in objects
        )
        shutil.copy(image, self.folder / "voc")
        (self.folder / f"voc/{image.stem}.xml").write_text(f"<annotation>{boxes}</annotation>")

    def test_difficult_objects_are_neither_missed_nor_false(self):
        (self.folder / "voc").mkdir()
        self.write_data("val: voc", ["0", "1", "2"])
        # The labels are the model's own detections, of which the best is difficult, and one that it cannot find.
        found = self.result(f"{DETECT} --source shapes/images/val --nosave --iou 0.6")["images"]
        for image, one in zip(self.images, found, strict=True):
            boxes = [(box["class"], *box["xyxy"]) for box in one["boxes"]]
            objects = [(c, int(i == 0), (x, y, r - x, b - y)) for i, (c, x, y, r, b) in enumerate(boxes)]
            self.write_voc(image, [*objects, (0, 1, (0, 0, 48, 2))])
        result = self.scores("--coco-metrics")
        self.assertEqual(result["boxes"], sum(max(len(one["boxes"]) - 1, 0) for one in found))
        self.assertGreater(result["boxes"], 2)
        # Only a box's second class, which detect leaves out, can still be false.
        self.assertGreater(min(result["map50"], result["coco"][1]), 0.9)

    def write_coco(self, name, move=lambda box: box, size=48, first_category=1, images="shapes/images/val"):
        annotations = [
            {"image_id": number, "category_id": first_category + c, "bbox": move(box)}
            for number, image in enumerate(self.images)
            for c, box in self.labels(image)
        ]
        width, height = size if isinstance(size, tuple) else (size, size)
        coco = {
            "images": [
                {"id": number, "file_name": image.name, "width": width, "height": height}
                for number, image in enumerate(self.images)
            ],
            "annotations": [{"id": i, **one} for i, one in enumerate(annotations, 1)],
            "categories": [{"id": first_category + c, "name": text} for c, text in enumerate(NAMES)],
        }
        (self.folder / name).write_text(json.dumps(coco))
        self.write_data(f"val: {images}\nval_json: {name}")
        return annotations

    def assert_coco_agrees(self, annotations):
        result = self.scores("--coco-metrics --save-json")
        saved = json.loads((self.folder / result["save_dir"] / "best_predictions.json").read_text())
        self.assertGreater(result["coco"][1], 0.1)
        self.assertAlmostEqual(result["coco"][1], coco_ap50(annotations, saved))
        return result

    def test_coco_metrics_are_those_of_the_users_own_file(self):
        def past_the_edge(box):
            return [box[0] - 60, box[1], box[2] + 60, box[3]] if box[0] < 8 else box

        plain = self.assert_coco_agrees(self.write_coco("a.json"))["coco"][1]
        self.assertLess(self.assert_coco_agrees(self.write_coco("a.json", past_the_edge))["coco"][1], plain)
        doubled = self.write_coco("a.json", lambda box: [2 * value for value in box], size=96)
        self.assertAlmostEqual(self.assert_coco_agrees(doubled)["coco"][1], plain)

    def test_each_file_of_annotations_keeps_its_own_ids(self):
        shutil.copytree(self.images[0].parent, self.folder / "copy")
        parts = self.write_coco("a.json"), self.write_coco("b.json", first_category=11)
        self.write_data("val: [shapes/images/val, copy]\nval_json: [a.json, b.json]")
        folder = self.folder / self.scores("--save-json")["save_dir"]
        saved = [json.loads((folder / f"best_predictions_{number}.json").read_text()) for number in (1, 2)]
        self.assertGreater(coco_ap50(parts[1], saved[1]), 0.4)
        self.assertEqual(*map(coco_ap50, parts, saved))

    def test_labels_in_the_stored_frame_are_turned_with_their_photo(self):
        (self.folder / "turned").mkdir()
        pictures = [read_shapes_png(image) + [[(50, 50, 50)] * 48] * 2 for image in self.images]
        for image, picture in zip(self.images, pictures, strict=True):
            image.write_bytes(png(picture))
        self.write_coco("a.json", size=(48, 50))
        upright = self.scores()
        self.assertGreater(upright["map50"], 0.3)
        for orientation, quarters, move in (
            (6, 1, lambda b: [b[1], 48 - b[0] - b[2], b[3], b[2]]),
            (8, 3, lambda b: [50 - b[1] - b[3], b[0], b[3], b[2]]),
        ):
            for image, picture in zip(self.images, pictures, strict=True):
                stored = png(turned_left(picture, quarters), orientation=orientation)
                (self.folder / "turned" / image.name).write_bytes(stored)
            result = self.assert_coco_agrees(self.write_coco("a.json", move, (50, 48), images="turned"))
            self.assertEqual(result["boxes"], upright["boxes"])
            self.assertAlmostEqual(result["map"], upright["map"], places=4)

    def test_the_worst_images_are_judged_on_what_detect_gives(self):
        shutil.copytree(self.folder / "shapes/images/train", self.folder / "own/images")
        (self.folder / "own/labels").mkdir()
        self.write_data("val: own/images")
        # The labels are what detect finds in the images with val's padding, so any other box is a mistake.
        for image in (self.folder / "own/images").iterdir():
            picture, grey = read_shapes_png(image), [(114,) * 3]
            padded = [grey * 56] * 4 + [grey * 4 + row + grey * 4 for row in picture] + [grey * 56] * 4
            (self.folder / "shapes/images/train" / image.name).write_bytes(png(padded))
        found = self.result(f"{DETECT} --source shapes/images/train --nosave --img 56")["images"]
        for one in found:
            boxes = [(box["class"], *(min(max(v - 4, 0), 48) / 48 for v in box["xyxy"])) for box in one["boxes"]]
            lines = [f"{c} {(x + r) / 2} {(y + b) / 2} {r - x} {b - y}\n" for c, x, y, r, b in boxes]
            (self.folder / "own/labels" / one["path"][-9:].replace("png", "txt")).write_text("".join(lines))
        result = self.result(f"{VAL} --data other.yaml")
        self.assertGreater(result["boxes"], 100)
        self.assertIn("No image has a mistake", (self.folder / result["save_dir"] / "report.html").read_text())

    def test_a_lone_bad_image_is_left_out_of_a_run_and_its_scores(self):
        line = f"train {WEIGHTS} --data other.yaml --img 48 --epochs 100 --cache none --noplots --device cpu"
        self.write_data("train: shapes/images/val\nval: shapes/images/val")
        with self.start(f"{line} --name lone") as process:
            next(line for line in process.stderr if line.startswith("Epoch"))
            self.images[0].write_text("damaged")
            said = process.stderr.read()
        self.assertEqual((process.returncode, said.count("is left out")), (0, 2), said)
        run = self.folder / "runs/train/lone"
        header, *_, last = (row.split(",") for row in (run / "results.csv").read_text().splitlines())
        scored = self.scores(f"--weights {run}/weights/last.safetensors")
        self.assertEqual(scored["images"], 5)
        self.assertGreater(scored["map50"], 0.1)
        self.assertAlmostEqual(float(last[header.index("metrics/mAP_0.5")]), scored["map50"], places=3)

    def test_file_names_stay_text_and_distinct(self):
        for name in (b"caf\xe9.png", b"caf\xe8.png", b"0.png"):
            shutil.copy(self.images[0], self.images[0].with_name(os.fsdecode(name)))
        self.write_data("val: shapes/images/val")
        saved = self.folder / self.scores("--save-json")["save_dir"] / "best_predictions.json"
        ids = {one["image_id"] for one in json.loads(saved.read_bytes().decode())}
        self.assertEqual(ids, {"café", "cafè", "0-2", *range(6)})


class Files(Inference):
    def test_labels_and_sources_are_never_replaced(self):
        shutil.copytree(self.folder / "shapes/images/val", self.folder / "set/images")
        shutil.copytree(self.folder / "shapes/labels/val", self.folder / "set/labels")
        (self.folder / "link.png").symlink_to("set/link.png")
        shutil.copy(self.images[0], self.folder / "set/link.png")
        self.write_data("val: set/images")
        before = self.files("set")
        self.assert_refused(f"{DETECT} --source set/images --output set --save-txt --conf 0.999", "labels/00000.txt")
        self.assert_refused(f"{VAL} --data other.yaml --project . --name set --exist-ok --save-txt", "labels")
        self.assert_refused(f"{DETECT} --source link.png --output set", "link.png")
        self.assertEqual(self.files("set"), before)

    def test_its_own_results_are_replaced_unless_they_were_edited(self):
        line = f"{DETECT} --source shapes/images/val --output out --save-txt"
        self.result(f"{line} --conf 0.01")
        self.assertEqual(len(self.files("out/labels")), 6)
        self.result(f"{line} --conf 0.9999")
        self.assertEqual(self.files("out/labels"), {})
        self.result(f"{line} --conf 0.01")
        (self.folder / "out/labels/00003.txt").write_text("0 0.5 0.5 0.2 0.2\n")
        self.assert_refused(line, "00003.txt")

    def test_a_full_disk_is_an_error_and_leaves_no_part_of_a_file(self):
        self.require_video()
        (self.folder / "clip.avi").write_bytes(avi([path.read_bytes() for path in self.images]))
        for extension in ("png", "bmp", "webp", "jpg", "tif"):
            shutil.copy(self.images[0], self.folder / f"clip.{extension}")
        for source in sorted(self.folder.glob("clip.*")):
            with self.subTest(source.name):
                line = f"{DETECT} --source {source.name} --output"
                self.result(f"{line} whole{source.suffix}")
                (whole,) = (self.folder / f"whole{source.suffix}").glob("clip.*")
                status, said = self.run_limited(f"{line} cut", resource.RLIMIT_FSIZE, whole.stat().st_size - 10)
                self.assertEqual(status, 1, said)
                self.assertRegex(said, f"cannot write.*{whole.name}")
                self.assertEqual(self.files("cut"), {})

    def test_other_output_that_is_cut_off_is_an_error(self):
        with open("/dev/full", "w") as full:
            process = self.start(f"{DETECT} --source shapes/images/val --nosave --json", stdout=full)
            self.assertIn("cannot write", process.communicate()[1])
        self.assertEqual(process.returncode, 1)
        size = self.images[0].stat().st_size
        for line in (
            "shapes --output more --train-images 1 --val-images 1 --img 48",
            "check --data shapes --cfg small.yaml --img 48",
            f"{VAL} --data shapes",
        ):
            status, said = self.run_limited(line, resource.RLIMIT_FSIZE, size - 300)
            self.assertEqual(status, 1, said)


class Sources(Inference):
    def boxes(self, result):
        return [image["boxes"] for image in result["images"]]

    def test_turned_video_is_upright(self):
        self.require_video()
        expected = self.boxes(self.result(f"{DETECT} --source shapes/images/val --nosave"))
        self.assertGreater(sum(map(len, expected)), 3)
        for quarters in range(4):
            frames = [png(turned_left(read_shapes_png(image), quarters)) for image in self.images]
            (self.folder / "clip.mov").write_bytes(mov(frames, quarters))
            result = self.result(f"{DETECT} --source clip.mov --nosave")
            self.assertEqual(self.boxes(result), expected, quarters)

    def test_a_video_that_is_cut_off_keeps_its_results_and_fails(self):
        self.require_video()
        frames = [path.read_bytes() for path in self.images]
        for name, whole in (("clip.avi", avi(frames)), ("clip.mov", mov(frames))):
            (self.folder / name).write_bytes(whole)
            self.assertEqual(self.result(f"{DETECT} --source {name} --nosave --vid-stride 4")["cut_off"], [])
            (self.folder / name).write_bytes(whole[: whole.index(frames[5])])
            process = self.start(f"{DETECT} --source {name} --json")
            output, said = process.communicate()
            result = json.loads(output)
            self.assertEqual(process.returncode, 2, said)
            self.assertTrue((self.folder / result["save_dir"] / "clip.mp4").exists())
            self.assertEqual((len(result["images"]), result["cut_off"]), (5, [{"path": name, "frames": 5}]))
            self.assertRegex(said, f"{name} is cut off.* 5 frames of the 6")
            self.assertNotIn(" @ 0x", said, "FFmpeg prints nothing")

    def test_a_whole_video_may_state_more_frames_than_it_has(self):
        self.require_video()
        # An empty chunk repeats the frame before it.
        (self.folder / "clip.avi").write_bytes(avi([one for path in self.images for one in (path.read_bytes(), b"")]))
        result = self.result(f"{DETECT} --source clip.avi --nosave")
        self.assertEqual((len(result["images"]), result["cut_off"]), (6, []))

    def test_json_lines_arrive_while_a_stream_goes_on(self):
        self.require_video()
        whole = self.result(f"{DETECT} --source shapes/images/val --nosave")["images"]
        output, _ = self.start(f"{DETECT} --source shapes/images/val --nosave --json-lines").communicate()
        self.assertEqual(list(map(json.loads, output.splitlines())), whole)
        self.assert_refused(f"{DETECT} --source shapes/images/val --json-lines --json", "one of them")
        frames, was_read = [path.read_bytes() for path in self.images], threading.Event()

        class Camera(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(200)
                self.end_headers()
                # FFmpeg reads a few seconds ahead before it gives the first frame.
                self.wfile.write(b"".join(frames) * 30)
                was_read.wait()
                with contextlib.suppress(OSError):
                    while True:
                        self.wfile.write(frames[0])

            def log_message(self, *_):
                pass

        with http.server.HTTPServer(("127.0.0.1", 0), Camera) as server, mock.patch.dict(os.environ, no_proxy="*"):
            threading.Thread(target=server.handle_request, daemon=True).start()
            with self.start(
                f"{DETECT} --source http://127.0.0.1:{server.server_port}/ --nosave --json-lines"
            ) as process:
                lines = [json.loads(process.stdout.readline()) for _ in whole]
                # The camera never stops, so only the loss of its reader can end the command.
                process.stdout.close()
                was_read.set()
                self.assertIn("cannot write to standard output", process.stderr.read())
        self.assertEqual(
            [(line["frame"], line["boxes"]) for line in lines], [(i, one["boxes"]) for i, one in enumerate(whole, 1)]
        )
        self.assertEqual(process.returncode, 1)

    def test_only_the_host_of_a_stream_is_shown(self):
        self.require_video()
        clip = avi([path.read_bytes() for path in self.images])

        class Camera(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(200 if "video" in self.path else 404)
                self.send_header("Content-Length", str(len(clip)))
                self.end_headers()
                self.wfile.write(clip)

            def log_message(self, *_):
                pass

        with http.server.HTTPServer(("127.0.0.1", 0), Camera) as server, mock.patch.dict(os.environ, no_proxy="*"):
            threading.Thread(target=server.serve_forever, daemon=True).start()
            host = f"127.0.0.1:{server.server_port}"
            sources = f"http://me:secret@{host}/secret/video?pwd=secret http://{host}/gone?pwd=secret"
            result = self.result(f"{DETECT} --source {sources} --save-txt")
            server.shutdown()
        self.assertEqual(
            ([one["path"] for one in result["images"]], result["skipped"]), ([f"http://{host}"] * 6, [f"http://{host}"])
        )
        self.assertNotIn("secret", f"{self.said} {self.files(result['save_dir'])}")

    def test_running_out_of_memory_is_not_damage(self):
        (self.folder / "huge.png").write_bytes(png_of_bytes([bytes(2500)] * 20000, 20000, depth=1, channels=1))
        line = f"{DETECT} --source huge.png {self.images[0]} --nosave --threads 1 --workers 1"
        status, said = self.run_limited(line, resource.RLIMIT_DATA, 1 << 30)
        self.assertEqual(status, 1, said)
        self.assertIn("out of memory while reading huge.png", said)


class Renaming(Inference):
    def test_detect_refuses_the_weights_names_in_another_order(self):
        line = f"{DETECT} --source shapes/images/val --nosave --data other.yaml"
        self.write_data("val: shapes/images/val", NAMES[1:] + NAMES[:1])
        self.assert_refused(line, "class 2 in other.yaml", "class 0 in the weights")
        self.write_data("val: shapes/images/val", ["renamed", *NAMES[1:]])
        self.result(line)


class Memory(Inference):
    def peak(self, line):
        """The exit status, and the most memory that the command used, in MiB."""
        process = self.start(line, stdout=subprocess.DEVNULL)
        with process.stderr:
            self.said = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        return process.returncode, usage.ru_maxrss / 1024

    def assert_within(self, line, limit):
        status, peak = self.peak(f"{line} --memory-limit {limit}MiB")
        self.assertEqual(status, 0, self.said)
        self.assertLessEqual(peak, limit, line)

    def test_large_photos_fit_the_limit_or_are_refused(self):
        (self.folder / "large").mkdir()
        (self.folder / "photo.jpg").write_bytes(png_of_bytes([bytes(range(240)) * 75] * 4000, 6000))
        # It writes the PNG again in the format of its name.
        self.result(f"{DETECT} --source photo.jpg --output jpeg")
        for name, source in {"a.png": "photo.jpg", "b.jpg": "jpeg/photo.jpg", "c.jpg": "jpeg/photo.jpg"}.items():
            shutil.copy(self.folder / source, self.folder / "large" / name)
        (self.folder / "large/a.txt").write_text("0 0.5 0.5 0.5 0.5")
        self.write_data("val: large")
        self.assert_within(f"{VAL} --data other.yaml", 150)
        self.assert_within(f"{DETECT} --source large --nosave", 180)
        self.write_data("train: large\nval: large")
        self.assert_within(f"train {WEIGHTS} --data other.yaml --img 64 --epochs 1 --workers 2 --device cpu", 150)
        self.assert_refused(f"{DETECT} --source large --memory-limit 150MiB", "large/a.png", "--memory-limit")
        self.assertFalse((self.folder / "runs/detect").exists())

    def test_fine_tuning_is_planned_close_to_its_peak(self):
        line = "train --data shapes/data.yaml --img 32 --epochs 1 --noplots --noautoanchor --device cpu --threads 1"
        start = self.result(f"{line} --cfg yolov5m --workers 1")["save_dir"]
        result = self.result(f"{line} --weights {start}/weights/last.safetensors --workers 1")
        self.assertLessEqual(result["peak_bytes"], result["planned_bytes"])
        self.assertLess(result["planned_bytes"], 1.15 * result["peak_bytes"])

    def test_twenty_thousand_classes_fit_the_limit(self):
        for number, image in enumerate(self.images):
            lines = [f"{c} 0.5 0.5 0.3 0.3\n" for c in range(number, 20000, 6)]
            (self.folder / "shapes/labels/val" / f"{image.stem}.txt").write_text("".join(lines))
        (self.folder / "one.txt").write_text("shapes/images/train/00000.png")
        (self.folder / "other.yaml").write_text("train: one.txt\nval: one.txt\nnc: 20000")
        line = "train --cfg small.yaml --data other.yaml --img 32 --epochs 1 --noplots --noautoanchor --device cpu"
        weights = f"--weights {self.result(line)['save_dir']}/weights/last.safetensors --conf 0"
        (self.folder / "other.yaml").write_text("val: shapes/images/val\nnc: 20000")
        self.assert_within(f"{VAL} --data other.yaml {weights} --noplots --coco-metrics", 200)
        self.assert_within(f"{DETECT} --source shapes/images/val {weights} --nosave", 200)


class Plans(Inference):
    """These run after Memory, since a child's ru_maxrss starts at the peak of this process, which they raise."""

    def test_large_files_stay_within_the_plan(self):
        """Each thread that reads one must give its memory back."""
        (self.folder / "large").mkdir()
        noise = png_of_bytes([random.Random(row).randbytes(9000) for row in range(3000)], 3000)
        for name in "abcd":
            (self.folder / f"large/{name}.png").write_bytes(noise + name.encode())
            (self.folder / f"large/{name}.txt").write_text("0 0.5 0.5 0.5 0.5")
        self.write_data("train: large\nval: large")
        result = self.result(f"train {WEIGHTS} --data other.yaml --img 64 --epochs 1 --workers 2 --device cpu")
        self.assertLessEqual(result["peak_bytes"], result["planned_bytes"])


if __name__ == "__main__":
    unittest.main()
