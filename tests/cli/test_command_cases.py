"""Runs the cases of the shared folder's commands/, as its README describes them. Skipped without that folder."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SHARED = Path(os.environ.get("YOKE_SHARED", Path(__file__).resolve().parents[3] / "shared"))


def look_up(value, path):
    for key in path.split("."):
        value = value[int(key) if isinstance(value, list) else key]
    return value


class CommandCases(unittest.TestCase):
    def check(self, folder):
        case = json.loads((folder / "case.json").read_text())
        environment = {**os.environ, "XDG_CACHE_HOME": str(folder.parent / "cache")}
        run = subprocess.run(
            [os.environ["YOKE"], *case["args"]], cwd=folder, env=environment, capture_output=True, text=True
        )
        if case.get("may_refuse") and run.returncode == 2:
            self.assertNotIn("Epoch", run.stderr)
            return
        self.assertEqual(run.returncode, case["exit"], f"{case['expect']}\n{run.stderr}")
        for key, compare in (
            ("json", self.assertEqual),
            ("at_least", self.assertGreaterEqual),
            ("at_most", self.assertLessEqual),
        ):
            for path, expected in case.get(key, {}).items():
                compare(look_up(json.loads(run.stdout), path), expected, path)
        for key, compare in (("mentions", self.assertIn), ("avoids", self.assertNotIn)):
            for text in case.get(key, []):
                compare(text.lower(), (run.stdout + run.stderr).lower())
        for pattern in case.get("files", []):
            self.assertTrue(list(folder.glob(pattern)), pattern)

    def test_each_case_has_its_outcome(self):
        names = sorted(path.parent.name for path in (SHARED / "commands").glob("*/case.json"))
        self.assertTrue(names)
        for name in names:
            with self.subTest(name), tempfile.TemporaryDirectory() as scratch:
                folder = Path(shutil.copytree(SHARED / "commands" / name, Path(scratch) / name))
                # The shared folder may be read-only, and a copy keeps that.
                for path in (folder, *folder.rglob("*")):
                    path.chmod(0o700)
                self.check(folder)


if __name__ == "__main__":
    if not (SHARED / "commands").is_dir():
        print(f"Skipped: the cases are not in {SHARED}; set YOKE_SHARED.")
        sys.exit(77)
    unittest.main()
