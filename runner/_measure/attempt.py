"""What passes between a job's supervisor and its ranks."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

from runner._job import Job

LOOPBACK = "127.0.0.1"
LAUNCH_LOG = "launch.log"
# Rank 0 leaves its findings here, for the supervisor to turn into the row.
RESULT = ".result.json"

_FAULT_MARK = "scalesweep-fault "


@dataclass(frozen=True)
class Attempt:
    """One attempt at a job."""

    job: Job
    folder: Path
    deadline: float
    coordinator: str
    port: int
    one_host: bool

    def to_json(self) -> str:
        return json.dumps(asdict(self) | {"folder": str(self.folder)})

    @classmethod
    def from_json(cls, text: str) -> "Attempt":
        fields = json.loads(text)
        return cls(**fields | {"job": Job.from_dict(fields["job"]), "folder": Path(fields["folder"])})


@dataclass(frozen=True)
class Fault:
    """How one rank ended badly. `step` counts the stages and barriers that it had reached."""

    rank: int
    status: str
    reason: str
    step: int
    time: float
    # The rank lost contact with another, whose fault is the real cause.
    consequence: bool = False

    def announce(self) -> None:
        """On standard output, which srun and mpiexec forward at once. A file on another node may show up late."""
        os.write(1, f"\n{_FAULT_MARK}{json.dumps(asdict(self))}\n".encode())


def rank_log(rank: int) -> str:
    return f"rank{rank}.log"


def read_launch_log(folder: Path) -> tuple[list[Fault], list[str]]:
    """The announced faults, and all other lines."""
    faults, others = [], []
    for line in (folder / LAUNCH_LOG).read_text(errors="replace").splitlines():
        try:
            faults.append(Fault(**json.loads(line.partition(_FAULT_MARK)[2])))
        except (ValueError, TypeError):
            others += [line.strip()] if line.strip() else []
    return faults, others
