"""Lays out the Python package as it is installed, for meson-python to pack.

    yoke/            the modules and the extension
    yoke/bin/yoke    the command
    yoke/lib/        yoke's libraries and back ends; if self-contained, also the libraries that those link, and a font
    yoke/licences/   the notices of other people's code

It works on copies, since meson-python would change the search paths of the build folder's own files.
"""

import argparse
import importlib.metadata
import shutil
from pathlib import Path

import cloudpickle
from vendoring import make_self_contained, output_of

MODULE_SUFFIXES = {".py", ".pyi", ".typed"}
# The first is compiled into the extension, and the second is copied as yoke._cloudpickle.
PYTHON_PACKAGES = ["nanobind", "cloudpickle"]


def copy_modules(built: Path, package: Path) -> None:
    for module in built.rglob("*"):
        if module.suffix in MODULE_SUFFIXES:
            copy = package / module.relative_to(built)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(module, copy)


def copy_binary(original: Path, copy: Path, own_libraries: str, keeps_system_folders: bool) -> Path:
    copy.parent.mkdir(exist_ok=True)
    output_of("strip", "--strip-unneeded", "-o", copy, original)
    # Absolute folders are those of dependencies in unusual places, such as the CUDA toolkit.
    folders = output_of("patchelf", "--print-rpath", copy).strip().split(":")
    kept = [folder for folder in folders if folder.startswith("/") and keeps_system_folders]
    output_of("patchelf", "--set-rpath", ":".join([own_libraries, *kept]), copy)
    return copy


def copy_python_licences(folder: Path) -> None:
    folder.mkdir()
    for name in PYTHON_PACKAGES:
        notices = [file for file in importlib.metadata.files(name) or [] if file.name.startswith("LICENSE")]
        if not notices:
            raise SystemExit(f"The package {name} has no licence file")
        (folder / f"{name}.txt").write_text("\n".join(notice.read_text() for notice in notices))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", type=Path, help="The folder to make")
    parser.add_argument("--kind", choices=["linked", "self-contained"], required=True)
    parser.add_argument("--extension", type=Path, required=True, help="In the build folder's copy of the package")
    parser.add_argument("--command", type=Path, required=True)
    parser.add_argument("--video", type=Path, required=True)
    parser.add_argument("--libraries", type=Path, nargs="+", required=True)
    parser.add_argument("--cuda", help="The major version of CUDA, if the libraries include its back end")
    given = parser.parse_args()

    package, is_linked = given.package, given.kind == "linked"
    shutil.rmtree(package, ignore_errors=True)
    copy_modules(given.extension.parent, package)
    shutil.copy(cloudpickle.cloudpickle.__file__, package / "_cloudpickle.py")
    binaries = [
        copy_binary(given.extension, package / given.extension.name, "$ORIGIN/lib", is_linked),
        copy_binary(given.command, package / "bin/yoke", "$ORIGIN/../lib", is_linked),
        copy_binary(given.video, package / "lib/libyoke_video.so", "$ORIGIN", is_linked),
        *(copy_binary(library, package / "lib" / library.name, "$ORIGIN", is_linked) for library in given.libraries),
    ]
    shutil.copy(Path(__file__).with_name("pyav_helper.py"), package / "lib")
    if given.cuda:
        (package / "lib/cuda-version").write_text(f"{given.cuda}\n")
    copy_python_licences(package / "licences")
    if not is_linked:
        make_self_contained(package, binaries)


if __name__ == "__main__":
    main()
