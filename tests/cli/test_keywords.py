"""Commands and settings files that were written for Ultralytics' yolo, or for YOLOv5's scripts."""

import csv
import json
import random
import re
import shlex
import shutil
import unittest

from faults import LAST, FaultTest, contents, in_parallel, run
from pictures import avi
from test_command_cases import SHARED
from test_commands import SMALL_MODEL
from test_resuming import ANCHOR_FREE

CPU = "device=cpu threads=1"
TRAIN = f"train model=free.yaml data=shapes/data.yaml imgsz=48 batch=4 plots=False {CPU}"
PREDICT = f"predict model=start.safetensors source=shapes/images/val {CPU}"
DETECT = "detect --weights start.safetensors --source shapes/images/val --device cpu --threads 1"
FLAGS = "train --cfg free.yaml --data shapes/data.yaml --img 48 --batch-size 4 --noplots --device cpu --threads 1"


def settings_file(**keys):
    return "".join(f"{key}: {value}\n" for key, value in keys.items())


# What a run of an early Ultralytics 8.0 left on another machine, with the keys that have gone since.
OLD_RECORD = settings_file(
    task="detect", mode="train", model="free.yaml", data=r"shapes\data.yaml", epochs=2, patience=50, batch=6, imgsz=64,
    save="true", cache="false", device=3, workers=8, project="/content/drive/runs", name="null", exist_ok="false",
    pretrained="false", optimizer="SGD", verbose="true", seed=7, image_weights="false", rect="false", cos_lr="true",
    close_mosaic=10, resume="false", min_memory="false", overlap_mask="true", mask_ratio=2, dropout="false", val="true",
    save_hybrid="false", conf=0.001, half="false", plots="false", source="ultralytics/assets/", show="true",
    hide_labels="false", line_thickness=3, augment="true", classes="null", boxes="true", format="torchscript",
    keras="false", int8="false", simplify="false", opset=17, workspace=4, nms="false", lr0=0.01, weight_decay=0.001,
    box=6.5, pose=20.0, fl_gamma=0.0, label_smoothing=0.1, nbs=64, cfg="null", v5loader="false",
    save_dir=r"runs\detect\train",
)  # fmt: skip


class KeywordTest(FaultTest):
    def setUp(self):
        super().setUp()
        self.write("free.yaml", ANCHOR_FREE)

    def settings_of(self, line):
        """All the settings and hyperparameters that a run used."""
        self.last = self.result(line)["save_dir"]
        text = self.read(f"{self.last}/opt.yaml").decode() + self.read(f"{self.last}/hyp.yaml").decode()
        return dict(row.split(": ", 1) for row in text.replace('"', "").splitlines())

    def assert_uses(self, line, **expected):
        settings = self.settings_of(line)
        self.assertEqual({key: settings[key] for key in expected}, {key: str(one) for key, one in expected.items()})

    def assert_same_weights(self, *lines):
        first, second = (self.read(self.result(line)["save_dir"] + LAST) for line in lines)
        self.assertTrue(first == second, lines)


class Training(KeywordTest):
    def test_keywords_train_as_flags_do(self):
        self.assert_same_weights(
            f"detect {TRAIN} epochs=2 lr0=0.003 optimizer=sgd cos_lr hsv_h=0 seed=4 freeze=[1] single_cls=False",
            f"{FLAGS} --epochs 2 --lr0 0.003 --optimizer SGD --cos-lr --hsv_h=0 --seed 4 --freeze 1 1 "
            "--close-mosaic 10",
        )

    def test_the_defaults_and_folders_are_ultralytics(self):
        self.assert_uses(f"train model=start.safetensors data=shapes/data.yaml fraction=2 plots=False {CPU}",
                         epochs=100, patience=100, batch_size=16, img_size="[48,48]")  # fmt: skip
        self.assertEqual(self.last, "runs/detect/train")
        for more, folder in (
            ("", "runs/detect/train-2"),
            ("exist_ok=True", "runs/detect/train"),
            ("project=mine name=007", "runs/detect/mine/007"),
            (f"project={self.folder}/far name=None", f"{self.folder}/far/train"),
            ("name=model", "runs/detect/free"),
            ("save_dir=just/here/", "just/here"),
        ):
            self.assertEqual(self.result(f"{TRAIN} epochs=1 {more}")["save_dir"], folder)

    def test_a_run_is_found_where_earlier_releases_put_it(self):
        self.result(f"{TRAIN} epochs=1 project=mine")
        self.result(f"{PREDICT} model=mine/train/weights/best.pt save=False")
        self.assertIn("runs/detect/mine/train/weights/best.safetensors", self.said)

    def test_each_value_means_what_it_does_there(self):
        line = f"{TRAIN} epochs=1"
        self.assert_uses(
            f"{line} imgsz=[32, 64] freeze=None cache=True val=False patience=5 save=False amp=False multi_scale=0.5 "
            "close_mosaic=3 seed=1e1 classes=[0,2] scale='(0.5, 1.5)' device=CPU",
            img_size="[64,64]", freeze="[]", cache_images="ram", noval="true", patience=0, nosave="true",
            precision="f32", close_mosaic=3, seed=10, classes="[0,2]", scale="[0.5, 1.5]",
        )  # fmt: skip
        self.assertGreater(len(json.loads(self.settings_of(f"{line} multi_scale=True")["training_sizes"])), 1)
        self.assert_uses(f"{line} batch=-1", batch_size=12)
        self.assert_uses(f"{line} batch=0.9", batch_size=12)
        self.assert_uses(f"{line} batch=0.000001", batch_size=1)

    def test_the_default_rate_is_left_to_the_automatic_optimiser(self):
        line = f"{TRAIN} epochs=1 lr0=0.01 momentum=0.937"
        self.assert_uses(line, optimizer="AdamW", lr0=0.01 / 7, momentum=0.9, close_mosaic=10)
        self.assertIn("name an optimiser", self.said)
        self.assert_uses(f"{line} optimizer=SGD", lr0=0.01, momentum=0.937)
        self.assert_uses(f"{line} lr0=0.002", optimizer="AdamW", lr0=0.002)

    def test_pretrained_chooses_the_weights(self):
        first = self.result(f"{TRAIN} epochs=1")["save_dir"] + "/weights/best"
        line = f"{TRAIN} epochs=1 seed=1"
        self.assert_same_weights(f"{line} pretrained={first}.pt", f"{line} model={first}.safetensors")
        self.assertIn("Starting from", self.said)
        self.assert_same_weights(line, f"{line} model={first}.pt pretrained=False")

    def test_a_run_is_resumed_in_each_way(self):
        line = f"{TRAIN} epochs=3 lr0=0.002"
        whole = self.read(self.result(f"{line} name=whole")["save_dir"] + LAST)
        self.stop(f"{line} name=cut")
        shutil.move(self.folder / "runs/detect/cut", self.folder / "stopped")
        last = "runs/detect/cut/weights/last.pt"
        for way in (
            f"train resume model={last}",
            f"resume={last}",
            "detect train resume=True",
            f"{line} name=cut model={last} resume=True pretrained=True optimizer=auto",
        ):
            with self.subTest(way):
                shutil.copytree(self.folder / "stopped", self.folder / "runs/detect/cut")
                self.assert_refused(f"{way} lr0=0.004", "lr0")
                self.assertTrue(self.result(way)["save_dir"].endswith("runs/detect/cut"))
                self.assertTrue(self.read(f"runs/detect/cut{LAST}") == whole)
                shutil.rmtree(self.folder / "runs/detect/cut")
        self.assertEqual(self.result(f"{TRAIN} epochs=1 resume=True")["save_dir"], "runs/detect/train")
        self.assertIn("a new run starts", self.said)

    def test_one_message_names_every_refused_key(self):
        self.write("bad.yaml", "epochs: 1\nprofile: true\nmosaic: 2\n")
        self.assert_refused(
            f"{TRAIN} cfg=bad.yaml compile=True epoch=3 optimizer=Lion batch=0 imgsz dfl=x",
            "profile=true (bad.yaml:2)", "mosaic=2 (bad.yaml:3)", "compile=True", "did you mean epochs?",
            "optimizer=Lion", "batch=0", "imgsz: it needs a value", "dfl=x", "8 settings",
        )  # fmt: skip
        self.assertFalse((self.folder / "runs").exists())
        for line, mention in (
            ("train data=shapes/data.yaml", "model= is required"),
            ("train model=free.yaml dat=shapes/data.yaml", "did you mean data?"),
            ("predict model=free.yaml source=shapes", "no weights"),
            (f"{TRAIN} name= epochs=1", "name= has no value"),
            (f"{TRAIN} classes=[0, 1 epochs=1", "no closing ]"),
            ("benchmark model=start.safetensors", "no mode benchmark"),
            (f"{PREDICT} conf=2", "conf=2: "),
            (f"{PREDICT} show=True visualize embed=[3]", "3 settings"),
            ("export model=start.safetensors format=tflite", "does not write tflite"),
        ):
            self.assert_refused(line, mention)

    def test_a_file_loads_no_plugin_and_a_message_shows_no_password(self):
        self.write("theirs.yaml", "plugin: theirs.so\nnnodes: 2\n")
        self.assert_refused(f"{TRAIN} cfg=theirs.yaml", "plugin=theirs.so (theirs.yaml:1): a file cannot", "2 settings")
        self.assert_refused(f"{TRAIN} sorce=rtsp://me:secret@camera/1", "sorce=rtsp://...: there is no such key")

    def test_a_finished_run_is_lengthened(self):
        self.result(f"{TRAIN} epochs=1")
        self.assertEqual(self.result("train resume model=runs/detect/train/weights/last.pt epochs=3")["epochs"], 3)
        self.assertEqual(len(self.read("runs/detect/train/results.csv").splitlines()), 4)

    def test_keys_of_another_task_or_mode_are_passed_over(self):
        line = f"{TRAIN} epochs=1"
        self.assert_same_weights(line, f"{line} kobj=2 erasing=0.1 mask_ratio=1 show=True format=engine task=pose")
        self.assertIn("kobj, erasing, mask_ratio, show, format", self.said)
        self.assertIn("task detect", self.said)


class SettingsFiles(KeywordTest):
    def test_an_old_record_repeats_its_run_here(self):
        self.write("args.yaml", "\ufeff" + OLD_RECORD.replace("\n", "\r\n"))
        flags = "--epochs 2 --batch-size 6 --img 64 --optimizer SGD --seed 7 --cos-lr --weight-decay 0.001 --box 6.5"
        flags += " --close-mosaic 10"
        self.assert_same_weights(f"{FLAGS} {flags}", f"cfg=args.yaml {CPU}")
        self.assert_same_weights(f"{FLAGS} {flags}", "train --hyp args.yaml --device cpu --threads 1")
        self.assert_uses("cfg=args.yaml epochs=1", patience=50)
        self.assertEqual(self.last, "runs/detect/train-2")
        # Its `pretrained: false` did not stop that release from loading weights.
        self.write("tuning.yaml", OLD_RECORD.replace("free.yaml", self.last + "/weights/best.pt"))
        self.result("cfg=tuning.yaml epochs=1")
        self.assertIn("Starting from", self.said)

    def test_what_is_typed_overrides_the_file(self):
        self.write(
            "mine.yaml", settings_file(epochs=9, batch=2, cos_lr=True, lr0=0.004, box=3, optimizer="Lion", name="a")
        )
        expected = {"epochs": 1, "batch_size": 4, "cos_lr": "false", "lr0": 0.004, "box": 5, "optimizer": "Adam"}
        self.assert_uses(f"epochs=1 box=5 {TRAIN} cfg=mine.yaml cos_lr=False optimizer=Adam", **expected)
        self.assertEqual(self.last, "runs/detect/a")
        self.assert_uses(f"{FLAGS} --epochs 1 --box 5 --hyp mine.yaml --linear-lr --adam", **expected)
        self.assertEqual(self.last, "runs/train/a")
        self.assert_refused("train --cfg mine.yaml --data shapes", "give it to --hyp")
        plan = "plan --cfg free.yaml --device cpu --hyp mine.yaml --adam"
        self.assertEqual(self.result(plan)["batch_size"], 2)

    def test_the_tuners_output_is_used_as_it_is(self):
        tuned = {"lr0": 0.00269, "box": 9.83, "cls_pw": 0.1, "bgr": 0.002, "cutmix": 0.01, "close_mosaic": 1}
        self.write("best.yaml", "# 40/40 iterations complete ✅\n" + settings_file(**tuned, pose=11.0))
        self.assert_uses(f"{TRAIN} epochs=2 cfg=best.yaml", **tuned)
        self.assert_uses(f"{FLAGS} --epochs 2 --hyp best.yaml", **tuned)

    def test_the_options_of_a_yolov5_run_are_read(self):
        self.write("small.yaml", SMALL_MODEL)
        hyperparameters = "\n  lr0: 0.02\n  obj: 0.6\n  cls_pw: 1.0\n  iou_t: 0.2\n  fl_gamma: 1.5"
        self.write("opt.yaml", settings_file(
            weights="''", cfg="small.yaml", data="shapes/data.yaml", hyp=hyperparameters, epochs=1, batch_size=3,
            imgsz=48, rect="false", resume="false", noval="false", noautoanchor="true", noplots="true",
            evolve="null", bucket="''",
            cache="ram", device="''", multi_scale="false", optimizer="SGD", sync_bn="false", project="runs/train",
            name="exp", exist_ok="false", label_smoothing=0.1, freeze="\n- 2", save_period=-1, local_rank=-1,
            entity="null", artifact_alias="latest", save_dir="runs/train/exp9",
        ))  # fmt: skip
        self.assert_uses("train --hyp opt.yaml --device cpu", cfg="small.yaml", batch_size=3, lr0=0.02, obj=0.6,
                         fl_gamma=1.5, freeze="[2]", cache_images="ram", label_smoothing=0.1)  # fmt: skip

    def test_the_published_defaults_change_nothing(self):
        defaults = SHARED / "formats-8.4.190/default.yaml"
        if not defaults.exists():
            self.skipTest(f"{defaults} is absent; set YOKE_SHARED")
        self.assert_same_weights(f"{TRAIN} epochs=1", f"{TRAIN} epochs=1 cfg={defaults}")
        self.assert_same_weights(f"{TRAIN} epochs=1", f"{FLAGS} --epochs 1 --hyp {defaults}")
        # Each key is known in every mode, and may be typed with its default.
        rows = re.findall(r"^(\w+): *([^\s#]*)", defaults.read_text(), re.MULTILINE)
        typed = " ".join(f"{key}={value or None}" for key, value in rows)
        self.assertGreater(len(rows), 110)
        for line in (f"{TRAIN} epochs=1", "val data=shapes/data.yaml", "predict source=shapes/images/val", "export"):
            self.result(f"{typed} model=start.safetensors imgsz=48 {line} format=onnx {CPU}")


class Inference(KeywordTest):
    def test_keywords_predict_as_flags_do(self):
        flags = (
            "--conf-thres 0.1 --iou-thres 0.3 --max-det 2 --classes 0 2 --img 32 64 --save-txt --save-conf --save-crop"
        )
        keys = "conf=0.1 iou=0.3 max_det=2 classes=[0,2] imgsz=[32,64] save_txt save_conf=true save_crop=True"
        theirs = self.result(f"{DETECT} {flags} --hide-conf --line-thickness 4")
        ours = self.result(f"detect {PREDICT} {keys} show_conf=False line_width=4")
        self.assertEqual(ours["save_dir"], "runs/detect/predict")
        self.assertTrue(any(image["boxes"] for image in ours["images"]))
        files = [contents(self.folder / result["save_dir"]) for result in (theirs, ours)]
        self.assertEqual(*({name: text for name, text in one.items() if name != ".yoke-output"} for one in files))
        self.assertNotIn("save_dir", self.result(f"{PREDICT} save=False"))
        self.assertEqual(self.result(DETECT.replace("detect", "predict"))["images"], self.result(PREDICT)["images"])

    def test_every_way_of_typing_means_the_same(self):
        shutil.copytree(self.folder / "shapes/images/val", self.folder / "my photos, new")
        spellings = {
            "model": ["start.safetensors", "start.pt", "'start.safetensors'", "‘start.pt’"],
            "source": ["my photos, new", '"my photos, new"'],
            "conf": ["0.2", ".2", "2e-1", "0.20"],
            "max_det": ["2", "2.0"],
            "imgsz": ["[32,64]", ["[32,", "64]"], "(32, 64)", "32,64", ["32,", "64"], "64x32"],
            "classes": ["[0,2]", ["[", "0", ",", "2", "]"], "0,2", "'[2, 0]'", "['circle', 'triangle']"],
            "save": ["False", "false", "FALSE", "0"],
            "device": ["cpu", "'cpu'", "CPU"],
            "line_width": ["None", "none"],
        }

        def words_of(seed):
            pick = random.Random(seed)
            groups = [pick.choice([["predict"], ["detect", "predict"], ["task=detect", "mode=predict"]])]
            for key, values in spellings.items():
                value = pick.choice(values)
                first, *rest = [value] if isinstance(value, str) else value
                starts = [
                    [f"{key}={first}"],
                    [key, "=", first],
                    [f"{key}=", first],
                    [key, f"={first}"],
                    [f"--{key}={first}"],
                ]
                groups.append([*pick.choice(starts), *rest])
                groups[-1][-1] += pick.choice(["", "", ","])
            if groups[0][0].startswith("task"):
                pick.shuffle(groups)
            return shlex.join(word for group in groups for word in group) + " --json"

        flags = "--conf-thres 0.2 --max-det 2 --img 32 64 --classes 0 2 --nosave --source 'my photos, new'"
        expected = self.result(f"{DETECT} {flags}")
        self.assertTrue(any(image["boxes"] for image in expected["images"]))
        lines = [words_of(seed) for seed in range(30)]
        for line, done in zip(lines, in_parallel(lambda one: run(self.folder, one), lines), strict=True):
            self.assertEqual(done.returncode, 0, f"{line}\n{done.stderr}")
            self.assertEqual(json.loads(done.stdout), expected, line)

    def test_val_finds_the_dataset_of_the_run(self):
        trained = self.result(f"{TRAIN} model=start.safetensors epochs=1 single_cls=True")
        scored = self.result(f"detect val model=runs/detect/train/weights/best.pt plots=False {CPU}")
        self.assertGreater(trained["map50"], 0)
        self.assertAlmostEqual(scored["map50"], trained["map50"], places=3)
        self.assertEqual((scored["save_dir"], scored["images"]), ("runs/detect/val", 4))
        self.assertEqual(
            self.result(f"val model=start.safetensors data=shapes/data.yaml split=train {CPU}")["images"], 12
        )

    def test_keywords_export_as_flags_do(self):
        for keys, flags in (
            ("", "--batch-size 1"),
            ("format=onnx dynamic simplify=True conf=0.5", "--dynamic"),
            (
                "format=ONNX imgsz=[32,64] batch=2 opset=17 nms=True conf=0.5",
                "--img 64x32 --batch 2 --opset 17 --nms --conf 0.5",
            ),
            ("quantize=16", "--batch-size 1 --half"),
        ):
            ours = self.read(self.result(f"export model=start.safetensors {keys}")["output"])
            self.result(f"export --weights start.safetensors --output flags.onnx {flags}")
            self.assertTrue(ours == self.read("flags.onnx"), keys)

    def test_weights_without_a_model_take_a_model_file(self):
        first = self.result(f"{TRAIN} epochs=1")["save_dir"] + "/weights/best.safetensors"
        stored = self.read(first)
        end = 8 + int.from_bytes(stored[:8], "little")
        header = json.dumps({name: one for name, one in json.loads(stored[8:end]).items() if name != "__metadata__"})
        self.write("state.safetensors", len(header).to_bytes(8, "little") + header.encode() + stored[end:])
        line = f"predict source=shapes/images/val save=False conf=0 max_det=3 imgsz=48 {CPU}"
        found = [
            [box["xyxy"] for box in self.result(f"{line} {model}")["images"][0]["boxes"]]
            for model in (f"model={first}", "model=state.safetensors cfg=free.yaml")
        ]
        self.assertTrue(found[0])
        self.assertEqual(*found)

    def test_frames_are_saved(self):
        self.write("clip.avi", avi([self.read("shapes/images/val/00000.png")] * 4))
        done = run(self.folder, f"{PREDICT} source=clip.avi save_frames vid_stride=2")
        if "built without" in done.stderr:
            self.skipTest(done.stderr)
        self.assertEqual(done.returncode, 0, done.stderr)
        names = set(contents(self.folder / "runs/detect/predict")) - {".yoke-output"}
        self.assertEqual(names, {"clip.mp4", "clip_frames/clip_1.jpg", "clip_frames/clip_3.jpg"})

    def test_boxes_can_be_hidden(self):
        def picture(more):
            return self.read(self.result(f"{PREDICT} {more}")["save_dir"] + "/00000.png")

        self.assertEqual(picture("show_boxes=False"), picture("conf=1"))
        self.assertNotEqual(picture("show_boxes=False"), picture(""))

    def test_rect_false_pads_to_the_whole_size(self):
        def boxes(more):
            return self.result(f"{PREDICT} save=False {more}")["images"][0]["boxes"]

        self.assertTrue(boxes("imgsz=48"))
        self.assertEqual(boxes("imgsz=[48,96]"), boxes("imgsz=48"))
        self.assertNotEqual(boxes("imgsz=[48,96] rect=False"), boxes("imgsz=48"))


class ScriptFlags(KeywordTest):
    def test_the_table_and_the_corners_are_saved(self):
        self.write("named.yaml", self.read("shapes/data.yaml").replace(b"circle", b"'=a, \"b\"'"))
        result = self.result(f"{DETECT} --save-csv --save-txt --save-format 1 --nosave --data named.yaml")
        rows = list(csv.reader(self.read("runs/detect/exp/predictions.csv").decode().splitlines()))
        expected = [["Image Name", "Prediction", "Confidence"]]
        for image in result["images"]:
            name = image["path"].rpartition("/")[2]
            expected += [[name, box["name"].replace("=", "'="), f"{box['confidence']:.2f}"] for box in image["boxes"]]
        self.assertEqual(rows, expected)
        self.assertIn('\'=a, "b"', [row[1] for row in rows])
        lines = self.read("runs/detect/exp/labels/00000.txt").decode().splitlines()
        for line, box in zip(lines, result["images"][0]["boxes"], strict=True):
            for saved, corner in zip(line.split()[1:], box["xyxy"], strict=True):
                self.assertAlmostEqual(float(saved) * 48, corner, places=2)
        self.assert_refused(f"{DETECT} --save-format 1", "--save-txt")

    def test_classes_go_by_name(self):
        by_number = self.result(f"{DETECT} --nosave --classes 0 2")
        self.assertEqual({box["class"] for image in by_number["images"] for box in image["boxes"]}, {0, 2})
        self.assertEqual(self.result(f"{DETECT} --nosave --classes Circle triangle"), by_number)
        self.assert_refused(f"{DETECT} --classes circel", '"circle"')
        self.assert_refused(f"{DETECT} --classes 3", "0 to 2")

    def test_a_shape_works_everywhere(self):
        self.assertEqual(self.result("info --cfg free.yaml --img 64x32")["layers"][0]["output"], [16, 32, 8])
        val = "val --weights start.safetensors --data shapes/data.yaml --project '' --img"
        self.assertEqual(self.result(f"{val} 64x32")["map"], self.result(f"{val} 64")["map"])
        self.assert_refused(f"{val} 64x", "64x")

    def test_bare_names_are_found_in_a_checkout(self):
        self.write("data/parts.yaml", self.read("shapes/data.yaml") + f"path: {self.folder}/shapes\n".encode())
        self.write("data/hyps/hyp.mine.yaml", "lr0: 0.003")
        self.write("models/hub/mine.yaml", ANCHOR_FREE)
        self.assert_uses(f"{FLAGS} --epochs 1 --data parts.yaml --cfg mine.yaml --hyp hyp.mine.yaml",
                         data=self.folder / "data/parts.yaml", cfg="models/hub/mine.yaml", lr0=0.003)  # fmt: skip
        self.result("val --weights runs/train/exp/weights/best.pt --data parts --noplots")
        self.write("data/old/parts.yaml", "")
        self.assert_refused("check --data parts.yaml", "data/old/parts.yaml or data/parts.yaml")

    def test_a_hyperparameter_is_no_abbreviation(self):
        self.result("plan --weight start.safetensors --img 48 --device cpu")
        self.assert_refused("train --res", "there is no run")
        self.assert_refused(f"{FLAGS} --lr 0.1", "did you mean --lr0")
        self.assert_refused(f"{FLAGS} --mosaic 2", "mosaic must be a number from 0 to 1")


if __name__ == "__main__":
    unittest.main()
