"""What the sbatch script runs: the task's jobs, each as a step of its own."""

import contextlib
import os
import sys
from dataclasses import replace
from pathlib import Path

from runner import _stored
from runner._launch import directory
from runner._launch.queue.ledger import SCRIPT, Ledger, Orders, Ticket, read_receipt, task_file
from runner._launch.queue.scheduler import SchedulerError, Task
from runner._launch.queue.task import TaskRunner
from runner._launch.slurm import commands
from runner._launch.slurm.steps import Steps
from runner._messages import Refused


def run_task(folder: Path, index: int) -> None:
    """Run one task of the array that has this folder."""
    orders = _stored.loads(task_file(folder, index, "json").read_text(), Orders)
    may_be_requeued = "#SBATCH --no-requeue" not in (folder / SCRIPT).read_text(encoding="utf-8")
    ledger = Ledger(folder.parent.parent, commands.SlurmScheduler())
    runner = TaskRunner(
        ledger, Ticket(folder.name, index), lambda: _own_task(index), may_be_requeued
    )
    if os.environ.get("SLURM_RESTART_COUNT", "0") != "0":
        runner.take_up_interrupted_jobs(orders.jobs)
    steps, step, nodes = Steps(os.environ), orders.step, int(os.environ["SLURM_JOB_NUM_NODES"])
    # Since Slurm 22.05, srun does not inherit this from sbatch.
    if cpus := os.environ.get("SLURM_CPUS_PER_TASK"):
        step = replace(step, arguments=[f"--cpus-per-task={cpus}", *step.arguments])
    runner.run(orders.jobs, lambda job, place, explain: steps.run(job, place, step, nodes, explain))


def _own_task(index: int) -> Task | None:
    with contextlib.suppress(SchedulerError):
        # The last task of an array has the array's own id, which selects them all.
        tasks = commands.tasks(f"--jobs={os.environ['SLURM_JOB_ID']}", seconds=3)
        return next((task for task in tasks if task.index == index), None)
    return None


def _main(folder: Path) -> None:
    from runner._unstable.submitit_executor import run_stored_call

    if read_receipt(folder).id not in (
        "",
        os.environ.get("SLURM_ARRAY_JOB_ID", os.environ["SLURM_JOB_ID"]),
    ):
        sys.exit("error: this task's sweep is gone, and another has taken its place.")
    try:
        with directory.explaining_a_full_disk(folder.parent.parent):
            run_stored_call(folder, int(os.environ.get("SLURM_ARRAY_TASK_ID", 0)))
    except Refused as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
