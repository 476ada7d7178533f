"""One measurement, frozen: all that a launcher and a worker need to know of it."""

import hashlib
import json
import math
import re
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from analysis._dims import Dims, dims_text
from analysis._rows import FORMAT, Row

BACKENDS = ("auto", "cpu", "gloo", "mpi", "nccl")
PRECISIONS = ("float32", "float64", "float16", "bfloat16")


@dataclass(frozen=True)
class Timing:
    """Fixed counts. None lets the timing core decide."""

    samples: int | None = None
    warmup: int | None = None


@dataclass(frozen=True)
class Job:
    function: str
    target: str
    options: str
    shape: Dims
    scaling: str
    pdims: tuple[int, int]
    precision: str
    backend: str
    timing: Timing
    profile: bool
    pgle: bool
    repeat: int
    # The rest is no part of the job's identity.
    grid: Dims
    timeout: float
    code: str
    git_commit: str | None
    skip: str | None = None

    @property
    def devices(self) -> int:
        return math.prod(self.pdims)

    @property
    def processes(self) -> int:
        return 1 if self.backend == "cpu" else self.devices

    @cached_property
    def name(self) -> str:
        """The folder's name. Resuming finds jobs by it, so its recipe is part of the stored format."""
        identity = [self.function, self.target, self.options, self.shape, self.scaling, self.pdims, self.precision]
        identity += [self.backend, str(self.timing.samples), str(self.timing.warmup), f"{self.profile} {self.pgle}"]
        digest = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:10]
        kernel = re.sub(r"[^A-Za-z0-9_.]+", "_", self.function).strip(".")[:48]
        grids = f"{dims_text(self.shape)}-{dims_text(self.pdims)}"
        return f"{kernel}-{grids}-{self.precision}-{self.backend}-{digest}-r{self.repeat}"

    def row(self, **observed: Any) -> Row:
        """What was asked for, under what was observed."""
        fixed = [f"{key}={count}" for key, count in asdict(self.timing).items() if count is not None]
        same = "function precision backend repeat scaling profile pgle options target code devices git_commit"
        return {
            **{name: getattr(self, name) for name in same.split()},
            **dict(zip(("x", "y", "z", "px", "py"), (*self.shape, *self.pdims), strict=True)),
            "format": FORMAT,
            "job": self.name,
            "grid": dims_text(self.grid),
            "timing": " ".join(fixed) or "auto",
            **observed,
        }

    def config(self) -> dict[str, Any]:
        """The job in the keys of the command line."""
        same = "scaling devices precision backend timeout profile pgle repeat"
        return {
            "kernel": {"_target_": self.target, **json.loads(self.options)},
            "grid": list(self.grid),
            "pdims": list(self.pdims),
            **{name: getattr(self, name) for name in same.split()},
            "timing": asdict(self.timing),
        }

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Job":
        """The inverse of `asdict`, after a trip through JSON."""
        typed: dict[str, Any] = {name: tuple(fields[name]) for name in ("shape", "pdims", "grid")}
        typed["timing"] = Timing(**fields["timing"])
        return cls(**fields | typed)
