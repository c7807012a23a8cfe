"""Starts the package's yoke command, and tells yoke's libraries what pip has installed.

It lies outside the package so that the command starts without importing NumPy and the extension.
"""

import os
import sys

PACKAGE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "yoke")
COMMAND = os.path.join(PACKAGE, "bin", "yoke")


def nvidia_libraries(cuda: str) -> list[str]:
    """The files of NVIDIA's packages for this major version of CUDA, wherever Python would import them from."""
    # From CUDA 13 on, the toolkit's packages share one folder.
    runtime, cublas = ("cuda_runtime", "cublas") if cuda == "12" else (f"cu{cuda}", f"cu{cuda}")
    # cuDNN and NCCL have the same file names for every CUDA, so the name of their package must tell.
    wanted = {
        f"{runtime}/lib/libcudart.so.{cuda}": "nvidia",
        f"{cublas}/lib/libcublasLt.so.{cuda}": "nvidia",
        "cudnn/lib/libcudnn.so.9": f"nvidia_cudnn_cu{cuda}-",
        "nccl/lib/libnccl.so.2": f"nvidia_nccl_cu{cuda}-",
    }
    sites = [os.path.abspath(site) for site in sys.path if os.path.isdir(os.path.join(site, "nvidia"))]
    found = []
    for library, package in wanted.items():
        for site in sites:
            path = os.path.join(site, "nvidia", library)
            if os.path.exists(path) and any(name.startswith(package) for name in os.listdir(site)):
                found.append(path)
                break
    return found


def prepare_environment() -> None:
    """Sets the variables that engine/installation.h and the video module read. Nothing is loaded yet."""
    os.environ["YOKE_PYTHON"] = sys.executable or ""
    cuda_version = os.path.join(PACKAGE, "lib", "cuda-version")
    if os.path.exists(cuda_version):
        with open(cuda_version) as file:
            os.environ["YOKE_NVIDIA_LIBRARIES"] = "\n".join(nvidia_libraries(file.read().strip()))


def main() -> None:
    """Replaces this process by the command."""
    prepare_environment()
    os.execv(COMMAND, [COMMAND, *sys.argv[1:]])
