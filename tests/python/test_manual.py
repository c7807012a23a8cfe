"""Runs the examples of docs/python.md, with short runs."""

import contextlib
import io
import re
import unittest
from pathlib import Path

from support import TESTS, PackageTest


class Manual(PackageTest):
    def test_the_examples_run_in_turn(self):
        program = "".join(re.findall(r"```python\n(.*?)```", (TESTS.parent / "docs/python.md").read_text(), re.DOTALL))
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(program.replace("epochs=50", "epochs=1, plots=False").replace("imgsz=128", "imgsz=64"), {})
        self.assertIn("train/box_loss", printed.getvalue())
        for name in ("results_00000.png", "runs/detect/train/weights/best.onnx"):
            self.assertTrue(Path(name).exists(), name)


if __name__ == "__main__":
    unittest.main()
