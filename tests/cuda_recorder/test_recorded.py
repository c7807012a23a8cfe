"""Runs the nvcc-built back end at full size over the recording runtime."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

COCO128 = Path(os.environ["YOKE_SHARED"]) / "data/coco128/data.yaml"
MULTIPROCESSORS = 132
MIB = 1 << 20


class Recorded(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def run_yoke(self, line, **variables):
        environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
        command = [os.environ["YOKE"], *line.split(), "--json"]
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.said = done.stderr
        return json.loads(done.stdout)

    def graphs_of(self, line):
        """For each launch of a graph, its number of library calls and its kernels' numbers of blocks."""
        log = self.folder / "graphs.log"
        log.unlink(missing_ok=True)
        self.run_yoke(line, YOKE_RECORDER_LOG=log)
        rows = [list(map(int, row.split())) for row in log.read_text().splitlines()]
        return [(row[0], row[1:]) for row in rows]

    def test_few_launches_leave_multiprocessors_idle(self):
        for model, batch, most in [("yolov7", 32, 290), ("yolo11n", 16, 550)]:
            with self.subTest(model):
                graphs = self.graphs_of(
                    f"train --cfg {model} --data {COCO128} --batch-size {batch} --epochs 1 --device 0 --noplots"
                )
                # A step is the graph with the most launches, and then the optimiser's.
                step = max(range(len(graphs)), key=lambda index: len(graphs[index][1]))
                library_calls, blocks = graphs[step]
                blocks += next(kernels for calls, kernels in graphs[step:] if calls == 0)
                small = sum(count < MULTIPROCESSORS for count in blocks)
                print(f"{model}: {library_calls} library calls, {len(blocks)} launches, {small} small", flush=True)
                self.assertGreater(library_calls, 200)
                self.assertGreater(len(blocks), 400)
                self.assertLessEqual(small, most)

    def test_detect_replays_a_graph(self):
        weights = COCO128.parents[2] / "weights/yolov5n.pt"
        image = next(COCO128.parent.glob("images/*/*.jpg")).read_bytes()
        (self.folder / "photos").mkdir()
        for number in range(4):
            (self.folder / f"photos/{number}.jpg").write_bytes(image)
        graphs = self.graphs_of(f"detect --weights {weights} --source photos --device 0")
        self.assertEqual([calls for calls, _ in graphs], [60] * 3)

    def fill_the_card(self, flags, **variables):
        """Benchmarks a batch that needs recomputation to fit 8 GiB."""
        result = self.run_yoke(f"bench --cfg yolov7 --steps 1 {flags}", YOKE_SHIM_GPU_MIB=8192, **variables)
        self.assertGreater(result["planned_bytes"], 7900 * MIB)
        self.assertLessEqual(result["planned_bytes"], 8192 * MIB)
        return result

    def test_a_plan_that_fills_the_card_starts_beside_nccl(self):
        result = self.fill_the_card("--batch-size 40 --device 0,1", YOKE_SHIM_NCCL_MIB=1431)
        self.assertNotIn("Planning again", self.said)
        self.assertGreater(result["peak_bytes"], 7600 * MIB)

    def test_all_ranks_plan_again_when_one_runs_short(self):
        # The second rank has GPU 0, whose kernels take far more than the headroom.
        self.fill_the_card("--batch-size 48 --device 1,0", YOKE_SHIM_KERNEL_MIB=900)
        self.assertIn("Planning again with less memory", self.said)

    def test_libraries_count_against_the_memory_limit(self):
        result = self.run_yoke(
            "bench --cfg yolov7 --steps 1 --batch-size 16 --device 0 --memory-limit 5GiB", YOKE_SHIM_KERNEL_MIB=900
        )
        self.assertIn("past --memory-limit", self.said)
        self.assertGreater(result["peak_bytes"], 4000 * MIB)
        self.assertLessEqual(result["peak_bytes"], 5120 * MIB)


if __name__ == "__main__":
    unittest.main()
