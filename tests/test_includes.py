"""The layers of the source tree, as docs/architecture.md describes them."""

import graphlib
import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# A folder may include only itself and those after it.
LAYERS = ["tools", "api", "report", "train", "infer", "tasks", "data", "graph", "ops", "engine"]


def sources(*folders):
    """The text of each C++ or CUDA file, by its path from the root."""
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*")]
    found = {path.relative_to(ROOT): path.read_text() for path in paths if path.suffix in {".h", ".cpp", ".cu", ".cuh"}}
    assert found, folders
    return found


def includes(text):
    return [Path(name) for name in re.findall(r'#include "([^"]+/[^"]+)"', text)]


def lines_with(pattern, files):
    return [
        f"{path}: {line.strip()}"
        for path, text in files.items()
        for line in text.splitlines()
        if re.search(pattern, line)
    ]


def subfolder(path):
    """engine/kernel.h picks a back end for the ops' kernels, so it stands above the rest of the engine."""
    return path if path == Path("engine/kernel.h") else path.parent


class Layers(unittest.TestCase):
    maxDiff = None

    def test_includes_point_down(self):
        upward = [
            f"{path} includes {header}"
            for path, text in sources(*LAYERS).items()
            for header in includes(text)
            if header.parts[0] not in LAYERS[LAYERS.index(path.parts[0]) :]
        ]
        self.assertEqual(upward, [])

    def test_subfolders_form_no_cycle(self):
        """A layer's top level counts as one of its subfolders."""
        for layer in LAYERS:
            reasons = {}
            for path, text in sources(layer).items():
                for header in includes(text):
                    if header.parts[0] == layer and subfolder(header) != subfolder(path):
                        reasons[subfolder(header), subfolder(path)] = f"{path} includes {header}"
            order = graphlib.TopologicalSorter()
            for used, user in reasons:
                order.add(user, used)
            with self.subTest(layer):
                try:
                    order.prepare()
                except graphlib.CycleError as error:
                    cycle = error.args[1]
                    self.fail("; ".join(reasons[step] for step in zip(cycle, cycle[1:], strict=False)))

    def test_only_the_engine_and_ops_know_cuda(self):
        self.assertEqual(lines_with(r'#include [<"](engine/)?cu(da|dnn|blas)', sources(*LAYERS[:-2])), [])

    def test_only_reports_use_pango(self):
        others = [layer for layer in LAYERS if layer != "report"]
        self.assertEqual(lines_with(r"#include <pango", sources(*others)), [])

    def test_training_inference_and_reports_know_no_head(self):
        self.assertEqual(lines_with(r"(?i)(?<!text-)anchor|objectness", sources("train", "infer", "report")), [])

    def test_only_the_command_acts_as_a_process(self):
        calls = r"\b(fork|_?exit|_Exit|quick_exit|signal|sigaction|f?printf|f?puts|fmt::print)\(|\bstd::c(out|err)\b"
        self.assertEqual(lines_with(calls, sources(*LAYERS[1:])), [])


if __name__ == "__main__":
    unittest.main()
