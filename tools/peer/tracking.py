"""Compares yoke's ByteTrack with Ultralytics' on the same detections, in generated scenes.

    python tools/peer/tracking.py build/tests/print_scene --seeds 20

It needs the packages ultralytics and lap. tests/tracking/scenes.cpp describes the scenes.
"""

import argparse
import subprocess
import time

import lap
import numpy as np
from numpy.typing import NDArray
from ultralytics.engine.results import OBB, Boxes
from ultralytics.trackers.byte_tracker import BYTETracker
from ultralytics.utils import ROOT, YAML, IterableSimpleNamespace

Numbers = NDArray[np.float64]
FRAME, X, Y, WIDTH, HEIGHT, ANGLE, SCORE, CLASS, TRUE_ID, YOKE_ID = range(10)


def lines_from(*command: object) -> list[str]:
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stdout.splitlines()


def peer_ids(rows: Numbers, frames: int) -> tuple[Numbers, float]:
    """The id that Ultralytics gives each detection, or 0; and the seconds that it took."""
    tracker = BYTETracker(IterableSimpleNamespace(**YAML.load(ROOT / "cfg/trackers/bytetrack.yaml")))
    if rows[:, ANGLE].any():
        found = OBB(rows[:, X : CLASS + 1].astype(np.float32), (720, 1280))
    else:
        centres, halves = rows[:, [X, Y]], rows[:, [WIDTH, HEIGHT]] / 2
        columns = [centres - halves, centres + halves, rows[:, [SCORE, CLASS]]]
        found = Boxes(np.hstack(columns).astype(np.float32), (720, 1280))
    ids, seconds = np.zeros(len(rows)), 0.0
    for frame in range(frames):
        own = np.flatnonzero(rows[:, FRAME] == frame)
        start = time.process_time()
        tracks = tracker.update(found[own])
        seconds += time.process_time() - start
        if len(tracks):
            ids[own[tracks[:, -1].astype(int)]] = tracks[:, -4]
    return ids, seconds


def counts(truth: Numbers, ids: Numbers) -> tuple[float, ...]:
    """Identity switches, the detections that IDF1 counts as right, all that have an id, the true ones of
    those, and all true ones."""
    pairs = np.stack([truth, ids], 1)[(truth > 0) & (ids > 0)].astype(int)
    switches = sum(np.count_nonzero(np.diff(pairs[pairs[:, 0] == one, 1])) for one in np.unique(pairs[:, 0]))
    shared = np.zeros(pairs.max(0) + 1)
    np.add.at(shared, tuple(pairs.T), 1)
    right = -lap.lapjv(-shared, extend_cost=True)[0]
    return tuple(map(float, (switches, right, np.count_nonzero(ids), len(pairs), np.count_nonzero(truth))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("print_scene", help="the program of that name in the build's tests/")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--frames", type=int, default=300)
    options = parser.parse_args()
    print("| Scene | Switches, yoke | Ultralytics | Videos with more | IDF1, yoke | Ultralytics ", end="")
    print("| Boxes tracked, yoke | Ultralytics | Time a frame, yoke | Ultralytics |\n" + "|---" * 10 + "|")
    for kind in lines_from(options.print_scene):
        results = []
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            seconds, *lines = lines_from(options.print_scene, kind, seed, options.frames)
            rows = np.loadtxt(lines)
            both = (rows[:, YOKE_ID], float(seconds)), peer_ids(rows, options.frames)
            results.append([(*counts(rows[:, TRUE_ID], ids), taken) for ids, taken in both])
        switches, right, given, tracked, true, seconds = np.sum(results, 0).T
        worse = sum(ours[0] > theirs[0] for ours, theirs in results)
        cells = [kind, *(f"{count:,.0f}" for count in switches), f"{worse} of {options.seeds}"]
        cells += [f"{score:.3f}" for score in 2 * right / (given + true)]
        cells += [f"{count:,.0f}" for count in tracked]
        cells += [f"{each:.3f} ms" for each in 1e3 * seconds / options.seeds / options.frames]
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
