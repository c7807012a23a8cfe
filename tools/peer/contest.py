"""Runs yoke and its peers in turns, each in a process of its own, and prints one row of ratios."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Command = list[str]
HEADER = "| {} | yoke | Peer | Its mode | Speed (range) | yoke's memory | Peer's | Of the limit |\n" + "|---" * 8 + "|"


@dataclass
class Result:
    seconds: float
    peak_bytes: float
    report: dict[str, Any]


def run(command: Command, folder: Path) -> Result:
    """The time and memory that the command reports in its last line of JSON, or else those of its process."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if process.returncode != 0:
            raise SystemExit(f"{' '.join(command)} failed:\n{errors.read()}")
        last = output.read().strip().rpartition("\n")[2]
    report = json.loads(last) if last.startswith("{") else {}
    if "seconds_per_step" in report:
        return Result(report["seconds_per_step"], report["peak_bytes"], report)
    seconds = report.get("seconds_per_call", seconds)
    if "samples" in report:
        seconds = 1 / report["samples"]["images_per_second"]
    return Result(seconds, usage.ru_maxrss * 1024, report)


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 10 else f"{seconds * 1e3:,.{0 if seconds >= 0.1 else 1}f} ms"


def spread(ratios: list[float]) -> str:
    return f"{statistics.median(ratios):.2f}× ({min(ratios):.2f}–{max(ratios):.2f})"


def of_the_limit(results: list[Result]) -> str:
    limits = [our.report["limits"]["seconds_per_step"] / our.seconds for our in results if "limits" in our.report]
    return f"{statistics.median(limits):.0%}" if limits else ""


def time_alone(title: str, ours: Command, rounds: int, folder: Path) -> None:
    """Prints the row of a model that no peer has."""
    mine = [run(ours, folder) for _ in range(rounds)]
    seconds, peak = (statistics.median(getattr(result, key) for result in mine) for key in ("seconds", "peak_bytes"))
    print(f"| {title} | {duration(seconds)} | | | | {peak / 1e9:.2f} GB | | {of_the_limit(mine)} |", flush=True)


def contest(title: str, ours: Command, peers: dict[str, Command], rounds: int, folder: Path) -> float:
    """The first round picks the peer's fastest mode. Returns the median ratio."""
    mine = [run(ours, folder)]
    tried = {mode: run(command, folder) for mode, command in peers.items()}
    mode = min(tried, key=lambda name: tried[name].seconds)
    theirs = [tried[mode]]
    counts = {result.report["parameters"] for result in (mine[0], theirs[0]) if "parameters" in result.report}
    if len(counts) > 1:
        raise SystemExit(f"{title}: the networks differ, with {counts} parameters")
    for _ in range(rounds - 1):
        mine.append(run(ours, folder))
        theirs.append(run(peers[mode], folder))

    ratios = [their.seconds / our.seconds for their, our in zip(theirs, mine, strict=True)]
    times = [statistics.median(result.seconds for result in side) for side in (mine, theirs)]
    peaks = [statistics.median(result.peak_bytes for result in side) for side in (mine, theirs)]
    cells = [
        title,
        *map(duration, times),
        mode,
        spread(ratios),
        f"{peaks[0] / 1e9:.2f} GB, {peaks[0] / peaks[1]:.0%}",
        f"{peaks[1] / 1e9:.2f} GB",
        of_the_limit(mine),
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return statistics.median(ratios)
