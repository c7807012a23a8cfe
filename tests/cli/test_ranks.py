"""Several ranks, interruptions and faults, with real processes. Under the shim, the ranks are GPUs."""

import fcntl
import json
import os
import random
import resource
import shutil
import signal
import socket
import struct
import subprocess
import time
import unittest
from array import array
from pathlib import Path

from test_commands import ON_GPU, TRAINED, YOKE, CommandTest

TRAIN = "train --cfg small.yaml --data shapes/data.yaml --img 48 --batch-size 4 --noautoanchor"
FOREVER = f"{TRAIN} --epochs 100000"


def ranks(count):
    if ON_GPU:
        return "--device " + ",".join(map(str, range(count)))
    return f"--device cpu --threads 1 --nproc-per-node {count}"


def read_checkpoint(contents):
    (size,) = struct.unpack("<Q", contents[:8])
    header = json.loads(contents[8 : 8 + size])
    metadata = header.pop("__metadata__")
    data = contents[8 + size :]
    codes = {"F32": "f", "F64": "d", "I64": "q"}
    return metadata, {name: array(codes[e["dtype"]], data[slice(*e["data_offsets"])]) for name, e in header.items()}


def children(process):
    return [int(pid) for pid in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class RankTest(CommandTest):
    def launch(self, line, before=(), **variables):
        environment = {**os.environ, "XDG_CACHE_HOME": str(self.folder / "cache"), **variables}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen([*before, YOKE, *line.split()], cwd=self.folder, env=environment, text=True, **pipes)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def running(self, line, **more):
        process = self.launch(line, **more)
        self.await_epoch(process)
        return process

    def await_epoch(self, process):
        said = ""
        for line in process.stderr:
            if line.startswith("Epoch"):
                return
            said += line
        self.fail(said)

    def assert_ends(self, process, status, *mentions, within=60):
        """With one message, and without leaving a process behind."""
        output, said = process.communicate(timeout=within)
        self.assertEqual((process.returncode, output), (status, ""), said)
        (message,) = (line for line in said.splitlines() if line.startswith("yoke: "))
        self.assertTrue(said.endswith(message + "\n"), said)
        for mention in mentions:
            self.assertIn(mention, message)

    def difference(self, a, b):
        ours, theirs = (read_checkpoint(self.weights(run))[1] for run in (a, b))
        pairs = (pair for name in ours for pair in zip(ours[name], theirs[name], strict=True))
        # Relative for large values, such as running variances, whose last bit alone is worth 1e-6.
        return max(abs(x - y) / max(1, abs(x)) for x, y in pairs)


class Results(RankTest):
    def test_the_number_of_ranks_does_not_change_the_result(self):
        # Batches of 9 and 1: shares are uneven, and ranks are left without images. Some have no boxes either.
        for index in range(6):
            (self.folder / f"shapes/labels/train/{index:05}.txt").write_text("")
        (self.folder / "hyp.yaml").write_text("mosaic: 0.5")
        # This model has learned the shapes, and matches anchors by their sizes alone. So rounding cannot tip a
        # discrete choice of its loss one way for one rank and the other way for two, as it can with SimOTA.
        line = f"train --weights {TRAINED} --data shapes/data.yaml --img 48 --noautoanchor --hyp hyp.yaml"
        line += f" --batch-size 9 --epochs {3 if ON_GPU else 10} --sync-bn --multi-scale 40 48"
        scores = [self.result(f"{line} --precision fp32 {ranks(n)} --name fp32-{n}")["map50"] for n in (1, 2, 3)]
        self.assertGreater(scores[0], 0.3)
        for count in (2, 3):
            self.assertLess(self.difference("fp32-1", f"fp32-{count}"), 1e-5)
            self.assertAlmostEqual(scores[count - 1], scores[0], places=4)
        if ON_GPU:
            return
        self.result(f"{line.replace('--sync-bn', '')} {ranks(2)} --name apart")
        self.assertGreater(self.difference("fp32-1", "apart"), 1e-3)

        # SimOTA and a high rate, in a precision that leaves its choices alone.
        (self.folder / "hyp.yaml").write_text("mosaic: 0.5\nlr0: 1")
        line = f"{TRAIN} --hyp hyp.yaml --batch-size 9 --epochs 10 --sync-bn --multi-scale 40 48 --precision fp64"
        for count in (1, 2, 3):
            self.result(f"{line} {ranks(count)} --name fp64-{count}")
        for count in (2, 3):
            self.assertLess(self.difference("fp64-1", f"fp64-{count}"), 1e-9)
        self.assertEqual(len({(self.folder / f"runs/train/fp64-{n}/results.csv").read_text() for n in (1, 2, 3)}), 1)

    def test_an_interrupted_run_resumes_to_the_same_bytes(self):
        self.result(f"shapes --output many --train-images {21 if ON_GPU else 301} --val-images 5 --img 48")
        # At this batch size, gradients accumulate within the warm-up.
        line = f"{TRAIN} --data many/data.yaml --epochs {4 if ON_GPU else 6} --multi-scale 40 48 --image-weights"
        line += f" {ranks(2)}"
        self.result(f"{line} --name whole --workers 1")
        process = self.running(f"{line} --name cut")
        for number in (signal.SIGINT, signal.SIGTERM):
            time.sleep(0.01)
            process.send_signal(number)
            self.assert_ends(
                process, 1, "interrupted in epoch", "--resume runs/train/cut/" if number == signal.SIGINT else ""
            )
            self.assertGreater(
                json.loads(read_checkpoint(self.weights("cut"))[0]["run"])["progress"]["batches_done"], 0
            )
            if number == signal.SIGINT:
                shutil.copytree(self.folder / "runs/train/cut", self.folder / "other/cut")
                process = self.running(f"train --resume {ranks(2)}")
        self.result(f"train --resume {ranks(2)} --workers 2")
        self.assertTrue(self.weights("cut") == self.weights("whole"))
        self.assertEqual(*((self.folder / "runs/train" / run / "results.csv").read_text() for run in ("whole", "cut")))
        self.assertEqual(self.result(f"train --resume --project other {ranks(3)}")["epochs"], 4 if ON_GPU else 6)

    @unittest.skipUnless(ON_GPU, "needs the shim")
    def test_a_fault_in_nccl_is_reported(self):
        self.assert_ends(
            self.launch(f"{FOREVER} {ranks(2)}", YOKE_SHIM_NCCL_FAULT="1", TMPDIR=str(self.folder)), 1, "NCCL"
        )


@unittest.skipIf(ON_GPU, "the device makes no difference")
class Faults(RankTest):
    def test_ranks_agree_on_micro_batches(self):
        line = f"{TRAIN} --cfg yolov5n --img 512 --batch-size 7 --epochs 1 --sync-bn {ranks(2)}"
        self.result(f"{line} --memory-limit {self.result(line)['planned_bytes'] - 100_000_000}")
        self.assertIn("micro-batches", self.said)

    def test_patience_stops_all_ranks(self):
        epochs = self.result(f"{TRAIN} --epochs 5000 --patience 2 {ranks(2)}")["epochs"]
        self.assertIn(f"no better score since epoch {epochs - 2}", self.said)
        self.assertNotIn("run", read_checkpoint(self.weights("exp"))[0])

    def test_a_death_ends_the_job(self):
        for victim in (0, 2):
            process = self.running(f"{FOREVER} --sync-bn {ranks(3)}")
            pids = children(process)
            os.kill(pids[victim], signal.SIGKILL)
            self.assert_ends(process, 1, f"rank {victim} was killed by SIGKILL", within=10)
            self.assertFalse(any(map(is_alive, pids)))

    def test_a_hang_ends_the_job(self):
        process = self.running(f"{FOREVER} {ranks(2)} --hang-timeout 2")
        pids = children(process)
        os.kill(pids[1], signal.SIGSTOP)
        self.assert_ends(process, 1, "rank 1 has not answered for 2 s")
        self.assertFalse(any(map(is_alive, pids)))

        # Rank 0 still answers, but is stuck in writing to a pipe that nobody reads.
        process = self.launch(f"{FOREVER} {ranks(2)} --hang-timeout 2")
        fcntl.fcntl(process.stderr, fcntl.F_SETPIPE_SZ, 4096)
        self.await_epoch(process)
        while children(process):
            time.sleep(0.1)
        self.assert_ends(process, 1, "rank 0 hung", "2 s")

    def test_waiting_for_a_slow_validation_is_no_hang(self):
        self.result("shapes --output one --train-images 4 --val-images 1 --img 48")
        self.result(f"{TRAIN} --cfg yolov7 --data one/data.yaml --img 64 1408 --epochs 1 {ranks(2)} --hang-timeout 1")

    def test_fifty_kills_lose_no_checkpoint(self):
        line = f"{TRAIN} --epochs 300 --multi-scale 40 48 --image-weights {ranks(2)}"
        self.result(f"{line} --name whole")
        chance = random.Random(0)
        process = self.running(f"{line} --name cut")
        for _ in range(50):
            pids = children(process)
            time.sleep(chance.uniform(0, 0.012))
            for pid in chance.choice([[process.pid], [process.pid], [pids[0], process.pid]]):
                os.kill(pid, signal.SIGKILL)
            process.communicate(timeout=10)
            finished = "run" not in read_checkpoint(self.weights("cut"))[0]
            process = self.running(f"{line} --name cut --exist-ok" if finished else f"train --resume {ranks(2)}")
            self.assertFalse(any(map(is_alive, pids)))
        process.communicate()
        self.assertTrue(self.weights("cut") == self.weights("whole"))
        self.assertEqual(list(self.folder.rglob(".yoke-draft*")), [])

    def test_a_failed_save_keeps_the_last_checkpoint(self):
        process = self.running(f"{FOREVER} {ranks(2)}")
        size = len(self.weights("exp"))
        resource.prlimit(children(process)[0], resource.RLIMIT_FSIZE, (size - 1000, size - 1000))
        self.assert_ends(process, 1, "rank 0", "cannot write", "last.safetensors")
        self.assertEqual(list(self.folder.rglob(".yoke-draft*")), [])
        self.running(f"train --resume {ranks(1)}")

    def test_a_damaged_checkpoint_is_refused(self):
        process = self.running(f"{FOREVER} {ranks(1)}")
        process.terminate()
        self.assert_ends(process, 1, "saved")
        whole = self.weights("exp")
        for damaged in (
            whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:],
            whole[:-1],
            whole.replace(b"circle", b"circus"),
        ):
            (self.folder / "runs/train/exp/weights/last.safetensors").write_bytes(damaged)
            self.assert_refused(f"train --resume {ranks(1)}", "last.safetensors is not a whole")

    def test_a_format_1_checkpoint_resumes(self):
        (self.folder / "old/weights").mkdir(parents=True)
        shutil.copy(
            Path(__file__).parent.parent / "formats/format-1.safetensors", self.folder / "old/weights/last.safetensors"
        )
        result = self.result(f"train --resume old/weights/last.safetensors --data shapes/data.yaml {ranks(2)}")
        self.assertEqual(result["epochs"], 60)
        self.assertEqual(len((self.folder / result["save_dir"] / "results.csv").read_text().splitlines()), 61)

    def test_divergence_is_named_and_not_saved(self):
        (self.folder / "hyp.yaml").write_text("lr0: 100\nweight_decay: 1\nwarmup_epochs: 0")
        for count in (1, 2):
            self.assert_ends(
                self.launch(f"{FOREVER} --hyp hyp.yaml --name {count} {ranks(count)}"), 1, "diverged", "first in model."
            )
            tensors = read_checkpoint(self.weights(str(count)))[1]
            self.assertTrue(all(abs(value) < float("inf") for tensor in tensors.values() for value in tensor))

    def test_bad_input_is_said_once(self):
        self.assert_ends(self.launch(f"{TRAIN} --data none.yaml {ranks(3)}"), 2, "none.yaml")
        self.assert_ends(self.launch(f"{TRAIN} --batch-size 2 {ranks(3)}"), 2, "--batch-size 2")
        self.assert_refused(f"{TRAIN} --nnodes 2", "--node-rank")
        self.assert_refused(f"{TRAIN} --device 0,0", "--device")


@unittest.skipIf(ON_GPU, "the device makes no difference")
class Launchers(RankTest):
    LINE = f"{TRAIN} --epochs 2 --sync-bn --device cpu --threads 1"

    def machines(self, port, second=""):
        line = f"{self.LINE} --nnodes 2 --master-addr 127.0.0.1 --master-port {port}"
        return self.launch(f"{line} --node-rank 0"), lambda: self.launch(f"{line} --node-rank 1 {second}")

    def assert_same_as_own_launcher(self, *processes):
        for process in processes:
            said = process.communicate(timeout=120)[1]
            self.assertEqual(process.returncode, 0, said)
        self.result(f"{self.LINE} --nproc-per-node 2 --name own")
        self.assertTrue(self.weights("exp") == self.weights("own"))

    def test_stray_connections_neither_join_nor_stop_a_run(self):
        port = free_port()
        first, start_second = self.machines(port)
        while True:
            try:
                silent = socket.create_connection(("127.0.0.1", port))
                break
            except ConnectionRefusedError:
                time.sleep(0.01)
        self.assertIn(f"0100007F:{port:04X} 00000000:0000 0A", Path("/proc/net/tcp").read_text())
        for junk in (b"", b"GET / HTTP/1.1\r\n\r\n", bytes(64), b"yoke" + b"\xff" * 9000):
            with socket.create_connection(("127.0.0.1", port)) as stray:
                stray.sendall(junk)
        wrong = self.launch(f"{self.LINE} --nnodes 3 --node-rank 1 --master-addr 127.0.0.1 --master-port {port}")
        self.assert_ends(wrong, 2, "has 2 ranks")
        with silent:
            self.assert_same_as_own_launcher(first, start_second())

    def test_a_mismatch_is_refused_by_name(self):
        (self.folder / "hyp.yaml").write_text("lr0: 0.02")
        shutil.copytree(self.folder / "shapes", self.folder / "edited")
        (self.folder / "edited/labels/val/00000.txt").write_text("0 0.5 0.5 0.2 0.2")
        for flags, name in (
            ("--seed 1", "--seed"),
            ("--hyp hyp.yaml", "lr0"),
            ("--data edited/data.yaml", "validation data"),
        ):
            first, start_second = self.machines(free_port(), flags)
            for process in (first, start_second()):
                self.assert_ends(process, 2, name, "rank 1")

    @unittest.skipUnless(shutil.which("mpirun"), "needs mpirun")
    def test_mpirun(self):
        self.assert_same_as_own_launcher(
            self.launch(self.LINE, ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2"])
        )

    @unittest.skipUnless(shutil.which("torchrun"), "needs torchrun")
    def test_torchrun(self):
        launcher = ["torchrun", "--no-python", "--nproc-per-node", "2", "--master-port", str(free_port())]
        self.assert_same_as_own_launcher(self.launch(self.LINE, launcher))

    def test_the_variables_of_srun(self):
        step = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_NUM_NODES": "2", "SLURM_LOCALID": "0", "SLURM_JOB_ID": "7",
                "SLURM_STEP_NODELIST": "127.0.0.[1-2]", "MASTER_PORT": str(free_port())}  # fmt: skip
        self.assert_same_as_own_launcher(*(self.launch(self.LINE, SLURM_PROCID=rank, **step) for rank in "01"))

    def test_two_machines_and_a_cut_link(self):
        names = [f"yoke-test-{os.getpid()}-{side}" for side in "ab"]

        def ip(line):
            subprocess.run(["ip", *line.split()], check=True, capture_output=True)

        try:
            for name in names:
                ip(f"netns add {name}")
                self.addCleanup(ip, f"netns delete {name}")
        except (OSError, subprocess.CalledProcessError):
            self.skipTest("needs iproute2 and the right to make network namespaces")
        ip(f"link add wire netns {names[0]} type veth peer name wire netns {names[1]}")
        for index, name in enumerate(names):
            for line in (f"address add 192.0.2.{index + 1}/24 dev wire", "link set wire up", "link set lo up"):
                ip(f"-n {name} {line}")

        def start(line):
            line += " --nnodes 2 --master-addr 192.0.2.1"
            return [
                self.launch(f"{line} --node-rank {n}", ["ip", "netns", "exec", name]) for n, name in enumerate(names)
            ]

        self.assert_same_as_own_launcher(*start(self.LINE))
        first, second = start(f"{FOREVER} {ranks(2)} --hang-timeout 3")
        self.await_epoch(first)
        pids = children(first) + children(second)
        ip(f"-n {names[1]} link set wire down")
        self.assert_ends(first, 1, "has not answered for 3 s", "network")
        self.assert_ends(second, 1, "rank 0 has not answered")
        self.assertFalse(any(map(is_alive, pids)))


if __name__ == "__main__":
    unittest.main()
