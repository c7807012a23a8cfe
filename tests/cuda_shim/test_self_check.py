"""Trains on the shim with faulty stand-ins for NVIDIA's libraries, which the back end must find and avoid."""

import json
import os
import sys
import unittest
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "cli"))
from test_commands import TRAIN, CommandTest

RUN = f"{TRAIN} --epochs 1 --noplots"


def fault(name):
    return mock.patch.dict(os.environ, {"YOKE_SHIM_FAULT": name})


class SelfCheck(CommandTest):
    def forget_verdicts(self):
        for path in self.folder.glob("cache/yoke/self-check/*"):
            path.unlink()

    def test_a_faulty_engine_gives_way_to_the_next(self):
        self.result(f"{RUN} --name sound")
        self.assertIn("Checking bf16", self.said)
        self.assertNotIn("Warning", self.said)
        for name, finding in {
            "engine-refuses": "fails to run (cudnnBackendExecute failed: CUDNN_STATUS_NOT_SUPPORTED",
            "engine-loses-last-channel": "gives wrong results (output",
            "engine-ignores-beta": "for the added ",
        }.items():
            with self.subTest(name), fault(name):
                self.forget_verdicts()
                self.result(f"{RUN} --name {name}")
                self.assertIn(finding, self.said)
                self.assertIn("so the next engine is taken", self.said)
                self.assertEqual(self.weights(name), self.weights("sound"))

        # With the fault gone, only the cache can know of it.
        self.result(f"{RUN} --name again")
        self.assertNotIn("Checking", self.said)
        self.assertIn("as an earlier run found", self.said)
        with mock.patch.dict(os.environ, {"CUDA_VISIBLE_DEVICES": "0"}):
            report = self.result("doctor")
        failed = report["devices"][1]["self_checks"]["failed"]
        self.assertGreater(len(failed), 0)
        self.assertTrue(all("for the added " in check["subject"] for check in failed), failed)
        self.assertRegex("\n".join(report["gpu_libraries"]), r"Built with CUDA .*\ncuDNN 9\.")
        self.assertIn("LD_LIBRARY_PATH", report["machine"]["environment"])

    def test_a_precision_that_fails_is_not_used(self):
        with fault("cublas-bf16"):
            self.result(RUN)
            self.assertIn("a training step in bf16 gives wrong results, so that precision is not used", self.said)
            self.assertRegex(self.said, r"Training .* in f16")
            self.assert_refused(f"{RUN} --precision bf16", "bf16 gives wrong results")
            with mock.patch.dict(os.environ, {"CUDA_VISIBLE_DEVICES": "0"}):
                doctor = self.start("doctor --json")
            report = json.loads(doctor.communicate()[0])
        self.assertEqual((doctor.returncode, report["passed"]), (1, False))
        passed = {test["precision"]: test["passed"] for test in report["devices"][1]["tests"]}
        self.assertEqual(passed, {"f32": True, "f16": True, "bf16": False})

    def test_a_gpu_without_a_working_engine_is_refused(self):
        with fault("all-engines-refuse"):
            self.assert_refused(RUN, "fails to run", "--device cpu")

    def test_a_cache_that_cannot_be_written_only_costs_time(self):
        (self.folder / "cache/yoke").mkdir(parents=True, exist_ok=True)
        (self.folder / "cache/yoke/self-check").write_text("in the way")
        self.result(RUN)
        self.assertIn("Checking bf16", self.said)

    def test_two_ranks_on_one_gpu_are_refused(self):
        with mock.patch.dict(os.environ, {"CUDA_VISIBLE_DEVICES": "0"}):
            self.assert_refused(f"{RUN} --device 0,1", "same GPU", "CUDA_VISIBLE_DEVICES=0")


if __name__ == "__main__":
    unittest.main()
