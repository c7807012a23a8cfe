"""yoke.engine and yoke.ops give NumPy's values, and gradients that match finite differences."""

import os
import threading
import unittest
from pathlib import Path

import numpy as np
from yoke import InputError, ops
from yoke.engine import Graph, Program, evaluate, grad

DEVICE = "0" if os.environ.get("YOKE_TEST_DEVICES") == "gpu" else "cpu"
SHAPE = (2, 4, 6, 4)


def windows(x, size):
    return np.lib.stride_tricks.sliding_window_view(x, (size, size), (1, 2))


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def same(function):
    return function, function


# For each, a function of two graph values and the same of two arrays. Both are positive.
CASES = {
    "arithmetic": same(lambda a, b: (2 - a) * b / (b + 1) - 3 / a + (1 + 2 * -b) / 4 - 1),
    "powers": same(lambda a, b: a**2 + a**b + 2**b + abs(a - 1) ** 1.5),
    "arrays": same(lambda a, b: np.arange(4) * a - b / [1, 2, 3, 4] + np.float32(2) * b),
    "masks": same(lambda a, b: a * ((a < b) | (a >= 1.2)) + b * (~(a <= 1) & (b > 0.8)) + (a == a) - (a != b) * 2),
    "slices": same(lambda a, b: a[1, :2, -2:, None] * b[..., 0, 1:3, None, :]),
    "matmul": same(lambda a, b: a @ b[0, 0, :4] + a[..., :3] @ b[:1, :, :3] + np.eye(6) @ a),
    "logs": (
        lambda a, b: ops.exp(a) * ops.log(b) + ops.log1p(a) * ops.sqrt(b) + ops.atan(a),
        lambda a, b: np.exp(a) * np.log(b) + np.log1p(a) * np.sqrt(b) + np.arctan(a),
    ),
    "steps": (
        lambda a, b: ops.floor(3 * a) * b + ops.sign(b - 1) * ops.upcast(a),
        lambda a, b: np.floor(3 * a) * b + np.sign(b - 1) * a,
    ),
    "activations": (
        lambda a, b: ops.sigmoid(a) + ops.silu(b) + ops.relu(a - b) + ops.activate(b - 1, "nn.LeakyReLU(0.5)"),
        lambda a, b: 1 / (1 + np.exp(-a)) + b / (1 + np.exp(-b)) + (a - b).clip(0) + np.maximum(b - 1, (b - 1) / 2),
    ),
    "bounds": (
        lambda a, b: ops.minimum(a, b) + ops.maximum(1, b) + ops.clamp(a, 0.7, 1.3) + ops.where(a > 1, b, 5),
        lambda a, b: np.minimum(a, b) + np.maximum(1, b) + a.clip(0.7, 1.3) + np.where(a > 1, b, 5),
    ),
    "entropy": (
        lambda a, b: ops.binary_cross_entropy_with_logits(a, b) + ops.softplus(b),
        lambda a, b: np.logaddexp(0, a) - a * b + np.logaddexp(0, b),
    ),
    "sums": (
        lambda a, b: ops.sum(a, -1) * ops.mean(b, (1, 2)) + ops.sum(a) - ops.mean(b),
        lambda a, b: a.sum(-1, keepdims=True) * b.mean((1, 2), keepdims=True) + a.sum() - b.mean(),
    ),
    "extremes": (
        lambda a, b: ops.max(a, 1) * ops.argmin(b, 1) + ops.min(b, (0, -1)) * ops.argmax(a, 1),
        lambda a, b: a.max(1)[:, None] * b.argmin(1)[:, None] + b.min((0, -1), keepdims=True) * a.argmax(1)[:, None],
    ),
    "softmax": (
        lambda a, b: ops.softmax(a, 2) * ops.log_softmax(b, -1),
        lambda a, b: softmax(a, 2) * np.log(softmax(b, -1)),
    ),
    "indices": (
        lambda a, b: ops.gather(a, ops.argmax(b, 2), 2) * ops.one_hot(ops.argmax(b, 3)[..., 0], 4),
        lambda a, b: np.take_along_axis(a, b.argmax(2)[:, :, None], 2) * np.eye(4)[b.argmax(3)],
    ),
    "layout": (
        lambda a, b: ops.reshape(ops.transpose(a, (0, 3, 1, 2)), (0, -1, 4, 6)) * ops.transpose(b),
        lambda a, b: a.transpose(0, 3, 1, 2) * b.swapaxes(-1, -2),
    ),
    "joins": (
        lambda a, b: ops.concat([ops.concat([a, b]), ops.pad(b, [(0, 0), (1, 0), (0, 0), (1, 3)])], 1),
        lambda a, b: np.concatenate([np.concatenate([a, b], -1), np.pad(b, [(0, 0), (1, 0), (0, 0), (1, 3)])], 1),
    ),
    "grids": (
        lambda a, b: ops.broadcast_to(a[:1], SHAPE) * ops.arange_like(b, 2) + ops.upsample(b[:, :2, :3], 2),
        lambda a, b: a[:1] * np.arange(6)[:, None] + b[:, :2, :3].repeat(2, 1).repeat(2, 2),
    ),
    "pools": (
        lambda a, b: ops.max_pool(a, 2) * ops.avg_pool(b, 3, 1)[:, :, :3],
        lambda a, b: windows(a, 2)[:, ::2, ::2].max((4, 5)) * windows(b, 3).mean((4, 5))[:, :, :3],
    ),
    "convolution": (
        lambda a, b: ops.conv2d(a, b[:, :3, :3], stride=2),
        lambda a, b: np.einsum("nyxcij,oijc->nyxo", windows(a, 3)[:, ::2, ::2], b[:, :3, :3]),
    ),
}


class Engine(unittest.TestCase):
    def test_values_and_gradients(self):
        random = np.random.default_rng(0)
        dtype, tolerance = ("float64", 1e-6) if DEVICE == "cpu" else ("float32", 1e-3)
        for name, (ours, theirs) in CASES.items():
            with self.subTest(name):
                a, b, da, db = random.uniform(0.5, 1.5, (4, *SHAPE))
                graph = Graph()
                inputs = [graph.input(key, SHAPE, dtype) for key in "ab"]
                result = ours(*inputs)
                seed = random.normal(size=result.shape)
                slopes = grad(result, inputs, graph.constant(seed, dtype))
                value, ga, gb = evaluate([result, *slopes], {"a": a, "b": b}, DEVICE)
                self.assertEqual(value.shape, theirs(a, b).shape)
                np.testing.assert_allclose(value, theirs(a, b), rtol=tolerance, atol=tolerance)
                step = 1e-7
                change = (theirs(a + step * da, b + step * db) - theirs(a - step * da, b - step * db)) / (2 * step)
                self.assertAlmostEqual(
                    (ga * da + gb * db).sum(), (change * seed).sum(), delta=tolerance * abs(change * seed).sum()
                )

    def test_a_program_runs_again_on_any_array(self):
        class Foreign:
            def __init__(self, array):
                self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

        graph = Graph()
        x, unused = graph.input("x", (3, 2)), graph.input("unused", (1,))
        doubled = x * 2
        slopes = grad(doubled * ops.detach(x), [x, unused])
        # Outputs may repeat, be inputs or slices of others, and follow a gradient.
        program = Program([x, doubled, doubled, doubled[:, 1:], *slopes, x + graph.full((2,), 1)], DEVICE)
        columns = np.arange(6).reshape(2, 3).T
        arrays = [columns, columns.astype(">f4") + 1, Foreign(columns * 0.5), columns.tolist()]
        results = [program(x=array, unused=7) for array in arrays]
        for result, a in zip(results, [columns, columns + 1, columns * 0.5, columns], strict=True):
            for ours, expected in zip(result, [a, 2 * a, 2 * a, 2 * a[:, 1:], 2 * a, [0], a + 1], strict=True):
                self.assertEqual(ours.dtype, np.float32)
                np.testing.assert_array_equal(ours, expected)

    def test_the_manual_fits_its_line(self):
        page = (Path(__file__).resolve().parents[2] / "docs/research.md").read_text()
        names = {}
        exec(page.split("```python")[-1].split("```")[0], names)
        self.assertLess(names["value"].item(), 0.1)

    def test_threads_share_a_program(self):
        graph = Graph()
        program = Program([ops.sum(graph.input("x", (64, 64)))], DEVICE, threads=1)
        sums = {}

        def add_up(value):
            sums[value] = {program(x=np.full((64, 64), value))[0].item() for _ in range(50)}

        threads = [threading.Thread(target=add_up, args=(value,)) for value in (1, 2)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        self.assertEqual(sums, {1: {4096}, 2: {8192}})

    def test_mistakes_are_named(self):
        graph = Graph()
        x = graph.input("x", (2, 3))
        for mistake, error, mention in [
            (lambda: x + Graph().input("x", (2, 3)), InputError, "another graph"),
            (lambda: x + ops.transpose(x), InputError, "2x3"),
            (lambda: x + "one", TypeError, "str"),
            (lambda: x @ x, InputError, "matmul"),
            (lambda: ops.sum(x, 2), InputError, "no axis 2"),
            (lambda: ops.exp(np.ones(3)), TypeError, "graph value"),
            (lambda: ops.activate(x, "nn.Unheard()"), InputError, "SiLU"),
            (lambda: np.sum(x), TypeError, "."),
            (lambda: bool(x > 0), TypeError, "where"),
            (lambda: x[x > 0], TypeError, "gather"),
            (lambda: x[::2], IndexError, "step"),
            (lambda: x[2], IndexError, "range"),
            (lambda: graph.input("x", (1,)), InputError, "already"),
            (lambda: graph.input("y", (0, 2)), InputError, "empty"),
            (lambda: graph.input("y", (2,), int), InputError, "int64"),
            (lambda: grad(x, x), TypeError, "list"),
            (lambda: evaluate([x]), InputError, "inputs are"),
            (lambda: evaluate([x], {"x": np.ones((3, 2))}), InputError, "shape"),
            (lambda: evaluate([x], {"x": np.ones((2, 3))}, "tpu"), InputError, "tpu"),
            (lambda: Program([Graph().full((10**5, 10**5, 10), 0, "float64")]), InputError, "free"),
        ]:
            with self.subTest(mention), self.assertRaisesRegex(error, mention):
                mistake()

    def test_random_settings_are_refused_or_run(self):
        random = np.random.default_rng(0)

        def numbers(count):
            return [int(number) for number in random.choice([-2, -1, 0, 1, 1, 2, 2, 3, 4, 5], count)]

        steps = [
            lambda x, y: ops.reshape(x, numbers(random.integers(8))),
            lambda x, y: ops.transpose(x, numbers(x.ndim)),
            lambda x, y: ops.broadcast_to(x, numbers(random.integers(6))),
            lambda x, y: ops.pad(x, [numbers(2) for _ in range(random.integers(5))]),
            lambda x, y: ops.concat([x, y], *numbers(1)),
            lambda x, y: ops.gather(x, y, *numbers(1)),
            lambda x, y: ops.one_hot(x, *numbers(1)),
            lambda x, y: ops.conv2d(x, y, *numbers(random.integers(5))),
            lambda x, y: ops.max_pool(x, *numbers(3)),
            lambda x, y: ops.avg_pool(x, *numbers(3)),
            lambda x, y: ops.upsample(x, *numbers(1)),
            lambda x, y: ops.softmax(x, *numbers(1)),
            lambda x, y: ops.max(x, numbers(random.integers(3))),
            lambda x, y: ops.where(x, y, 1),
            lambda x, y: x / y,
        ]
        ran = 0
        for trial in range(int(os.environ.get("YOKE_TRIALS", 600))):
            graph = Graph()
            shapes = [random.integers(1, 4, random.choice([1, 2, 4, 4, 4, 6])).tolist() for _ in "xy"]
            x, y = (graph.input(name, shape) for name, shape in zip("xy", shapes, strict=True))
            try:
                result = steps[trial % len(steps)](x, y)
            except InputError:
                continue
            program = Program([result, *grad(result, [x, y])], threads=1)
            outputs = program(x=np.ones(x.shape), y=np.ones(y.shape))
            self.assertTrue(all(np.isfinite(output).all() for output in outputs), (trial, shapes))
            ran += 1
        self.assertGreater(ran, 100)


if __name__ == "__main__":
    unittest.main()
