"""The local launcher: one job at a time, since jobs side by side would disturb each other's timings."""

import shutil
from pathlib import Path

from analysis._directory import gather
from analysis._rows import Row
from analysis._text import counted
from runner import _machine
from runner._errors import Refused
from runner._job import Job
from runner._launch import store
from runner._launch.processes import Forked, Spawned, require_mpi_wrapper
from runner._launch.progress import Progress
from runner._launch.slurm.ledger import held_jobs
from runner._launch.supervisor import run_job
from runner._measure.attempt import Attempt


class Local:
    name = "local"
    detaches = False

    def backend(self, asked: str) -> str:
        if asked == "auto":
            return "nccl" if _machine.gpus() else "cpu"
        if asked == "nccl" and not _machine.gpus():
            raise Refused("backend=nccl needs a GPU, and JAX finds none here: install jax[cuda], or use backend=cpu.")
        if asked == "mpi":
            require_mpi_wrapper()
            if not shutil.which("mpiexec"):
                raise Refused("backend=mpi needs mpiexec, which is not on PATH: load your MPI, or use backend=gloo.")
        return asked

    def device_counts(self, backend: str) -> list[int]:
        most = len(_machine.gpus()) if backend == "nccl" else min(len(_machine.cores()), _machine.cpu_quota())
        return [2**power for power in range(int(most).bit_length())]

    def obstacle(self, job: Job) -> str | None:
        if job.backend == "nccl" and job.devices > len(_machine.gpus()):
            return f"{job.devices} GPUs were asked for, and this machine has {len(_machine.gpus())}."
        return None

    def hardware(self, row: Row) -> Row:
        if row["device_kind"] == "cpu":
            return {"cpu_model": _machine.cpu_model()}
        return {"device_kind": " + ".join(dict.fromkeys(_machine.gpus()[: row["devices"]])) or "no GPU"}

    def take_over(self, out: Path) -> None:
        if held := held_jobs(out):
            raise Refused(
                f"{out} has {counted(len(held), 'job')} in Slurm: wait with hydra/launcher=slurm, or use cancel=true."
            )

    def preview(self, out: Path, jobs: list[Job]) -> str:
        return ""

    def launch(self, out: Path, jobs: list[Job]) -> str:
        store.reset(out, jobs)
        gather(out)
        runnable = [job for job in jobs if not job.skip]
        if not runnable:
            return "ended"
        Forked.prepare()
        with Progress(len(runnable)) as progress:
            for job in runnable:
                progress.show(f"running {job.name}")
                folder = store.folder_of(out, job)
                progress.ended(run_job(job, folder, _start), folder)
        return "ended"


def _start(attempt: Attempt) -> Forked | Spawned:
    if attempt.job.backend == "mpi":
        return Spawned(["mpiexec", "-n", str(attempt.job.processes)], attempt)
    return Forked(attempt)
