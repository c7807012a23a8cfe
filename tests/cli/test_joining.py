"""Who may join a job, and where rank 0 listens. Everything here stays on this machine's loopback."""

import time
import unittest
from pathlib import Path

from test_ranks import TRAIN, RankTest, free_port

LINE = f"{TRAIN} --epochs 1 --noplots --device cpu --threads 1"


class Joining(RankTest):
    def assert_one_job(self, *processes):
        said = [process.communicate(timeout=120)[1] for process in processes]
        self.assertEqual([process.returncode for process in processes], [0] * len(processes), said)
        self.assertIn(f"on {len(processes)} ranks", said[0])
        self.assertEqual([path.name for path in (self.folder / "runs/train").iterdir()], ["exp"])

    def test_mpichs_mpirun_inside_a_slurm_job(self):
        # Its one helper on the machine is a step's only task, whose variables the ranks inherit.
        step = {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "1", "SLURM_STEP_NUM_NODES": "1", "SLURM_LOCALID": "0",
                "SLURM_JOB_ID": str(free_port()), "SLURM_STEP_ID": "0", "SLURM_STEP_NODELIST": "localhost",
                "PMI_SIZE": "2", "MPI_LOCALNRANKS": "2"}  # fmt: skip
        self.assert_one_job(*(self.launch(LINE, PMI_RANK=rank, MPI_LOCALRANKID=rank, **step) for rank in "01"))

    def test_a_rank_without_the_key_is_turned_away(self):
        line = f"{LINE} --nnodes 2 --master-addr 127.0.0.1 --master-port {free_port()}"
        first = self.launch(f"{line} --node-rank 0")
        for stranger in ({"XDG_CACHE_HOME": str(self.folder / "other")}, {"YOKE_JOB_KEY": "guess"}):
            self.assert_ends(self.launch(f"{line} --node-rank 1", **stranger), 2, "another key", "YOKE_JOB_KEY")
        self.assert_one_job(first, self.launch(f"{line} --node-rank 1"))
        self.assertEqual((self.folder / "cache/yoke/job-key").stat().st_mode & 0o777, 0o600)

    def test_machines_without_a_common_home_share_a_variable(self):
        line = f"{LINE} --nnodes 2 --master-addr 127.0.0.1 --master-port {free_port()}"
        self.assert_one_job(
            *(
                self.launch(f"{line} --node-rank {n}", YOKE_JOB_KEY="ours", XDG_CACHE_HOME=str(self.folder / n))
                for n in "01"
            )
        )

    def test_rank_0_listens_only_at_its_address(self):
        # In a network of its own, where this address is that of an interface, and reaches nothing.
        setup = 'ip link set lo up && ip address add 192.0.2.1/32 dev lo && exec "$@"'
        line = f"{LINE} --nnodes 2 --node-rank 0 --master-addr 192.0.2.1 --master-port 4660"
        first = self.launch(line, ["unshare", "--net", "--map-root-user", "sh", "-c", setup, "sh"])
        while first.poll() is None:
            sockets = Path(f"/proc/{first.pid}/net/tcp").read_text()
            if ":1234 00000000:0000 0A" in sockets:
                return self.assertIn("010200C0:1234 00000000:0000 0A", sockets)
            time.sleep(0.01)
        self.assertNotIn("yoke: ", first.stderr.read())
        return self.skipTest("needs iproute2 and the right to make network namespaces")


if __name__ == "__main__":
    unittest.main()
