"""Finds what the CUDA back end is built with, for meson.build.

Usage: find_cuda.py HEADER_FOLDER CUDNN_ROOT [NVCC]

Prints lines of a key, a tab and a value. If something is missing, the key is `problem`, and its value gives
the remedy. cuDNN's and NCCL's headers are linked into HEADER_FOLDER, since their own folder may hold
other versions of yoke's dependencies.
"""

import ctypes
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

OLDEST_CUDA = (12, 4)
# Volta, Turing, Ampere, Hopper and Blackwell. Code runs on the later cards of its major version, such as 86 and 89,
# but not on Jetsons.
ARCHITECTURES = [70, 75, 80, 90, 100, 120]
JETSON_ARCHITECTURES = [87, 110]
# In a process of its own, since cuDNN has the same name for every CUDA.
ASK_CUDNN = "import ctypes, sys; c = ctypes.CDLL(sys.argv[1]); print(c.cudnnGetVersion(), c.cudnnGetCudartVersion())"
ASK_SITE = "import site; print(*site.getsitepackages(), site.getusersitepackages(), sep='\\n')"


class MissingError(Exception):
    """Says what is missing, and how to get it."""


@dataclass
class Places:
    """Folders to search, the most deliberate choices first."""

    headers: list[Path]
    libraries: list[Path]

    def add_prefixes(self, prefixes: Iterable[Path]) -> None:
        for prefix in prefixes:
            self.headers.append(prefix / "include")
            self.libraries += [prefix / "lib64", prefix / "lib"]


def output_of(*command: object) -> str:
    """Empty if the command fails."""
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    return result.stdout + result.stderr if result.returncode == 0 else ""


def folders_in(*variables: str) -> list[Path]:
    return [Path(folder) for name in variables for folder in os.environ.get(name, "").split(os.pathsep) if folder]


def files_in(folders: Iterable[Path], name: str) -> list[Path]:
    return list(dict.fromkeys(folder.resolve() / name for folder in folders if (folder / name).exists()))


def native_architectures(known: set[int]) -> list[int]:
    """For each of this machine's cards, the latest architecture that nvcc knows and the card can run."""
    if not shutil.which("nvidia-smi"):
        return []
    command = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    answer = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    cards = [int(major + minor) for major, minor in re.findall(r"^(\d+)\.(\d)$", answer, re.MULTILINE)]
    return sorted({max(each for each in known if each <= card) for card in cards if card >= min(known)})


def has_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def pip_prefixes() -> list[Path]:
    """NVIDIA's packages for every Python on the PATH, since the first is usually the build's own."""
    pythons = dict.fromkeys(shutil.which("python3", path=folder) for folder in folders_in("PATH"))
    sites = [site for python in pythons if python for site in output_of(python, "-c", ASK_SITE).splitlines()]
    return [prefix for site in sites + folders_in("PYTHONPATH") for prefix in sorted(Path(site, "nvidia").glob("*"))]


def toolkit_places(nvcc: str) -> Places:
    """Those that nvcc passes to the compiler and the linker."""
    settings = dict(
        re.findall(r"^#\$ (INCLUDES|LIBRARIES)=(.*)", output_of(nvcc, "--dryrun", "-E", "-x", "cu", os.devnull), re.M)
    )
    words = shlex.split(" ".join(settings.values()))
    return Places(
        [Path(word[2:]) for word in words if word.startswith("-I")],
        [Path(word[2:]) for word in words if word.startswith("-L") and not word.endswith("stubs")],
    )


def system_places() -> Places:
    """Where NVIDIA's packages and Docker images put cuDNN."""
    triplet = sysconfig.get_config_var("MULTIARCH") or ""
    return Places(
        [Path("/usr/local/include"), Path("/usr/include", triplet), Path("/usr/include")],
        [Path("/usr/local/lib"), Path("/usr/lib", triplet), Path("/usr/lib64")],
    )


def all_places(toolkit: Places, cudnn_root: str) -> Places:
    places = Places([], [])
    places.add_prefixes([Path(cudnn_root)] if cudnn_root else folders_in("CUDNN_PATH", "CUDNN_ROOT", "CUDNN_HOME"))
    places.headers += toolkit.headers + folders_in("CPATH", "CPLUS_INCLUDE_PATH")
    places.libraries += toolkit.libraries + folders_in("LIBRARY_PATH", "LD_LIBRARY_PATH")
    places.add_prefixes(folders_in("CONDA_PREFIX"))
    places.headers += system_places().headers
    places.libraries += system_places().libraries
    places.add_prefixes(pip_prefixes())
    return places


def header_version(header: Path) -> int:
    """Numbered as cudnnGetVersion does, without the patch level."""
    numbers = dict(re.findall(r"#define CUDNN_(MAJOR|MINOR) +(\d+)", header.read_text()))
    return int(numbers.get("MAJOR", 0)) * 100 + int(numbers.get("MINOR", 0))


def find_cudnn(places: Places, cuda: int) -> tuple[Path, Path, int]:
    """The first library that is for this CUDA and has its headers, their folder, and the version."""
    passed_over = []
    for library in files_in(places.libraries, "libcudnn.so.9"):
        answer = re.match(r"(\d+) (\d+)", output_of(sys.executable, "-c", ASK_CUDNN, library))
        if not answer or int(answer[2]) // 1000 != cuda:
            passed_over.append(f"{library} " + (f"is for CUDA {int(answer[2]) // 1000}" if answer else "does not load"))
            continue
        for header in files_in(places.headers, "cudnn_version.h"):
            if header_version(header) == int(answer[1]) // 100:
                return library, header.parent, int(answer[1])
        passed_over.append(f"{library} has no headers of its version")
    raise MissingError(
        f"cuDNN 9 for CUDA {cuda} was not found{''.join('; ' + reason for reason in passed_over)}. Install it with"
        f" `pip install nvidia-cudnn-cu{cuda}`, `conda install -c conda-forge cudnn` or"
        f" `apt-get install libcudnn9-dev-cuda-{cuda}`, or name its folder with -Dcudnn_root=FOLDER"
    )


def link_headers(headers: Iterable[Path], folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for header in headers:
        (folder / header.name).symlink_to(header)


def find_all(header_folder: Path, cudnn_root: str, nvcc: str) -> dict[str, object]:
    release = re.search(r"release (\d+)\.(\d+)", output_of(nvcc, "--version"))
    if not release or (int(release[1]), int(release[2])) < OLDEST_CUDA:
        found = f"is of CUDA {release[1]}.{release[2]}" if release else "does not run"
        raise MissingError(f"{nvcc} {found}. Install CUDA 12.4 or later, and put its nvcc first on the PATH")
    cuda = int(release[1])
    toolkit = toolkit_places(nvcc)
    places = all_places(toolkit, cudnn_root)

    def first(folders: list[Path], name: str, package: str) -> Path:
        if not (files := files_in(folders, name)):
            raise MissingError(
                f"{name} was not found for {nvcc}. Install the whole CUDA toolkit, or conda-forge's {package}"
            )
        return files[0]

    headers = [
        first(toolkit.headers + places.headers, name, package).parents[name.count("/")]
        for name, package in [
            ("cuda_runtime.h", "cuda-cudart-dev"),
            ("cublasLt.h", "libcublas-dev"),
            ("nvtx3/nvToolsExt.h", "cuda-nvtx-dev"),
        ]
    ]
    cudart = first(toolkit.libraries + places.libraries, f"libcudart.so.{cuda}", "cuda-cudart-dev")
    cublas = first(toolkit.libraries + places.libraries, f"libcublasLt.so.{cuda}", "libcublas-dev")
    cudnn, cudnn_headers, cudnn_version = find_cudnn(places, cuda)
    # One GPU needs no NCCL, so it is loaded only when several ranks connect.
    nccl_header = files_in(places.headers, "nccl.h")[:1]
    link_headers([*cudnn_headers.glob("cudnn*.h"), *nccl_header], header_folder)
    libraries = [cudnn, cudart, cublas, *files_in(places.libraries, "libnccl.so.2")[:1]]

    known = {int(code) for code in re.findall(r"sm_(\d+)", output_of(nvcc, "--list-gpu-code"))}
    wanted = ARCHITECTURES + (JETSON_ARCHITECTURES if os.uname().machine == "aarch64" else [])
    return {
        "cuda_version": f"{release[1]}.{release[2]}",
        "cudnn_version": f"9.{cudnn_version // 100 % 100}",
        "architectures": ",".join(map(str, sorted(known.intersection(wanted)))),
        "native_architectures": ",".join(map(str, native_architectures(known))),
        "has_driver": has_driver(),
        "includes": os.pathsep.join(
            dict.fromkeys(str(h) for h in [header_folder, *headers] if h not in system_places().headers)
        ),
        "cudart": cudart,
        "cublas": cublas,
        "cudnn": cudnn,
        "cudnn_headers": cudnn_headers,
        "has_nccl": bool(nccl_header),
        "rpath": os.pathsep.join(dict.fromkeys(str(library.parent) for library in libraries)),
    }


def main(header_folder: str, cudnn_root: str, nvcc: str = "") -> None:
    try:
        if nvcc:
            for key, value in find_all(Path(header_folder), cudnn_root, nvcc).items():
                print(key, value, sep="\t")
        elif has_driver():
            raise MissingError(
                "this machine has NVIDIA's driver, but no nvcc is on the PATH or in $CUDA_PATH. Install the CUDA"
                " toolkit, 12.4 or later and no newer than `nvidia-smi` shows"
            )
    except MissingError as problem:
        print("problem", problem, sep="\t")


if __name__ == "__main__":
    main(*sys.argv[1:])
