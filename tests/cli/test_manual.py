"""Installs yoke, and follows the manual with that copy. $MESON installs it from the folder of $YOKE."""

import json
import os
import re
import shlex
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

from faults import LAST, environment_for
from pictures import png, read_shapes_png
from test_commands import TRAINED

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["YOKE"]).parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Their commands run in this order in one folder. Those of the other pages need a dataset or a GPU.
FOLLOWED = ["getting-started.md", "results.md", "detection.md", "deployment.md"]
# A repeated flag overrides the earlier one.
BRIEFLY = {"train": ["--epochs", "1"], "shapes": ["--train-images", "16", "--val-images", "4"]}


def commands_of(page):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)).replace("\\\n", " ")
    return [shlex.split(line, comments=True)[1:] for line in blocks.splitlines() if re.match(r"(build/)?yoke ", line)]


class Manual(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        # Meson points it at the build folder.
        os.environ.pop("LD_LIBRARY_PATH", None)
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.folder = Path(folder.name)
        install = [os.environ["MESON"], "install", "-C", BUILD, "--no-rebuild", "--quiet"]
        subprocess.run([*install, "--destdir", cls.folder / "staged"], check=True)
        # It must work wherever it is put.
        cls.installed = (cls.folder / "staged").rename(cls.folder / "moved")
        (cls.yoke,) = cls.installed.rglob("bin/yoke")

    def run_yoke(self, *words):
        result = subprocess.run([self.yoke, *words], cwd=self.folder, capture_output=True, text=True, check=False)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def test_the_copy_is_whole(self):
        libraries = {path.name: path for path in self.installed.rglob("*.so")}
        self.assertEqual(set(libraries), {path.name for path in BUILD.glob("libyoke*.so")})
        linked = subprocess.run(["ldd", self.yoke, *libraries.values()], capture_output=True, text=True, check=True)
        self.assertNotIn("not found", linked.stdout)
        for path in re.findall(r"libyoke\S* => (\S+)", linked.stdout):
            self.assertTrue(path.startswith(str(self.installed)), path)
        (model,) = self.installed.rglob("share/yoke/models/yolov7.yaml")
        self.run_yoke("info", "--cfg", model)
        version = self.run_yoke("--version").split()[1]
        self.assertIn(f"## {version}\n", (ROOT / "CHANGELOG.md").read_text())

    def build_example(self, name):
        (source,) = self.installed.rglob(f"share/yoke/examples/{name}")
        (description,) = self.installed.rglob("yoke.pc")
        environment = {**os.environ, "PKG_CONFIG_PATH": str(description.parent)}
        for step in (["setup", self.folder / name, source, "-Dwerror=true"], ["compile", "-C", self.folder / name]):
            done = subprocess.run(
                [os.environ["MESON"], *step], env=environment, capture_output=True, text=True, check=False
            )
            self.assertEqual(done.returncode, 0, done.stdout)
        return source, self.folder / name

    def test_the_classifier_example_learns(self):
        program = self.build_example("classifier")[1] / "classifier"
        printed = subprocess.run([program], capture_output=True, text=True, check=True).stdout
        self.assertGreater(float(printed.split()[-1]), 0.95, printed)
        self.assertNotIn("libyoke.so", subprocess.check_output(["ldd", program], text=True))

    def test_the_detect_example_finds_the_shapes(self):
        program = self.build_example("detect")[1] / "detect"
        self.run_yoke("shapes", "--output", "tiny", "--img", "48", "--train-images", "1", "--val-images", "1")
        image = self.folder / "tiny/images/val/00000.png"
        # Without its last rows, the image's width and height differ.
        rows = read_shapes_png(image)[:46]
        image.write_bytes(png(rows))
        pixels = bytes(value for row in rows for pixel in row for value in pixel)
        done = subprocess.run([program, TRAINED, "48", "46"], input=pixels, capture_output=True, check=True)
        self.assertEqual(done.stderr, b"")
        found = [(name, *map(float, numbers)) for name, *numbers in map(str.split, done.stdout.decode().splitlines())]

        result = json.loads(self.run_yoke("detect", "--weights", TRAINED, "--source", image, "--nosave", "--json"))
        for ours, box in zip(found, result["images"][0]["boxes"], strict=True):
            self.assertEqual(ours[0], box["name"])
            for value, expected in zip(ours[1:], [box["confidence"], *box["xyxy"]], strict=True):
                self.assertAlmostEqual(value, expected, delta=1e-3)

        labels = (self.folder / "tiny/labels/val/00000.txt").read_text().splitlines()
        truths = [[48 * float(word) for word in line.split()[1:]] for line in labels]
        corners = [(x - w / 2, y - h / 2, x + w / 2, y + h / 2) for x, y, w, h in truths]
        # The best detection is a labelled shape: no edge is off by more than a few pixels.
        self.assertLess(min(max(abs(a - b) for a, b in zip(found[0][2:], box, strict=True)) for box in corners), 4)

    def test_the_plugin_example_trains(self):
        source, built = self.build_example("shuffle")
        plugin = ["--plugin", built / "libshuffle.so"]
        self.run_yoke("gradcheck", "shuffle", "Shuffle", *plugin)
        self.run_yoke("shapes", "--output", "few", "--img", "64", *BRIEFLY["shapes"])
        job = ["--cfg", source / "model.yaml", "--img", "64", *plugin]
        self.run_yoke(
            "train",
            *job,
            "--data",
            "few/data.yaml",
            "--epochs",
            "1",
            "--device",
            "cpu",
            "--nproc-per-node",
            "2",
            "--project",
            "shuffled",
        )
        self.run_yoke(
            "detect",
            "--weights",
            "shuffled/exp/weights/best.safetensors",
            "--source",
            "few/images/val",
            "--project",
            "shuffled",
            *plugin,
        )
        if (BUILD / "libyoke_cuda.so").exists():
            self.run_yoke("plan", "--gpu", "h100", *job)
            (built / "libshuffle_cuda.so").unlink()
            with self.assertRaisesRegex(AssertionError, "H100.* has no kernel for shuffle"):
                self.run_yoke("plan", "--gpu", "h100", *job)

    def test_the_head_example_learns(self):
        source, built = self.build_example("center_head")
        self.assertLess(sum(len(path.read_text().splitlines()) for path in source.iterdir()), 150)
        plugin = ["--plugin", built / "libcenter_head.so"]
        self.run_yoke("gradcheck", "CenterDetect", "--shape", "2", "8", "8", "8", *plugin)
        self.run_yoke("shapes", "--output", "many", "--img", "64", "--train-images", "128", "--val-images", "32")
        common = ["--data", "many/data.yaml", "--img", "64", "--noplots", "--project", "centers", "--json", *plugin]

        (self.folder / "quick.yaml").write_text("lr0: 0.01")
        quick = ["--epochs", "20", "--batch-size", "8", "--hyp", "quick.yaml"]

        # It is stopped in its second epoch, and resumed.
        stopped = subprocess.run(
            [self.yoke, "train", "--cfg", source / "model.yaml", *quick, *common],
            cwd=self.folder,
            env=environment_for(self.folder, (signal.SIGTERM, 2, LAST)),
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(stopped.returncode, 1, stopped.stderr)
        self.assertRegex(stopped.stderr, r"Epoch +1/20 +heat [\d.]+ +box [\d.]+ .* count_error [\d.]+")
        trained = json.loads(self.run_yoke("train", "--resume", "centers/exp" + LAST, "--json", *plugin))
        self.assertEqual(set(trained["loss"]), {"heat", "box"})
        self.assertGreater(trained["map50"], 0.5)
        header, *rows = (self.folder / "centers/exp/results.csv").read_text().splitlines()
        self.assertEqual(len(rows), 20)
        self.assertLessEqual({"train/heat_loss", "val/box_loss", "metrics/count_error"}, set(header.split(",")))

        weights = ["--weights", "centers/exp/weights/best.safetensors"]
        scored = json.loads(self.run_yoke("val", *weights, *common))
        self.assertGreater(scored["map50"], 0.5)
        self.assertIn("count_error", scored)
        self.run_yoke("detect", *weights, "--source", "many/images/val", "--save-txt", "--project", "seen", *plugin)
        self.assertTrue(list((self.folder / "seen/exp/labels").iterdir()))
        self.run_yoke("export", *weights, "--output", "center.onnx", *plugin)

    def test_its_commands_run(self):
        for name in FOLLOWED:
            for words in commands_of(ROOT / "docs" / name):
                with self.subTest(f"{name}: {shlex.join(words)}"):
                    self.run_yoke(*words, *BRIEFLY.get(words[0], []))

    def test_its_other_commands_have_real_flags(self):
        for page in PAGES:
            for words in commands_of(page) if page.name not in FOLLOWED else []:
                with self.subTest(f"{page.name}: {shlex.join(words)}"):
                    self.run_yoke(words[0], "--help", "--", *(word for word in words if word.startswith("--")))

    def test_the_reference_has_every_command_and_flag(self):
        reference = (ROOT / "docs/commands.md").read_text() + (ROOT / "docs/settings.md").read_text()
        commands = re.findall(r"^  ([a-z]+)\b", self.run_yoke("--help"), re.MULTILINE)
        self.assertIn("train", commands)
        for command in commands:
            self.assertIn(f"`yoke {command}", reference)
            text = self.run_yoke(command, "--help")
            self.assertIn(f"Example: yoke {command}", text)
            for flag in re.findall(r"^  (--[\w-]+)", text, re.MULTILINE):
                self.assertTrue(re.search(f"`{flag}[` ]", reference), f"the reference lacks {command} {flag}")

    def test_the_page_of_settings_is_current(self):
        remedy = "run: yoke settings > docs/settings.md"
        self.assertEqual((ROOT / "docs/settings.md").read_text(), self.run_yoke("settings"), remedy)

    def test_its_links_lead_somewhere(self):
        for page in PAGES:
            for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
                with self.subTest(f"{page.name}: {name}#{anchor}"):
                    # The target may be a picture.
                    target = (page.parent / (name or page.name)).read_text(errors="replace")
                    headings = re.findall(r"^#+ (.*)", target, re.MULTILINE)
                    self.assertIn(
                        anchor, ["", *(re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings)]
                    )


if __name__ == "__main__":
    unittest.main()
