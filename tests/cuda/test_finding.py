"""Configures the build with cuDNN outside the toolkit. Arguments: nvcc, cuDNN's library and its headers' folder."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NVCC, CUDNN, CUDNN_HEADERS = map(Path, sys.argv[1:])


def output_of(*command, **settings):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True, **settings)


def mirror(source, target):
    """Links all that is not cuDNN's. Folders that may hold some of it are mirrored in turn."""
    target.mkdir()
    for path in source.iterdir():
        if path.name in ("bin", "include", "lib", "lib64", "targets") or source.name == "targets":
            mirror(path, target / path.name)
        elif path.name == "nvcc":
            # It finds its toolkit from its own real path.
            shutil.copy(path, target)
        elif "cudnn" not in path.name:
            (target / path.name).symlink_to(path)


class Finding(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.folder = Path(folder.name).resolve()
        settings = output_of(NVCC, "--dryrun", "-E", "-x", "cu", os.devnull).stderr
        toolkit = Path(settings.partition("#$ _HERE_=")[2].splitlines()[0]).parent
        if toolkit == Path("/usr") or not (toolkit / "bin/nvcc.profile").exists():
            raise unittest.SkipTest("this toolkit has no folder of its own")
        mirror(toolkit, cls.folder / "toolkit")
        hidden = ("CUDA", "CUDNN", "CONDA", "CPATH", "LIBRARY_PATH", "LD_LIBRARY_PATH", "PYTHON")
        cls.environment = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
        cls.environment["PATH"] = f"{cls.folder}/toolkit/bin:/usr/bin:/bin"

    def install_cudnn(self, name):
        """As pip does, without the link that -lcudnn needs."""
        prefix = self.folder / name
        for folder, files in [
            ("include", CUDNN_HEADERS.glob("cudnn*.h")),
            ("lib", CUDNN.parent.glob("libcudnn*.so.9")),
        ]:
            (prefix / folder).mkdir(parents=True)
            for path in files:
                (prefix / folder / path.name).symlink_to(path)
        return prefix

    def find(self, **variables):
        command = [
            sys.executable,
            ROOT / "tools/find_cuda.py",
            self.folder / "headers",
            "",
            self.folder / "toolkit/bin/nvcc",
        ]
        lines = output_of(*command, env={**self.environment, **{k: str(v) for k, v in variables.items()}}).stdout
        return dict(line.split("\t") for line in lines.splitlines())

    def configure(self, name, *options):
        command = [os.environ["MESON"], "setup", self.folder / name, ROOT, "-Dtests=false", *options]
        return output_of(*command, env=self.environment).stdout

    def skip_if_the_system_has_cudnn(self):
        if "cudnn" in self.find():
            self.skipTest("the system's own cuDNN comes first")

    def test_the_build_takes_cudnn_from_another_folder(self):
        prefix = self.install_cudnn("elsewhere")
        said = self.configure("with", f"-Dcudnn_root={prefix}")
        self.assertRegex(said, "CUDA back end *: YES")
        self.assertRegex(said, "GPU architectures *: (70, )?75, 80, 90")
        self.assertIn(f"{prefix}/lib/libcudnn.so.9", (self.folder / "with/build.ninja").read_text())

    def test_native_means_the_cards_that_are_there(self):
        smi = self.folder / "driver/nvidia-smi"
        smi.parent.mkdir()
        smi.write_text("#!/bin/sh\nprintf '8.9\\n3.5\\n7.5\\n8.9\\n'\n")
        smi.chmod(0o755)
        found = self.find(CUDNN_PATH=self.install_cudnn("native"), PATH=f"{smi.parent}:{self.environment['PATH']}")
        self.assertEqual(found["native_architectures"], "75,89")

    def test_the_build_says_what_is_missing(self):
        self.skip_if_the_system_has_cudnn()
        said = self.configure("without")
        self.assertRegex(said, "WARNING: yoke is built WITHOUT its CUDA back end.*pip install nvidia-cudnn-cu1")
        self.assertIn("-Dcudnn_root", (self.folder / "without/engine/cuda/notice.txt").read_text())

    def test_each_installer_s_place_is_searched(self):
        self.skip_if_the_system_has_cudnn()
        conda, module, pip = map(self.install_cudnn, ["conda", "module", "site/nvidia/cudnn"])
        for prefix, variables in [
            (conda, {"CONDA_PREFIX": conda}),
            (module, {"CPATH": module / "include", "LD_LIBRARY_PATH": module / "lib"}),
            (pip, {"PYTHONPATH": self.folder / "site"}),
        ]:
            self.assertEqual(self.find(**variables).get("cudnn"), f"{prefix}/lib/libcudnn.so.9")

    def test_a_cudnn_for_another_cuda_is_passed_over(self):
        self.skip_if_the_system_has_cudnn()
        other = self.folder / "other/lib"
        other.mkdir(parents=True)
        source = (
            'extern "C" { long cudnnGetVersion() { return 90100; } long cudnnGetCudartVersion() { return 11080; } }'
        )
        output_of("c++", "-shared", "-x", "c++", "-", "-o", other / "libcudnn.so.9", input=source)
        self.assertIn(f"{other}/libcudnn.so.9 is for CUDA 11", self.find(CUDNN_PATH=other.parent)["problem"])
        right = self.install_cudnn("right")
        self.assertEqual(self.find(CUDNN_PATH=other.parent, CONDA_PREFIX=right)["cudnn"], f"{right}/lib/libcudnn.so.9")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
