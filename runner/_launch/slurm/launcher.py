"""Submits a plan as job arrays, and takes over what was submitted before."""

import math
import re
import shutil
import sys
from pathlib import Path

from analysis._directory import gather, read_rows
from analysis._rows import Row
from analysis._text import counted, number
from runner._errors import Refused, whole_number
from runner._job import Job
from runner._launch import store
from runner._launch.processes import require_mpi_wrapper
from runner._launch.progress import Progress
from runner._launch.slurm import commands, ledger
from runner._launch.slurm.arrays import Array, arrange
from runner._launch.slurm.commands import SlurmError
from runner._launch.slurm.ledger import Orders, Ticket
from runner._launch.slurm.script import node_hours, script, user_directives
from runner._launch.slurm.watch import Watch
from runner._plan.config import SlurmConfig

_COUNTS = "devices_per_node jobs_per_task cpus_per_task timeout_min array_parallelism max_array_size patience"


class Slurm:
    name = "slurm"
    detaches = True

    def __init__(self, settings: SlurmConfig, out: Path, dry_run: bool) -> None:
        for key in _COUNTS.split():
            if getattr(settings, key) is not None:
                whole_number(f"hydra.launcher.{key}", getattr(settings, key))
        if settings.mem_gb is not None and not 0 <= settings.mem_gb < math.inf:
            raise Refused(f"hydra.launcher.mem_gb must be a number of gigabytes, not {settings.mem_gb}.")
        if re.search(r"[\\\n\r]", str(out.resolve())):
            raise Refused(
                f"Slurm cannot log to a path with a backslash or a line break, as in {out}: give another out."
            )
        if not dry_run and not shutil.which("sbatch"):
            raise Refused("sbatch is not on PATH: run this on a login node, or add dry_run=true to see the scripts.")
        self._uses_arrays = "array" not in user_directives(settings)
        self._held: dict[str, Ticket] = {}
        self._settings = settings
        self._dry_run = dry_run

    def backend(self, asked: str) -> str:
        if asked == "auto":
            raise Refused("backend=auto would look at this machine, not at the nodes: give nccl, gloo, mpi or cpu.")
        # The variable may come from a module that the script loads.
        if asked == "mpi" and not self._settings.setup and not self._dry_run:
            require_mpi_wrapper()
        return asked

    def device_counts(self, backend: str) -> list[int]:
        raise Refused("devices=auto would look at this machine, not at the nodes: give counts, as in devices=4,8,16.")

    def obstacle(self, job: Job) -> str | None:
        per_node = self._settings.devices_per_node
        if per_node is None and job.processes > 1:
            raise Refused("the number of nodes follows from hydra.launcher.devices_per_node: set it, to 4 perhaps.")
        if per_node and job.backend == "cpu" and job.devices > per_node:
            return f"backend=cpu is one process, and {job.devices} devices do not fit a node of {per_node}: use gloo."
        return None

    def hardware(self, row: Row) -> Row:
        return {}

    def take_over(self, out: Path) -> None:
        self._held = ledger.held_jobs(out)

    def preview(self, out: Path, jobs: list[Job]) -> str:
        queued = {job.name for job in jobs} & self._held.keys()
        arrays = self._arrange([job for job in jobs if job.name not in queued])
        blocks = [f"{counted(len(queued), 'job')} would be waited for."] if queued else []
        for ahead, array in enumerate(arrays):
            folder = ledger.array_folder(out, ahead)
            blocks.append(f"Array {folder.name}: {self._describe(array)}\n\n{script(array, self._settings, folder)}")
        total = sum(node_hours(array, self._settings) for array in arrays)
        return "\n" + "\n".join([*blocks, f"{counted(len(arrays), 'array')}, {_at_most(total)}."])

    def launch(self, out: Path, jobs: list[Job]) -> str:
        tickets = {job.name: self._held[job.name] for job in jobs if job.name in self._held}
        fresh = [job for job in jobs if job.name not in tickets]
        arrays = self._arrange([job for job in fresh if not job.skip])
        finished = {name: row for name, row in read_rows(out).items() if row["status"] == "ok"}
        self._protect_results(out, [array for array in arrays if any(job.name in finished for job in array.jobs)])
        _name_hardware([finished[name] for name in finished.keys() - {job.name for job in jobs}])
        if tickets:
            print(f"{counted(len(tickets), 'job')} submitted before, and not again.", file=sys.stderr)
        store.reset(out, fresh)
        refusals = []
        for array in arrays:
            try:
                tickets |= self._submit(out, array)
            except SlurmError as error:
                refusals.append(f"sbatch refused {self._describe(array, cost=False)}: {error}")
                for job in array.jobs:
                    ledger.give_up(store.folder_of(out, job), "error", refusals[-1])
        gather(out)
        if refusals and not tickets:
            raise Refused(refusals[0])
        for refusal in refusals:
            print(f"error: {refusal}", file=sys.stderr)
        if not tickets:
            return "ended"
        if not self._settings.wait:
            return "detached"
        with Progress(len(tickets)) as progress:
            return "ended" if Watch(out, tickets, progress).wait(self._settings.patience) else "lost"

    def _arrange(self, jobs: list[Job]) -> list[Array]:
        if not jobs:
            return []
        most = (self._settings.max_array_size or commands.max_array_size()) if self._uses_arrays else 1
        return arrange(jobs, self._settings, max(1, most))

    def _describe(self, array: Array, cost: bool = True) -> str:
        shape = f"{counted(array.shape.ranks, 'rank')} on {counted(array.shape.nodes, 'node')}"
        text = f"{counted(len(array.jobs), 'job')} of {shape}"
        hours = _at_most(node_hours(array, self._settings))
        return f"{text}, in {counted(len(array.tasks), 'task')}, {hours}" if cost else text

    def _protect_results(self, out: Path, arrays: list[Array]) -> None:
        """A rerun that sbatch would refuse must not cost the results that it was to replace."""
        for array in arrays:
            trial = out / ".trial.sh"
            with store.writing(out):
                trial.write_text(script(array, self._settings, ledger.array_folder(out)), encoding="utf-8")
            try:
                commands.try_out(trial.resolve())
            except SlurmError as error:
                raise Refused(f"sbatch would refuse {self._describe(array, cost=False)}: {error}") from None
            finally:
                trial.unlink()

    def _submit(self, out: Path, array: Array) -> dict[str, Ticket]:
        folder, settings = ledger.array_folder(out), self._settings
        with store.writing(out):
            folder.mkdir(parents=True)
            (folder / ledger.SCRIPT).write_text(script(array, settings, folder), encoding="utf-8")
            for index, jobs in enumerate(array.tasks):
                ledger.write_orders(folder, index, Orders(list(jobs), settings.srun_args, settings.coordinator_host))
        slurm_id = commands.submit(folder / ledger.SCRIPT)
        ledger.write_receipt(folder, slurm_id)
        print(f"Submitted Slurm job {slurm_id}: {self._describe(array)}.", file=sys.stderr)
        return {job.name: Ticket(folder.name, index) for index, jobs in enumerate(array.tasks) for job in jobs}


def _name_hardware(kept: list[Row]) -> None:
    """A login node cannot tell what the queue will give, so the user is told what the kept rows ran on."""
    if kinds := sorted({str(row["cpu_model"] if row["device_kind"] == "cpu" else row["device_kind"]) for row in kept}):
        print(f"The finished jobs ran on {' and '.join(kinds)}. For other hardware, give another out.", file=sys.stderr)


def _at_most(hours: float) -> str:
    return f"at most {number(hours, 3)} node-hours" if math.isfinite(hours) else "with no time limit of its own"
