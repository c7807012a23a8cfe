"""MuSGD in whole runs, and the automatic choice of it. Under the shim, the devices are GPUs."""

import unittest

from faults import LAST
from test_commands import ON_GPU
from test_ranks import RankTest, free_port, ranks, read_checkpoint
from test_resuming import ANCHOR_FREE, RUNS, SHORT, RunTest


@unittest.skipIf(ON_GPU, "the device makes no difference")
class Runs(RunTest):
    LINE = f"{SHORT} --weights '' --cfg free.yaml"

    def setUp(self):
        super().setUp()
        self.write("free.yaml", ANCHOR_FREE)

    def test_a_long_run_chooses_it(self):
        self.write("sgd.yaml", "optimizer: SGD")
        for flags, said in (
            ("--epochs 10000", "AdamW at a rate of 0.00143, with momentum 0.9."),
            ("--epochs 10001", "MuSGD at a rate of 0.01, with momentum 0.937."),
            ("--epochs 10001 --warmup-epochs 0", "MuSGD at a rate of 0.01, with momentum 0.9."),
            ("--epochs 10001 --hyp sgd.yaml", "Using SGD"),
            ("--epochs 10001 --hyp sgd.yaml --optimizer auto", "Using MuSGD"),
        ):
            self.stop(f"{self.LINE} {flags}")
            self.assertIn(said, self.said)
        self.assertIn("warmup_bias_lr: 0\n", self.read(f"{RUNS}/exp2/hyp.yaml").decode())
        self.stop("train model=free.yaml data=shapes/data.yaml imgsz=32 device=cpu epochs=10001 plots=False")
        self.assertIn("Using MuSGD", self.said)

    def test_a_stopped_run_goes_on_to_the_same_bytes(self):
        line = f"{self.LINE} --optimizer musgd --freeze 1"
        self.result(f"{line} --name whole")
        self.stop(f"{line} --name cut", epochs=2)
        _, early = read_checkpoint(self.read(f"{RUNS}/cut{LAST}"))
        self.assertTrue(any(early["training/muon/model.1.conv.weight"]))
        self.assertNotIn("training/muon/model.0.conv.weight", early)
        self.result(f"train --resume {RUNS}/cut{LAST} --optimizer auto")
        self.assert_same_results(f"{RUNS}/whole", f"{RUNS}/cut")
        _, late = read_checkpoint(self.read(f"{RUNS}/cut{LAST}"))
        self.assertEqual(early["model.0.conv.weight"], late["model.0.conv.weight"])
        self.assertNotEqual(early["model.1.conv.weight"], late["model.1.conv.weight"])


class Devices(RankTest):
    LINE = "train --cfg free.yaml --data shapes/data.yaml --img 32 --batch-size 5 --optimizer MuSGD --noplots --noval"

    def setUp(self):
        super().setUp()
        (self.folder / "free.yaml").write_text(ANCHOR_FREE)

    @unittest.skipIf(ON_GPU, "needs float64")
    def test_ranks_give_the_result_of_one_even_if_their_devices_differ(self):
        line = f"{self.LINE} --epochs 3 --sync-bn --precision fp64"
        self.result(f"{line} {ranks(1)} --name one")
        self.result(f"{line} {ranks(2)} --name two")
        job = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
        # A CPU's kind goes by its name, which has the number of threads.
        line += " --device cpu --name unlike"
        for process in [self.launch(f"{line} --threads {rank + 1}", RANK=str(rank), **job) for rank in (0, 1)]:
            said = process.communicate(timeout=120)[1]
            self.assertEqual(process.returncode, 0, said)
        for run in ("two", "unlike"):
            self.assertLess(self.difference("one", run), 1e-9)

    @unittest.skipUnless(ON_GPU, "needs float16")
    def test_two_gpus_train_in_float16(self):
        result = self.result(f"{self.LINE} --epochs 1 --precision fp16 {ranks(2)}")
        self.assertEqual(result["epochs"], 1)
        self.assertIn("MuSGD", self.said)
        _, weights = read_checkpoint(self.weights("exp"))
        self.assertTrue(all(abs(value) < 100 for value in weights["model.1.conv.weight"]))


if __name__ == "__main__":
    unittest.main()
