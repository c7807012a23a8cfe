"""Runs clang-tidy once on each C++ source of a build. CUDA sources are checked as the host shim compiles them."""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# GCC's, and of no use to a linter.
DROPPED_FLAGS = ("-fsanitize", "-fno-sanitize", "-M", "-Winvalid-pch")
# Leaves out the templates that nothing uses, of which libraries have many.
QUICKER = ["-fdelayed-template-parsing", "-Wno-delayed-template-parsing-in-cxx20", "-Wno-unknown-warning-option"]
# GCC 12's std::stable_sort calls a function that it has itself deprecated. The build checks for deprecations.
QUIETER = "-Wno-deprecated-declarations"


def members(source: Path) -> list[str]:
    """The sources of a unity group, or else the source itself."""
    is_group = re.search(r"-unity\d+$", source.stem)
    return re.findall(r"#include *<(.+)>", source.read_text()) if is_group else [str(source)]


def groups(build: Path) -> list[tuple[list[str], list[str]]]:
    """Sources that are compiled together, with their flags. Each source is checked for its first back end only."""
    found = []
    seen: set[str] = set()
    for entry in json.loads((build / "compile_commands.json").read_text()):
        # nanobind's own source is compiled here too.
        if not entry["file"].endswith(".cpp") or Path(entry["file"]).name == "nb_combined.cpp":
            continue
        sources = [source for source in members(build / entry["file"]) if source not in seen]
        seen.update(sources)
        words = [word for word in shlex.split(entry["command"]) if Path(word).name != "ccache"]
        flags = [word for word in words[1 : words.index("-MD")] if not word.startswith(DROPPED_FLAGS)]
        if sources:
            found.append((sources, flags))
    # With the large groups first, no core is left with one at the end.
    return sorted(found, key=lambda group: -len(group[0]))


def check(build: Path, sources: list[str], flags: list[str]) -> bool:
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as group:
        group.writelines(f'#include "{source}"\n' for source in sources)
        group.flush()
        command = [os.environ["CLANG_TIDY"], "--quiet", f"--config-file={ROOT / '.clang-tidy'}", group.name]
        command += ["--", *flags, *QUICKER, QUIETER]
        result = subprocess.run(command, cwd=build, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(lambda group: check(build, *group), groups(build)))
    print(f"clang-tidy: {sum(passed)} of {len(passed)} groups of files are clean")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
