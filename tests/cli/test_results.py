"""What a user does with a trained model: reports, val, detect and export."""

import ast
import base64
import csv
import json
import re
import shutil
import signal
import struct
import tempfile
import unittest
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

from formats import read_events, read_onnx, read_safetensors_header
from pictures import avi, png_of_bytes
from test_commands import DEVICE, ON_GPU, SMALL_MODEL, TRAIN, CommandTest

NAMES = ['<b id="x">&猫', "=1+1,قطة", "../up"]
WEIGHTS = "--weights best.safetensors"
EVERY_OP = """\
nc: 2
anchors: [[8, 8, 12, 12]]
backbone:
  - [-1, 1, Focus, [16, 3]]
  - [-1, 1, DWConv, [16, 3, 2]]
  - [-1, 1, Conv, [64, 3, 1, None, 1, 2, nn.Hardswish()]]
  - [-1, 1, Conv, [64, 3, 1, None, 2, 1, nn.Mish()]]
  - [-1, 1, Conv, [16, 1, 1, None, 1, 1, nn.ELU(0.5)]]
  - [-1, 1, C3TR, [16]]
  - [-1, 1, CBAM, [4, 3]]
  - [-1, 1, SE, [4]]
  - [-1, 1, nn.ZeroPad2d, [[0, 1, 0, 1]]]
  - [-1, 1, nn.MaxPool2d, [2, 1, 0]]
  - [-1, 1, BottleneckCSP, [16]]
  - [-1, 1, Conv, [16, 1, 1, None, 1, 1, nn.ReLU6()]]
head:
  - [[-1], 1, Detect, [nc, anchors]]
"""


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text)


class WithWeights(CommandTest):
    """Each test starts with a copy of one trained model, its run and its dataset."""

    trained = None

    def setUp(self):
        if WithWeights.trained is None:
            WithWeights.trained = tempfile.TemporaryDirectory()
            unittest.addModuleCleanup(WithWeights.trained.cleanup)
            self.folder = Path(WithWeights.trained.name)
            self.train()
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(shutil.copytree(WithWeights.trained.name, folder.name, dirs_exist_ok=True))
        self.images = sorted((self.folder / "shapes/images/val").iterdir())

    def train(self):
        (self.folder / "small.yaml").write_text(SMALL_MODEL)
        (self.folder / "hyp.yaml").write_text(
            "lr0: 0.3\nobj: 20\ncls: 4\nmosaic: 0\nmixup: 0\nscale: 0.1\nhsv_s: 0\nhsv_v: 0"
        )
        self.result("shapes --output shapes --train-images 128 --val-images 6 --img 48")
        splits = "train: images/train\nval: images/val\n"
        (self.folder / "shapes/data.yaml").write_text(f"{splits}names: {json.dumps(NAMES, ensure_ascii=False)}")
        self.result(f"{TRAIN} --hyp hyp.yaml --epochs 40 --save-period 15 --device cpu")
        shutil.copy(self.folder / "runs/train/exp/weights/best.safetensors", self.folder)

    def detect(self, flags):
        return self.result(f"detect {WEIGHTS} {DEVICE} {flags}")

    def val(self, flags=""):
        return self.result(f"val {WEIGHTS} --data shapes/data.yaml {DEVICE} {flags}")


@unittest.skipIf(ON_GPU, "the device makes no difference")
class Reports(WithWeights):
    def test_a_run_leaves_pictures_a_page_and_events(self):
        run = self.folder / "runs/train/exp"
        charts = {"results", "labels", "confusion_matrix", "PR_curve", "F1_curve", "P_curve", "R_curve"}
        sheets = {"train_batch0", "train_batch1", "train_batch2", "predictions", "val_labels"}
        self.assertEqual({path.stem for path in run.glob("*.png")}, charts)
        self.assertEqual({path.stem for path in run.glob("*.jpg")}, sheets)
        self.assertEqual({path.stem for path in run.glob("weights/*")}, {"best", "last", "epoch15", "epoch30"})

        page = Page(run / "report.html")
        self.assertFalse(page.tags & {"b", "script", "link"})
        self.assertLessEqual(set(NAMES) | {"The worst images"}, set(page.texts))
        self.assertTrue(page.links and all(link.startswith("data:image/jpeg;base64,/9j/") for link in page.links))
        rows = list(csv.DictReader((run / "per_class.csv").read_text().splitlines()))
        self.assertEqual([row["name"] for row in rows], [NAMES[0], "'" + NAMES[1], NAMES[2]])

        events = read_events(run)
        for row in csv.DictReader((run / "results.csv").read_text().splitlines()):
            epoch = int(row.pop("epoch"))
            for column, value in row.items():
                self.assertAlmostEqual(events[column][epoch], float(value), delta=1e-6 * max(1, float(value)))
        self.assertEqual(events["train_batch0"][0], (run / "train_batch0.jpg").read_bytes())

    def test_images_open_at_full_size_and_captions_spare_small_objects(self):
        for kind in ("images", "labels"):
            (self.folder / f"tiny/{kind}/val").mkdir(parents=True)
        (self.folder / "tiny/images/val/a.png").write_bytes(png_of_bytes([bytes(1200)] * 600, 1200, channels=1))
        labels = [f"0 {0.3 + 0.03 * (i % 10)} {0.3 + 0.06 * (i // 10)} 0.01 0.02" for i in range(40)]
        (self.folder / "tiny/labels/val/a.txt").write_text("\n".join([*labels, "1 0.8 0.7 0.2 0.4"]))
        (self.folder / "tiny/data.yaml").write_text(f"val: images/val\nnames: {json.dumps(NAMES)}")
        page = (self.folder / self.val("--data tiny/data.yaml")["save_dir"] / "report.html").read_text()
        opener = ElementTree.fromstring(re.search('<span style="--full: 1200px">.*</svg></span>', page)[0])
        # A JPEG's frame header has its height and width.
        jpeg = base64.b64decode(opener.find(".//image").get("href").split(",")[1])
        self.assertIn(struct.pack(">B2H", 8, 600, 1200), jpeg)
        closed, opened = (
            opener.findall(f".//g[@class='{view}']//text[@class='missed']") for view in ("closed", "opened")
        )
        self.assertEqual([text.text[:-1] for text in closed], [NAMES[1]])
        self.assertGreater(len(opened), 4)
        boxes = [[float(box.get(key)) for key in ("x", "y", "width", "height")] for box in opener.iter("rect")]
        for text in opened:
            x, y = float(text.get("x")), float(text.get("y"))
            for left, top, width, height in boxes:
                self.assertFalse(width < 5 and x < left + width / 2 < x + 10 and y - 3 < top + height / 2 < y)

    def test_the_page_is_refreshed_and_a_resumed_run_completes_it(self):
        command = f"{TRAIN} --hyp hyp.yaml --epochs 16"
        self.result(f"{command} --name whole")
        with self.start(f"{command} --name cut") as process:
            next(line for line in process.stderr if line.startswith("Epoch  2"))
            process.send_signal(signal.SIGTERM)
            process.stderr.read()
        whole, cut = (self.folder / "runs/train" / name for name in ("whole", "cut"))
        self.assertRegex((cut / "report.html").read_text(), r"after epoch \d+ of 16")
        self.result(f"train --resume {DEVICE}")
        for name in ("results.png", "per_class.csv", "train_batch0.jpg"):
            self.assertTrue((cut / name).read_bytes() == (whole / name).read_bytes(), name)
        self.assertEqual(read_events(cut)["train/box_loss"], read_events(whole)["train/box_loss"])

    def test_the_last_report_is_of_the_best_weights_even_from_before_a_resume(self):
        with self.start(f"{TRAIN} {WEIGHTS} --hyp hyp.yaml --epochs 12 --name cut") as process:
            next(line for line in process.stderr if line.startswith("Epoch"))
            process.send_signal(signal.SIGTERM)
            process.stderr.read()
        # No later epoch can do better after learning from these labels.
        for path in (self.folder / "shapes/labels/train").iterdir():
            path.write_text("0 0.5 0.5 0.2 0.2\n")
        best = self.weights("cut", "best")
        self.result(f"train --resume {DEVICE} --nproc-per-node 2")
        self.assertTrue(self.weights("cut", "best") == best)
        scored = self.val("--weights runs/train/cut/weights/best.safetensors --noplots")
        tables = (self.folder / run / "per_class.csv" for run in ("runs/train/cut", scored["save_dir"]))
        self.assertEqual(*(table.read_text() for table in tables))

    def test_evolution_keeps_the_fittest_and_goes_on(self):
        command = f"{TRAIN} --weights best.safetensors --hyp hyp.yaml --epochs 1"
        self.result(f"{command} --evolve 2")
        result = self.result(f"{command} --evolve 2 --exist-ok --nproc-per-node 2")
        folder = self.folder / result["save_dir"]
        self.assertEqual((folder, result["generations"]), (self.folder / "runs/evolve/exp", 4))
        rows = list(csv.DictReader((folder / "evolve.csv").read_text().splitlines()))
        self.assertEqual(rows[0]["lr0"], "0.3")
        self.assertEqual(len({tuple(list(row.values())[4:]) for row in rows}), 4)
        best = max(rows, key=lambda row: float(row["metrics/mAP_0.5"]) + 9 * float(row["metrics/mAP_0.5:0.95"]))
        self.assertIn(f"\nmomentum: {best['momentum']}\n", (folder / "hyp_evolve.yaml").read_text())
        scored = self.val(f"--weights {folder}/weights/best.safetensors")
        self.assertAlmostEqual(scored["map"], result["map"], places=4)
        self.assert_refused(f"{command} --evolve 1 --resume --img 64", "another search", "--img-size")
        self.result(f"{command} --hyp {folder}/hyp_evolve.yaml --noplots")
        self.assertFalse(list((self.folder / "runs/train/exp2").glob("*.[jph][pnt][gm]*")))


class Val(WithWeights):
    def test_its_files_hold_the_detections_that_it_scored(self):
        result = self.val("--save-json --save-txt --save-conf --coco-metrics")
        self.assertGreater(result["map50"], 0.4)
        self.assertEqual(len(result["coco"]), 12)
        self.assertAlmostEqual(result["coco"][1], result["map50"], delta=0.1)
        folder = self.folder / result["save_dir"]
        lines = [line.split() for path in sorted(folder.glob("labels/*")) for line in path.read_text().splitlines()]
        entries = json.loads((folder / "best_predictions.json").read_text())
        self.assertEqual([int(line[0]) for line in lines], [entry["category_id"] for entry in entries])
        for line, entry in zip(lines, entries, strict=True):
            self.assertAlmostEqual(float(line[1]) * 48, entry["bbox"][0] + entry["bbox"][2] / 2, places=2)
            self.assertAlmostEqual(float(line[5]), entry["score"], places=4)
        self.assertLessEqual(set(NAMES), set(Page(folder / "report.html").texts))

    @unittest.skipIf(ON_GPU, "slow on the shim")
    def test_tasks_and_variants(self):
        plain = self.val("--noplots")
        self.assertAlmostEqual(self.val("--batch 5 --project ''")["map"], plain["map"], places=4)
        self.assertEqual(self.val("--task train --noplots")["images"], 128)
        self.assertEqual([one["boxes"] for one in self.val("--single-cls")["per_class"]], [plain["boxes"]])
        augmented = self.val("--augment --noplots")
        self.assertNotEqual(augmented["map"], plain["map"])
        self.assertGreater(augmented["map50"], 0.4)
        self.assertAlmostEqual(self.val(f"{WEIGHTS} best.safetensors --noplots")["map50"], plain["map50"], delta=0.02)
        self.assertEqual([run["image_size"] for run in self.val("--task study --img 384")["runs"]], [256, 384])
        self.assertEqual(len(self.val(f"--task speed {WEIGHTS} best.safetensors")["runs"]), 2)
        hybrid = self.val("--save-hybrid --save-conf --noplots")
        self.assertEqual(hybrid["map"], plain["map"])
        texts = [path.read_text() for path in (self.folder / hybrid["save_dir"]).glob("labels/*")]
        self.assertEqual(sum(text.count(" 1\n") for text in texts), plain["boxes"])
        self.assert_refused(f"val {WEIGHTS} --data shapes/data.yaml {DEVICE} --task test", "test")
        self.assert_refused(f"val {WEIGHTS} --data shapes/data.yaml {DEVICE} --memory-limit 1MB", "--memory-limit")


class Detect(WithWeights):
    def test_a_folder_with_a_bad_file_and_repeated_names(self):
        folder = self.images[0].parent
        (folder / "broken.jpg").write_text("no image")
        (folder / "notes.md").write_text("no image")
        shutil.copy(self.images[1], self.images[0].with_suffix(".jpg"))
        result = self.detect("--source shapes/images/val --save-txt --save-conf --save-crop")
        self.assertEqual((len(result["images"]), result["skipped"]), (7, ["shapes/images/val/broken.jpg"]))
        saved = self.folder / result["save_dir"]
        self.assertEqual(len(list(saved.glob("*.*g"))), 7)
        boxes = [box for image in result["images"] for box in image["boxes"]]
        lines = [line.split() for path in saved.glob("labels/*") for line in path.read_text().splitlines()]
        self.assertGreater(len(boxes), 3)
        self.assertEqual(sorted(int(line[0]) for line in lines), sorted(box["class"] for box in boxes))
        self.assertEqual({len(line) for line in lines}, {6})
        self.assertTrue(all(box["name"] == NAMES[box["class"]] and box["confidence"] > 0.25 for box in boxes))
        self.assertEqual(len(list(saved.glob("crops/*/*.jpg"))), len(boxes))

    @unittest.skipIf(ON_GPU, "slow on the shim")
    def test_sources_and_filters(self):
        def boxes(flags):
            return [box for image in self.detect(f"{flags} --nosave")["images"] for box in image["boxes"]]

        everything = boxes("--source shapes/images/val --conf 0.01")
        (self.folder / "list.txt").write_bytes("\r\n".join(["\ufeff", *map(str, self.images)]).encode())
        for source in ("shapes/*/val/*", "shapes/**/val/**/*.png", "list.txt", " ".join(map(str, self.images))):
            self.assertEqual(boxes(f"--conf 0.01 --source {source}"), everything)
        self.assertEqual(
            boxes("--source list.txt --conf 0.01 --classes 0 2"), [box for box in everything if box["class"] != 1]
        )
        self.assertLess(len(boxes("--source list.txt --conf 0.01 --agnostic-nms")), len(everything))
        self.assertEqual(len(boxes("--source list.txt --conf 0.01 --max-det 1")), 6)
        self.assertFalse((self.folder / "runs/detect").exists())

    @unittest.skipIf(ON_GPU, "slow on the shim")
    def test_video(self):
        (self.folder / "clip.avi").write_bytes(avi([path.read_bytes() for path in self.images]))
        (self.folder / "clip_1.png").write_bytes(self.images[0].read_bytes())
        result = self.detect("--source clip.avi clip_1.png --vid-stride 2 --conf 0.01 --save-txt")
        if "built without" in self.said:
            self.skipTest("this build has no video")
        self.assertEqual([image.get("frame") for image in result["images"]], [1, 3, 5, None])
        self.assertEqual(result["images"][0]["boxes"], result["images"][-1]["boxes"])
        labels = {path.stem for path in (self.folder / result["save_dir"]).glob("labels/*")}
        self.assertEqual(labels, {"clip_1", "clip_3", "clip_5", "clip_1-2"})
        self.assertEqual(len(self.detect(f"--source {result['save_dir']}/clip.mp4 --nosave")["images"]), 3)

    @unittest.skipIf(ON_GPU, "the device makes no difference")
    def test_bad_input_is_named(self):
        before = self.images[0].read_bytes()
        for flags, *mentions in (
            ("--source none", "none", "does not exist"),
            ("--source shapes/*.gif", "no image"),
            ("--source shapes", "shapes/**"),
            ("--source small.yaml", "small.yaml"),
            ("--classes 3", "--classes", "0 to 2"),
            ("--project shapes/images --name val --exist-ok", "replace"),
            ("--view-img", "--view-img"),
            ("--sorce x", "did you mean --source"),
            ("--conf-threshold 1", "did you mean --conf-thres"),
            ("--save", "--save-conf or --save-crop or --save-csv"),
            ("--epochs 3", "train"),
        ):
            with self.subTest(flags):
                self.assert_refused(f"detect {WEIGHTS} {DEVICE} --source shapes/images/val {flags}", *mentions)
        self.assert_refused("detcet", "did you mean detect")
        self.assertEqual(self.images[0].read_bytes(), before)


@unittest.skipIf(ON_GPU, "the device makes no difference")
class Export(WithWeights):
    def onnx(self, flags):
        return read_onnx(self.folder / self.result(f"export {WEIGHTS} {flags}")["output"])

    def test_onnx_has_upstreams_layout(self):
        ops, shapes, metadata = self.onnx("")
        self.assertEqual(shapes, {"images": ["batch", 3, "height", "width"], "output": ["batch", "anchors", 8]})
        self.assertEqual((ops.count("Conv"), ops.count("BatchNormalization")), (10, 0))
        self.assertEqual((ast.literal_eval(metadata["names"]), metadata["stride"]), (dict(enumerate(NAMES)), "8"))
        ops, shapes, _ = self.onnx("--output new/fixed.onnx --img 32 64 --batch 2 --grid --simplify")
        self.assertEqual(shapes, {"images": [2, 3, 32, 64], "output": [2, 2 * (8 * 16 + 4 * 8), 8]})
        self.assertNotIn("Shape", ops)
        for flags in ("--nms", "--end2end --max-wh 640"):
            self.assertEqual(self.onnx(flags)[1]["output"], ["detections", 7])
        self.assertEqual(self.onnx("--end2end --topk-all 9 --dynamic-batch")[1]["det_boxes"], ["batch", 9, 4])

    def test_every_op_has_an_onnx_form(self):
        (self.folder / "every.yaml").write_text(EVERY_OP)
        self.result(f"{TRAIN} --cfg every.yaml --epochs 1 --noplots")
        ops, shapes, _ = self.onnx("--weights runs/train/exp2/weights/best.safetensors")
        self.assertLessEqual({"Softmax", "MatMul", "ReduceMax", "Pad", "HardSigmoid", "Softplus", "Clip"}, set(ops))
        self.assertEqual(shapes["output0"], ["batch", "anchors", 8])

    def test_safetensors_is_the_state_dict_alone(self):
        with self.start(f"{TRAIN} --epochs 9999 --name cut") as process:
            next(line for line in process.stderr if line.startswith("Epoch"))
            process.kill()
        self.result("export --weights runs/train/cut/weights/last.safetensors --output out.safetensors --half")
        header = read_safetensors_header(self.folder / "out.safetensors")
        self.assertEqual(set(header), set(read_safetensors_header(self.folder / "best.safetensors")))
        self.assertEqual(header["model.0.conv.weight"]["dtype"], "F16")
        self.assertEqual(self.val("--weights out.safetensors --noplots")["images"], 6)
        self.assert_refused(f"export {WEIGHTS} --include safetensors", "replace")
        self.assert_refused(f"export {WEIGHTS} --output model.engine", ".onnx")
        self.assert_refused(f"export {WEIGHTS} --iou 0.5", "--nms")


if __name__ == "__main__":
    unittest.main()
