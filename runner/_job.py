"""One measurement, frozen: all that a launcher and a worker need to know of it."""

import json
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

from analysis.records.dims import Dims, grid_text
from analysis.records.identity import Point, Timing
from analysis.records.schema import FORMAT, SPREAD, Row
from runner._backend import BACKENDS, Backend


@dataclass(frozen=True)
class Submitter:
    """What the command that planned a job could see, which a node may see differently.

    A later command can compare only with this, so it is stored beside the result.
    """

    # The variables that change speed, as the job is expected to inherit them.
    variables: dict[str, str]
    # The names of those among them whose value the launcher fills in for each job.
    set_for_each_job: list[str]
    module_path: list[str]
    # All the variables that the job is expected to inherit, from `inputs.hash_environment`.
    environment: str = ""


@dataclass(frozen=True)
class Checkout:
    """The folder of a revision's files, and the working tree that they stand in for."""

    working_tree: str
    folder: str


@dataclass(frozen=True)
class Job:
    """One repeat of a point. Only those two make its name.

    A later release may run a queued job from its JSON, so a new field needs a default.
    """

    point: Point
    repeat: int
    # The grid that was asked for, which weak scaling grows into the point's shape.
    grid: Dims
    timeout: float
    code: str
    git_commit: str | None
    # Why it cannot run, if it cannot.
    skip: str | None = None
    kind: str = ""
    submitter: Submitter | None = None
    checkout: Checkout | None = None
    # The folder in which its point's repeats share their compiled programs, if they do.
    executables: str = ""
    # Whether `settle` or `tune` added it. Only then may it load a program from that folder.
    is_added: bool = False
    # Whether it is run again because another program disturbed it.
    is_second_try: bool = False

    @property
    def name(self) -> str:
        """The name of its folder."""
        return self.point.job_name(self.repeat)

    @property
    def backend(self) -> Backend:
        """The backend that its point names."""
        return BACKENDS[self.point.backend]

    @property
    def devices(self) -> int:
        """The number of its devices."""
        return self.point.devices

    @property
    def processes(self) -> int:
        """The number of its ranks."""
        return self.backend.processes(self.devices)

    @property
    def env(self) -> dict[str, str]:
        """The variables that `env.NAME` sets for it."""
        return json.loads(self.point.env)

    @property
    def added_settings(self) -> dict[str, Any]:
        """Those of its point, as the command line's keys hold them."""
        settings = self.point.added_settings
        for name, value in settings.items():
            if name in SPREAD:
                settings[name] = json.loads(value)
            elif name in ("axes", "grow"):
                settings[name] = value.split()
        return settings

    def to_row(self) -> Row:
        """Return the columns that are known before it runs."""
        return self.point.to_row() | Row(
            format=FORMAT,
            job=self.name,
            repeat=self.repeat,
            grid=grid_text(self.grid),
            code=self.code,
            git_commit=self.git_commit or "",
            kind=self.kind,
        )

    def to_config(self) -> dict[str, Any]:
        """Return the job in the keys of the command line, for its config.yaml."""
        point = self.point
        return {
            "kernel": {"_target_": point.target, **json.loads(point.options)},
            "grid": list(self.grid) or None,
            "pdims": list(point.pdims),
            "scaling": point.scaling,
            "devices": self.devices,
            "precision": point.precision,
            "backend": point.backend,
            "timeout": self.timeout,
            "profile": point.profile,
            "pgle": point.pgle,
            "repeat": self.repeat,
            "timing": asdict(point.timing),
        } | self.added_settings

    def to_dict(self) -> dict[str, Any]:
        """Return the point's fields and the job's own in one mapping, ready for JSON."""
        own = asdict(self)
        return own.pop("point") | own

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """Undo `to_dict` after a trip through JSON."""
        values: dict[str, Any] = stored | {
            name: tuple(stored[name]) for name in ("shape", "pdims", "grid")
        }
        values["timing"] = Timing(**stored["timing"])
        if stored.get("submitter"):
            values["submitter"] = Submitter(**stored["submitter"])
        if stored.get("checkout"):
            values["checkout"] = Checkout(**stored["checkout"])
        of_point = {
            each.name: values.pop(each.name) for each in fields(Point) if each.name in values
        }
        return cls(Point(**of_point), **values)
