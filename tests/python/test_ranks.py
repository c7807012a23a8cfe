"""Training on several devices from Python, with CPU ranks. $YOKE is the command, which gives the expected results."""

import contextlib
import io
import signal
import subprocess
import sys
import textwrap
import threading
import time
import unittest
from pathlib import Path

import yoke

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "cli"))

from test_commands import SMALL_MODEL, CommandTest  # noqa: E402

SETTINGS = {"data": "shapes/data.yaml", "imgsz": 48, "batch": 4, "epochs": 2, "device": "cpu", "plots": False}
SETTINGS |= {"nproc_per_node": 2, "threads": 1, "workers": 1}
# It is run with `python -c`, so as in a notebook, no other process could import its block.
WITH_BLOCK = f"""
import os, signal, sys
import yoke
from yoke import research

def register(gain):
    @research.block
    def Scaled(layer, x):
        with open("builders", "a") as builders:
            print(os.getpid(), file=builders)
        return x * gain

settings = {SETTINGS}
"""


class WithRanks(CommandTest):
    def setUp(self):
        super().setUp()
        self.enterContext(contextlib.chdir(self.folder))
        self.log = self.enterContext(contextlib.redirect_stderr(io.StringIO()))


class CommandRanks(WithRanks):
    def setUp(self):
        super().setUp()
        self.model = yoke.YOLO("small.yaml")

    def test_they_give_the_commands_weights_and_call_callbacks(self):
        calls = []
        for event in ("on_train_start", "on_train_batch_end", "on_fit_epoch_end", "on_train_end"):
            self.model.add_callback(event, lambda _, event=event: calls.append((event, threading.get_ident())))
        metrics = self.model.train(**SETTINGS, name="python")
        epoch = ["on_train_batch_end"] * self.model.trainer.batches + ["on_fit_epoch_end"]
        self.assertEqual(
            calls, [(event, threading.get_ident()) for event in ["on_train_start", *epoch * 2, "on_train_end"]]
        )
        self.assertRegex(self.log.getvalue(), "(?s)2 ranks.*Epoch 2/2")

        keys = " ".join(f"{key}={value}" for key, value in SETTINGS.items())
        expected = self.result(f"train model=small.yaml {keys} name=command")
        self.assertTrue(
            self.model.trainer.last.read_bytes() == Path(expected["save_dir"], "weights/last.safetensors").read_bytes()
        )
        self.assertEqual(metrics.box.map50, expected["map50"])
        self.assertEqual(len(self.model.names), 3)

    def test_a_slow_callback_is_no_hang_and_can_finish_the_run(self):
        def finish(trainer):
            time.sleep(3)
            trainer.stop = True

        self.model.add_callback("on_fit_epoch_end", finish)
        self.model.train(**SETTINGS | {"epochs": 50, "hang_timeout": 2})
        self.assertEqual(len(self.model.trainer.csv.read_text().splitlines()), 2)

    def test_an_interrupt_saves_the_run(self):
        self.model.add_callback("on_train_batch_end", lambda _: signal.raise_signal(signal.SIGINT))
        with self.assertRaises(KeyboardInterrupt):
            self.model.train(**SETTINGS | {"epochs": 5})
        self.assertIn("resume", self.log.getvalue())
        resumed = yoke.YOLO(self.model.trainer.last)
        resumed.train(resume=True, device="cpu")
        self.assertEqual(len(resumed.trainer.csv.read_text().splitlines()), 6)

    def test_a_failure_has_the_commands_message(self):
        for image in Path("shapes/images/train").iterdir():
            image.write_text("no picture")
        with self.assertRaisesRegex(yoke.InputError, "image"):
            self.model.train(**SETTINGS)
        self.assertNotIn("yoke: ", self.log.getvalue())


class PythonRanks(WithRanks):
    def run_script(self, code, **options):
        Path("block.yaml").write_text(SMALL_MODEL.replace("SP, [5]", "Scaled, []"))
        script = WITH_BLOCK + textwrap.dedent(code)
        return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, **options)

    def test_a_block_reaches_every_rank(self):
        done = self.run_script("""
            register(0.5)
            model = yoke.YOLO("block.yaml")
            model.add_callback("on_fit_epoch_end", lambda trainer: print("epoch", trainer.epoch))
            model.train(**settings)
            print(len(model("shapes/images/val", device="cpu")), os.getpid())
        """)
        self.assertEqual(done.returncode, 0, done.stderr)
        *printed, caller = done.stdout.split()
        self.assertEqual(printed, ["epoch", "0", "epoch", "1", "3"])
        self.assertEqual(len(set(Path("builders").read_text().split()) - {caller}), 2)
        self.assertEqual(done.stderr.count("Epoch 2/2"), 1)

    def test_they_save_and_end_when_their_caller_is_killed(self):
        done = self.run_script("""
            register(0.5)
            model = yoke.YOLO("block.yaml")
            model.add_callback("on_train_batch_end", lambda _: os.kill(os.getpid(), signal.SIGKILL))
            model.train(**settings | {"epochs": 1000})
        """)
        # The ranks share the script's standard output, so they have ended too.
        self.assertEqual(done.returncode, -signal.SIGKILL, done.stderr)
        self.assertTrue(list(self.folder.glob("runs/**/last.safetensors")))

    def test_a_fault_in_one_rank_is_raised(self):
        done = self.run_script("""
            @research.block
            def Scaled(layer, x):
                if '"rank":1' in os.environ.get("YOKE_LAUNCHED_RANK", ""):
                    raise KeyError("only here")
                return x
            try:
                yoke.YOLO("block.yaml").train(**settings)
            except yoke.Error as error:
                print(error)
        """)
        self.assertIn("only here", done.stdout, done.stderr)

    def test_a_block_that_cannot_be_sent_is_refused(self):
        done = self.run_script("""
            import threading
            lock = threading.Lock()
            @research.block
            def Scaled(layer, x):
                with lock:
                    return x
            yoke.YOLO("block.yaml").train(**settings)
        """)
        self.assertRegex(done.stderr, "InputError: .* cannot be sent .*lock")


if __name__ == "__main__":
    unittest.main()
