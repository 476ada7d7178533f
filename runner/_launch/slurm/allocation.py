"""What the sbatch script runs: the task's jobs, one after the other, each as a job step of its own."""

import contextlib
import os
import signal
import socket
import sys
from pathlib import Path

from analysis._directory import gather, job_folders
from analysis._rows import FAILURES, Row
from runner._launch.processes import Spawned
from runner._launch.slurm import commands, ledger
from runner._launch.slurm.commands import SlurmError, Task
from runner._launch.store import folder_of
from runner._launch.supervisor import run_job
from runner._measure.attempt import LOOPBACK, Attempt


class _Allocation:
    def __init__(self, folder: Path) -> None:
        self._out = folder.parent.parent
        self._ticket = ledger.Ticket(folder.name, int(os.environ.get("SLURM_ARRAY_TASK_ID", 0)))
        self._orders = ledger.read_orders(folder, self._ticket.index)
        self._id, self._nodes = os.environ["SLURM_JOB_ID"], os.environ["SLURM_JOB_NODELIST"]
        self._one_host = os.environ.get("SLURM_JOB_NUM_NODES") == "1"
        self._terminated = False
        self._shared = False

    def run(self) -> None:
        # Slurm ends the ranks itself. This process stays for as long as it takes to write the rows.
        signal.signal(signal.SIGTERM, self._note_termination)
        coordinator = self._coordinator()
        for job in self._orders.jobs:
            folder = folder_of(self._out, job)
            if ledger.ticket_of(folder) != self._ticket or not ledger.pending_row(folder):
                continue
            if self._terminated:
                ledger.give_up(folder, *self._ending())
                continue
            self._shared = self._has_neighbours()
            row = run_job(job, folder, self._start, coordinator, self._one_host, self._amend)
            print(f"{job.name}: {row['status']}", flush=True)
        # Nobody may be waiting, so the last task to end brings results.csv up to date.
        if not any(map(ledger.pending_row, reversed(job_folders(self._out)))):
            gather(self._out)

    def _note_termination(self, *frame: object) -> None:
        self._terminated = True

    def _coordinator(self) -> str:
        """Rank 0's host."""
        if self._one_host or self._orders.coordinator_host:
            return self._orders.coordinator_host or LOOPBACK
        first = commands.first_node(self._nodes)
        # Slurm's name for a node need not resolve.
        return socket.gethostname() if first == os.environ.get("SLURMD_NODENAME") else first

    def _start(self, attempt: Attempt) -> Spawned:
        srun = ["srun", "--kill-on-bad-exit=1", "--export=ALL", f"--ntasks={attempt.job.processes}"]
        # Since Slurm 22.05, srun does not inherit this from sbatch.
        if cpus := os.environ.get("SLURM_CPUS_PER_TASK"):
            srun.append(f"--cpus-per-task={cpus}")
        return Spawned([*srun, *self._orders.srun_args], attempt)

    def _amend(self, row: Row) -> Row:
        row = row | {"slurm_job_id": self._id}
        if row["status"] == "ok" and (self._shared or self._has_neighbours()):
            row["warnings"] = f"{row['warnings']} shared_node".strip()
        if row["status"] in FAILURES:
            # The ranks may have had Slurm's signal before this process.
            task = self._own_task()
            self._terminated |= task is not None and (task.ended or task.state == "COMPLETING")
            if self._terminated:
                row["status"], row["reason"] = self._ending()
        return row

    def _own_task(self) -> Task | None:
        with contextlib.suppress(SlurmError):
            # The last task of an array has the array's own id, which selects them all.
            tasks = commands.tasks(f"--jobs={self._id}", seconds=3)
            return next((task for task in tasks if task.index == self._ticket.index), None)
        return None

    def _ending(self) -> tuple[str, str]:
        status, reason = ledger.ending(self._out, self._ticket, self._own_task())
        if status == "crashed" and "node" not in reason:
            return "cancelled", f"the allocation was told to end; see {self._ticket.log()}"
        return status, reason

    def _has_neighbours(self) -> bool:
        try:
            return bool(commands.jobs_on(self._nodes) - {self._id})
        except SlurmError:
            return False


if __name__ == "__main__":
    _Allocation(Path(sys.argv[1])).run()
