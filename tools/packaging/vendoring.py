"""Makes a staged package self-contained: adds the system's libraries that it links, a font, and their licences.

auditwheel would do most of this, but it counts on every machine having GLib, libX11 and Expat. A bare one has not.
"""

import os
import re
import shutil
import subprocess
import sysconfig
from collections.abc import Iterable
from pathlib import Path

# Every Linux has the first two rows. pip's packages or the machine supply NVIDIA's libraries.
LEFT_OUT = re.compile(
    r"ld-linux|lib(c|m|mvec|dl|rt|pthread|resolv|util)\.so"
    r"|lib(gcc_s|stdc\+\+|z)\.so"
    r"|lib(yoke|cudart|cudnn|cublas|nccl)"
)
# Their code is in yoke's own libraries, since they consist of headers.
COMPILED_IN = ["libcli11-dev", "libeigen3-dev", "libprotozero-dev", "libstb-dev", "nlohmann-json3-dev", "rapidjson-dev"]


def output_of(*command: object, **variables: str) -> str:
    words = list(map(str, command))
    return subprocess.run(words, env=os.environ | variables, stdout=subprocess.PIPE, text=True, check=True).stdout


def linked_libraries(binaries: Iterable[Path]) -> dict[str, Path]:
    """By the names that they are linked under, with those that they link in turn."""
    # OpenCV links BLAS, which yoke never calls. So take the small reference one, even where OpenBLAS is the default.
    system = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH") or "")
    listing = output_of("ldd", *binaries, LD_LIBRARY_PATH=f"{system / 'blas'}:{system / 'lapack'}")
    found = {name: path for name, path in re.findall(r"(\S+) => (/\S+|not found)", listing) if not LEFT_OUT.match(name)}
    if missing := [name for name, path in found.items() if path == "not found"]:
        raise SystemExit(f"These libraries were not found: {', '.join(missing)}")
    return {name: Path(path).resolve() for name, path in found.items()}


def private_name(name: str) -> str:
    """A process can hold only one library of a name, and another package may bring another version."""
    return name.replace(".so", "-yoke.so", 1)


def add_libraries(binaries: list[Path], folder: Path) -> list[Path]:
    """Returns the originals of the libraries that it has added."""
    libraries = linked_libraries(binaries)
    renaming = [word for name in libraries for word in ("--replace-needed", name, private_name(name))]
    for name, original in libraries.items():
        copy = shutil.copy(original, folder / private_name(name))
        output_of("patchelf", *renaming, "--set-soname", private_name(name), copy)
        output_of("patchelf", "--set-rpath", "$ORIGIN", copy)
    for binary in binaries:
        output_of("patchelf", *renaming, binary)
    return list(libraries.values())


def add_font(folder: Path) -> Path:
    """Returns the original. report/text.cpp looks for the settings."""
    font = Path(output_of("fc-match", "--format=%{file}", "DejaVu Sans"))
    folder.mkdir()
    for file in (font, Path(__file__).with_name("fonts.conf")):
        shutil.copy(file, folder)
    return font


def owners_of(files: list[Path]) -> set[str]:
    """The Debian packages that installed these. dpkg knows some files under /lib, and others under /usr/lib."""
    patterns = ["*" + str(file).removeprefix("/usr") for file in files]
    return {line.split(":")[0] for line in output_of("dpkg-query", "--search", *patterns).splitlines()}


def add_licences(files: list[Path], folder: Path) -> None:
    packages = sorted(owners_of(files).union(COMPILED_IN))
    for package in packages:
        notice = Path("/usr/share/doc", package, "copyright")
        shutil.copy(notice, folder / f"{package}.txt")
    # The notices refer to these for the licences' full texts.
    shutil.copytree("/usr/share/common-licenses", folder / "common-licenses")
    sources = output_of(
        "dpkg-query", "--show", "--showformat=${Package}: ${source:Package} ${source:Version}\n", *packages
    )
    (folder / "README.txt").write_text(
        "This package holds code and a font from the following packages of the distribution that it was built on.\n"
        "Each line gives a package, its source package and that source's version, which `apt-get source` fetches.\n"
        "The notices here are the packages' own. Only the libraries' names and search paths were changed.\n\n" + sources
    )


def make_self_contained(package: Path, binaries: list[Path]) -> None:
    originals = [*add_libraries(binaries, package / "lib"), add_font(package / "lib/fonts")]
    add_licences(originals, package / "licences")
