"""Runs clang-tidy once on each C++ source of a build. CUDA sources are checked as the host shim compiles them."""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# GCC's, and of no use to a linter.
DROPPED_FLAGS = ("-fsanitize", "-fno-sanitize", "-M", "-Winvalid-pch")
# Leaves out the templates that nothing uses, of which libraries have many.
QUICKER = ["-fdelayed-template-parsing", "-Wno-delayed-template-parsing-in-cxx20", "-Wno-unknown-warning-option"]
# GCC 12's std::stable_sort calls a function that it has itself deprecated. The build checks for deprecations.
QUIETER = "-Wno-deprecated-declarations"


def commands(build: Path) -> dict[str, list[str]]:
    """The compiler's flags for each source. One that is built for several back ends is checked for the first."""
    flags: dict[str, list[str]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if entry["file"].endswith(".cpp"):
            words = [word for word in shlex.split(entry["command"]) if Path(word).name != "ccache"]
            kept = [word for word in words[1 : words.index("-MD")] if not word.startswith(DROPPED_FLAGS)]
            flags.setdefault(entry["file"], kept)
    return flags


def check(build: Path, source: str, flags: list[str]) -> bool:
    command = [
        os.environ["CLANG_TIDY"],
        "--quiet",
        f"--config-file={ROOT / '.clang-tidy'}",
        source,
        "--",
        *flags,
        *QUICKER,
        QUIETER,
    ]
    result = subprocess.run(command, cwd=build, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    build = Path(sys.argv[1])
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(lambda item: check(build, *item), commands(build).items()))
    print(f"clang-tidy: {sum(passed)} of {len(passed)} files are clean")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
