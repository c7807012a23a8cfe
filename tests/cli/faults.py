"""Runs yoke to its end, or into a signal at an exact point or a full disk. No test that uses this is timed."""

import functools
import json
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from test_commands import TRAINED, YOKE

SCRATCH = tempfile.TemporaryDirectory()
# It starts from weights that have learned the shapes, so that no score is zero.
TRAIN = "train --weights start.safetensors --data shapes/data.yaml --img 48 --batch-size 4 --device cpu --threads 1"
LAST = "/weights/last.safetensors"


@functools.cache
def fault_library():
    library = Path(SCRATCH.name) / "signal_at_rename.so"
    source = Path(__file__).with_name("signal_at_rename.cpp")
    subprocess.run(["c++", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    return library


@functools.cache
def template():
    folder = Path(SCRATCH.name) / "template"
    folder.mkdir()
    shutil.copy(TRAINED, folder / "start.safetensors")
    run(folder, "shapes --output shapes --train-images 12 --val-images 4 --img 48").check_returncode()
    fault_library()
    return folder


def environment_for(folder, fault=None):
    """`fault` is a signal, the point that it comes at, and the ending of the paths whose renames count."""
    environment = {**os.environ, "XDG_CACHE_HOME": str(Path(SCRATCH.name) / "cache" / folder.name)}
    if fault:
        environment["YOKE_TEST_FAULT"] = "{:d} {} {}".format(*fault)
        environment["LD_PRELOAD"] = str(fault_library())
        environment["ASAN_OPTIONS"] = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    return environment


def run(folder, line, fault=None, largest_file=None, before=(), **variables):
    limit = [] if largest_file is None else ["prlimit", f"--fsize={largest_file}"]
    return subprocess.run(
        [*before, *limit, YOKE, *shlex.split(line)],
        cwd=folder,
        env={**environment_for(folder, fault), **variables},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )


def contents(folder):
    """Of every file, by its name within the folder."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def in_parallel(function, items):
    template()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(function, items))


class FaultTest(unittest.TestCase):
    def new_folder(self):
        """With start.safetensors and the dataset shapes/."""
        folder = Path(tempfile.mkdtemp(dir=SCRATCH.name))
        self.addCleanup(shutil.rmtree, folder)
        return shutil.copytree(template(), folder, dirs_exist_ok=True)

    def setUp(self):
        self.folder = self.new_folder()

    def result(self, line, **more):
        done = run(self.folder, line + " --json", **more)
        self.said = done.stderr
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)

    def assert_refused(self, line, *mentions):
        done = run(self.folder, line)
        self.assertEqual(done.returncode, 2, done.stderr)
        for mention in mentions:
            self.assertIn(mention, done.stderr.splitlines()[-1])

    def stop(self, line, epochs=1, by=signal.SIGTERM):
        """The signal comes when so many epochs have been saved, so the run stops within the next."""
        done = run(self.folder, line, (by, 2 * epochs, LAST))
        self.said = done.stderr
        self.assertEqual(done.returncode, -by if by == signal.SIGKILL else 1, done.stderr)

    def read(self, name):
        return (self.folder / name).read_bytes()

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
