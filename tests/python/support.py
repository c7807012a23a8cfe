"""What the tests of the Python package share. `import yoke` finds it on PYTHONPATH, and $YOKE is the command."""

import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
sys.path.append(str(TESTS / "cli"))
# A small model that has learned the shapes at 48 pixels.
TRAINED = TESTS / "formats/0.2.0/stopped.safetensors"
PHOTOS = "shapes/images/val"
PHOTO = f"{PHOTOS}/00000.png"
# A run of a few milliseconds.
BRIEFLY = {"data": "shapes/data.yaml", "imgsz": 48, "batch": 4, "epochs": 2, "plots": False, "device": "cpu"}


def command(*words, **keywords):
    """The JSON of the yoke command."""
    line = [os.environ["YOKE"], *words, *(f"{name}={value}" for name, value in keywords.items()), "--json"]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    return json.loads(done.stdout) if done.returncode == 0 else {"error": done.stderr.splitlines()[-1]}


def make_shapes(folder="shapes", task="detect"):
    command("shapes", f"--output={folder}", f"--task={task}", "--train-images=12", "--val-images=3", "--img=48")


def start_script(text):
    """In an interpreter of its own, which has YOLO and this file's names."""
    prologue = f"import sys; sys.path.append({str(TESTS / 'python')!r})\nfrom support import *\nfrom yoke import YOLO\n"
    line = [sys.executable, "-u", "-c", prologue + textwrap.dedent(text)]
    return subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


class PackageTest(unittest.TestCase):
    """Works in a new folder with the dataset `shapes`. `self.said` collects standard error."""

    def setUp(self):
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        stack.callback(os.chdir, os.getcwd())
        os.chdir(folder)
        self.said = stack.enter_context(contextlib.redirect_stderr(io.StringIO()))
        make_shapes()
