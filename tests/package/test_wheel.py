"""Installs a wheel in a new virtual environment outside the checkout, and uses it. Usage: test_wheel.py WHEEL

The wheel must be for the Python that runs this. pip fetches NumPy and PyAV.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import unittest
import zipfile
from email import message_from_bytes
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WHEEL = Path(sys.argv.pop(1)).resolve()
SCRATCH = tempfile.TemporaryDirectory()
ENVIRONMENT = Path(SCRATCH.name) / "with a space"
PYTHON = ENVIRONMENT / "bin/python"
PACKAGE = ENVIRONMENT / "lib/python{}.{}/site-packages/yoke".format(*sys.version_info)
# What every Linux has.
SYSTEM_LIBRARIES = re.compile(r"ld-linux|lib(c|m|mvec|dl|rt|pthread|resolv|gcc_s|stdc\+\+|z)\.so")

for variable in ("PYTHONPATH", "LD_LIBRARY_PATH"):
    os.environ.pop(variable, None)
os.environ["YOKE"] = str(ENVIRONMENT / "bin/yoke")
sys.path.insert(0, str(ROOT / "tests/cli"))

import test_inference  # noqa: E402
from pictures import avi  # noqa: E402
from test_commands import TRAINED, YOKE, CommandTest  # noqa: E402


def setUpModule():
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ENVIRONMENT], check=True)
    pip = [sys.executable, "-m", "pip", "--python", PYTHON, "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "install", "--no-compile", f"{WHEEL}[video]"], check=True)


class Contents(unittest.TestCase):
    def setUp(self):
        self.archive = zipfile.ZipFile(WHEEL)
        self.addCleanup(self.archive.close)

    def test_it_is_small_and_needs_only_numpy(self):
        cuda = sum(file.compress_size for file in self.archive.infolist() if file.filename.endswith("yoke_cuda.so"))
        self.assertLessEqual(WHEEL.stat().st_size - cuda, 30_000_000)
        self.assertIn("manylinux", WHEEL.name)
        (metadata,) = (name for name in self.archive.namelist() if name.endswith("dist-info/METADATA"))
        needs = message_from_bytes(self.archive.read(metadata)).get_all("Requires-Dist")
        self.assertEqual([re.match(r"\w+", need)[0] for need in needs if "extra ==" not in need], ["numpy"])

    def test_it_holds_every_library_that_it_links(self):
        binaries = [PACKAGE / "bin/yoke", *PACKAGE.glob("*.so"), *PACKAGE.glob("lib/libyoke*.so")]
        listing = subprocess.check_output(["ldd", *binaries], text=True)
        linked = dict(re.findall(r"(\S+) => (.+?)(?: \(0x\w+\))?$", listing, re.MULTILINE))
        self.assertGreater(len(linked), 30)
        foreign = {name for name, path in linked.items() if not path.startswith(str(PACKAGE))}
        self.assertEqual({name for name in foreign if not re.match(SYSTEM_LIBRARIES.pattern + "|libcu", name)}, set())

    def test_it_holds_the_licences(self):
        notices = {path.stem for path in PACKAGE.glob("licences/*.txt")}
        for library in ("libopencv-core", "libpango-1", "libeigen3", "fonts-dejavu", "nanobind", "cloudpickle"):
            self.assertTrue(any(notice.startswith(library) for notice in notices), library)
        self.assertTrue((PACKAGE / "licences/common-licenses/LGPL-2.1").exists())


class Using(CommandTest):
    def run_python(self, code, **variables):
        done = subprocess.run(
            [PYTHON, "-c", code], cwd=self.folder, env=os.environ | variables, capture_output=True, text=True
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        return done

    def test_the_readme_example_runs(self):
        example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
        self.run_python(example)
        self.assertTrue(list(self.folder.rglob("*.onnx")))

    def test_captions_need_no_fonts_of_the_machine(self):
        line = [YOKE, *shlex.split("detect --source shapes/images/val --device cpu --weights"), TRAINED]
        variables = {"FONTCONFIG_FILE": "/nowhere", "XDG_CACHE_HOME": str(self.folder)}
        done = subprocess.run(line, cwd=self.folder, env=os.environ | variables, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stderr)
        # Fontconfig's cache lists the fonts that it has found.
        known = b"".join(path.read_bytes() for path in self.folder.glob("yoke/fonts/*"))
        self.assertRegex(known, rb"site-packages/yoke/[\w./]+/DejaVuSans.ttf")
        self.assertNotIn("Fontconfig", done.stderr)

    def test_several_ranks_train_with_a_python_block(self):
        tests = ROOT / "tests/python/test_ranks.py"
        subprocess.run([PYTHON, tests, "PythonRanks.test_a_block_reaches_every_rank"], check=True)

    def test_video_without_its_extra_names_the_extra(self):
        (self.folder / "clip.avi").write_bytes(avi([(self.folder / "shapes/images/val/00000.png").read_bytes()]))
        (self.folder / "av.py").write_text("raise ImportError")
        line = [YOKE, "detect", "--weights", TRAINED, "--source", "clip.avi", "--device", "cpu"]
        variables = os.environ | {"PYTHONPATH": str(self.folder)}
        done = subprocess.run(line, cwd=self.folder, env=variables, capture_output=True, text=True)
        self.assertEqual(done.returncode, 2, done.stderr)
        self.assertIn("pip install 'yoke[video]'", done.stderr)

    @unittest.skipUnless(any("yoke_cuda" in name for name in zipfile.ZipFile(WHEEL).namelist()), "built without CUDA")
    def test_nvidias_packages_are_loaded_from_the_import_path(self):
        """Links to the build machine's libraries stand in for the packages, which are 1 GB."""
        cuda = (PACKAGE / "lib/cuda-version").read_text().strip()
        listing = subprocess.check_output(["ldd", ROOT / "build/libyoke_cuda.so"], text=True)
        toolkit = {"12": ("cuda_runtime", "cublas")}.get(cuda, (f"cu{cuda}", f"cu{cuda}"))
        site = self.folder / "site"
        for name, package in zip(("libcudart", "libcublasLt", "libcudnn"), (*toolkit, "cudnn"), strict=True):
            library = Path(re.search(rf"{name}\.so\S* => (\S+)", listing)[1])
            (site / "nvidia" / package / "lib").mkdir(parents=True, exist_ok=True)
            (site / "nvidia" / package / "lib" / library.name).symlink_to(library)

        def doctor():
            variables = os.environ | {"PYTHONPATH": str(site)}
            return json.dumps(json.loads(subprocess.check_output([YOKE, "doctor", "--json"], env=variables)))

        (site / "nvidia_cudnn_cu11-9.0.dist-info").mkdir()
        self.assertNotIn(f'{site}/nvidia/cudnn/lib/libcudnn.so.9"', doctor())
        (site / f"nvidia_cudnn_cu{cuda}-9.0.dist-info").mkdir()
        self.assertRegex(doctor(), rf"cuDNN [\d.]+ in {site}/nvidia/cudnn/lib")


class Video(test_inference.Sources):
    """The package has a video module of its own, which must pass the tests of the usual one."""

    test_running_out_of_memory_is_not_damage = None

    def require_video(self):
        pass

    def test_the_copy_has_every_frame(self):
        (self.folder / "clip.avi").write_bytes(avi([path.read_bytes() for path in self.images]))
        result = self.result(f"{test_inference.DETECT} --source clip.avi --vid-stride 2")
        self.assertEqual([image["frame"] for image in result["images"]], [1, 3, 5])
        self.assertNotIn("pyav_helper", self.said, "PyAV has no warning or error for the helper")
        again = self.result(f"{test_inference.DETECT} --source {result['save_dir']}/clip.mp4 --nosave")
        self.assertEqual((len(again["images"]), again["cut_off"]), (3, []))


if __name__ == "__main__":
    unittest.main(defaultTest=None if sys.argv[1:] else ["Contents", "Using", "Video"])
